{{/* Normalises a host path, so that paths can be compared: stray slashes go, and /var/run becomes /run. */}}
{{- define "netready.hostPath" -}}
{{ regexReplaceAll "^/var/run(/|$)" (clean .) "/run${1}" }}
{{- end }}

{{/* Takes (list PATH DIRECTORY). The result is non-empty if the path is the directory or lies in it. */}}
{{- define "netready.isWithin" -}}
{{ if hasPrefix (printf "%s/" (last . | trimSuffix "/")) (printf "%s/" (first .)) }}true{{ end }}
{{- end }}

{{/* Returns the host directories to mount, as a sorted JSON list. */}}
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
  {{- $paths = append $paths (include "netready.hostPath" .) }}
{{- end }}

{{- /* Nested mounts are left out. If the host removes the inner directory, the runtime cannot create the mount point inside the read-only outer mount. */}}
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

{{/* Names the volume of a host path. The digest keeps /a/b apart from /a-b, and truncated paths apart from each other. */}}
{{- define "netready.volumeName" -}}
host{{ regexReplaceAll "[^a-z0-9]+" (lower .) "-" | trunc 50 | trimSuffix "-" }}-{{ sha256sum . | trunc 6 }}
{{- end }}
