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

{{/* Takes (list $ COMPONENT LABELS). The chart's own labels win over LABELS, which win over commonLabels. */}}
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

{{/* Returns the chosen entry of platforms.yaml, as JSON. */}}
{{- define "netready.preset" -}}
{{ get (.Files.Get "platforms.yaml" | fromYaml).presets .Values.preset | toJson }}
{{- end }}

{{/* These two return the keys in config.taints.keys and in config.taints.startupKeys, each as a JSON list. */}}
{{- define "netready.renamedKeys" -}}
{{ dig "taints" "keys" dict .Values.config | values | uniq | sortAlpha | toJson }}
{{- end }}

{{- define "netready.startupKeys" -}}
{{ dig "taints" "startupKeys" list .Values.config | toJson }}
{{- end }}

{{/* Returns the soft taint's default key and its configured key, as a JSON list. A key that the config uses for a hard taint is left out. */}}
{{- define "netready.softKeys" -}}
{{- $keys := dig "taints" "keys" dict .Values.config }}
{{- $soft := list "netready/suspect" ($keys.suspect | default "netready/suspect") | uniq }}
{{- range concat (omit $keys "suspect" | values) (include "netready.startupKeys" . | fromJsonArray) }}
  {{- $soft = without $soft . }}
{{- end }}
{{- toJson $soft }}
{{- end }}

{{/* Selects the nodes that run the agent. The policies that gate Nodes have to choose the same nodes. */}}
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
{{- if ne (len $ports) (len (toStrings $ports | uniq)) }}
  {{- fail "listen.port and metrics.port must differ" }}
{{- end }}
{{- if and (include "netready.proves" .) (eq (toString .Values.canary.port) (toString .Values.canary.agentPort)) }}
  {{- fail "canary.port and canary.agentPort must differ" }}
{{- end }}
{{- end }}

{{/* The agent and the cleanup Job need these fields to run on a node whose pod network is broken. */}}
{{- define "netready.hostNetworkPod" -}}
hostNetwork: true
# The pod uses the node's resolver, because cluster DNS needs the pod network.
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

{{/* OpenShift admits a host-network pod only if this RBAC rule lets it use a SecurityContextConstraint. */}}
{{- define "netready.securityContextConstraintRule" -}}
{{- with (include "netready.preset" . | fromJson).securityContextConstraint -}}
- apiGroups: [security.openshift.io]
  resources: [securitycontextconstraints]
  resourceNames: [{{ . }}]
  verbs: [use]
{{- end -}}
{{- end }}
