{{/* Takes (list $ DEFAULT KEY...). The result is non-empty if the config's switch at KEY... is on outside the pools, or in one of them. */}}
{{- define "netready.isOnAnywhere" -}}
{{- $config := (first .).Values.config }}
{{- $keys := slice . 2 }}
{{- $on := ne (include "netready.switch" (list $config $keys) | default (toString (index . 1))) "false" }}
{{- range $config.pools }}
  {{- $on = or $on (eq (include "netready.switch" (list . $keys)) "true") }}
{{- end }}
{{- if $on }}true{{ end }}
{{- end }}

{{/* Takes (list SETTINGS KEYS). Returns the switch at KEYS as true or false, or nothing if the switch is not set. */}}
{{- define "netready.switch" -}}
{{- $found := first . }}
{{- range last . }}{{ $found = get ($found | default dict) . }}{{ end }}
{{- if kindIs "bool" $found }}{{ $found }}{{ end }}
{{- end }}

{{/* A pool's switch with no value inherits its setting. If that setting may be on, a forgotten `false` would add taints, so the empty switch is refused. */}}
{{- define "netready.checkPools" -}}
{{- $taints := include "netready.isOnAnywhere" (list . true "taints" "enabled") }}
{{- $soft := and $taints (include "netready.isOnAnywhere" (list . true "taints" "soft")) }}
{{- $mirror := and $taints (include "netready.isOnAnywhere" (list . false "mirrorNetworkUnavailable")) }}
{{- range $index, $pool := .Values.config.pools }}
  {{- $given := dict
    "taints.enabled" (and $taints (dig "taints" "enabled" true $pool))
    "taints.soft" (and $soft (dig "taints" "soft" true $pool))
    "mirrorNetworkUnavailable" (and $mirror (dig "mirrorNetworkUnavailable" true $pool)) }}
  {{- range $key, $value := $given }}
    {{- if kindIs "invalid" $value }}
      {{- fail (printf "config: pools[%d].%s: has no value, which would turn taints on or widen them; give it one, or take the key out" $index $key) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
