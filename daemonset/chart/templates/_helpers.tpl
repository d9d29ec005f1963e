{{- define "netready.name" -}}
{{- contains "netready" .Release.Name | ternary .Release.Name (printf "%s-netready" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list $ COMPONENT). `netready cleanup` and `netready override` find the agent by name and component. */}}
{{- define "netready.selector" -}}
app.kubernetes.io/name: netready
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "netready.labels" -}}
{{ include "netready.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- with (first .).Values.commonLabels }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT LABELS). The chart's own labels win over those, and those over commonLabels. */}}
{{- define "netready.labelsWith" -}}
{{- $common := (first .).Values.commonLabels | default dict }}
{{- $labels := include "netready.labels" (initial .) | fromYaml }}
{{- range $key, $value := last . }}
  {{- if or (hasKey $common $key) (not (hasKey $labels $key)) }}{{ $_ := set $labels $key $value }}{{ end }}
{{- end }}
{{- toYaml $labels }}
{{- end }}

{{- define "netready.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{/* The chosen entry of platforms.yaml, as JSON. */}}
{{- define "netready.preset" -}}
{{ get (.Files.Get "platforms.yaml" | fromYaml).presets .Values.preset | toJson }}
{{- end }}

{{/* The renamed runtime taint keys and the extra start-up keys, each as a JSON list. */}}
{{- define "netready.renamedKeys" -}}
{{ dig "taints" "keys" dict .Values.config | values | uniq | sortAlpha | toJson }}
{{- end }}

{{- define "netready.startupKeys" -}}
{{ dig "taints" "startupKeys" list .Values.config | toJson }}
{{- end }}

{{/* The soft taint's default key and its configured one, as a JSON list. A config may use the default for a hard taint. */}}
{{- define "netready.softKeys" -}}
{{- $keys := dig "taints" "keys" dict .Values.config }}
{{- $soft := list "netready/suspect" ($keys.suspect | default "netready/suspect") | uniq }}
{{- range concat (omit $keys "suspect" | values) (include "netready.startupKeys" . | fromJsonArray) }}
  {{- $soft = without $soft . }}
{{- end }}
{{- toJson $soft }}
{{- end }}

{{/* The nodes that run the agent. The policies that gate Nodes have to choose the same ones. */}}
{{- define "netready.nodeSelector" -}}
{{ merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toYaml }}
{{- end }}

{{- define "netready.placement" -}}
nodeSelector:
  {{- include "netready.nodeSelector" . | nindent 2 }}
{{- with include "netready.affinity" . | fromJson }}
affinity:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "netready.checkPorts" -}}
{{- $ports := list .Values.listen.port }}
{{- if .Values.metrics.enabled }}{{ $ports = append $ports .Values.metrics.port }}{{ end }}
{{- if include "netready.proves" . }}{{ $ports = append $ports .Values.canary.agentPort }}{{ end }}
{{- if ne (len $ports) (len (toStrings $ports | uniq)) }}
  {{- fail "listen.port, metrics.port and canary.agentPort must differ" }}
{{- end }}
{{- end }}

{{/* What every pod of the chart needs to run on a node whose pod network is broken. */}}
{{- define "netready.hostNetworkPod" -}}
hostNetwork: true
# The node's resolver: cluster DNS needs the pod network.
dnsPolicy: Default
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "netready.confinedContainer" -}}
privileged: false
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
seccompProfile:
  type: RuntimeDefault
{{- end }}

{{/* An RBAC rule for OpenShift, which admits a host-network pod only through a constraint. */}}
{{- define "netready.securityContextConstraintRule" -}}
{{- with (include "netready.preset" . | fromJson).securityContextConstraint -}}
- apiGroups: [security.openshift.io]
  resources: [securitycontextconstraints]
  resourceNames: [{{ . }}]
  verbs: [use]
{{- end -}}
{{- end }}

{{/* Non-empty unless it is turned off. Values reused from an earlier release lack it. */}}
{{- define "netready.labelledProfiles" -}}
{{ if ne (toString .Values.labelledProfiles) "false" }}true{{ end }}
{{- end }}
