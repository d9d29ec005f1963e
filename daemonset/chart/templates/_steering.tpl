{{/* Returns the taints that a pod with no need of the pod network may ignore, as a JSON list. */}}
{{- define "netready.podNetworkKeys" -}}
{{- $keys := dig "taints" "keys" dict .Values.config }}
{{- $all := prepend (include "netready.startupKeys" . | fromJsonArray) "netready/starting" }}
{{- $all = concat $all (list ($keys.cni | default "netready/cni") ($keys.datapath | default "netready/datapath")) }}
{{- /* A config may give the host taint's key to other taints too. No pod may tolerate that key, since it can mean that the node is cut off. */}}
{{- without ($all | uniq) ($keys.host | default "netready/host") | toJson }}
{{- end }}

{{/* Returns the soft taint's key as a JSON list, which is empty if the agents do not add it. */}}
{{- define "netready.suspectKeys" -}}
{{- $key := dig "taints" "keys" "suspect" "netready/suspect" .Values.config }}
{{- $used := and (include "netready.isOnAnywhere" (list . true "taints" "soft")) (has $key (include "netready.softKeys" . | fromJsonArray)) }}
{{- empty $used | ternary list (list $key) | toJson }}
{{- end }}

{{/* Returns the taints of the secondary networks, as a JSON list. */}}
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

{{/* Takes (list $ PURPOSE RESOURCE). Renders a binding and the head of its policy. The caller appends match conditions and mutations. */}}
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
  # The policy runs again after webhooks, since some of them add a network or a label.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [{{ last . }}]}
  matchConditions:
    {{- if eq (last .) "pods" }}
    # A pod that names its node, such as a mirror pod, bypasses the scheduler. Its kubelet would reject it for an unmet selector.
    - name: has-no-node-yet
      expression: object.spec.?nodeName.orValue('') == ''
    {{- end }}
{{- end }}

{{/* Takes (list VARIABLE EFFECT). Renders a mutation that makes a pod tolerate the keys in that variable. */}}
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
