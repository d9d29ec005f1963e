image:
  # No image is published: build daemonset/Containerfile and push it to a registry of your own.
  repository: registry.example.com/netready
  tag: ""      # defaults to the chart's appVersion
  digest: ""   # sha256:...; wins over the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The agent's config file, passed through. Running agents pick up a change.
config: {}

# Drop-in probe profiles by name. apiVersion, kind and name are filled in.
profiles: {}
# ConfigMaps in the release's namespace that hold more profiles. One that is absent is passed over.
# Each key is an executable file in /etc/netready/profiles, so they can hold scripts.
profileConfigMaps: []
# Also read the ConfigMaps there that are labelled netready/profile=true, as a vendor's chart makes them.
# Their exec probes run only if they are named above too.
labelledProfiles: true

# Judge and log, but write nothing to the cluster.
dryRun: false
logFormat: text
logLevel: info   # the agent's: debug, info, warning or error

# On the host's network. Whoever reaches this address can read the node's report.
listen:
  address: 127.0.0.1
  port: 20260

# Where the platform keeps its CNI files:
# kubeadm, kind, k3s, rke2, microk8s, gke, eks, aks, openshift or talos.
preset: kubeadm

# Host directories, all mounted read-only. platforms.yaml has the lists.
hostMounts:
  # The runtime's config says which CNI directories it uses. It may also hold registry credentials.
  runtimeConfig: true
  # CNI daemons whose run directory to mount. A read-only mount does not guard the control sockets there.
  # antrea, aws-node, calico, cilium, dhcp, istio-cni, kube-ovn, multus, ovn-kubernetes, terway
  daemons: []
  add: []
  drop: []

# Confines each agent to its own Node. Without it, RBAC lets every agent patch any Node.
admissionPolicy:
  enabled: true
  # Keeps a stolen token to one budget slot. It slows claims, and outlives an uninstall: see docs/security.md.
  oneSlotPerNode: false

# A priority level for the agents in API Priority and Fairness, so that they cannot crowd out the kubelets.
flowControl:
  enabled: true
  # Its nominalConcurrencyShares. The built-in levels have 245, so 10 is 24 of an API server's usual 600 seats.
  shares: 10

# /metrics alone, on the node's address and with no authentication.
metrics:
  enabled: false
  port: 20261
  # Both of these need the Prometheus operator. The labels are for its selectors.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    labels: {}
    # Where you host docs/monitoring.md. Each alert's runbook_url is this, with its own anchor.
    runbookUrl: ""
  # A ConfigMap with dashboard.json, for Grafana's sidecar.
  dashboard:
    enabled: false
    namespace: ""   # defaults to the release's
    labels: {}      # defaults to grafana_dashboard: "1"
    annotations: {}

# MutatingAdmissionPolicies, so that nobody has to edit workloads. See docs/scheduling.md.
implicitTolerations:
  enabled: false
  apiVersion: auto    # v1 or v1beta1; `helm template` cannot ask the cluster
  hostNetwork: true   # a host-network pod tolerates the start-up, cni, datapath and suspect taints
  networks: true      # a pod goes where the networks that it asks for are ready, and tolerates the others
  newNodes: true      # a Node that will run the agent gets startupKey as it is created
  returningNodes: true   # and again as it comes back from NotReady or unreachable
  startupKey: netready/starting   # or one of config.taints.startupKeys

# The same for pods that name a class, in clusters without those policies.
runtimeClasses:
  enabled: false
  handler: runc   # as the container runtime's config names it; often crun with CRI-O

# An unprivileged pod on each of the agent's nodes, which tests the pod network with real packets.
# Trials use its ports and its Service, even while it is off.
canary:
  enabled: true
  port: 20263        # UDP, where a canary answers
  agentPort: 20262   # TCP and UDP on the node's address, where the agent answers
  interval: 5s
  service: ""        # HOST:PORT of a TCP Service; defaults to the kubernetes Service
  external: ""       # HOST:PORT of a TCP server outside the pod network, to test masquerading
  dnsName: kubernetes.default.svc   # empty to resolve nothing
  networkPolicy:
    enabled: true
  resources:
    requests:
      cpu: 5m
      memory: 32Mi
    limits:
      memory: 64Mi

# A fresh, unprivileged pod on a node that is in doubt, which settles whether pods work there. See docs/trials.md.
trial:
  enabled: true
  turns: 10          # how many nodes may run a trial at once, up to 100
  interval: ""       # also try each node this often: 1m or more, such as 6h
  # Notices pods with no sandbox where the runtime leaves no other trace. Every agent may then read every pod.
  watchPods: false
  networkPolicy:
    enabled: true
  resources:
    requests:
      cpu: 5m
      memory: 32Mi
    limits:
      memory: 64Mi

# Takes the agent's taints, conditions and labels off the Nodes after `helm uninstall`.
cleanup:
  enabled: true
  wait: 2m

# A list given here replaces this one. It must cover the agent's own taints, or they keep it off the node.
tolerations:
  - operator: Exists
# Never select on a netready/ label: the agent would be deleted when it takes the label off.
nodeSelector: {}
affinity: {}
# The agent's. The canary and the trial have a class of their own, which never preempts.
priorityClassName: system-node-critical

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  # No CPU limit, as throttling would delay the verdict. The memory limit leaves room to run CNI binaries.
  limits:
    memory: 256Mi

# Dead nodes count as unavailable, so a small figure would let a few of them hold up a rollout.
maxUnavailable: 25%
minReadySeconds: 10
# The agent's and the canary's: {type: OnDelete}, or a rollingUpdate, whose maxUnavailable wins. There is no surge.
updateStrategy: {}

# Hosts that enforce SELinux need {type: spc_t}, which the openshift preset sets.
seLinuxOptions: {}
# On every object and pod, and in no selector.
commonLabels: {}
podLabels: {}
podAnnotations: {}

# For the agent's container.
extraEnv: []
extraArgs: []
# A hostPath is guarded as hostMounts.add is, and mounted read-only. Probes see only hostMounts.
extraVolumes: []
extraVolumeMounts: []
