{{/* Takes (list $ ALERT). Renders the link to the alert's runbook, if there is one. */}}
{{- define "netready.runbook" -}}
{{- with (first .).Values.metrics.rules.runbookUrl -}}
runbook_url: {{ printf "%s#%s" . (last $ | lower) | quote }}
{{- end }}
{{- end }}

{{- $metrics := .Values.metrics }}
{{- $name := include "netready.name" . }}
{{- if $metrics.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labelsWith" (list . "agent" $metrics.podMonitor.labels) | nindent 4 }}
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
{{- /* The summary looks the reason up with a query. If the reason were a label, each change would restart the alert's clock. */}}
{{- $query := printf "netready_reason{job='%s', node='%%s', condition='%%s'}" $name }}
{{- $reason := printf "{{ with printf %q $labels.node %%s | query }} ({{ . | first | label \"reason\" }}){{ end }}" ($query | replace "%" "%%") }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "netready.labelsWith" (list . "agent" $metrics.rules.labels) | nindent 4 }}
spec:
  groups:
    - name: netready
      # The rules aggregate by node, so that a replaced pod does not restart an alert's clock.
      rules:
        - alert: NetreadyNodeNotReady
          expr: max by (node) (netready_ready{ {{- $job -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The pod network of {{ $node }} is not ready{{ printf $reason (quote "netready/PodNetworkReady") }}.
            description: Run `netready explain node/{{ $node }}`.
            {{ include "netready.runbook" (list . "NetreadyNodeNotReady") }}
        - alert: NetreadyNetworkNotReady
          expr: max by (node, condition) (netready_condition{ {{- $job }}, condition=~"netready/network[.].+", status="True"}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A secondary network of {{ $node }} is not ready{{ printf $reason "$labels.condition" }}.
            description: Run `netready explain node/{{ $node }}`.
            {{ include "netready.runbook" (list . "NetreadyNetworkNotReady") }}
        - alert: NetreadyBudgetUsedUp
          expr: count(max by (node) (netready_budget_held_back{ {{- $job -}} }) == 1)
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: The taint budget is used up, so broken nodes can still take pods.
            description: Run `netready nodes`, and look for a common cause.
            {{ include "netready.runbook" (list . "NetreadyBudgetUsedUp") }}
        - alert: NetreadyNodeFlapping
          expr: sum by (node) (increase(netready_transitions_total{ {{- $job }}, name="netready/PodNetworkReady"}[1h])) > 7
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The pod network of {{ $node }} keeps failing and recovering.
            description: Run `netready explain node/{{ $node }}`.
            {{ include "netready.runbook" (list . "NetreadyNodeFlapping") }}
        - alert: NetreadyLongOverride
          expr: max by (node) (netready_override_until_timestamp_seconds{ {{- $job -}} }) - time() > 24 * 3600
          for: 15m
          labels: {severity: info}
          annotations:
            summary: An override keeps netready's taints off {{ $node }} for more than another day.
            description: End it with `netready override {{ $node }} --clear`.
            {{ include "netready.runbook" (list . "NetreadyLongOverride") }}
        - alert: NetreadyAgentSilent
          expr: max by (node) (up{ {{- $job -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The agent on {{ $node }} does not answer.
            description: Its Node's conditions and taints may be stale. Look at the node, and at the agent's pod.
            {{ include "netready.runbook" (list . "NetreadyAgentSilent") }}
        - alert: NetreadyAgentsAbsent
          expr: absent(up{ {{- $job -}} })
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Prometheus knows of no agent, so no other netready alert can fire.
            description: Look at the DaemonSet, and at whether Prometheus selects the PodMonitor.
            {{ include "netready.runbook" (list . "NetreadyAgentsAbsent") }}
        # Prometheus cannot scrape a pod that was never created or scheduled, so this alert uses kube-state-metrics.
        - alert: NetreadyAgentsUnavailable
          expr: max(kube_daemonset_status_number_unavailable{namespace={{ quote .Release.Namespace }}, daemonset={{ (.Values.windows).enabled | empty | ternary (quote $name) (printf "~\"%s(-windows)?\"" $name) }}}) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Some nodes have no running agent.
            description: Run `netready nodes`.
            {{ include "netready.runbook" (list . "NetreadyAgentsUnavailable") }}
        {{- if .Values.controller.enabled }}
        - alert: NetreadyControllerAbsent
          expr: absent(netready_controller_in_sync{job="{{ $name }}-controller"} == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: No replica of the controller is at work.
            description: Look at its Deployment and its logs, and at whether Prometheus scrapes it.
            {{ include "netready.runbook" (list . "NetreadyControllerAbsent") }}
        {{- end }}
        - alert: NetreadyCannotPublish
          expr: max by (node) (netready_publishing_failing{ {{- $job -}} }) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The agent on {{ $node }} cannot read or write its Node.
            description: Its Node's conditions and taints may be stale. The agent's log has the error.
            {{ include "netready.runbook" (list . "NetreadyCannotPublish") }}
        - alert: NetreadyBadConfig
          expr: count(max by (node) (netready_config_problems{ {{- $job -}} }) > 0)
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Some agents cannot use their config or a profile.
            description: Their logs name the file and the key. Check it with `netready validate`.
            {{ include "netready.runbook" (list . "NetreadyBadConfig") }}
{{- end }}
