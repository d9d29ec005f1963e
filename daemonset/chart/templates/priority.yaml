{{- if include "netready.proves" . -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "netready.name" . }}-proof
  labels:
    {{- include "netready.labels" (list . "proof") | nindent 4 }}
description: For netready's canary and trial pods, which wait for room and never make any.
# This is the highest value below the system's classes, so no workload preempts these pods. With a system class,
# a full kubelet would evict other pods to admit them, whatever the preemptionPolicy says.
value: 1000000000
preemptionPolicy: Never
{{- end }}
