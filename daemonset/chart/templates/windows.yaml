{{- if (.Values.windows).enabled }}
{{- $name := printf "%s-windows" (include "netready.name" .) }}
{{- $os := dict "kubernetes.io/os" "windows" }}
{{- $image := .Values.windows.image }}
{{- $tag := $image.tag | default (printf "%s-windows" (.Values.image.tag | default .Chart.AppVersion)) }}
{{- /* The runtime replaces this with the directory that holds the image's files and the volumes. */}}
{{- $root := "%CONTAINER_SANDBOX_MOUNT_POINT%" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    # The label of the operating system keeps these nodes out of the size of the taint budget.
    {{- include "netready.labelsWith" (list . "agent" $os) | nindent 4 }}
  {{- if not .Values.admissionPolicy.enabled }}
  annotations:
    # This annotation tells `netready preflight` that the policies are off by choice.
    netready/admission-policy: disabled
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "netready.selector" (list . "agent") | nindent 6 }}
      kubernetes.io/os: windows
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy:
    {{- include "netready.updateStrategy" . | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "netready.labelsWith" (list . "agent" (merge (deepCopy $os) (.Values.podLabels | default dict))) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # The pod has the service account of the Linux agents, so the same policies confine it to its own Node.
      {{- include "netready.agentPod" . | nindent 6 }}
      os: {name: windows}
      securityContext:
        windowsOptions:
          hostProcess: true
          # The Host Networking Service answers only administrators.
          runAsUserName: NT AUTHORITY\SYSTEM
      nodeSelector:
        {{- merge (deepCopy $os) (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- with include "netready.affinity" . | fromJson }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        {{- toYaml .Values.tolerations | nindent 8 }}
      containers:
        - name: agent
          image: {{ printf "%s%s" .Values.image.repository ($image.digest | empty | ternary (print ":" $tag) (print "@" $image.digest)) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config={{ $root }}/etc/netready/config/config.yaml
            - --state-dir={{ $root }}/var/lib/netready
            - --survive-bad-config
            {{- include "netready.listenArgs" . | nindent 12 }}
            {{- include "netready.modeArgs" (list . $name) | nindent 12 }}
          env:
            {{- include "netready.agentEnv" . | nindent 12 }}
            {{- if .Values.controller.enabled }}
            - {name: NETREADY_API_SERVERS, value: "{{ $root }}/etc/netready/api-servers"}
            {{- end }}
          {{- include "netready.agentPortsAndLimits" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/netready/config, readOnly: true}
            {{- if .Values.controller.enabled }}
            - {name: api-servers, mountPath: /etc/netready/api-servers, readOnly: true}
            {{- end }}
            - {name: state, mountPath: /var/lib/netready}
      volumes:
        - name: config
          configMap:
            name: {{ include "netready.name" . }}
        {{- if .Values.controller.enabled }}
        - name: api-servers
          configMap:
            name: {{ include "netready.name" . }}-api-servers
            optional: true
        {{- end }}
        - name: state
          # Windows has no volumes in memory.
          emptyDir: {sizeLimit: 4Mi}
{{- end }}
