{{/* The controller must start wherever the network is broken, but must leave a node that is cordoned or dead. So it names each taint. */}}
{{- define "netready.controllerTolerations" -}}
{{- $keys := list "netready/starting" "netready/host" "netready/cni" "netready/datapath" "netready/suspect" }}
{{- range $name, $_ := include "netready.networkNames" . | fromJson }}{{ $keys = append $keys (print "netready/network." $name) }}{{ end }}
{{- $keys = concat $keys (include "netready.renamedKeys" . | fromJsonArray) (include "netready.startupKeys" . | fromJsonArray) }}
{{- $keys = concat $keys (list "node.kubernetes.io/not-ready" "node.kubernetes.io/network-unavailable" "node.cilium.io/agent-not-ready") }}
{{- $keys = concat $keys (list "node.cloudprovider.kubernetes.io/uninitialized" "CriticalAddonsOnly") }}
{{- $keys = concat $keys (list "node-role.kubernetes.io/control-plane" "node-role.kubernetes.io/master" "node-role.kubernetes.io/etcd") -}}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 20}
{{- range uniq $keys }}
- {key: {{ quote . }}, operator: Exists}
{{- end }}
{{- with .Values.controller.tolerations }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Returns a JSON object whose keys are the names of the secondary networks, in any pool. */}}
{{- define "netready.networkNames" -}}
{{- $names := dict }}
{{- range prepend (.Values.config.pools | default list) .Values.config }}
  {{- range .networks }}{{ $_ := set $names .name true }}{{ end }}
{{- end }}
{{- toJson $names }}
{{- end }}

{{- if and (or .Values.rescue.stuckPods .Values.rescue.runningPods) (not .Values.controller.enabled) }}
  {{- fail "rescue needs controller.enabled, because the controller evicts the pods" }}
{{- end }}
{{- if and .Values.rescue.runningPods (not .Values.canary.enabled) }}
  {{- fail "rescue.runningPods needs canary.enabled, because only packets can prove that pods are cut off" }}
{{- end }}
{{- if .Values.controller.enabled }}
{{- $name := printf "%s-controller" (include "netready.name" .) }}
{{- $labels := include "netready.labels" (list . "controller") }}
{{- $selector := include "netready.selector" (list . "controller") }}
{{- $port := .Values.controller.port -}}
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
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # The controller looks for network pods that a taint keeps off, and for pods that got no sandbox.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]
  {{- if or .Values.rescue.stuckPods .Values.rescue.runningPods }}
  # A rescue evicts a pod only if its volumes can follow it.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  {{- end }}
  {{- if .Values.rescue.runningPods }}
  # The pods that are behind a Service go first.
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  {{- end }}
  {{- if .Values.admissionPolicy.enabled }}
  # This allows nothing. The admission policies confine the service accounts that have it.
  - apiGroups: [netready.invalid]
    resources: [controllers]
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
  # The controller frees a dead agent's slot. RBAC cannot narrow `create` to the election's Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [netready-controller]
    verbs: [get, update]
  # The controller finds its ConfigMap by a label, because kustomize may have renamed it.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "netready.name" . }}-api-servers]
    verbs: [patch]
  {{- with include "netready.securityContextConstraintRule" . }}
  {{- . | nindent 2 }}
  {{- end }}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $name }}
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  labels:
    {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace }}
{{- end }}
---
# The chart owns the key `seed` and the controller owns `addresses`, so no upgrade or sync undoes the controller's work.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "netready.name" . }}-api-servers
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labels" (list . "api-servers") | nindent 4 }}
data:
  seed: {{ include "netready.apiServerSeed" . | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- $labels | nindent 4 }}
  {{- if not .Values.admissionPolicy.enabled }}
  annotations:
    # This annotation tells `netready preflight` that the policies are off by choice.
    netready/admission-policy: disabled
  {{- end }}
spec:
  replicas: 2
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        {{- $labels | nindent 8 }}
      annotations:
        # The other replica takes over, so this pod need not keep an idle node alive.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: {{ $name }}
      {{- include "netready.hostNetworkPod" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      terminationGracePeriodSeconds: 10
      {{- include "netready.placement" . | nindent 6 }}
      # The replicas share a node only if no other will have them. With an anti-affinity or a declared port, the
      # second would stay Pending in a cluster of one node, and no rollout would finish there.
      topologySpreadConstraints:
        {{- range list (list "kubernetes.io/hostname" "DoNotSchedule") (list "topology.kubernetes.io/zone" "ScheduleAnyway") }}
        - topologyKey: {{ first . }}
          whenUnsatisfiable: {{ last . }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
        {{- end }}
      tolerations:
        {{- include "netready.controllerTolerations" . | nindent 8 }}
      containers:
        - name: controller
          image: {{ include "netready.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            - --config=/etc/netready/config/config.yaml
            - --survive-bad-config
            - --listen={{ .Values.metrics.enabled | ternary "$(HOST_IP)" "127.0.0.1" }}:{{ $port }}
            - --startup-key={{ .Values.implicitTolerations.returningNodes | ternary .Values.implicitTolerations.startupKey "" }}
            {{- if .Values.rescue.stuckPods }}
            - --rescue-stuck-pods
            {{- end }}
            {{- if .Values.rescue.runningPods }}
            - --rescue-running-pods
            - --rescue-after={{ .Values.rescue.after }}
            {{- end }}
            - --log-format={{ .Values.logFormat }}
            - --log-level={{ .Values.logLevel }}
          env:
            - name: HOST_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - {name: NETREADY_API_SERVERS, value: /etc/netready/api-servers}
          {{- $healthz := dict "port" $port "path" "/healthz" }}
          {{- if not .Values.metrics.enabled }}{{ $_ := set $healthz "host" "127.0.0.1" }}{{ end }}
          readinessProbe:
            httpGet: {{ toJson $healthz }}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {{ toJson $healthz }}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            {{- toYaml .Values.controller.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            {{- include "netready.confinedContainer" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/netready/config, readOnly: true}
            - {name: api-servers, mountPath: /etc/netready/api-servers, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ include "netready.name" . }}
        - name: api-servers
          configMap:
            name: {{ include "netready.name" . }}-api-servers
            optional: true
{{- if .Values.metrics.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labelsWith" (list . "controller" .Values.metrics.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  podMetricsEndpoints:
    - interval: {{ .Values.metrics.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $name }}}
        # The pod declares no port, so its address is put together here, for IPv4 and for IPv6.
        - {action: replace, targetLabel: __address__, sourceLabels: [__meta_kubernetes_pod_ip], regex: "([^:]+)", replacement: "$1:{{ $port }}"}
        - {action: replace, targetLabel: __address__, sourceLabels: [__meta_kubernetes_pod_ip], regex: "(.*:.*)", replacement: "[$1]:{{ $port }}"}
{{- end }}
{{- end }}
