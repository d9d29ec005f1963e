# The RBAC of release 0.1.0, and its policies for Nodes and slots. Never update this.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: netready
  namespace: netready
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: netready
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netready
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: netready}
subjects:
  - kind: ServiceAccount
    name: netready
    namespace: netready
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: netready
  namespace: netready
rules:
  # The slots of the taint budget.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: netready-default
  namespace: default
rules:
  # Events about Nodes live in this namespace.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The API server's own addresses, for when the Service IP is dead.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: netready
  namespace: "netready"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: netready}
subjects:
  - kind: ServiceAccount
    name: netready
    namespace: netready
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: netready-default
  namespace: "default"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: netready-default}
subjects:
  - kind: ServiceAccount
    name: netready
    namespace: netready
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-own-node
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == 'system:serviceaccount:netready:netready'
  variables:
    # The node that runs the pod to which the token is bound; empty for any other token.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
    - name: renamedKeys
      expression: >-
        dyn([])
    - name: startupKeys
      expression: >-
        ["netready/starting"]
    - name: mirroredConditions
      expression: >-
        dyn([])
    # Each of these is a pair: as requested, and as stored.
    - name: nodes
      expression: "[variables.new, variables.old]"
    - name: taints
      expression: variables.nodes.map(n, n.spec.?taints.orValue([]))
    - name: foreignTaints
      expression: >-
        variables.taints.map(taints, taints.filter(t, !t.key.startsWith('netready/') &&
        !(t.key in variables.renamedKeys) && !(t.key in variables.startupKeys)))
    - name: foreignConditions
      expression: >-
        variables.nodes.map(n, n.status.?conditions.orValue([]).filter(c,
        !c.type.startsWith('netready/') && !(c.type in variables.mirroredConditions)))
    - name: labels
      expression: variables.nodes.map(n, n.metadata.?labels.orValue({}))
    - name: annotations
      expression: variables.nodes.map(n, n.metadata.?annotations.orValue({}))
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
  validations:
    - message: a netready agent may change only the Node that it runs on
      reason: Forbidden
      expression: variables.node == object.metadata.name
    - message: a netready agent may change only its own taints
      reason: Forbidden
      expression: variables.foreignTaints[0] == variables.foreignTaints[1]
    - message: a netready agent may remove start-up taints, but not add them
      reason: Forbidden
      expression: variables.taints[0].all(t, t in variables.taints[1] || !(t.key in variables.startupKeys))
    - message: a netready agent may add only NoSchedule taints with no value
      reason: Forbidden
      expression: >-
        variables.taints[0].all(t, t in variables.taints[1] ||
        (t.effect == 'NoSchedule' && t.?value.orValue('') == ''))
    - message: a netready agent may change only its own conditions
      reason: Forbidden
      expression: variables.foreignConditions[0] == variables.foreignConditions[1]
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
    - message: a netready agent may change only taints, conditions, labels and annotations
      reason: Forbidden
      expression: >-
        [['spec', 'taints'], ['status', 'conditions'], ['metadata', 'labels', 'annotations', 'managedFields']].all(part,
        variables.nodes.all(n, n[part[0]].all(k, k in part ||
        (k in variables.new[part[0]] && k in variables.old[part[0]] &&
        variables.new[part[0]][k] == variables.old[part[0]][k]))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-own-slot
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == 'system:serviceaccount:netready:netready'
  variables:
    # The node that runs the pod to which the token is bound; empty for any other token.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: lease
      expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"
  matchConstraints:
    # Keeps the policy off the path of the kubelets' heartbeats.
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "netready"
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
  validations:
    - message: a netready agent may write no Lease but a budget slot
      reason: Forbidden
      expression: variables.lease.metadata.name.matches('^netready-slot-[0-9]+$')
    - message: a netready agent may hold and release a slot only in its own Node's name
      reason: Forbidden
      expression: variables.node != '' && variables.lease.spec.?holderIdentity.orValue('') == variables.node
    - message: a netready agent's slot must go when its Node does
      reason: Forbidden
      expression: >-
        request.operation == 'DELETE' || (!has(variables.lease.metadata.finalizers) &&
        variables.lease.metadata.?ownerReferences.orValue([]).map(o, o.kind + '/' + o.name) == ['Node/' + variables.node])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-own-node
spec:
  policyName: netready-own-node
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-own-slot
spec:
  policyName: netready-own-slot
  validationActions: [Deny]
