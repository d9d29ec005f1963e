# Rendered from ../chart by scripts/render-manifests. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: netready
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: netready
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
rules:
  # The slots of the taint budget.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  # The budget is a share of the nodes that run the agent.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: netready-default
  namespace: default
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: netready-default}
subjects:
  - kind: ServiceAccount
    name: netready
    namespace: netready
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: netready
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: netready
      app.kubernetes.io/instance: "netready"
      app.kubernetes.io/component: agent
  minReadySeconds: 10
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # Two agents on a node would fight over its port and its taints.
      maxSurge: 0
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: netready
        app.kubernetes.io/name: netready
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: netready
      hostNetwork: true
      # The node's resolver: cluster DNS needs the pod network.
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: "registry.example.com/netready:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/netready/config/config.yaml
            - --probe-dir=/etc/netready/profiles
            - --state-dir=/var/lib/netready
            - --host-root=/host
            - --survive-bad-config
            - "--listen=127.0.0.1:20260"
            - --log-format=text
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NETREADY_HOST_MOUNTS
              value: "/etc/cni/net.d:/etc/containerd:/etc/crio:/etc/netready/profiles.d:/opt/cni/bin:/run/flannel:/run/netready/profiles.d:/var/lib/calico:/var/lib/cni"
          ports:
            - name: status
              containerPort: 20260
          # Not /readyz, which follows the node's network: a fault there must not stall a rollout.
          readinessProbe:
            httpGet: {host: "127.0.0.1", port: status, path: /healthz}
            initialDelaySeconds: 3
            periodSeconds: 5
            timeoutSeconds: 5
          # Three minutes, as this also fails while lo is down, and the agent has to publish that first.
          livenessProbe:
            httpGet: {host: "127.0.0.1", port: status, path: /healthz}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 9
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # CNI configs and address leases are often readable by root alone.
            runAsUser: 0
            runAsGroup: 0
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: config, mountPath: /etc/netready/config, readOnly: true}
            - {name: profiles, mountPath: /etc/netready/profiles, readOnly: true}
            - {name: state, mountPath: /var/lib/netready}
            - name: host-etc-cni-net-d-05b7e3
              mountPath: /host/etc/cni/net.d
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-etc-containerd-9b0301
              mountPath: /host/etc/containerd
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-etc-crio-b7638f
              mountPath: /host/etc/crio
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-etc-netready-profiles-d-9f1c3d
              mountPath: /host/etc/netready/profiles.d
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-opt-cni-bin-66d816
              mountPath: /host/opt/cni/bin
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-run-flannel-7d7177
              mountPath: /host/run/flannel
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-run-netready-profiles-d-a351e3
              mountPath: /host/run/netready/profiles.d
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-var-lib-calico-6bb921
              mountPath: /host/var/lib/calico
              readOnly: true
              recursiveReadOnly: IfPossible
            - name: host-var-lib-cni-50b654
              mountPath: /host/var/lib/cni
              readOnly: true
              recursiveReadOnly: IfPossible
      volumes:
        - name: config
          configMap:
            name: netready
        - name: profiles
          projected:
            sources:
              - configMap: {name: "netready-profiles", optional: true}
        - name: state
          # In memory, so that a full disk does not take the agent's state with it.
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
        - name: host-etc-cni-net-d-05b7e3
          hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}
        - name: host-etc-containerd-9b0301
          hostPath: {path: /etc/containerd, type: DirectoryOrCreate}
        - name: host-etc-crio-b7638f
          hostPath: {path: /etc/crio, type: DirectoryOrCreate}
        - name: host-etc-netready-profiles-d-9f1c3d
          hostPath: {path: /etc/netready/profiles.d, type: DirectoryOrCreate}
        - name: host-opt-cni-bin-66d816
          hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}
        - name: host-run-flannel-7d7177
          hostPath: {path: /run/flannel, type: DirectoryOrCreate}
        - name: host-run-netready-profiles-d-a351e3
          hostPath: {path: /run/netready/profiles.d, type: DirectoryOrCreate}
        - name: host-var-lib-calico-6bb921
          hostPath: {path: /var/lib/calico, type: DirectoryOrCreate}
        - name: host-var-lib-cni-50b654
          hostPath: {path: /var/lib/cni, type: DirectoryOrCreate}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-own-node
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
    - name: softKeys
      expression: >-
        dyn(["netready/suspect"])
    - name: mirroredConditions
      expression: >-
        dyn([])
    # Each of these is a pair: as requested, and as stored.
    - name: nodes
      expression: "[variables.new, variables.old]"
    - name: taints
      expression: variables.nodes.map(n, n.spec.?taints.orValue([]))
    # The keys that the agent has used on this Node. It may still lift them after `taints.keys` has changed.
    - name: recordedKeys
      expression: >-
        variables.nodes.map(n, string(n.metadata.?annotations[?'netready/renamed-taints'].orValue(''))
        .split(',').filter(entry, entry != '').map(entry, entry.substring(entry.indexOf('=') + 1)))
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
      expression: >-
        variables.foreignTaints[0] == variables.foreignTaints[1].filter(t,
        t in variables.foreignTaints[0] || !(t.key in variables.recordedKeys[1]))
    - message: a netready agent may record only the keys in taints.keys as its own
      reason: Forbidden
      expression: variables.recordedKeys[0].all(key, key in variables.renamedKeys || key in variables.recordedKeys[1])
    - message: a netready agent may remove start-up taints, but not add them
      reason: Forbidden
      expression: variables.taints[0].all(t, t in variables.taints[1] || !(t.key in variables.startupKeys))
    - message: a netready agent may add only NoSchedule taints, or the suspect one as PreferNoSchedule, with no value
      reason: Forbidden
      expression: >-
        variables.taints[0].all(t, t in variables.taints[1] ||
        (t.effect == (t.key in variables.softKeys ? 'PreferNoSchedule' : 'NoSchedule') && t.?value.orValue('') == ''))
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
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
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
    # Slots are listed by this label, so one without it would be hidden.
    - message: a netready agent's slot must have the label netready/holder
      reason: Forbidden
      expression: request.operation == 'DELETE' || variables.lease.metadata.?labels[?'netready/holder'].hasValue()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-own-events
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-agent
      expression: request.userInfo.username == 'system:serviceaccount:netready:netready'
  variables:
    # The node that runs the pod to which the token is bound; empty for any other token.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    # Untyped, as the type checker also tries the Event of events.k8s.io, which has no such field.
    - name: subject
      expression: dyn(object).involvedObject
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: default
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events]}
  validations:
    - message: a netready agent may record Events only about the Node that it runs on
      reason: Forbidden
      expression: >-
        variables.node != '' && variables.subject.?kind.orValue('') == 'Node' &&
        variables.subject.?name.orValue('') == variables.node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-kubelets
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  # Whoever has a node has its kubelet's credentials too. With those they could record any key, and then
  # lift that taint as the agent. A mistake here must not stop a kubelet.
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-own-node
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: netready-own-node
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-own-slot
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: netready-own-slot
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-own-events
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: netready-own-events
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-kubelets
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: netready-kubelets
  validationActions: [Deny]
