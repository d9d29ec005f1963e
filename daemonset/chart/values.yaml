# scripts/render-manifests makes docs/chart-values.md from these comments.

image:
  # No image is published. scripts/publish builds one and pushes it to a registry of your own.
  repository: registry.example.com/netready
  tag: ""      # Defaults to the chart's appVersion.
  digest: ""   # A digest such as sha256:0a1b, which is used instead of the tag.
  pullPolicy: IfNotPresent   # The imagePullPolicy of netready's containers.
imagePullSecrets: []   # The imagePullSecrets of netready's pods.

# The agent's settings. Running agents pick up a change without a restart. See docs/configuration.md.
config: {}

# Profiles of your own, by name. The chart fills in apiVersion, kind and name. See docs/vendors.md.
profiles: {}
# ConfigMaps in the release's namespace that hold more profiles. A missing one is ignored. Each key becomes
# an executable file in the agent's /etc/netready/profiles, so a key can hold a script, and must be unique.
profileConfigMaps: []
# Also read profiles from the ConfigMaps in that namespace that have the label netready/profile=true.
# Unless profileConfigMaps names them too, they may only add probes for their own CNI, within the limits in
# docs/vendors.md. An agent reads at most 16. If there are more, an agent that restarts takes the first 16 by name.
labelledProfiles: true

# The agents only inspect their hosts and log the result. They test no real pod, and write to Nodes only to remove
# what earlier agents left. To test with real pods but add no taint, set config.taints.enabled to false instead.
dryRun: false
logFormat: text   # The format of the logs: text or json.
logLevel: info    # The agent's log level: debug, info, warning or error.

# The agent's HTTP endpoint, on the host's network. Anyone who reaches it can read the node's report.
listen:
  address: 127.0.0.1   # `netready status` works only if this is a loopback address, 0.0.0.0 or ::.
  port: 20260          # The endpoint's TCP port.

# Your platform, which decides the host directories to mount. See docs/install.md#platforms. It is one of
# kubeadm, kind, k3s, rke2, microk8s, gke, eks, aks, openshift or talos.
preset: kubeadm

# Host directories, all mounted read-only. A probe whose path is not mounted is skipped, and says so.
hostMounts:
  # Mount the container runtime's config, which says where the CNI's files are. It may also hold registry
  # credentials. If you turn this off, set config.cni if your directories are unusual.
  runtimeConfig: true
  # CNI daemons whose run directory to mount. A read-only mount does not guard the control sockets there.
  # Without the mount, the agent sees a daemon that is gone, but not one that is frozen. Istio's probes need it.
  # The names are antrea, aws-node, calico, cilium, dhcp, istio-cni, kube-ovn, multus, ovn-kubernetes and terway.
  # `netready preflight` says which would help.
  daemons: []
  # More directories to mount. The chart refuses /, the whole of /etc, /run or /var/lib, and the runtimes' sockets.
  add: []
  # Directories of the preset not to mount. The kubelet creates a mounted directory that is missing, with mode
  # 0755. If it cannot, the agent's pod does not start, and its Events name the path to list here.
  drop: []

admissionPolicy:
  # Admission policies that restrict each agent to its own Node. Without them, every agent can patch any Node.
  # They are rendered from `config`, so they deny a taint key that you add to the ConfigMap by hand.
  enabled: true
  # Limits a stolen token to one slot in the budget. It slows claims, and leaves a policy behind at uninstall.
  # See docs/security.md#one-slot-a-node.
  oneSlotPerNode: false

flowControl:
  # A priority level for the agents in API Priority and Fairness, so that they cannot crowd out the kubelets.
  # Turn it off if you may not create FlowSchemas. See docs/install.md#api-priority-and-fairness.
  enabled: true
  # The priority level's nominalConcurrencyShares. Kubernetes' built-in levels have 245 in all.
  shares: 10

metrics:
  # Serve /metrics on the node's address, with no authentication. podMonitor, rules and dashboard need this.
  enabled: false
  port: 20261   # The TCP port of the agent's metrics.
  podMonitor:
    enabled: false   # A PodMonitor, which needs the Prometheus operator.
    interval: 30s    # The time between two scrapes.
    labels: {}       # The labels that your Prometheus's podMonitorSelector asks for.
  rules:
    enabled: false   # A PrometheusRule with the alerts, which needs the Prometheus operator.
    labels: {}       # The labels that your Prometheus's ruleSelector asks for.
    # The URL of your copy of docs/monitoring.md. Each alert's runbook_url then links to its own section.
    runbookUrl: ""
  dashboard:
    enabled: false    # A ConfigMap with dashboard.json, for Grafana's sidecar. It shows one cluster.
    namespace: ""     # The namespace that the sidecar watches. Defaults to the release's.
    labels: {}        # The labels that the sidecar selects. Defaults to grafana_dashboard: "1".
    annotations: {}   # The ConfigMap's annotations, such as one that names a Grafana folder.

implicitTolerations:
  # MutatingAdmissionPolicies that add tolerations to new pods, and the start-up taint to new Nodes. They skip
  # pods that already name their node. If a policy fails, the object is admitted unchanged. With dryRun, only the one
  # for hostNetwork is installed. See docs/scheduling.md.
  enabled: false
  apiVersion: auto    # The policies' API version. Set v1 or v1beta1 for `helm template`, which cannot detect it.
  hostNetwork: true   # A host-network pod tolerates the start-up, cni, datapath and suspect taints.
  # A Linux pod selects the label of each secondary network that it asks for, and tolerates the others' taints.
  # It asks by a limit on the network's `resource`, or by naming its `attachment` in the annotation
  # k8s.v1.cni.cncf.io/networks. A network with no attachment answers to its own name, in any namespace.
  networks: true
  # Add the start-up taint to each new Node that, at its creation, matches the agent's nodeSelector, required
  # affinity and tolerations. Select only labels that the kubelet sets at registration. A Node that stops
  # matching keeps the taint until the controller times it out, or you run `netready cleanup node/NAME`.
  newNodes: true
  # The controller adds the start-up taint to a node that stops being Ready. This needs no policy, and so applies
  # even with enabled: false. See docs/controller.md.
  returningNodes: true
  startupKey: netready/starting   # The start-up taint's key. Another must be in config.taints.startupKeys.

runtimeClasses:
  # RuntimeClasses that give a pod the same selectors and tolerations, for clusters without those policies.
  # netready-pod-network selects the label netready/pod-network, and tolerates every network's taint.
  # netready-network-NAME also selects that network's label; NAME is in lower case, with - for . and _.
  # netready-host-network tolerates every taint of netready's but netready/host.
  enabled: false
  handler: runc   # The classes' handler, as the runtime's config names it. With CRI-O that is often crun.

canary:
  # An unprivileged pod on each of the agent's nodes, which tests the pod network with real packets.
  # Without it, a trial shows only that a pod starts and is reached by its node, and overrules no
  # probe of links, routes or the kernel. Trials use the ports and the Service below even while it is off.
  enabled: true
  # The TCP and UDP port on which canaries and trial pods answer each other. See docs/install.md#ports.
  port: 20263
  agentPort: 20262   # The TCP port on which those pods take requests from their own node's agent.
  # The time between two tests of each peer. The Service and DNS are tested half as often.
  interval: 5s
  service: ""    # The HOST:PORT of the TCP Service to test. Defaults to the kubernetes Service.
  # HOST:PORT of a TCP server outside the pod network, to test masquerading. Set it under a CNI that
  # masquerades neither to nodes nor to the API server.
  external: ""
  dnsName: kubernetes.default.svc   # The name to look up. If it is empty, DNS is not tested.
  networkPolicy:
    # A NetworkPolicy that lets the canary work under default-deny. It admits `port`, and allows outgoing
    # traffic to `port`, to DNS and to any TCP port.
    enabled: true
  resources:   # The canary's requests and limits.
    requests:
      cpu: 5m
      memory: 32Mi
    limits:
      memory: 64Mi

trial:
  # A fresh, unprivileged pod on a node that is in doubt, which settles whether pods work there.
  # Without trials, a CNI plugin that fails for new pods goes unseen, and no wrong probe is overruled.
  # See docs/conditions.md#trials.
  enabled: true
  # How many nodes may run a trial at once, up to 100. If a wrong probe fails on more nodes than that, some may
  # be gated, within the budget, until their own trial overrules it.
  turns: 10
  interval: ""   # Also run a trial on every node this often, such as 6h. The minimum is 1m.
  networkPolicy:
    # A NetworkPolicy for the trial pod, with the same rules as the canary's.
    enabled: true
  resources:   # The trial pod's requests and limits.
    requests:
      cpu: 5m
      memory: 32Mi
    limits:
      memory: 64Mi

controller:
  # The controller, without which lost traffic gates no node. Its two replicas use the agent's nodeSelector,
  # affinity and priorityClassName. See docs/controller.md.
  enabled: true
  port: 20264   # The TCP port of its health and metrics. It is on the loopback address unless metrics are on.
  # More tolerations for the controller, which you need if every node has a taint of your own. It already
  # tolerates netready's taints, the control plane's, and those of a node that is not ready.
  tolerations: []
  resources:   # The controller's requests and limits.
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
  after: 30s   # How long a node must have been cut off before its running pods are evicted.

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

# The agent's tolerations. Your list replaces this one, and must cover netready's own taints.
tolerations:
  - operator: Exists
# The nodes that netready covers. Do not select a netready/ label, or the agent is deleted when it removes that
# label. For all nodes, write {}. The chart refuses this key, affinity and dryRun if they have no value.
nodeSelector: {}
# The agent's affinity. Use it to leave out virtual nodes, which cannot run a DaemonSet. `netready preflight`
# names any that are still selected.
affinity: {}
# The agent's priority class. The canary and the trial pod use netready-proof, which is the highest below the
# system's classes and does not preempt. On a full node they stay Pending, and the probes decide alone.
priorityClassName: system-node-critical

resources:   # The agent's requests and limits.
  requests:
    cpu: 10m
    memory: 64Mi
  # No CPU limit, as throttling would delay the verdict. The memory limit leaves room to run CNI binaries.
  limits:
    memory: 256Mi

# How many agents a rollout may replace at once. Those on dead nodes count, so a few dead nodes would stall a
# rollout with a small value. A broken pod network does not count, because its agent's pod stays ready.
maxUnavailable: 25%
minReadySeconds: 10   # How long a new pod must be ready before a rollout goes on.
# The update strategy of the agent and the canary. A rollingUpdate here overrides maxUnavailable above.
# The chart refuses maxSurge, as two agents on a node would fight over its ports and its taints.
updateStrategy: {}

# The agent's SELinux options. Hosts that enforce SELinux need {type: spc_t}, which the openshift preset sets.
seLinuxOptions: {}
# Labels for every object and pod. They are not added to any selector.
commonLabels: {}
podLabels: {}        # Labels for the pods, which override commonLabels.
podAnnotations: {}   # Annotations for the pods.

extraEnv: []   # More environment variables for the agent.
# More flags for the agent. The chart refuses those that it has to set itself, such as --dry-run.
extraArgs: []
# More volumes for the agent's pod. A hostPath has the same restrictions as in hostMounts.add, and is mounted
# read-only. To let a probe read a host directory, use hostMounts.add instead.
extraVolumes: []
extraVolumeMounts: []   # Where to mount extraVolumes in the agent's container.
