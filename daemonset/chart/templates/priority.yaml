{{- if include "netready.proves" . -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "netready.name" . }}-proof
  labels:
    {{- include "netready.labels" (list . "proof") | nindent 4 }}
description: For netready's canary and trial pods, which wait for room and never make any.
# The highest below the system's, so that no workload pushes them out. A kubelet evicts only to admit a pod
# of the system's classes, but then whatever its preemptionPolicy.
value: 1000000000
preemptionPolicy: Never
{{- end }}
