{{/* Applies the rules of reserved.yaml. */}}
{{- define "netready.checkReserved" -}}
{{- $reserved := .Files.Get "reserved.yaml" | fromYaml }}
{{- range $rule := $reserved.rules }}
  {{- range $key := $rule.values }}
    {{- range $value := include "netready.valuesAt" (list $.Values $key) | fromJsonArray }}
      {{- if hasPrefix "/" $value }}{{ $value = include "netready.hostPath" $value }}{{ end }}
      {{- range $list := $rule.lists }}
        {{- range $index, $item := get $reserved $list }}
          {{- $entry := ternary $index $item (kindIs "string" $index) }}
          {{- $relations := dict
            "equals" (eq $value $entry)
            "abbreviates" (and (hasPrefix "--" $value) (hasPrefix (splitList "=" $value | first) $entry))
            "liesIn" (include "netready.isWithin" (list $value $entry))
            "contains" (and (hasPrefix "/" $value) (include "netready.isWithin" (list $entry $value))) }}
          {{- if get $relations (get $rule "if") }}
            {{- fail (print $key ": " ($rule.message | replace "{entry}" $entry | replace "{instead}" $item | replace "{value}" $value)) }}
          {{- end }}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list VALUES KEY). Returns what stands at a dotted key, which may pass through lists, as a JSON list. */}}
{{- define "netready.valuesAt" -}}
{{- $found := list (first .) }}
{{- range $step := splitList "." (last .) }}
  {{- $next := list }}
  {{- range $found }}
    {{- with index . $step }}{{ $next = concat $next (ternary . (list .) (kindIs "slice" .)) | default list }}{{ end }}
  {{- end }}
  {{- $found = $next }}
{{- end }}
{{- toJson $found }}
{{- end }}
