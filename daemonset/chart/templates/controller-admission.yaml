{{- if and .Values.admissionPolicy.enabled .Values.controller.enabled -}}
{{ include "netready.controllerPolicy" (list . "controller-nodes") }}
    {{- include "netready.nodeVariables" . | nindent 4 }}
    - name: addedTaints
      expression: variables.taints[0].filter(t, !(t in variables.taints[1]))
    - name: conditions
      expression: variables.nodes.map(n, n.status.?conditions.orValue([]))
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  validations:
    - message: the netready controller may change only netready's taints
      reason: Forbidden
      expression: >-
        variables.foreignTaints[0] == variables.foreignTaints[1].filter(t,
        t in variables.foreignTaints[0] || !(t.key in variables.recordedKeys[1]))
    - message: the netready controller may add only a start-up taint as NoSchedule, or a PreferNoSchedule taint, with no value
      reason: Forbidden
      expression: >-
        variables.addedTaints.all(t, t.?value.orValue('') == '' &&
        (t.effect == 'PreferNoSchedule' || (t.effect == 'NoSchedule' && t.key in variables.startupKeys)))
    - message: the netready controller may set only netready's conditions, and only to Unknown with AgentSilent
      reason: Forbidden
      expression: >-
        variables.conditions[0].all(c, c in variables.conditions[1] ||
        (c.type.startsWith('netready/') && c.status == 'Unknown' && c.?reason.orValue('') == 'AgentSilent'))
    - message: the netready controller may remove only netready's conditions
      reason: Forbidden
      expression: >-
        variables.conditions[1].all(c, c.type.startsWith('netready/') || c in variables.conditions[0] ||
        (c.type == 'NetworkUnavailable' && c.?reason.orValue('') in ['NetreadyPodNetworkNotReady', 'NetreadyPodNetworkReady']))
    - message: the netready controller may change only netready's labels
      reason: Forbidden
      expression: >-
        variables.labels.all(labels, labels.all(k, k.startsWith('netready/') ||
        variables.labels[0][?k] == variables.labels[1][?k]))
    - message: the netready controller may set only its own annotations
      reason: Forbidden
      expression: >-
        variables.annotations[0].all(k, k in variables.controllerAnnotations ||
        variables.annotations[0][?k] == variables.annotations[1][?k])
    - message: the netready controller may remove only netready's annotations, and not netready/renamed-taints or netready/override-until
      reason: Forbidden
      expression: >-
        variables.annotations[1].all(k, k in variables.annotations[0] ||
        (k.startsWith('netready/') && !(k in ['netready/renamed-taints', 'netready/override-until'])))
    - message: the netready controller may change only taints, conditions, labels and annotations
      reason: Forbidden
      expression: variables.keepsTheRest
---
{{ include "netready.controllerPolicy" (list . "controller-leases") }}
    - name: name
      expression: "dyn(request.operation == 'DELETE' ? oldObject : object).metadata.name"
  matchConstraints:
    {{- include "netready.notHeartbeats" . | nindent 4 }}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
  validations:
    - message: the netready controller may delete no Lease but a budget slot
      reason: Forbidden
      expression: request.operation != 'DELETE' || variables.name.matches('^netready-slot-[0-9]+$')
    # With a holder's label the Lease would count as a slot or a turn, and with a finalizer it would outlive an uninstall.
    - message: the netready controller may write only its own Lease, with no finalizer and no holder's label
      reason: Forbidden
      expression: >-
        request.operation == 'DELETE' || (variables.name == 'netready-controller' && !has(object.metadata.finalizers) &&
        ['netready/holder', 'netready/trial-holder'].all(key, !object.metadata.?labels[?key].hasValue()))
---
{{ include "netready.controllerPolicy" (list . "controller-events") }}
    - name: subject
      expression: dyn(object).involvedObject
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  validations:
    - message: the netready controller may record Events only about Nodes, in the namespace default
      reason: Forbidden
      expression: variables.subject.?kind.orValue('') == 'Node' && request.namespace == 'default'
---
{{ include "netready.controllerPolicy" (list . "controller-addresses") }}
    - name: maps
      expression: "[dyn(object), dyn(oldObject)]"
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}
  validations:
    # RBAC names the one ConfigMap. A label or another key could turn that into a source of profiles.
    - message: the netready controller may change only the key addresses of its ConfigMap
      reason: Forbidden
      expression: >-
        variables.maps.all(m, m.?data.orValue({}).all(k, k == 'addresses' || object.?data[?k] == oldObject.?data[?k])) &&
        object.?binaryData == oldObject.?binaryData && object.?immutable == oldObject.?immutable &&
        variables.maps.all(m, m.metadata.all(k, k == 'managedFields' ||
        (variables.maps.all(n, k in n.metadata) && variables.maps[0].metadata[k] == variables.maps[1].metadata[k])))
    - message: the netready controller may write only IP addresses and ports to its ConfigMap
      reason: Forbidden
      expression: object.?data[?'addresses'].orValue('').matches('^[\\]\\[0-9a-f.:\\x20]*$')
{{- end }}
