{{/* Non-empty if new Nodes are to be tainted. An agent that writes nothing would lift nothing. */}}
{{- define "netready.gatesNewNodes" -}}
{{ if and .Values.implicitTolerations.enabled .Values.implicitTolerations.newNodes (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{/* The same for Nodes that come back. Values reused from an earlier release lack the switch. */}}
{{- define "netready.gatesReturningNodes" -}}
{{- $wanted := and .Values.implicitTolerations.enabled (dig "returningNodes" true .Values.implicitTolerations) }}
{{- $taints := and (not .Values.dryRun) (include "netready.isOnAnywhere" (list . true "taints" "enabled")) }}
{{- if and $wanted $taints (not (include "netready.whyNothingLifts" .)) }}true{{ end }}
{{- end }}

{{/* Why no agent could lift implicitTolerations.startupKey. Empty if one can. */}}
{{- define "netready.whyNothingLifts" -}}
{{- $key := .Values.implicitTolerations.startupKey }}
{{- $tolerated := false }}
{{- range .Values.tolerations }}
  {{- $anyValue := eq (.operator | default "Equal") "Exists" }}
  {{- if and (eq (.key | default $key) $key) (eq (.effect | default "NoSchedule") "NoSchedule") (or $anyValue (not .value)) }}
    {{- $tolerated = true }}
  {{- end }}
{{- end }}
{{- if not (has $key (prepend (include "netready.startupKeys" . | fromJsonArray) "netready/starting")) -}}
implicitTolerations.startupKey: nothing would lift {{ $key }}; add it to config.taints.startupKeys
{{- else if not $tolerated -}}
tolerations: the agent must tolerate {{ $key }}, or it cannot get to a new node to lift it
{{- end }}
{{- end }}

{{/* CEL for whether the agent tolerates the taint `t`. */}}
{{- define "netready.agentTolerates" -}}
{{- $tolerations := list }}
{{- range .Values.tolerations }}
  {{- $parts := list }}
  {{- with .key }}{{ $parts = append $parts (printf "t.key == %q" .) }}{{ end }}
  {{- with .effect }}{{ $parts = append $parts (printf "t.effect == %q" .) }}{{ end }}
  {{- if ne (.operator | default "Equal") "Exists" }}
    {{- $parts = append $parts (printf "t.?value.orValue('') == %q" (.value | default "")) }}
  {{- end }}
  {{- $tolerations = append $tolerations (printf "(%s)" (join " && " $parts | default "true")) }}
{{- end }}
{{- join " || " $tolerations }}
{{- end }}

{{/* Takes (list $ PURPOSE). The rest of a policy that puts the start-up taint on, from its last match conditions. */}}
{{- define "netready.gate" -}}
{{- $ := first . }}
{{- $key := $.Values.implicitTolerations.startupKey }}
    - name: lacks-the-taint
      expression: dyn(object.spec.?taints.orValue([])).all(t, t.key != '{{ $key }}') == true
    # The rest ask whether the agent will run there. Nothing else would lift the taint.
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
    # Kubernetes lifts its own taints in time.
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

{{- /* Only under Helm proper: a tool that applies `helm template` would take this for the real binding. */}}
{{- if lookup "v1" "Namespace" "" "default" }}
---
# Helm deletes a hook's namesake before it creates the hook. So this one, which binds nothing, removes the
# binding above while the agents still run, and needs no Job that a broken cluster might fail to start.
apiVersion: {{ include "netready.mutatingApiVersion" $ }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "netready.name" $ }}-{{ last . }}
  labels:
    {{- include "netready.labels" (list $ "cleanup") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  policyName: {{ include "netready.name" $ }}-none
{{- end }}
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
