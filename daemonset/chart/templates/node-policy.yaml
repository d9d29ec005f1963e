{{- if include "netready.gatesNewNodes" . }}
{{- $key := .Values.implicitTolerations.startupKey }}
{{- if not (has $key (prepend (include "netready.startupKeys" . | fromJsonArray) "netready/starting")) }}
  {{- fail (printf "implicitTolerations.startupKey: nothing would lift %s; add it to config.taints.startupKeys" $key) }}
{{- end }}

{{- /* The agent's tolerations, each as CEL about a taint `t`. */}}
{{- $tolerations := list }}
{{- $toleratesKey := false }}
{{- range .Values.tolerations }}
  {{- $anyValue := eq (.operator | default "Equal") "Exists" }}
  {{- $parts := list "true" }}
  {{- with .key }}{{ $parts = append $parts (printf "t.key == %q" .) }}{{ end }}
  {{- with .effect }}{{ $parts = append $parts (printf "t.effect == %q" .) }}{{ end }}
  {{- if not $anyValue }}{{ $parts = append $parts (printf "t.?value.orValue('') == %q" (.value | default "")) }}{{ end }}
  {{- $tolerations = append $tolerations (printf "(%s)" (rest $parts | default $parts | join " && ")) }}
  {{- if and (eq (.key | default $key) $key) (eq (.effect | default "NoSchedule") "NoSchedule") (or $anyValue (not .value)) }}
    {{- $toleratesKey = true }}
  {{- end }}
{{- end }}
{{- if not $toleratesKey }}
  {{- fail (printf "tolerations: the agent must tolerate %s, or it cannot get to a new node to lift it" $key) }}
{{- end -}}

{{ include "netready.mutatingPolicy" (list . "new-nodes" "nodes") }}
    - name: lacks-the-taint
      expression: dyn(object.spec.?taints.orValue([])).all(t, t.key != '{{ $key }}') == true
    # The rest ask whether the agent will run there. Nothing else would lift the taint.
    - name: meets-the-selector
      expression: >-
        {{- range $label, $value := include "netready.nodeSelector" . | fromYaml }}
        object.metadata.?labels[?{{ quote $label }}] == optional.of({{ quote $value }}) &&
        {{- end }}
        true
    {{- with dig "nodeAffinity" "requiredDuringSchedulingIgnoredDuringExecution" "nodeSelectorTerms" list .Values.affinity }}
    - name: meets-the-affinity
      expression: >-
        {{- range . }}
        {{ include "netready.term" . }} ||
        {{- end }}
        false
    {{- end }}
    # Kubernetes lifts its own taints in time.
    - name: has-only-tolerated-taints
      expression: >-
        dyn(object.spec.?taints.orValue([])).all(t, t.effect == 'PreferNoSchedule' ||
        t.key.startsWith('node.kubernetes.io/') || t.key == 'node.cloudprovider.kubernetes.io/uninitialized' ||
        {{ join " || " $tolerations }}) == true
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.taints) ? [] : [JSONPatch{op: 'add', path: '/spec/taints', value: []}]) +
          [JSONPatch{op: 'add', path: '/spec/taints/-', value: {'key': '{{ $key }}', 'effect': 'NoSchedule'}}]

{{- /* Only under Helm proper: a tool that applies `helm template` would take this for the real binding. */}}
{{- if lookup "v1" "Namespace" "" "default" }}
---
# Helm deletes a hook's namesake before it creates the hook. So this one, which binds nothing, removes the
# binding above while the agents still run, and needs no Job that a broken cluster might fail to start.
apiVersion: {{ include "netready.mutatingApiVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "netready.name" . }}-new-nodes
  labels:
    {{- include "netready.labels" (list . "cleanup") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  policyName: {{ include "netready.name" . }}-none
{{- end }}
{{- end }}
