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
{{ include "netready.isConfined" (list . "agent") }}
{{- end }}

{{/* Takes (list $ COMPONENT). The controller is recognised in the same way. */}}
{{- define "netready.isConfined" -}}
{{- $marker := printf "authorizer.group('netready.invalid').resource('%ss').name('%s')" (last .) (include "netready.marker" (first .)) -}}
- name: is-{{ last . }}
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

{{/* Takes (list $ SUFFIX). Renders a binding and the head of a policy about the controller. The caller appends the variables and the rules. */}}
{{- define "netready.controllerPolicy" -}}
{{ include "netready.validatingPolicy" . }}
  failurePolicy: Fail
  matchConditions:
    {{- include "netready.isConfined" (list (first .) "controller") | nindent 4 }}
  variables:
{{- end }}

{{/* The policies that judge the agents' and the controller's changes to a Node share these variables. */}}
{{- define "netready.nodeVariables" -}}
- name: new
  expression: dyn(object)
- name: old
  expression: dyn(oldObject)
- name: renamedKeys
  expression: >-
    dyn({{ include "netready.renamedKeys" . }})
- name: startupKeys
  expression: >-
    {{ prepend (include "netready.startupKeys" . | fromJsonArray) "netready/starting" | toJson }}
# Each variable below is a pair: index 0 is from the requested Node, and index 1 from the stored Node.
- name: nodes
  expression: "[variables.new, variables.old]"
- name: taints
  expression: variables.nodes.map(n, n.spec.?taints.orValue([]))
# The agent records the taint keys that it has used on the Node. It may still lift those taints after `taints.keys` has changed.
- name: recordedKeys
  expression: >-
    variables.nodes.map(n, string(n.metadata.?annotations[?'netready/renamed-taints'].orValue(''))
    .split(',').filter(entry, entry != '').map(entry, entry.substring(entry.indexOf('=') + 1)))
- name: foreignTaints
  expression: >-
    variables.taints.map(taints, taints.filter(t, !t.key.startsWith('netready/') &&
    !(t.key in variables.renamedKeys) && !(t.key in variables.startupKeys)))
- name: labels
  expression: variables.nodes.map(n, n.metadata.?labels.orValue({}))
- name: annotations
  expression: variables.nodes.map(n, n.metadata.?annotations.orValue({}))
- name: keepsTheRest
  expression: >-
    [['spec', 'taints'], ['status', 'conditions'], ['metadata', 'labels', 'annotations', 'managedFields']].all(part,
    variables.nodes.all(n, n[part[0]].all(k, k in part ||
    (k in variables.new[part[0]] && k in variables.old[part[0]] &&
    variables.new[part[0]][k] == variables.old[part[0]][k]))))
- name: controllerAnnotations
  expression: "['netready/peers', 'netready/open-for', 'netready/sandbox-failed', 'netready/roll-call', 'netready/free-slot', 'netready/blame']"
{{- end }}
