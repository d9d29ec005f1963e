{{- if include "netready.gatesNewNodes" . }}
{{- with include "netready.whyNothingLifts" . }}{{ fail . }}{{ end }}
{{- $key := .Values.implicitTolerations.startupKey }}
---
{{ include "netready.mutatingPolicy" (list . "new-nodes" "nodes") }}
    - name: lacks-the-taint
      expression: dyn(object.spec.?taints.orValue([])).all(t, t.key != '{{ $key }}') == true
    # The remaining conditions check that an agent will run on the Node, since nothing else would lift the taint.
    - name: meets-the-selector
      expression: >-
        {{- range $label, $value := include "netready.nodeSelector" $ | fromYaml }}
        object.metadata.?labels[?{{ quote $label }}] == optional.of({{ quote $value }}) &&
        {{- end }}
        true
    {{- with dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" list (include "netready.affinity" $ | fromJson) }}
    - name: meets-the-affinity
      expression: >-
        {{- range . }}
        {{ include "netready.term" . }} ||
        {{- end }}
        false
    {{- end }}
    # Kubernetes lifts its own taints in time, so the agent need not tolerate those.
    - name: has-only-tolerated-taints
      expression: >-
        dyn(object.spec.?taints.orValue([])).all(t, t.effect == 'PreferNoSchedule' ||
        t.key.startsWith('node.kubernetes.io/') || t.key == 'node.cloudprovider.kubernetes.io/uninitialized' ||
        {{ include "netready.agentTolerates" $ }}) == true
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.taints) ? [] : [JSONPatch{op: 'add', path: '/spec/taints', value: []}]) +
          [JSONPatch{op: 'add', path: '/spec/taints/-', value: {'key': '{{ $key }}', 'effect': 'NoSchedule'}}]

{{- /* The lookup finds nothing under `helm template`. A tool that applies that output would take this hook for the real binding. */}}
{{- if lookup "v1" "Namespace" "" "default" }}
---
# Before Helm creates a hook, it deletes any object of the same name. So this hook, which binds nothing, removes
# the real binding while the agents still run. A Job could do that too, but might not start in a broken cluster.
apiVersion: {{ include "netready.mutatingApiVersion" $ }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "netready.name" $ }}-new-nodes
  labels:
    {{- include "netready.labels" (list $ "cleanup") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  policyName: {{ include "netready.name" $ }}-none
{{- end }}
{{- end }}
