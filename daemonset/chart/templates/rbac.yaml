{{- $name := include "netready.name" . }}
{{- $hasTrials := include "netready.hasTrials" . }}
{{- $labels := include "netready.labels" (list . "agent") -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list]
  # Events and the EndpointSlice are in the namespace default, but kustomize would move a Role out of there.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if not .Values.controller.enabled }}
  # With no controller, each agent looks up the API server's own addresses, for when the Service IP is dead.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
  {{- end }}
  {{- if .Values.admissionPolicy.enabled }}
  # This allows nothing. The admission policies confine the service accounts that have it.
  - apiGroups: [netready.invalid]
    resources: [agents]
    resourceNames: [{{ include "netready.marker" . | quote }}]
    verbs: [be-confined]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  # Leases limit how many nodes are tainted, and how many run a trial, at one time.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  # The budget is a share of the nodes that run the agent.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  {{- if .Values.labelledProfiles }}
  # Vendors ship profiles in labelled ConfigMaps. RBAC cannot narrow this rule to a label.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  {{- end }}
  {{- if include "netready.proves" . }}
  # The agent follows its node's canary and trial pod, to learn their addresses.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
  {{- if and $hasTrials .Values.canary.enabled }}
  # A trial pod is dialled through its Service once it has been published as an endpoint.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ $name }}-trial]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  {{- end }}
  {{- if $hasTrials }}
  # Only an Event says why a pod got no sandbox.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  {{- end }}
  {{- with include "netready.securityContextConstraintRule" . }}
  {{- . | nindent 2 }}
  {{- end }}
{{- $roles := list (list "ClusterRole" $name "") (list "Role" $name .Release.Namespace) }}
{{- $attachments := dict }}
{{- range dig "networks" list .Values.config }}
  {{- with .attachment }}
    {{- $_ := set $attachments (dir .) (append (get $attachments (dir .) | default list) (base .)) }}
  {{- end }}
{{- end }}
{{- range $namespace, $names := $attachments }}
{{- $roles = append $roles (list "Role" (printf "%s-attachments" $name) $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-attachments
  namespace: {{ quote $namespace }}
  labels:
    {{- $labels | nindent 4 }}
rules:
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    resourceNames: {{ $names | uniq | toJson }}
    verbs: [get]
{{- end }}
{{- range $roles }}
{{- $kind := index . 0 }}
{{- $role := index . 1 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $role }}
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $role }}}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace }}
{{- end }}
