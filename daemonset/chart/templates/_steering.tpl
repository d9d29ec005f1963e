{{/* The taints that a pod with no need of the pod network may ignore, as a JSON list. */}}
{{- define "netready.podNetworkKeys" -}}
{{- $keys := dig "taints" "keys" dict .Values.config }}
{{- $all := prepend (include "netready.startupKeys" . | fromJsonArray) "netready/starting" }}
{{- $all = concat $all (list ($keys.cni | default "netready/cni") ($keys.datapath | default "netready/datapath")) }}
{{- /* Where one key stands for several scopes, it may mean that the node is cut off. */}}
{{- without ($all | uniq) ($keys.host | default "netready/host") | toJson }}
{{- end }}

{{/* The soft taint's key as a JSON list, which is empty if the agents do not add it. */}}
{{- define "netready.suspectKeys" -}}
{{- $key := dig "taints" "keys" "suspect" "netready/suspect" .Values.config }}
{{- $used := and (include "netready.isOnAnywhere" (list . true "taints" "soft")) (has $key (include "netready.softKeys" . | fromJsonArray)) }}
{{- empty $used | ternary list (list $key) | toJson }}
{{- end }}

{{/* The taints of the secondary networks, as a JSON list. */}}
{{- define "netready.networkKeys" -}}
{{- $keys := list }}
{{- range dig "networks" list .Values.config }}
  {{- if .taint }}{{ $keys = append $keys (print "netready/network." .name) }}{{ end }}
{{- end }}
{{- toJson $keys }}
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

{{/* Takes (list $ PURPOSE OPERATION RESOURCE). A binding, and its policy down to the match conditions. */}}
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
  # A mistake here must not keep pods or Nodes from being written.
  failurePolicy: Ignore
  # Webhooks run later, and some add a network or a label.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [{{ index . 2 }}], resources: [{{ last . }}]}
  matchConditions:
    {{- if eq (last .) "pods" }}
    # Mirror pods among them. No scheduler sees such a pod, and its kubelet would refuse an unmet selector.
    - name: has-no-node-yet
      expression: object.spec.?nodeName.orValue('') == ''
    {{- end }}
{{- end }}

{{/* Takes (list VARIABLE EFFECT). A mutation that makes a pod tolerate the keys in that variable. */}}
{{- define "netready.tolerate" -}}
- patchType: JSONPatch
  jsonPatch:
    expression: >-
      (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}]) +
      variables.{{ first . }}.filter(key, !dyn(object.spec.?tolerations.orValue([])).exists(t,
      t.?key.orValue('') in ['', string(key)] && t.?operator.orValue('') == 'Exists' &&
      t.?effect.orValue('') in ['', '{{ last . }}'])).map(key,
      JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': string(key), 'operator': 'Exists', 'effect': '{{ last . }}'}})
{{- end }}
