{{/* This file has what the DaemonSets for Linux and for Windows share. */}}

{{- define "netready.agentPod" -}}
serviceAccountName: {{ include "netready.name" . }}
{{ include "netready.hostNetworkPod" . }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ . }}
{{- end }}
terminationGracePeriodSeconds: 10
{{- end }}

{{- define "netready.listenArgs" -}}
{{- $address := .Values.listen.address -}}
- "--listen={{ contains ":" $address | ternary (printf "[%s]" $address) $address }}:{{ .Values.listen.port }}"
{{- if .Values.metrics.enabled }}
- --metrics-listen=$(HOST_IP):{{ .Values.metrics.port }}
{{- end }}
{{- end }}

{{/* Takes (list $ NAME), where NAME is the DaemonSet's. */}}
{{- define "netready.modeArgs" -}}
{{- $values := (first .).Values -}}
- --log-format={{ $values.logFormat }}
- --log-level={{ $values.logLevel }}
{{- if $values.dryRun }}
- --dry-run
- --clean-up
{{- /* Once agents have run for real, node pools may rely on them to lift start-up taints, so a later dry run goes on lifting. A first dry run lifts none. */}}
{{- $before := lookup "apps/v1" "DaemonSet" (first .).Release.Namespace (last .) }}
{{- range dig "spec" "template" "spec" "containers" list $before }}
{{- if and (eq .name "agent") (or (not (has "--dry-run" .args)) (has "--lift-startup-taints" .args)) }}
- --lift-startup-taints
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "netready.agentEnv" -}}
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
{{- end }}

{{- define "netready.agentPortsAndLimits" -}}
{{- $address := .Values.listen.address }}
{{- $probeHost := get (dict "0.0.0.0" "127.0.0.1" "::" "::1") $address | default $address -}}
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
  {{- toYaml .Values.resources | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
