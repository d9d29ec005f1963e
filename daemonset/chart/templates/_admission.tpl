{{/* Takes (list $ SUFFIX). Renders a binding and the head of its policy. The caller appends the policy's spec. */}}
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

{{/* Names this release in the permission that marks its agents. No object has this name, so kustomize does not rewrite it. */}}
{{- define "netready.marker" -}}
{{ .Release.Namespace }}:{{ include "netready.name" . }}
{{- end }}

{{/*
Every policy about the agents uses this match condition. Tools such as kustomize rename a service account in its
bindings, but not in an expression. So an agent is recognised by the permission `be-confined`, which comes in the same
role as its right to patch Nodes. A wildcard, as in cluster-admin, grants that permission too. But a wildcard also
grants `hold-a-wildcard`, which no role names, and so an administrator is not taken for an agent.
The checks share one expression, because the API server evaluates every match condition. With separate conditions,
each request of a kubelet would cost two calls to the authorizer.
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

{{/* Takes (list $ SUFFIX). Renders a binding and the head of a policy about the agents. The caller appends more variables, and the rules. */}}
{{- define "netready.agentPolicy" -}}
{{- $ := first . -}}
{{ include "netready.validatingPolicy" . }}
  failurePolicy: Fail
  matchConditions:
    {{- include "netready.isAgent" $ | nindent 4 }}
  variables:
    # A pod's token names the node that the pod runs on. For any other token this variable is empty.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
{{- end }}
