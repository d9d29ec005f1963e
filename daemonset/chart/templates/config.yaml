{{- include "netready.checkPools" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "netready.name" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labels" (list . "agent") | nindent 4 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
{{- with .Values.profiles }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "netready.name" $ }}-profiles
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "netready.labels" (list $ "profiles") | nindent 4 }}
data:
  {{- range $name, $profile := . }}
  {{ $name }}.yaml: |
    {{- mergeOverwrite (dict "apiVersion" "netready/v1" "kind" "Profile" "name" $name) $profile | toYaml | nindent 4 }}
  {{- end }}
{{- end }}
