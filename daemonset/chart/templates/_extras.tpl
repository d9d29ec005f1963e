{{- define "netready.extraVolumes" -}}
{{- $seen := list }}
{{- range include "netready.hostMounts" . | fromJsonArray }}
  {{- $seen = append $seen (include "netready.volumeName" .) }}
{{- end }}
{{- range .Values.extraVolumes }}
  {{- if has .name $seen }}{{ fail (printf "extraVolumes: the name %s is taken" .name) }}{{ end }}
  {{- $seen = append $seen .name }}
{{- end }}
{{- with .Values.extraVolumes }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "netready.extraVolumeMounts" -}}
{{- $volumes := dict }}
{{- range .Values.extraVolumes }}{{ $_ := set $volumes .name . }}{{ end }}
{{- $mounts := list }}
{{- range $mount := .Values.extraVolumeMounts }}
  {{- if not (hasKey $volumes .name) }}
    {{- fail (printf "extraVolumeMounts: %s is not one of extraVolumes" .name) }}
  {{- end }}
  {{- if (get $volumes .name).hostPath }}
    {{- if not (dig "readOnly" true .) }}
      {{- fail (printf "extraVolumeMounts: %s is a host path, which is mounted read-only" .name) }}
    {{- end }}
    {{- $mount = mergeOverwrite (dict "readOnly" true "recursiveReadOnly" "IfPossible") . }}
  {{- end }}
  {{- $mounts = append $mounts $mount }}
{{- end }}
{{- with $mounts }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* The agent's and the canary's DaemonSets share this update strategy. */}}
{{- define "netready.updateStrategy" -}}
{{- $given := .Values.updateStrategy | default dict }}
{{- $rolling := $given.rollingUpdate | default dict }}
{{- if eq ($given.type | default "") "OnDelete" -}}
type: OnDelete
{{- else -}}
type: RollingUpdate
rollingUpdate:
  maxSurge: 0
  maxUnavailable: {{ $rolling.maxUnavailable | default .Values.maxUnavailable }}
{{- end }}
{{- end }}
