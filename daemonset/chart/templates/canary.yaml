{{- if .Values.canary.enabled }}
{{- $canary := .Values.canary -}}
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
          args:
            - canary
            - --agent=$(HOST_IP):{{ $canary.agentPort }}
            - --port={{ $canary.port }}
            - --interval={{ $canary.interval }}
            {{- with $canary.service }}
            - {{ print "--service=" . | quote }}
            {{- end }}
            {{- with $canary.external }}
            - {{ print "--external=" . | quote }}
            {{- end }}
            - {{ print "--dns-name=" $canary.dnsName | quote }}
            - --log-format={{ .Values.logFormat }}
          {{- include "netready.proofEnv" . | nindent 10 }}
          ports:
            - {name: echo, containerPort: {{ $canary.port }}, protocol: UDP}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "netready.proofContainer" (list . $canary.resources) | nindent 10 }}
{{- if $canary.networkPolicy.enabled }}
---
{{ include "netready.networkPolicy" (list . "canary") }}
  # The rules name only ports, because agents send and answer from their nodes' addresses, which a policy cannot select.
  ingress:
    - ports:
        - {protocol: UDP, port: {{ $canary.port }}}
        # Nothing listens on port 9. A refused connection shows a peer that the path works.
        - {protocol: TCP, port: 9}
  egress:
    - ports:
        - {protocol: UDP, port: {{ $canary.port }}}
        - {protocol: UDP, port: {{ $canary.agentPort }}}
        {{- /* OpenShift's DNS pods listen on 5353. */}}
        {{- range eq .Values.preset "openshift" | ternary (list 53 5353) (list 53) }}
        - {protocol: UDP, port: {{ . }}}
        {{- end }}
        # All TCP is let out, because a policy sees the port of a Service's endpoints, which the chart cannot know.
        - {protocol: TCP}
{{- end }}
{{- end }}
