{{- if include "netready.gatesNewNodes" . }}
{{- with include "netready.whyNothingLifts" . }}{{ fail . }}{{ end }}
---
{{ include "netready.mutatingPolicy" (list . "new-nodes" "CREATE" "nodes") }}
    {{- include "netready.gate" (list . "new-nodes") }}
{{- end }}

{{- if include "netready.gatesReturningNodes" . }}
{{- $isDown := "t.effect == 'NoSchedule' && t.key in ['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable']" }}
---
{{ include "netready.mutatingPolicy" (list . "returning-nodes" "UPDATE" "nodes") }}
    # The node controller swaps one of these for the other on the way. Only the last to go opens the Node.
    - name: is-being-opened
      expression: >-
        dyn(oldObject.spec.?taints.orValue([])).exists(t, {{ $isDown }}) &&
        !dyn(object.spec.?taints.orValue([])).exists(t, {{ $isDown }})
    # `netready cleanup` takes this off, so even a policy that is left behind gates nothing.
    - name: has-had-an-agent
      expression: object.metadata.?annotations[?'netready/boot-id'].hasValue()
    {{- if .Values.config.pools }}
    - name: has-taints-enabled
      expression: >-
        {{ include "netready.taintsThisNode" . }}
    {{- end }}
    # An override must hold where the agent is dead. CEL has no clock, but Ready has only just changed.
    - name: is-not-overridden
      expression: >-
        !object.metadata.?annotations[?'netready/override-until'].optMap(until,
        until.matches('^[0-9-]{10}T[0-9:]{8}Z$') && dyn(object).status.?conditions.orValue([]).exists(c,
        c.type == 'Ready' && string(c.?lastTransitionTime.orValue('never')) < until)).orValue(false)
    {{- include "netready.gate" (list . "returning-nodes") }}
{{- end }}
