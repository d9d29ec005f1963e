{{- $dashboard := .Values.metrics.dashboard }}
{{- if $dashboard.enabled }}
{{- $labels := $dashboard.labels | default (dict "grafana_dashboard" "1") -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "netready.name" . }}-dashboard
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "netready.labelsWith" (list . "dashboard" $labels) | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  netready.json: |
    {{- .Files.Get "dashboard.json" | trim | nindent 4 }}
{{- end }}
