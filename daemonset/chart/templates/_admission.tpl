{{/* Takes (list $ SUFFIX). A policy's binding, and the policy down to `spec`. */}}
{{- define "netready.validatingPolicy" -}}
{{- $ := first . }}
{{- $name := printf "%s-%s" (include "netready.name" $) (last .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "netready.labels" (list $ "agent") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "netready.labels" (list $ "agent") | nindent 4 }}
spec:
{{- end }}

{{/* Names this release in the permission that marks its agents. No object has such a name, so kustomize leaves it. */}}
{{- define "netready.marker" -}}
{{ .Release.Namespace }}:{{ include "netready.name" . }}
{{- end }}

{{/*
The match condition of every policy about the agents. Tools such as kustomize rename an account in its bindings,
but not in an expression. So an agent is known by a permission that comes with its right to patch Nodes.
A wildcard, as in cluster-admin, grants that one too, but also a second one that no role names.
All of a policy's conditions are evaluated, so only a single expression spares the kubelets the authorizer.
*/}}
{{- define "netready.isAgent" -}}
{{- $marker := printf "authorizer.group('netready.invalid').resource('agents').name('%s')" (include "netready.marker" .) -}}
- name: is-agent
  expression: >-
    request.userInfo.username.startsWith('system:serviceaccount:') &&
    {{ $marker }}.check('be-confined').allowed() &&
    !{{ $marker }}.check('hold-a-wildcard').allowed()
{{- end }}

{{/* Keeps a policy about Leases off the kubelets' heartbeats, without naming the agents' namespace. */}}
{{- define "netready.notHeartbeats" -}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-node-lease]}
{{- end }}

{{/* Takes (list $ SUFFIX). A policy about the agents and its binding, down to its first variable, `node`. */}}
{{- define "netready.agentPolicy" -}}
{{- $ := first . -}}
{{ include "netready.validatingPolicy" . }}
  failurePolicy: Fail
  matchConditions:
    {{- include "netready.isAgent" $ | nindent 4 }}
  variables:
    # The node that runs the pod to which the token is bound; empty for any other token.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
{{- end }}
