{{/* The result is non-empty if new Nodes get the start-up taint. In a dry run they do not, as no pod may be kept off. */}}
{{- define "netready.gatesNewNodes" -}}
{{ if and .Values.implicitTolerations.enabled .Values.implicitTolerations.newNodes (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{/* Says why no agent could lift implicitTolerations.startupKey. The result is empty if the agents can lift it. */}}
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

{{/* Returns CEL for whether the agent tolerates the taint `t`. */}}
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

{{/* Takes (list REQUIREMENT VALUE), where VALUE is CEL for an optional string. Returns CEL for whether it holds. */}}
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

{{/* Takes a term of a node affinity. Returns CEL for whether the Node meets it; an empty term matches none. */}}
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
