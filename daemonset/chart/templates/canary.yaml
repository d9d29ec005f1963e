{{- if .Values.canary.enabled }}
{{- $canary := .Values.canary }}
{{- $name := printf "%s-canary" (include "netready.name" .) }}
{{- $labels := include "netready.labels" (list . "canary") }}
{{- $selector := include "netready.selector" (list . "canary") -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- $labels | fromYaml | mergeOverwrite (deepCopy .Values.podLabels) | toYaml | nindent 8 }}
        # A mesh's proxy would answer for the Service, and hide the pod's address from the agent.
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations:
        {{- mergeOverwrite (dict "linkerd.io/inject" "disabled") .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      terminationGracePeriodSeconds: 5
      {{- include "netready.placement" . | nindent 6 }}
      # It has to be on a tainted node to see the repair.
      tolerations:
        - operator: Exists
      containers:
        - name: canary
          image: {{ include "netready.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - canary
            - --agent=$(HOST_IP):{{ $canary.agentPort }}
            - --port={{ $canary.port }}
            - --interval={{ $canary.interval }}
            {{- with $canary.service }}
            - {{ print "--service=" . | quote }}
            {{- end }}
            - {{ print "--dns-name=" $canary.dnsName | quote }}
            - --log-format={{ .Values.logFormat }}
          env:
            - name: HOST_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
          ports:
            - {name: echo, containerPort: {{ $canary.port }}, protocol: UDP}
          resources:
            {{- toYaml $canary.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            {{- /* OpenShift assigns a user from the namespace's range, and refuses any other. */}}
            {{- if not (include "netready.preset" . | fromJson).securityContextConstraint }}
            runAsUser: 65532
            runAsGroup: 65532
            {{- end }}
            {{- include "netready.confinedContainer" . | nindent 12 }}
{{- if $canary.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      ports:
        - {protocol: UDP, port: {{ $canary.port }}}
  egress:
    - to:
        - podSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      ports:
        - {protocol: UDP, port: {{ $canary.port }}}
    # By port alone: a policy cannot name the pod's own node, and DNS may be a cache on that node.
    - ports:
        - {protocol: TCP, port: {{ $canary.agentPort }}}
        {{- /* OpenShift's DNS pods listen on 5353. */}}
        {{- range eq .Values.preset "openshift" | ternary (list 53 5353) (list 53) }}
        - {protocol: UDP, port: {{ . }}}
        - {protocol: TCP, port: {{ . }}}
        {{- end }}
        {{- if $canary.service }}
        # A policy sees the port of the Service's pods, which the chart cannot know.
        - {protocol: TCP}
        {{- end }}
{{- end }}
{{- end }}
