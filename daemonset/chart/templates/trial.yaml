{{- if include "netready.hasTrials" . }}
{{- $trial := .Values.trial -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "netready.name" . }}-trial
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labels" (list . "trial") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "netready.selector" (list . "trial") | nindent 6 }}
  # Each trial makes a new pod anyway, and a rollout would wait for pods that cannot start.
  updateStrategy:
    type: OnDelete
  template:
    {{- include "netready.proofPod" (list . "trial") | nindent 4 }}
      terminationGracePeriodSeconds: 1
      {{- include "netready.placement" . | fromYaml | merge (dict "nodeSelector" (dict "netready/trial" "true")) | toYaml | nindent 6 }}
      containers:
        - name: trial
          {{- include "netready.proofContainer" (list . $trial.resources) | nindent 10 }}
{{- if .Values.canary.enabled }}
---
# A node's canary dials that node's trial pod through this Service, to see whether new endpoints are routed.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "netready.name" . }}-trial
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labels" (list . "trial") | nindent 4 }}
spec:
  selector:
    {{- include "netready.selector" (list . "trial") | nindent 4 }}
  internalTrafficPolicy: Local
  ports:
    - {name: peers, port: {{ .Values.canary.port }}, targetPort: peers, protocol: TCP}
{{- end }}
{{- if $trial.networkPolicy.enabled }}
---
{{ include "netready.networkPolicy" (list . "trial") }}
{{- end }}
{{- end }}
