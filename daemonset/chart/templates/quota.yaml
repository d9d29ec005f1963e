{{- $critical := hasPrefix "system-" (.Values.priorityClassName | default "") }}
{{- if and $critical (include "netready.preset" . | fromJson).criticalPodQuota (ne .Release.Namespace "kube-system") -}}
# GKE admits a critical pod outside kube-system only if a quota covers its priority class.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "netready.name" . }}-critical-pods
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labels" (list . "agent") | nindent 4 }}
spec:
  hard:
    pods: "100000"
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
