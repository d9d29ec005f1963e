{{/* The taints that a pod with no need of the pod network may ignore, as a JSON list. */}}
{{- define "netready.podNetworkKeys" -}}
{{- $keys := dig "taints" "keys" dict .Values.config }}
{{- $all := prepend (include "netready.startupKeys" . | fromJsonArray) "netready/starting" }}
{{- $all = concat $all (list ($keys.cni | default "netready/cni") ($keys.datapath | default "netready/datapath")) }}
{{- /* Where one key stands for several scopes, it may mean that the node is cut off. */}}
{{- without ($all | uniq) ($keys.host | default "netready/host") | toJson }}
{{- end }}

{{/* The taints of the secondary networks, as a JSON list. */}}
{{- define "netready.networkKeys" -}}
{{- $keys := list }}
{{- range dig "networks" list .Values.config }}
  {{- if .taint }}{{ $keys = append $keys (print "netready/network." .name) }}{{ end }}
{{- end }}
{{- toJson $keys }}
{{- end }}

{{/* Non-empty if new Nodes are to be tainted. An agent that writes nothing would lift nothing. */}}
{{- define "netready.gatesNewNodes" -}}
{{ if and .Values.implicitTolerations.enabled .Values.implicitTolerations.newNodes (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{- define "netready.mutatingApiVersion" -}}
{{- $version := .Values.implicitTolerations.apiVersion }}
{{- range list "v1" "v1beta1" }}
  {{- if and (eq $version "auto") ($.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .)) }}
    {{- $version = . }}
  {{- end }}
{{- end }}
{{- if eq $version "auto" }}
  {{- fail "implicitTolerations: the cluster does not serve MutatingAdmissionPolicy. Use runtimeClasses instead or, with `helm template`, set implicitTolerations.apiVersion" }}
{{- end -}}
admissionregistration.k8s.io/{{ $version }}
{{- end }}

{{/* Takes (list $ PURPOSE RESOURCE). A binding, and its policy down to the match conditions. */}}
{{- define "netready.mutatingPolicy" -}}
{{- $ := first . }}
{{- $purpose := index . 1 }}
{{- $name := printf "%s-%s" (include "netready.name" $) $purpose -}}
apiVersion: {{ include "netready.mutatingApiVersion" $ }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "netready.labels" (list $ "policy") | nindent 4 }}
    netready/policy: {{ $purpose }}
spec:
  policyName: {{ $name }}
---
apiVersion: {{ include "netready.mutatingApiVersion" $ }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "netready.labels" (list $ "policy") | nindent 4 }}
    netready/policy: {{ $purpose }}
spec:
  # A mistake here must not keep pods or Nodes from being created.
  failurePolicy: Ignore
  # Webhooks run later, and some add a network or a label.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [{{ last . }}]}
  matchConditions:
    {{- if eq (last .) "pods" }}
    # Mirror pods among them. No scheduler sees such a pod, and its kubelet would refuse an unmet selector.
    - name: has-no-node-yet
      expression: object.spec.?nodeName.orValue('') == ''
    {{- end }}
{{- end }}

{{/* A mutation that makes a pod tolerate the keys in the variable `tolerated`. */}}
{{- define "netready.tolerate" -}}
- patchType: JSONPatch
  jsonPatch:
    expression: >-
      (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}]) +
      variables.tolerated.filter(key, !dyn(object.spec.?tolerations.orValue([])).exists(t,
      t.?key.orValue('') in ['', string(key)] && t.?operator.orValue('') == 'Exists' &&
      t.?effect.orValue('') in ['', 'NoSchedule'])).map(key,
      JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': string(key), 'operator': 'Exists', 'effect': 'NoSchedule'}})
{{- end }}

{{/* Takes (list REQUIREMENT VALUE), where VALUE is CEL for an optional string. Gives CEL for whether it holds. */}}
{{- define "netready.requirement" -}}
{{- $value := last . }}
{{- with first . }}
  {{- if has .operator (list "NotIn" "DoesNotExist") }}!{{ end }}
  {{- if has .operator (list "In" "NotIn") }}
    {{- printf "%s.optMap(v, v in %s).orValue(false)" $value (toStrings .values | toJson) }}
  {{- else if has .operator (list "Gt" "Lt") }}
    {{- printf "%s.optMap(v, v.matches('^[0-9]{1,18}$') && int(v) %s int(%s)).orValue(false)" $value (eq .operator "Gt" | ternary ">" "<") (first .values | quote) }}
  {{- else }}
    {{- $value }}.hasValue()
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a term of a node affinity. Gives CEL for whether the Node meets it; an empty term matches none. */}}
{{- define "netready.term" -}}
{{- $parts := list }}
{{- range .matchExpressions }}
  {{- $parts = append $parts (include "netready.requirement" (list . (printf "object.metadata.?labels[?%q]" .key))) }}
{{- end }}
{{- range .matchFields }}
  {{- $parts = append $parts (include "netready.requirement" (list . "object.metadata.?name")) }}
{{- end -}}
({{ join " && " $parts | default "false" }})
{{- end }}
