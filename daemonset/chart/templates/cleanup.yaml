{{- define "netready.cleanupMetadata" -}}
name: {{ include "netready.name" . }}-cleanup
labels:
  {{- include "netready.labels" (list . "cleanup") | nindent 2 }}
annotations:
  # The Job runs after the release is deleted, because a living agent would put back what the Job takes off.
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{/* The Job's pods keep the agent's affinity, prefer nodes whose pod network is ready, and spread over nodes and zones. */}}
{{- define "netready.cleanupAffinity" -}}
{{- $affinity := include "netready.affinity" . | fromJson }}
{{- $preferred := "preferredDuringSchedulingIgnoredDuringExecution" }}
{{- $isReady := dict "key" "netready/pod-network" "operator" "In" "values" (list "ready") }}
{{- $healthy := dict "weight" 100 "preference" (dict "matchExpressions" (list $isReady)) }}
{{- $terms := append (dig "nodeAffinity" $preferred list $affinity) $healthy }}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" }}
{{- $siblings := dict "matchLabels" (include "netready.selector" (list . "cleanup") | fromYaml) }}
{{- $byNode := dict "labelSelector" $siblings "topologyKey" "kubernetes.io/hostname" }}
{{- $byZone := dict "weight" 100 "podAffinityTerm" (dict "labelSelector" $siblings "topologyKey" "topology.kubernetes.io/zone") }}
{{- $apart := dict
  $required (append (dig "podAntiAffinity" $required list $affinity) $byNode)
  $preferred (append (dig "podAntiAffinity" $preferred list $affinity) $byZone) }}
{{- mergeOverwrite $affinity (dict "nodeAffinity" (dict $preferred $terms) "podAntiAffinity" $apart) | toYaml }}
{{- end }}

{{/* Every node may be tainted. A toleration cannot say "all but unreachable", so the NoExecute tolerations name their keys. */}}
{{- define "netready.cleanupTolerations" -}}
{{- $unreachable := "node.kubernetes.io/unreachable" }}
{{- $keys := list "node.kubernetes.io/not-ready" "node.cilium.io/agent-not-ready" "CriticalAddonsOnly" "netready/starting" }}
{{- $keys = concat $keys (include "netready.startupKeys" . | fromJsonArray) }}
{{- range .Values.tolerations }}{{ $keys = append $keys (.key | default "") }}{{ end -}}
- {operator: Exists, effect: NoSchedule}
{{- range without (uniq $keys) "" $unreachable }}
- {key: {{ quote . }}, operator: Exists, effect: NoExecute}
{{- end }}
# No taint has this value. Without an entry for the key, the API server would add one that tolerates it.
- {key: {{ $unreachable }}, operator: Equal, value: never, effect: NoExecute}
{{- end }}

{{- if .Values.cleanup.enabled }}
{{- $name := printf "%s-cleanup" (include "netready.name" .) }}
{{- $metadata := include "netready.cleanupMetadata" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # The Job lists pods and DaemonSets to see that no agent or controller is left.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ .Release.Namespace }}
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, delete]
  {{- with include "netready.securityContextConstraintRule" . }}
  {{- . | nindent 2 }}
  {{- end }}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace }}
  {{- end }}
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace }}
{{- end }}
---
# The controller's ConfigMap is gone when the Job runs. These are the addresses as of the last install or upgrade.
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ .Release.Namespace }}
  {{- $metadata | nindent 2 }}
data:
  seed: {{ include "netready.apiServerSeed" . | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- $metadata | nindent 2 }}
    helm.sh/hook-weight: "1"
spec:
  # A node that has just died still says Ready. So three nodes try, and the first to finish ends the Job.
  # Kubernetes 1.30 ignores successPolicy, and waits until a pod on a dead node is evicted and replaced.
  completionMode: Indexed
  completions: 3
  parallelism: 3
  successPolicy:
    rules:
      - succeededCount: 1
  backoffLimit: 5
  template:
    metadata:
      labels:
        {{- include "netready.labels" (list . "cleanup") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      # With a grace period, a pod on a dead node would never finish terminating, and the Job would wait for that pod.
      terminationGracePeriodSeconds: 0
      {{- include "netready.hostNetworkPod" . | nindent 6 }}
      nodeSelector:
        {{- include "netready.nodeSelector" . | nindent 8 }}
      tolerations:
        {{- include "netready.cleanupTolerations" . | nindent 8 }}
      affinity:
        {{- include "netready.cleanupAffinity" . | nindent 8 }}
      volumes:
        - {name: api-servers, configMap: {name: {{ $name }}}}
      containers:
        - name: cleanup
          image: {{ include "netready.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - cleanup
            - --wait={{ .Values.cleanup.wait }}
            {{- /* The keys are passed as flags and not in the config file, so that a bad config cannot block an uninstall. */}}
            {{- range concat (include "netready.renamedKeys" . | fromJsonArray) (include "netready.startupKeys" . | fromJsonArray) }}
            - --taint-key={{ . }}
            {{- end }}
            {{- with dig "cluster" "apiServer" "auto" .Values.config }}
            {{- if ne . "auto" }}
            - {{ printf "--api-server=%s" . | quote }}
            {{- end }}
            {{- end }}
          env:
            - {name: NETREADY_API_SERVERS, value: /etc/netready/api-servers}
          volumeMounts:
            - {name: api-servers, mountPath: /etc/netready/api-servers, readOnly: true}
          resources:
            requests: {cpu: 10m, memory: 80Mi}
            limits: {memory: 512Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            {{- include "netready.confinedContainer" . | nindent 12 }}
{{- end }}
