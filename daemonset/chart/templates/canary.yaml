{{- if .Values.canary.enabled -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "netready.name" . }}-canary
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labels" (list . "canary") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "netready.selector" (list . "canary") | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy:
    {{- include "netready.updateStrategy" . | nindent 4 }}
  template:
    {{- include "netready.proofPod" (list . "canary") | nindent 4 }}
      terminationGracePeriodSeconds: 5
      {{- include "netready.placement" . | nindent 6 }}
      containers:
        - name: canary
          {{- include "netready.proofContainer" (list . .Values.canary.resources) | nindent 10 }}
{{- if .Values.canary.networkPolicy.enabled }}
---
{{ include "netready.networkPolicy" (list . "canary") }}
{{- end }}
{{- end }}
