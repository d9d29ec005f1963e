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

{{/* The same for a policy about the agents, down to its first variable, `node`. */}}
{{- define "netready.agentPolicy" -}}
{{- $ := first . -}}
{{ include "netready.validatingPolicy" . }}
  failurePolicy: Fail
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ $.Release.Namespace }}:{{ include "netready.name" $ }}'
  variables:
    # The node that runs the pod to which the token is bound; empty for any other token.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
{{- end }}
