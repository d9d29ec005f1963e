{{- if .Values.netready.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-profile
  namespace: {{ .Values.netready.namespace }}
  labels:
    netready/profile: "true"
data:
  # The very file that the cases test.
  acme.yaml: {{ .Files.Get "profile.yaml" | quote }}
{{- end }}
