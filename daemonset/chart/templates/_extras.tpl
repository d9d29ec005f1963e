{{/* Values reused from an earlier release lack all that this file reads. */}}

{{- define "netready.checkExtraArgs" -}}
{{- range $argument := .Values.extraArgs }}
  {{- range $flag, $value := $.Files.Get "flags.yaml" | fromYaml }}
    {{- /* The agent also takes the start of a flag for the whole. */}}
    {{- if and (hasPrefix "--" $argument) (hasPrefix (splitList "=" $argument | first) $flag) }}
      {{- fail (printf "extraArgs: the chart sets %s; use the value %s" $flag $value) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "netready.extraVolumes" -}}
{{- $seen := list "config" "profiles" "state" }}
{{- range include "netready.hostMounts" . | fromJsonArray }}
  {{- $seen = append $seen (include "netready.volumeName" .) }}
{{- end }}
{{- range .Values.extraVolumes }}
  {{- if has .name $seen }}{{ fail (printf "extraVolumes: the name %s is taken" .name) }}{{ end }}
  {{- $seen = append $seen .name }}
  {{- with .hostPath }}{{ include "netready.guardHostPath" (list $ "extraVolumes" .path) }}{{ end }}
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
  {{- range list "/host" "/etc/netready/config" "/etc/netready/profiles" "/var/lib/netready" }}
    {{- if include "netready.isWithin" (list (clean $mount.mountPath) .) }}
      {{- fail (printf "extraVolumeMounts: %s is the chart's; use hostMounts.add or profileConfigMaps" .) }}
    {{- end }}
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

{{/* For the agent and the canary. */}}
{{- define "netready.updateStrategy" -}}
{{- $given := .Values.updateStrategy | default dict }}
{{- $rolling := $given.rollingUpdate | default dict }}
{{- if not (has (toString ($rolling.maxSurge | default 0)) (list "0" "0%")) }}
  {{- fail "updateStrategy: maxSurge must be 0, as two agents on a node would fight over its taints" }}
{{- end }}
{{- if eq ($given.type | default "") "OnDelete" -}}
type: OnDelete
{{- else -}}
type: RollingUpdate
rollingUpdate:
  maxSurge: 0
  maxUnavailable: {{ $rolling.maxUnavailable | default .Values.maxUnavailable }}
{{- end }}
{{- end }}
