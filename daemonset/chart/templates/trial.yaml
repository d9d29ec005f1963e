{{- if include "netready.hasTrials" . }}
{{- $trial := .Values.trial }}
{{- $canary := .Values.canary -}}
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
      # The trial reports in its termination message, which needs no pod network. It runs as an init container,
      # because a DaemonSet restarts any other container that ends.
      initContainers:
        - name: trial
          args:
            - trial-pod
            - --agent=$(HOST_IP):{{ $canary.agentPort }}
            - --port={{ $canary.port }}
            {{- with $canary.service }}
            - {{ print "--service=" . | quote }}
            {{- end }}
          {{- include "netready.proofEnv" . | nindent 10 }}
          terminationMessagePolicy: File
          {{- include "netready.proofContainer" (list . $trial.resources) | nindent 10 }}
      containers:
        - name: idle
          # Python stands in for sleep, which a base image may lack, and which ignores SIGTERM as process 1.
          command: [python3, -ISc, "import signal; signal.signal(signal.SIGTERM, lambda *_: None); signal.pause()"]
          {{- include "netready.proofContainer" (list . $trial.resources) | nindent 10 }}
{{- if $trial.networkPolicy.enabled }}
---
{{ include "netready.networkPolicy" (list . "trial") }}
  egress:
    - ports:
        - {protocol: UDP, port: {{ $canary.port }}}
        # The pod connects to its agent, and to a Service whose endpoints' port the chart cannot know.
        - {protocol: TCP}
{{- end }}
{{- end }}
