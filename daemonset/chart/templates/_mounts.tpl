{{/* One spelling for each host path: no stray slashes, and /run for /var/run. */}}
{{- define "netready.hostPath" -}}
{{ regexReplaceAll "^/var/run(/|$)" (clean .) "/run${1}" }}
{{- end }}

{{/* Takes (list PATH DIRECTORY). Non-empty if the path is the directory or lies in it. */}}
{{- define "netready.isWithin" -}}
{{ if hasPrefix (printf "%s/" (last . | trimSuffix "/")) (printf "%s/" (first .)) }}true{{ end }}
{{- end }}

{{/* Takes (list $ VALUE PATH). Refuses a host path that would give the agent the node's secrets or its runtime. */}}
{{- define "netready.guardHostPath" -}}
{{- $platforms := (first .).Files.Get "platforms.yaml" | fromYaml }}
{{- $value := index . 1 }}
{{- $path := include "netready.hostPath" (last .) }}
{{- range concat $platforms.neverWhole $platforms.runtimeSockets }}
  {{- $inSocketDir := and (has . $platforms.runtimeSockets) (include "netready.isWithin" (list $path .)) }}
  {{- if or $inSocketDir (include "netready.isWithin" (list . $path)) }}
    {{- fail (printf "%s: %s would expose %s; name only the directory that a probe reads" $value $path .) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The host directories to mount, as a sorted JSON list. */}}
{{- define "netready.hostMounts" -}}
{{- $platforms := .Files.Get "platforms.yaml" | fromYaml }}
{{- $preset := include "netready.preset" . | fromJson }}
{{- $paths := concat $preset.paths $platforms.common }}
{{- if .Values.hostMounts.runtimeConfig }}
  {{- $paths = concat $paths $preset.runtimeConfig }}
{{- end }}
{{- range concat ($preset.daemons | default list) .Values.hostMounts.daemons }}
  {{- $paths = append $paths (get $platforms.daemons .) }}
{{- end }}

{{- range .Values.hostMounts.drop }}
  {{- $path := include "netready.hostPath" . }}
  {{- if not (has $path $paths) }}
    {{- fail (printf "hostMounts.drop: %s is not one of the mounts: %s" . (join ", " $paths)) }}
  {{- end }}
  {{- $paths = without $paths $path }}
{{- end }}

{{- range .Values.hostMounts.add }}
  {{- include "netready.guardHostPath" (list $ "hostMounts.add" .) }}
  {{- $paths = append $paths (include "netready.hostPath" .) }}
{{- end }}

{{- /* A mount inside a read-only one has nowhere to attach once the host removes its directory. */}}
{{- $outermost := $paths | uniq }}
{{- range $path := $paths }}
  {{- range without $paths $path }}
    {{- if include "netready.isWithin" (list $path .) }}
      {{- $outermost = without $outermost $path }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $outermost | sortAlpha | toJson }}
{{- end }}

{{/* The digest tells /a/b from /a-b, and long paths from each other. */}}
{{- define "netready.volumeName" -}}
host{{ regexReplaceAll "[^a-z0-9]+" (lower .) "-" | trunc 50 | trimSuffix "-" }}-{{ sha256sum . | trunc 6 }}
{{- end }}
