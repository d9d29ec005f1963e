{{- if .Values.flowControl.enabled }}
{{- $name := include "netready.name" . }}
{{- $labels := include "netready.labels" (list . "agent") -}}
# The agents get a fixed share of the API server's concurrency, so that a burst from all of them cannot slow other clients.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.flowControl.shares }}
    borrowingLimitPercent: 0
    # Lent seats take up to ten seconds to come back, and a taint should not wait for that.
    lendablePercent: 0
    limitResponse:
      type: Queue
      # The queues are short, so that an agent is told to retry well before its request times out.
      queuing: {queues: 64, handSize: 2, queueLengthLimit: 50}
{{- $nodes := dict "apiGroups" (list "") "resources" (list "nodes" "nodes/status") "verbs" (list "get" "list" "patch") "clusterScope" true }}
{{- $rest := dict "apiGroups" (list "*") "resources" (list "*") "verbs" (list "*") "clusterScope" true "namespaces" (list "*") }}
{{- /* Both precedences are below 900, where the API server's own schema takes the service accounts of kube-system. */}}
{{- range list (list (printf "%s-nodes" $name) 880 $nodes) (list $name 890 $rest) }}
---
# Each schema has its own queues, so a soft taint never waits behind watches, Leases and Events.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ first . }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: {{ $name }}
  matchingPrecedence: {{ index . 1 }}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ $name }}
            namespace: {{ quote $.Release.Namespace }}
      resourceRules:
        - {{ toYaml (last .) | nindent 10 | trim }}
{{- end }}
{{- end }}
