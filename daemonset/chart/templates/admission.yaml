{{- if .Values.admissionPolicy.enabled -}}
{{ include "netready.agentPolicy" (list . "own-node") }}
    {{- include "netready.nodeVariables" . | nindent 4 }}
    - name: softKeys
      expression: >-
        dyn({{ include "netready.softKeys" . }})
    {{- /* If any pool mirrors NetworkUnavailable, every agent may write it, because a Node that leaves the pool must still remove the condition. */}}
    - name: mirroredConditions
      expression: >-
        dyn({{ include "netready.isOnAnywhere" (list . false "mirrorNetworkUnavailable") | empty | ternary list (list "NetworkUnavailable") | toJson }})
    # The agent softens its hard taints while the controller has opened the node for a cure, and then hardens them again.
    - name: gatingEffects
      expression: >-
        string(variables.old.metadata.?annotations[?'netready/open-for'].orValue('')).contains(' until ') ?
        ['NoSchedule', 'PreferNoSchedule'] : ['NoSchedule']
    - name: keptTaints
      expression: >-
        variables.taints[0].filter(t, t in variables.taints[1] || (t.key in variables.startupKeys && t.effect in variables.gatingEffects &&
        variables.taints[1].exists(was, was.key == t.key && was.effect != 'NoExecute' && was.?value.orValue('') == t.?value.orValue(''))))
    - name: foreignConditions
      expression: >-
        variables.nodes.map(n, n.status.?conditions.orValue([]).filter(c,
        !c.type.startsWith('netready/') && !(c.type in variables.mirroredConditions)))
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  validations:
    - message: a netready agent may change only the Node that it runs on
      reason: Forbidden
      expression: variables.node == object.metadata.name
    - message: a netready agent may change only its own taints
      reason: Forbidden
      expression: >-
        variables.foreignTaints[0] == variables.foreignTaints[1].filter(t,
        t in variables.foreignTaints[0] || !(t.key in variables.recordedKeys[1]))
    - message: a netready agent may record only the keys in taints.keys as its own
      reason: Forbidden
      expression: variables.recordedKeys[0].all(key, key in variables.renamedKeys || key in variables.recordedKeys[1])
    - message: a netready agent may remove start-up taints, but not add them
      reason: Forbidden
      expression: variables.taints[0].all(t, t in variables.keptTaints || !(t.key in variables.startupKeys))
    - message: a netready agent may add only NoSchedule taints, or the suspect one as PreferNoSchedule, with no value
      reason: Forbidden
      expression: >-
        variables.taints[0].all(t, t in variables.keptTaints ||
        (t.effect in (t.key in variables.softKeys ? ['PreferNoSchedule'] : variables.gatingEffects) && t.?value.orValue('') == ''))
    - message: a netready agent may change only its own conditions
      reason: Forbidden
      # An agent may always remove a NetworkUnavailable that it wrote, even after the mirror is turned off.
      expression: >-
        variables.foreignConditions[0] == variables.foreignConditions[1].filter(c, c in variables.foreignConditions[0] ||
        !(c.type == 'NetworkUnavailable' && c.?reason.orValue('') in ['NetreadyPodNetworkNotReady', 'NetreadyPodNetworkReady']))
    - message: a netready agent may change only its own labels
      reason: Forbidden
      expression: >-
        variables.labels.all(labels, labels.all(k, k.startsWith('netready/') ||
        variables.labels[0][?k] == variables.labels[1][?k]))
    - message: a netready agent may change only its own annotations, and not netready/override-until
      reason: Forbidden
      expression: >-
        variables.annotations.all(annotations, annotations.all(k,
        (k.startsWith('netready/') && k != 'netready/override-until') ||
        variables.annotations[0][?k] == variables.annotations[1][?k]))
    # A dry run removes these annotations, and so does an agent of an older release.
    - message: a netready agent may remove the controller's annotations, but not set them
      reason: Forbidden
      expression: >-
        variables.controllerAnnotations.all(k, !(k in variables.annotations[0]) ||
        variables.annotations[0][?k] == variables.annotations[1][?k])
    - message: a netready agent may change only taints, conditions, labels and annotations
      reason: Forbidden
      expression: variables.keepsTheRest
---
{{ include "netready.agentPolicy" (list . "own-slot") }}
    - name: lease
      expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"
    - name: isTurn
      expression: variables.lease.metadata.name.matches('^netready-trial-[0-9]{1,3}$')
    - name: holderLabels
      expression: >-
        ['netready/holder', 'netready/trial-holder'].filter(key, variables.lease.metadata.?labels[?key].hasValue())
  matchConstraints:
    {{- include "netready.notHeartbeats" . | nindent 4 }}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
  validations:
    - message: a netready agent may write no Lease but a budget slot or a trial's turn
      reason: Forbidden
      expression: variables.isTurn || variables.lease.metadata.name.matches('^netready-slot-[0-9]+$')
    - message: a netready agent may hold and release a Lease only in its own Node's name
      reason: Forbidden
      expression: variables.node != '' && variables.lease.spec.?holderIdentity.orValue('') == variables.node
    - message: a netready agent's Lease must go when its Node does
      reason: Forbidden
      expression: >-
        request.operation == 'DELETE' || (!has(variables.lease.metadata.finalizers) &&
        variables.lease.metadata.?ownerReferences.orValue([]).map(o, o.kind + '/' + o.name) == ['Node/' + variables.node])
    # Agents list both kinds of Lease by label. A Lease with neither label would be hidden, and a Lease with both would count twice.
    - message: a netready agent's slot must have the label netready/holder, and its turn netready/trial-holder, but neither both
      reason: Forbidden
      expression: >-
        request.operation == 'DELETE' ||
        variables.holderLabels == [variables.isTurn ? 'netready/trial-holder' : 'netready/holder']
---
{{ include "netready.agentPolicy" (list . "own-events") }}
    # The object is made untyped, as the type checker also tries the Event of events.k8s.io, which has no such field.
    - name: subject
      expression: dyn(object).involvedObject
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  validations:
    - message: a netready agent may record Events only about the Node that it runs on
      reason: Forbidden
      expression: >-
        variables.node != '' && variables.subject.?kind.orValue('') == 'Node' &&
        variables.subject.?name.orValue('') == variables.node
    - message: a netready agent may record Events only in the namespace default
      reason: Forbidden
      expression: request.namespace == 'default'
---
{{ include "netready.validatingPolicy" (list . "kubelets") }}
  # Whoever has a node has its kubelet's credentials too. With those they could record any taint key as the agent's,
  # and then lift that taint with the agent's token. Errors are ignored, because a mistake here must not stop a kubelet.
  failurePolicy: Ignore
  matchConditions:
    - name: is-kubelet
      expression: request.userInfo.username.startsWith('system:node:')
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes, nodes/status]}
  validations:
    - message: a kubelet may not write netready/renamed-taints
      reason: Forbidden
      expression: >-
        object.metadata.?annotations[?'netready/renamed-taints'].orValue('') ==
        (oldObject == null ? '' : oldObject.metadata.?annotations[?'netready/renamed-taints'].orValue(''))
{{- end }}
