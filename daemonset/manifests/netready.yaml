# Rendered from ../chart by scripts/render-manifests. Do not edit.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: netready-proof
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: proof
    app.kubernetes.io/version: "0.3.0"
description: For netready's canary and trial pods, which wait for room and never make any.
# This is the highest value below the system's classes, so no workload preempts these pods. With a system class,
# a full kubelet would evict other pods to admit them, whatever the preemptionPolicy says.
value: 1000000000
preemptionPolicy: Never
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: netready-canary
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: canary
    app.kubernetes.io/version: "0.3.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: netready
      app.kubernetes.io/instance: "netready"
      app.kubernetes.io/component: canary
  policyTypes: [Ingress, Egress]
  # The rules name only ports, because a peer's packets may arrive with its node's address. The port for the agent's
  # orders is not admitted: a policy never keeps a pod's own node out.
  ingress:
    - ports:
        - {protocol: TCP, port: 20263}
        - {protocol: UDP, port: 20263}
  egress:
    - ports:
        - {protocol: UDP, port: 20263}
        - {protocol: UDP, port: 53}
        # All TCP is let out, because a policy sees the port of a Service's endpoints, which the chart cannot know.
        - {protocol: TCP}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: netready-trial
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: trial
    app.kubernetes.io/version: "0.3.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: netready
      app.kubernetes.io/instance: "netready"
      app.kubernetes.io/component: trial
  policyTypes: [Ingress, Egress]
  # The rules name only ports, because a peer's packets may arrive with its node's address. The port for the agent's
  # orders is not admitted: a policy never keeps a pod's own node out.
  ingress:
    - ports:
        - {protocol: TCP, port: 20263}
        - {protocol: UDP, port: 20263}
  egress:
    - ports:
        - {protocol: UDP, port: 20263}
        - {protocol: UDP, port: 53}
        # All TCP is let out, because a policy sees the port of a Service's endpoints, which the chart cannot know.
        - {protocol: TCP}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: netready-controller
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.3.0"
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
    app.kubernetes.io/version: "0.3.0"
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
    app.kubernetes.io/version: "0.3.0"
data:
  config.yaml: |
    {}
---
# The chart owns the key `seed` and the controller owns `addresses`, so no upgrade or sync undoes the controller's work.
apiVersion: v1
kind: ConfigMap
metadata:
  name: netready-api-servers
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: api-servers
    app.kubernetes.io/version: "0.3.0"
data:
  seed: ""
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: netready-controller
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # The controller looks for network pods that a taint keeps off, and for pods that got no sandbox.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [list, watch]
  # This allows nothing. The admission policies confine the service accounts that have it.
  - apiGroups: [netready.invalid]
    resources: [controllers]
    resourceNames: ["netready:netready"]
    verbs: [be-confined]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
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
  # Events and the EndpointSlice are in the namespace default, but kustomize would move a Role out of there.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # This allows nothing. The admission policies confine the service accounts that have it.
  - apiGroups: [netready.invalid]
    resources: [agents]
    resourceNames: ["netready:netready"]
    verbs: [be-confined]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netready-controller
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: netready-controller}
subjects:
  - kind: ServiceAccount
    name: netready-controller
    namespace: netready
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: netready}
subjects:
  - kind: ServiceAccount
    name: netready
    namespace: netready
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: netready-controller
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.3.0"
rules:
  # The controller frees a dead agent's slot. RBAC cannot narrow `create` to the election's Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [netready-controller]
    verbs: [get, update]
  # The controller finds its ConfigMap by a label, because kustomize may have renamed it.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [netready-api-servers]
    verbs: [patch]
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
    app.kubernetes.io/version: "0.3.0"
rules:
  # Leases limit how many nodes are tainted, and how many run a trial, at one time.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  # The budget is a share of the nodes that run the agent.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  # Vendors ship profiles in labelled ConfigMaps. RBAC cannot narrow this rule to a label.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
  # The agent follows its node's canary and trial pod, to learn their addresses.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # A trial pod is dialled through its Service once it has been published as an endpoint.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [netready-trial]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # Only an Event says why a pod got no sandbox.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: netready-controller
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: netready-controller}
subjects:
  - kind: ServiceAccount
    name: netready-controller
    namespace: netready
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
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: netready}
subjects:
  - kind: ServiceAccount
    name: netready
    namespace: netready
---
# A node's canary dials that node's trial pod through this Service, to see whether new endpoints are routed.
apiVersion: v1
kind: Service
metadata:
  name: netready-trial
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: trial
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: trial
  internalTrafficPolicy: Local
  ports:
    - {name: peers, port: 20263, targetPort: peers, protocol: TCP}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: netready-canary
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: canary
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: netready
      app.kubernetes.io/instance: "netready"
      app.kubernetes.io/component: canary
  minReadySeconds: 10
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/component: canary
        app.kubernetes.io/instance: netready
        app.kubernetes.io/name: netready
        app.kubernetes.io/version: 0.3.0
        # A mesh's proxy would answer for the Service, and for the peers.
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations:
        linkerd.io/inject: disabled
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: netready-proof
      # The pod has to run on a tainted node, or nothing would see the repair.
      tolerations:
        - operator: Exists
      terminationGracePeriodSeconds: 5
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: canary
          args:
            - canary
            - --port=20263
            - --agent-port=20262
            - --log-format=text
          env:
            # The pod takes orders only from a caller that knows its uid.
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
          # The agent finds the ports by these names.
          ports:
            - {name: peers, containerPort: 20263, protocol: TCP}
            - {name: agent, containerPort: 20262, protocol: TCP}
          terminationMessagePolicy: FallbackToLogsOnError
          image: "registry.example.com/netready:0.3.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 32Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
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
    app.kubernetes.io/version: "0.3.0"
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
      maxSurge: 0
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: netready
        app.kubernetes.io/name: netready
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: netready
      hostNetwork: true
      # The pod uses the node's resolver, because cluster DNS needs the pod network.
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
          image: "registry.example.com/netready:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/netready/config/config.yaml
            - --probe-dir=/etc/netready/profiles
            - --labelled-profiles
            - --state-dir=/var/lib/netready
            - --host-root=/host
            - --survive-bad-config
            - "--listen=127.0.0.1:20260"
            - --canary
            - --canary-interval=5s
            - "--canary-dns-name=kubernetes.default.svc"
            - --trials
            - --trial-service=netready-trial
            - --trial-turns=10
            - --log-format=text
            - --log-level=info
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NETREADY_HOST_MOUNTS
              value: "/etc/cni/net.d:/etc/containerd:/etc/crio:/etc/netready/profiles.d:/opt/cni/bin:/run/flannel:/run/netready/profiles.d:/var/lib/calico:/var/lib/cni"
            - {name: NETREADY_API_SERVERS, value: /etc/netready/api-servers}
          ports:
            - name: status
              containerPort: 20260
          # The probe does not ask /readyz, because a fault in a node's network must not stall a rollout.
          readinessProbe:
            httpGet: {host: "127.0.0.1", port: status, path: /healthz}
            initialDelaySeconds: 3
            periodSeconds: 5
            timeoutSeconds: 5
          # The probe also fails while the loopback is down. Three minutes let the agent publish that fault before a restart.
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
            - {name: api-servers, mountPath: /etc/netready/api-servers, readOnly: true}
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
            # This is 0555 in decimal, so that exec probes can run their scripts.
            defaultMode: 365
            sources:
              - configMap: {name: "netready-profiles", optional: true}
        - name: api-servers
          configMap:
            name: netready-api-servers
            optional: true
        - name: state
          # The state is kept in memory, so that a full disk does not take the agent's state with it.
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
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: netready-trial
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: trial
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: netready
      app.kubernetes.io/instance: "netready"
      app.kubernetes.io/component: trial
  # Each trial makes a new pod anyway, and a rollout would wait for pods that cannot start.
  updateStrategy:
    type: OnDelete
  template:
    metadata:
      labels:
        app.kubernetes.io/component: trial
        app.kubernetes.io/instance: netready
        app.kubernetes.io/name: netready
        app.kubernetes.io/version: 0.3.0
        # A mesh's proxy would answer for the Service, and for the peers.
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations:
        linkerd.io/inject: disabled
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: netready-proof
      # The pod has to run on a tainted node, or nothing would see the repair.
      tolerations:
        - operator: Exists
      terminationGracePeriodSeconds: 1
      nodeSelector:
        kubernetes.io/os: linux
        netready/trial: "true"
      containers:
        - name: trial
          args:
            - canary
            - --port=20263
            - --agent-port=20262
            - --log-format=text
          env:
            # The pod takes orders only from a caller that knows its uid.
            - name: POD_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.uid
          # The agent finds the ports by these names.
          ports:
            - {name: peers, containerPort: 20263, protocol: TCP}
            - {name: agent, containerPort: 20262, protocol: TCP}
          terminationMessagePolicy: FallbackToLogsOnError
          image: "registry.example.com/netready:0.3.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 64Mi
            requests:
              cpu: 5m
              memory: 32Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: netready-controller
  namespace: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: controller
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: netready
      app.kubernetes.io/instance: "netready"
      app.kubernetes.io/component: controller
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: netready
        app.kubernetes.io/instance: "netready"
        app.kubernetes.io/component: controller
        app.kubernetes.io/version: "0.3.0"
      annotations:
        # The other replica takes over, so this pod need not keep an idle node alive.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      serviceAccountName: netready-controller
      hostNetwork: true
      # The pod uses the node's resolver, because cluster DNS needs the pod network.
      dnsPolicy: Default
      enableServiceLinks: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 10
      nodeSelector:
        kubernetes.io/os: linux
      # The replicas share a node only if no other will have them. With an anti-affinity or a declared port, the
      # second would stay Pending in a cluster of one node, and no rollout would finish there.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: netready
              app.kubernetes.io/instance: "netready"
              app.kubernetes.io/component: controller
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: netready
              app.kubernetes.io/instance: "netready"
              app.kubernetes.io/component: controller
      tolerations:
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 20}
        - {key: "netready/starting", operator: Exists}
        - {key: "netready/host", operator: Exists}
        - {key: "netready/cni", operator: Exists}
        - {key: "netready/datapath", operator: Exists}
        - {key: "netready/suspect", operator: Exists}
        - {key: "node.kubernetes.io/not-ready", operator: Exists}
        - {key: "node.kubernetes.io/network-unavailable", operator: Exists}
        - {key: "node.cilium.io/agent-not-ready", operator: Exists}
        - {key: "node.cloudprovider.kubernetes.io/uninitialized", operator: Exists}
        - {key: "CriticalAddonsOnly", operator: Exists}
        - {key: "node-role.kubernetes.io/control-plane", operator: Exists}
        - {key: "node-role.kubernetes.io/master", operator: Exists}
        - {key: "node-role.kubernetes.io/etcd", operator: Exists}
      containers:
        - name: controller
          image: "registry.example.com/netready:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --config=/etc/netready/config/config.yaml
            - --survive-bad-config
            - --listen=127.0.0.1:20264
            - --startup-key=netready/starting
            - --log-format=text
            - --log-level=info
          env:
            - name: HOST_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - {name: NETREADY_API_SERVERS, value: /etc/netready/api-servers}
          readinessProbe:
            httpGet: {"host":"127.0.0.1","path":"/healthz","port":20264}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {"host":"127.0.0.1","path":"/healthz","port":20264}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 10m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: config, mountPath: /etc/netready/config, readOnly: true}
            - {name: api-servers, mountPath: /etc/netready/api-servers, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: netready
        - name: api-servers
          configMap:
            name: netready-api-servers
            optional: true
---
# Each schema has its own queues, so a soft taint never waits behind watches, Leases and Events.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: netready-nodes
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  priorityLevelConfiguration:
    name: netready
  matchingPrecedence: 880
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: netready
            namespace: "netready"
      resourceRules:
        - apiGroups:
          - ""
          clusterScope: true
          resources:
          - nodes
          - nodes/status
          verbs:
          - get
          - list
          - patch
---
# Each schema has its own queues, so a soft taint never waits behind watches, Leases and Events.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  priorityLevelConfiguration:
    name: netready
  matchingPrecedence: 890
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: netready
            namespace: "netready"
      resourceRules:
        - apiGroups:
          - '*'
          clusterScope: true
          namespaces:
          - '*'
          resources:
          - '*'
          verbs:
          - '*'
---
# The agents get a fixed share of the API server's concurrency, so that a burst from all of them cannot slow other clients.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: netready
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    borrowingLimitPercent: 0
    # Lent seats take up to ten seconds to come back, and a taint should not wait for that.
    lendablePercent: 0
    limitResponse:
      type: Queue
      # The queues are short, so that an agent is told to retry well before its request times out.
      queuing: {queues: 64, handSize: 2, queueLengthLimit: 50}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-own-node
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-agent
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('netready.invalid').resource('agents').name('netready:netready').check('be-confined').allowed() &&
        !authorizer.group('netready.invalid').resource('agents').name('netready:netready').check('hold-a-wildcard').allowed()
  variables:
    # A pod's token names the node that the pod runs on. For any other token this variable is empty.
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
    # Each variable below is a pair: index 0 is from the requested Node, and index 1 from the stored Node.
    - name: nodes
      expression: "[variables.new, variables.old]"
    - name: taints
      expression: variables.nodes.map(n, n.spec.?taints.orValue([]))
    # The agent records the taint keys that it has used on the Node. It may still lift those taints after `taints.keys` has changed.
    - name: recordedKeys
      expression: >-
        variables.nodes.map(n, string(n.metadata.?annotations[?'netready/renamed-taints'].orValue(''))
        .split(',').filter(entry, entry != '').map(entry, entry.substring(entry.indexOf('=') + 1)))
    - name: foreignTaints
      expression: >-
        variables.taints.map(taints, taints.filter(t, !t.key.startsWith('netready/') &&
        !(t.key in variables.renamedKeys) && !(t.key in variables.startupKeys)))
    - name: labels
      expression: variables.nodes.map(n, n.metadata.?labels.orValue({}))
    - name: annotations
      expression: variables.nodes.map(n, n.metadata.?annotations.orValue({}))
    - name: keepsTheRest
      expression: >-
        [['spec', 'taints'], ['status', 'conditions'], ['metadata', 'labels', 'annotations', 'managedFields']].all(part,
        variables.nodes.all(n, n[part[0]].all(k, k in part ||
        (k in variables.new[part[0]] && k in variables.old[part[0]] &&
        variables.new[part[0]][k] == variables.old[part[0]][k]))))
    - name: controllerAnnotations
      expression: "['netready/peers', 'netready/open-for', 'netready/sandbox-failed', 'netready/roll-call', 'netready/free-slot', 'netready/blame']"
    - name: softKeys
      expression: >-
        dyn(["netready/suspect"])
    - name: mirroredConditions
      expression: >-
        dyn([])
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-own-slot
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-agent
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('netready.invalid').resource('agents').name('netready:netready').check('be-confined').allowed() &&
        !authorizer.group('netready.invalid').resource('agents').name('netready:netready').check('hold-a-wildcard').allowed()
  variables:
    # A pod's token names the node that the pod runs on. For any other token this variable is empty.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: lease
      expression: "dyn(request.operation == 'DELETE' ? oldObject : object)"
    - name: isTurn
      expression: variables.lease.metadata.name.matches('^netready-trial-[0-9]{1,3}$')
    - name: holderLabels
      expression: >-
        ['netready/holder', 'netready/trial-holder'].filter(key, variables.lease.metadata.?labels[?key].hasValue())
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-node-lease]}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-own-events
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-agent
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('netready.invalid').resource('agents').name('netready:netready').check('be-confined').allowed() &&
        !authorizer.group('netready.invalid').resource('agents').name('netready:netready').check('hold-a-wildcard').allowed()
  variables:
    # A pod's token names the node that the pod runs on. For any other token this variable is empty.
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-kubelets
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-controller-nodes
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-controller
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('netready.invalid').resource('controllers').name('netready:netready').check('be-confined').allowed() &&
        !authorizer.group('netready.invalid').resource('controllers').name('netready:netready').check('hold-a-wildcard').allowed()
  variables:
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
    # Each variable below is a pair: index 0 is from the requested Node, and index 1 from the stored Node.
    - name: nodes
      expression: "[variables.new, variables.old]"
    - name: taints
      expression: variables.nodes.map(n, n.spec.?taints.orValue([]))
    # The agent records the taint keys that it has used on the Node. It may still lift those taints after `taints.keys` has changed.
    - name: recordedKeys
      expression: >-
        variables.nodes.map(n, string(n.metadata.?annotations[?'netready/renamed-taints'].orValue(''))
        .split(',').filter(entry, entry != '').map(entry, entry.substring(entry.indexOf('=') + 1)))
    - name: foreignTaints
      expression: >-
        variables.taints.map(taints, taints.filter(t, !t.key.startsWith('netready/') &&
        !(t.key in variables.renamedKeys) && !(t.key in variables.startupKeys)))
    - name: labels
      expression: variables.nodes.map(n, n.metadata.?labels.orValue({}))
    - name: annotations
      expression: variables.nodes.map(n, n.metadata.?annotations.orValue({}))
    - name: keepsTheRest
      expression: >-
        [['spec', 'taints'], ['status', 'conditions'], ['metadata', 'labels', 'annotations', 'managedFields']].all(part,
        variables.nodes.all(n, n[part[0]].all(k, k in part ||
        (k in variables.new[part[0]] && k in variables.old[part[0]] &&
        variables.new[part[0]][k] == variables.old[part[0]][k]))))
    - name: controllerAnnotations
      expression: "['netready/peers', 'netready/open-for', 'netready/sandbox-failed', 'netready/roll-call', 'netready/free-slot', 'netready/blame']"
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-controller-leases
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-controller
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('netready.invalid').resource('controllers').name('netready:netready').check('be-confined').allowed() &&
        !authorizer.group('netready.invalid').resource('controllers').name('netready:netready').check('hold-a-wildcard').allowed()
  variables:
    - name: name
      expression: "dyn(request.operation == 'DELETE' ? oldObject : object).metadata.name"
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-node-lease]}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-controller-events
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-controller
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('netready.invalid').resource('controllers').name('netready:netready').check('be-confined').allowed() &&
        !authorizer.group('netready.invalid').resource('controllers').name('netready:netready').check('hold-a-wildcard').allowed()
  variables:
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: netready-controller-addresses
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: is-controller
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('netready.invalid').resource('controllers').name('netready:netready').check('be-confined').allowed() &&
        !authorizer.group('netready.invalid').resource('controllers').name('netready:netready').check('hold-a-wildcard').allowed()
  variables:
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-own-node
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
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
    app.kubernetes.io/version: "0.3.0"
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
    app.kubernetes.io/version: "0.3.0"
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
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: netready-kubelets
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-controller-nodes
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: netready-controller-nodes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-controller-leases
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: netready-controller-leases
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-controller-events
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: netready-controller-events
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: netready-controller-addresses
  labels:
    app.kubernetes.io/name: netready
    app.kubernetes.io/instance: "netready"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: netready-controller-addresses
  validationActions: [Deny]
