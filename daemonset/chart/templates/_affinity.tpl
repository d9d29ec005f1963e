{{/* Returns the `affinity` value, as JSON, with the preset's virtual nodes left out of every term. */}}
{{- define "netready.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- range $label, $values := (include "netready.preset" . | fromJson).virtualNodes }}
  {{- $isReal := dict "key" $label "operator" "NotIn" "values" $values }}
  {{- $terms := dig "nodeAffinity" $required "nodeSelectorTerms" list $affinity }}
  {{- range $terms }}
    {{- /* An empty term matches no node. Adding an expression would make it match every real node. */}}
    {{- if or .matchExpressions .matchFields }}
      {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $isReal) }}
    {{- end }}
  {{- end }}
  {{- $terms = $terms | default (list (dict "matchExpressions" (list $isReal))) }}
  {{- $_ := mergeOverwrite $affinity (dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms))) }}
{{- end }}
{{- toJson $affinity }}
{{- end }}
