{{- $name := include "netready.name" . }}
{{- $mounts := include "netready.hostMounts" . | fromJsonArray }}
{{- include "netready.checkPorts" . }}
{{- include "netready.checkReserved" . }}
{{- $trial := .Values.trial -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labels" (list . "agent") | nindent 4 }}
  {{- if not .Values.admissionPolicy.enabled }}
  annotations:
    # This annotation tells `netready preflight` that the policies are off by choice.
    netready/admission-policy: disabled
  {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "netready.selector" (list . "agent") | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy:
    {{- include "netready.updateStrategy" . | nindent 4 }}
  template:
    metadata:
      labels:
        {{- include "netready.labelsWith" (list . "agent" .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "netready.agentPod" . | nindent 6 }}
      {{- include "netready.placement" . | nindent 6 }}
      tolerations:
        {{- toYaml .Values.tolerations | nindent 8 }}
      containers:
        - name: agent
          image: {{ include "netready.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/netready/config/config.yaml
            - --probe-dir=/etc/netready/profiles
            {{- if .Values.labelledProfiles }}
            - --labelled-profiles
            {{- end }}
            - --state-dir=/var/lib/netready
            - --host-root=/host
            - --survive-bad-config
            {{- include "netready.listenArgs" . | nindent 12 }}
            {{- if include "netready.proves" . }}
            {{- $canary := .Values.canary }}
            {{- if $canary.enabled }}
            - --canary
            {{- end }}
            - --canary-interval={{ $canary.interval }}
            {{- with $canary.service }}
            - {{ print "--canary-service=" . | quote }}
            {{- end }}
            {{- with $canary.external }}
            - {{ print "--canary-external=" . | quote }}
            {{- end }}
            - {{ print "--canary-dns-name=" $canary.dnsName | quote }}
            {{- end }}
            {{- if include "netready.hasTrials" . }}
            - --trials
            {{- if .Values.canary.enabled }}
            - --trial-service={{ $name }}-trial
            {{- end }}
            - --trial-turns={{ $trial.turns }}
            {{- with $trial.interval }}
            - --trial-interval={{ . }}
            {{- end }}
            {{- end }}
            {{- include "netready.modeArgs" (list . $name) | nindent 12 }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            {{- include "netready.agentEnv" . | nindent 12 }}
            - name: NETREADY_HOST_MOUNTS
              value: {{ join ":" $mounts | quote }}
            {{- if .Values.controller.enabled }}
            - {name: NETREADY_API_SERVERS, value: /etc/netready/api-servers}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- include "netready.agentPortsAndLimits" . | nindent 10 }}
          securityContext:
            # CNI configs and address leases are often readable by root alone.
            runAsUser: 0
            runAsGroup: 0
            {{- include "netready.confinedContainer" . | nindent 12 }}
            {{- with .Values.seLinuxOptions | default (include "netready.preset" . | fromJson).seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/netready/config, readOnly: true}
            - {name: profiles, mountPath: /etc/netready/profiles, readOnly: true}
            {{- if .Values.controller.enabled }}
            - {name: api-servers, mountPath: /etc/netready/api-servers, readOnly: true}
            {{- end }}
            - {name: state, mountPath: /var/lib/netready}
            {{- range $mounts }}
            - name: {{ include "netready.volumeName" . }}
              mountPath: /host{{ . }}
              readOnly: true
              recursiveReadOnly: IfPossible
            {{- end }}
            {{- with include "netready.extraVolumeMounts" . }}
            {{- . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        - name: profiles
          projected:
            # This is 0555 in decimal, so that exec probes can run their scripts.
            defaultMode: 365
            sources:
              {{- range prepend (.Values.profileConfigMaps | default list) (printf "%s-profiles" $name) }}
              - configMap: {name: {{ quote . }}, optional: true}
              {{- end }}
        {{- if .Values.controller.enabled }}
        - name: api-servers
          configMap:
            name: {{ $name }}-api-servers
            optional: true
        {{- end }}
        - name: state
          # The state is kept in memory, so that a full disk does not take the agent's state with it.
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
        {{- range $mounts }}
        - name: {{ include "netready.volumeName" . }}
          hostPath: {path: {{ . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with include "netready.extraVolumes" . }}
        {{- . | nindent 8 }}
        {{- end }}
