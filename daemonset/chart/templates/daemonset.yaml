{{- $name := include "netready.name" . }}
{{- $mounts := include "netready.hostMounts" . | fromJsonArray }}
{{- include "netready.checkPorts" . }}
{{- include "netready.checkReserved" . }}
{{- $trial := .Values.trial }}
{{- $address := .Values.listen.address }}
{{- $probeHost := get (dict "0.0.0.0" "127.0.0.1" "::" "::1") $address | default $address -}}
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
      serviceAccountName: {{ $name }}
      {{- include "netready.hostNetworkPod" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      terminationGracePeriodSeconds: 10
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
            - "--listen={{ contains ":" $address | ternary (printf "[%s]" $address) $address }}:{{ .Values.listen.port }}"
            {{- if .Values.metrics.enabled }}
            - --metrics-listen=$(HOST_IP):{{ .Values.metrics.port }}
            {{- end }}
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
            - --log-format={{ .Values.logFormat }}
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.dryRun }}
            - --dry-run
            - --clean-up
            {{- /* Once agents have run for real, node pools may rely on them to lift start-up taints, so a later dry run goes on lifting. A first dry run lifts none. */}}
            {{- $before := lookup "apps/v1" "DaemonSet" .Release.Namespace $name }}
            {{- range dig "spec" "template" "spec" "containers" list $before }}
            {{- if and (eq .name "agent") (or (not (has "--dry-run" .args)) (has "--lift-startup-taints" .args)) }}
            - --lift-startup-taints
            {{- end }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if .Values.metrics.enabled }}
            - name: HOST_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            {{- end }}
            - name: NETREADY_HOST_MOUNTS
              value: {{ join ":" $mounts | quote }}
            {{- if .Values.controller.enabled }}
            - {name: NETREADY_API_SERVERS, value: /etc/netready/api-servers}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: status
              containerPort: {{ .Values.listen.port }}
            {{- if .Values.metrics.enabled }}
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
            {{- end }}
          # The probe does not ask /readyz, because a fault in a node's network must not stall a rollout.
          readinessProbe:
            httpGet: {host: {{ quote $probeHost }}, port: status, path: /healthz}
            initialDelaySeconds: 3
            periodSeconds: 5
            timeoutSeconds: 5
          # The probe also fails while the loopback is down. Three minutes let the agent publish that fault before a restart.
          livenessProbe:
            httpGet: {host: {{ quote $probeHost }}, port: status, path: /healthz}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 9
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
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
