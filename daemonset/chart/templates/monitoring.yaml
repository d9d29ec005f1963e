{{- $metrics := .Values.metrics }}
{{- $name := include "netready.name" . }}
{{- $labels := include "netready.labels" (list . "agent") | fromYaml }}
{{- if and (or $metrics.podMonitor.enabled $metrics.rules.enabled) (not $metrics.enabled) }}
  {{- fail "metrics.podMonitor and metrics.rules need metrics.enabled" }}
{{- end }}
{{- if $metrics.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- mergeOverwrite (deepCopy $metrics.podMonitor.labels) $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "netready.selector" (list . "agent") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $metrics.podMonitor.interval }}
      # The alerts rely on both labels.
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $name }}}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}
{{- if $metrics.rules.enabled }}
{{- $job := printf "job=%q" $name }}
{{- $node := "{{ $labels.node }}" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- mergeOverwrite (deepCopy $metrics.rules.labels) $labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: netready
      # By node, so that a replaced pod does not restart an alert's clock.
      rules:
        - alert: NetreadyNodeNotReady
          expr: max by (node) (netready_ready{ {{- $job -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The pod network of {{ $node }} is not ready.
            description: Run `netready explain node/{{ $node }}`.
        - alert: NetreadyNetworkNotReady
          expr: max by (node, condition) (netready_condition{ {{- $job }}, condition=~"netready/network[.].+", status="True"}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A secondary network of {{ $node }} is not ready.
            description: Run `netready explain node/{{ $node }}`.
        - alert: NetreadyBudgetUsedUp
          expr: count(max by (node) (netready_budget_held_back{ {{- $job -}} }) == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The taint budget is used up, so broken nodes can still take pods.
            description: Run `netready nodes`, and look for a common cause.
        - alert: NetreadyAgentSilent
          expr: max by (node) (up{ {{- $job -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The agent on {{ $node }} does not answer.
            description: Its Node's conditions and taints may be stale. Look at the node, and at the agent's pod.
        - alert: NetreadyAgentsAbsent
          expr: absent(up{ {{- $job -}} })
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Prometheus knows of no agent, so no other netready alert can fire.
            description: Look at the DaemonSet, and at whether Prometheus selects the PodMonitor.
        # A pod that was never made or placed is no target. This one needs kube-state-metrics.
        - alert: NetreadyAgentsUnavailable
          expr: max(kube_daemonset_status_number_unavailable{namespace={{ quote .Release.Namespace }}, daemonset={{ quote $name }}}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Some nodes have no running agent.
            description: Run `netready nodes`.
        - alert: NetreadyCannotPublish
          expr: max by (node) (netready_publishing_failing{ {{- $job -}} }) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The agent on {{ $node }} cannot read or write its Node.
            description: Its Node's conditions and taints may be stale. The agent's log has the error.
        - alert: NetreadyBadConfig
          expr: count(max by (node) (netready_config_problems{ {{- $job -}} }) > 0)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Some agents cannot use their config or a profile.
            description: Their logs name the file and the key. Check it with `netready validate`.
{{- end }}
