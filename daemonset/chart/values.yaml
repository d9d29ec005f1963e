# scripts/render-manifests makes docs/chart-values.md from these comments.

image:
  # No image is published: build daemonset/Containerfile and push it to a registry of your own.
  repository: registry.example.com/netready
  tag: ""      # Defaults to the chart's appVersion.
  digest: ""   # sha256:..., which wins over the tag.
  pullPolicy: IfNotPresent   # As in a container.
imagePullSecrets: []   # As in a pod.

# The agent's config file, passed through. Running agents pick up a change. See docs/configuration.md.
config: {}

# Drop-in probe profiles by name. apiVersion, kind and name are filled in.
profiles: {}
# ConfigMaps in the release's namespace that hold more profiles. One that is absent is passed over.
# Each key is an executable file in /etc/netready/profiles, so they can hold scripts. All share that directory.
profileConfigMaps: []
# Also read the ConfigMaps there that are labelled netready/profile=true, as a vendor's chart makes them.
# Unless profileConfigMaps names them too, they may only add probes for their own CNI, within the limits in
# docs/vendors.md. An agent reads 16 of them. With more, one that restarts reads the first by name.
labelledProfiles: true

# Judge and log, but keep no pod off: no trial is run, and the agents only remove what earlier ones left.
dryRun: false
logFormat: text   # text or json.
logLevel: info    # The agent's: debug, info, warning or error.

# On the host's network. Whoever reaches this address can read the node's report.
listen:
  address: 127.0.0.1   # A port-forward, as for `netready status`, needs a loopback address, 0.0.0.0 or ::.
  port: 20260          # TCP.

# Where the platform keeps its CNI files:
# kubeadm, kind, k3s, rke2, microk8s, gke, eks, aks, openshift or talos.
preset: kubeadm

# Host directories, all mounted read-only. A probe whose path is not mounted is skipped, and says so.
hostMounts:
  # The runtime's config says which CNI directories it uses. It may also hold registry credentials.
  # Without it, set config.cni if your directories are unusual.
  runtimeConfig: true
  # CNI daemons whose run directory to mount. A read-only mount does not guard the control sockets there.
  # Without the mount, the agent sees a daemon that is gone, but not one that is frozen. Istio's probes need it.
  # The names are antrea, aws-node, calico, cilium, dhcp, istio-cni, kube-ovn, multus, ovn-kubernetes and terway.
  # `netready preflight` says which would help.
  daemons: []
  # More directories. The chart refuses /, all of /etc, /run or /var/lib, and the runtimes' sockets.
  add: []
  # Directories to leave out. The kubelet creates a missing one, empty and with mode 0755. Where it cannot,
  # the pod does not start, and its Events name the path to drop.
  drop: []

admissionPolicy:
  # Confines each agent to its own Node. Without it, RBAC lets every agent patch any Node. The policies are
  # rendered from `config`, so they refuse a taint key that is edited into the ConfigMap by hand.
  enabled: true
  # Keeps a stolen token to one budget slot. It slows claims, and outlives an uninstall.
  # See docs/security.md#one-slot-a-node.
  oneSlotPerNode: false

flowControl:
  # A priority level for the agents in API Priority and Fairness, so that they cannot crowd out the kubelets.
  # Turn it off if you may not create FlowSchemas. See docs/install.md#api-priority-and-fairness.
  enabled: true
  # Its nominalConcurrencyShares. The built-in levels have 245, so 10 is 24 of an API server's usual 600 seats.
  shares: 10

metrics:
  # Serve /metrics alone, on the node's address and with no authentication. The three parts below need it.
  enabled: false
  port: 20261   # TCP.
  podMonitor:
    enabled: false   # Needs the Prometheus operator.
    interval: 30s    # Between scrapes.
    labels: {}       # For the operator's podMonitorSelector.
  rules:
    enabled: false   # The alerts. They need the Prometheus operator.
    labels: {}       # For the operator's ruleSelector.
    # Where you host docs/monitoring.md. Each alert's runbook_url is this, with its own anchor.
    runbookUrl: ""
  dashboard:
    enabled: false    # A ConfigMap with dashboard.json, for Grafana's sidecar. It shows one cluster.
    namespace: ""     # Where the sidecar looks. Defaults to the release's.
    labels: {}        # What the sidecar selects. Defaults to grafana_dashboard: "1".
    annotations: {}   # Such as the sidecar's folder.

implicitTolerations:
  # MutatingAdmissionPolicies, so that nobody has to edit workloads. They leave alone pods that exist already
  # or that name their node. If a policy fails, the object is admitted unchanged. With dryRun, only the one
  # for hostNetwork is installed. See docs/scheduling.md.
  enabled: false
  apiVersion: auto    # Set v1 or v1beta1 for `helm template`, which cannot ask the cluster.
  hostNetwork: true   # A host-network pod tolerates the start-up, cni, datapath and suspect taints.
  # A Linux pod selects the label of each secondary network that it asks for, and tolerates the others' taints.
  # It asks by a limit on the network's `resource`, or by naming its `attachment` in the annotation
  # k8s.v1.cni.cncf.io/networks. A network with no attachment answers to its own name, in any namespace.
  networks: true
  # A Node gets startupKey as it is created, if it then meets nodeSelector, the required affinity and
  # tolerations. So select on labels that the kubelet registers. One that is excluded later keeps the taint
  # until `netready cleanup node/NAME`.
  newNodes: true
  # The controller puts startupKey back on a node while it is not Ready. This needs no policy, and so applies
  # even with enabled: false. See docs/controller.md.
  returningNodes: true
  startupKey: netready/starting   # Or one of config.taints.startupKeys.

runtimeClasses:
  # The same steering for pods that name a class, in clusters without those policies.
  # netready-pod-network selects the label netready/pod-network, and tolerates every network's taint.
  # netready-network-NAME also selects that network's label; NAME is in lower case, with - for . and _.
  # netready-host-network tolerates every taint of netready's but netready/host.
  enabled: false
  handler: runc   # As the container runtime's config names it. With CRI-O that is often crun.

canary:
  # An unprivileged pod on each of the agent's nodes, which tests the pod network with real packets.
  # Without it, a trial shows only that a pod starts and is reached by its node, and overrules no
  # probe of links, routes or the kernel. Trials use the ports and the Service below even while it is off.
  enabled: true
  # TCP and UDP, where canaries and trial pods answer each other. A firewall between nodes must let the TCP port
  # through from pod to pod. Without UDP, UDPLost warns.
  port: 20263
  agentPort: 20262   # TCP, in the pod, where it takes its own agent's orders. No port is opened on any host.
  # Between two exchanges with each peer. A handshake is tried halfway, and the Service and DNS every second time.
  interval: 5s
  service: ""    # HOST:PORT of a TCP Service. Defaults to the kubernetes Service.
  # HOST:PORT of a TCP server outside the pod network, to test masquerading. Set it under a CNI that
  # masquerades neither to nodes nor to the API server.
  external: ""
  dnsName: kubernetes.default.svc   # The name to resolve. Empty for none.
  networkPolicy:
    # Lets it work under default-deny. It lets in `port`, and lets out `port`, DNS and all TCP.
    enabled: true
  resources:   # The canary's.
    requests:
      cpu: 5m
      memory: 32Mi
    limits:
      memory: 64Mi

trial:
  # A fresh, unprivileged pod on a node that is in doubt, which settles whether pods work there.
  # Without it, a failing ADD goes unseen, and no probe is overruled. See docs/conditions.md#trials.
  enabled: true
  # How many nodes may run a trial at once, up to 100. If a false alarm hits more, some are gated before their
  # turn, within the budget, and freed when it comes.
  turns: 10
  interval: ""   # Also try each node this often: 1m or more, such as 6h.
  networkPolicy:
    # Lets it work under default-deny. Its rules are the same as the canary's.
    enabled: true
  resources:   # The trial pod's.
    requests:
      cpu: 5m
      memory: 32Mi
    limits:
      memory: 64Mi

controller:
  # Two replicas that do what no agent can do for its own node. They have the agent's nodeSelector, affinity
  # and priorityClassName. See docs/controller.md.
  enabled: true
  port: 20264   # TCP, on the loopback address, or on the node's address with metrics.enabled.
  # It tolerates netready's taints, a control plane's, and those of a node that is not ready. Add your own
  # here if every node has one.
  tolerations: []
  resources:   # The controller's.
    requests:
      cpu: 10m
      memory: 64Mi
    limits:
      memory: 512Mi

rescue:
  # The controller evicts the pods of a gated node that never got a network. It is given the right to evict
  # only if this or runningPods is on. See docs/controller.md#rescue.
  stuckPods: false
  # It also evicts running pods, once packets have proved that a gated node's pods are cut off or lose heavily.
  runningPods: false
  after: 30s   # How long that must have lasted.

windows:
  # A HostProcess DaemonSet for Windows nodes. It publishes conditions, and adds no taint unless a pool says so.
  # It has been tested under Wine, and never on Windows. See docs/windows.md.
  enabled: false
  image:
    tag: ""      # In image.repository. Defaults to the Linux image's tag, followed by -windows.
    digest: ""   # sha256:..., which wins over the tag.

cleanup:
  # A Job that takes the agent's taints, conditions and labels off the Nodes after `helm uninstall`.
  # It tries up to three nodes that meet the agent's nodeSelector and affinity. It tolerates every NoSchedule
  # taint. If all nodes have a NoExecute taint of your own, name its key in `tolerations`.
  enabled: true
  # The Job fails if an agent still runs after this long. A pod on a dead node delays it by about 75 s.
  wait: 2m

# A list given here replaces this one. It must cover the agent's own taints, or they keep it off the node.
tolerations:
  - operator: Exists
# Never select on a netready/ label: the agent would be deleted when it takes the label off.
# For all nodes write {}. Here, as for affinity and dryRun, a key with no value is refused.
nodeSelector: {}
# Use it to leave out virtual nodes, which run no DaemonSet. `netready preflight` names those that are left.
affinity: {}
# The agent's. The canary and the trial pod have netready-proof, which is the highest class below the system's
# and never preempts. On a full node they stay Pending, and the probes decide alone.
priorityClassName: system-node-critical

resources:   # The agent's.
  requests:
    cpu: 10m
    memory: 64Mi
  # No CPU limit, as throttling would delay the verdict. The memory limit leaves room to run CNI binaries.
  limits:
    memory: 256Mi

# Dead nodes count as unavailable, so a small figure would let a few of them hold up a rollout.
# A broken network does not count: the agent's pod is ready while the agent is alive.
maxUnavailable: 25%
minReadySeconds: 10   # As in a DaemonSet.
# The agent's and the canary's: {type: OnDelete}, or a rollingUpdate, whose maxUnavailable wins.
# A surge is refused, as two agents on a node would fight over its ports and its taints.
updateStrategy: {}

# Hosts that enforce SELinux need {type: spc_t}, which the openshift preset sets.
seLinuxOptions: {}
# On every object and pod, and in no selector.
commonLabels: {}
podLabels: {}        # These win over commonLabels.
podAnnotations: {}   # As in a pod.

extraEnv: []   # For the agent's container.
# More flags for the agent. One that the chart's other objects depend on, such as --dry-run, is refused.
extraArgs: []
# A hostPath is guarded as hostMounts.add is, and mounted read-only. Probes see only hostMounts.
extraVolumes: []
extraVolumeMounts: []   # For the agent's container.
