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
    # The node controller may swap unreachable for not-ready during a recovery. Pods can land only once both are gone.
    - name: is-being-opened
      expression: >-
        dyn(oldObject.spec.?taints.orValue([])).exists(t, {{ $isDown }}) &&
        !dyn(object.spec.?taints.orValue([])).exists(t, {{ $isDown }})
    # `netready cleanup` removes this annotation, so even a policy that is left behind gates nothing.
    - name: has-had-an-agent
      expression: object.metadata.?annotations[?'netready/boot-id'].hasValue()
    {{- if .Values.config.pools }}
    - name: has-taints-enabled
      expression: >-
        {{ include "netready.taintsThisNode" . }}
    {{- end }}
    # An override must hold even if the agent is dead. CEL has no clock, so the time of Ready's latest change stands in for now.
    - name: is-not-overridden
      expression: >-
        !object.metadata.?annotations[?'netready/override-until'].optMap(until,
        until.matches('^[0-9-]{10}T[0-9:]{8}Z$') && dyn(object).status.?conditions.orValue([]).exists(c,
        c.type == 'Ready' && string(c.?lastTransitionTime.orValue('never')) < until)).orValue(false)
    {{- include "netready.gate" (list . "returning-nodes") }}
{{- end }}
