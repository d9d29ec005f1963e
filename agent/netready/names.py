"""Every name that netready puts on a Node. They are a public contract.

scripts/render-manifests makes the manual's tables of them from the comments here.
"""

from enum import StrEnum

PREFIX = "netready/"


class Condition(StrEnum):
    """The conditions that probes feed, in the order in which one fault leads to the next."""

    # The node's address is on a live link, `lo` is up, and the API server and Services are routable.
    HOST_NETWORK = "netready/HostNetworkReady"
    # The config that the runtime selects is valid, and every binary that it needs can run.
    CNI_CONFIG = "netready/CNIConfigReady"
    # The plugin can set up a pod: its daemon answers, its files exist, and a trial pod gets a network.
    CNI_PLUGIN = "netready/CNIPluginReady"
    # A new pod can get an address.
    IPAM = "netready/IPAMReady"
    # The links that pod traffic needs exist, are up, and hold the right addresses.
    INTERFACES = "netready/InterfacesReady"
    # Routes, rules, neighbour and FDB entries carry pod traffic to and from peers.
    ROUTES = "netready/RoutesReady"
    # Forwarding and the kernel's tables allow pod traffic.
    KERNEL = "netready/KernelReady"
    # The canary's and the trial pod's test traffic gets through, to other pods, to Services and to DNS.
    CONNECTIVITY = "netready/ConnectivityReady"


# All of the conditions above that are present are True. Otherwise it has the reason of the first that is not.
POD_NETWORK_READY = "netready/PodNetworkReady"
# On a dual-stack node, the probes of that family and those common to both pass.
FAMILY_READY = {4: "netready/IPv4Ready", 6: "netready/IPv6Ready"}
# That secondary network is usable. Its label, and any taint, have the same name.
NETWORK_PREFIX = "netready/network."
NETWORK_UNAVAILABLE = "NetworkUnavailable"

SILENT_REASON = "AgentSilent"

SCOPES: dict[str, tuple[Condition, ...]] = {
    "host": (Condition.HOST_NETWORK,),
    "cni": (Condition.CNI_CONFIG, Condition.CNI_PLUGIN, Condition.IPAM),
    "datapath": (Condition.INTERFACES, Condition.ROUTES, Condition.KERNEL, Condition.CONNECTIVITY),
}

STARTUP_TAINT = "netready/starting"
SUSPECT_TAINT = "netready/suspect"
# The label is `ready` while no fault keeps pods off. A node that is held back or overridden therefore has it.
# With taints off, a broken node loses it.
POD_NETWORK_LABEL = "netready/pod-network"
LABEL_READY = "ready"
# The label is `true` while a trial pod is wanted on the node.
TRIAL_LABEL = "netready/trial"
TRIAL_LABEL_VALUE = "true"
# `netready override` writes a time here. Until that time the node has no netready taint.
OVERRIDE_ANNOTATION = "netready/override-until"
# `netready override` records here who set the override, and why.
OVERRIDE_REASON_ANNOTATION = "netready/override-reason"
# The agent tells a reboot from its own restart by this value.
BOOT_ID_ANNOTATION = "netready/boot-id"
# The agent publishes here its canary's address and results, which the node's peers and the controller read.
CANARY_ANNOTATION = "netready/canary"
# The agent lists here what it has seen working. Some probes fail only if they have passed before, because a
# wrong mount looks the same as a fault. Remove the annotation to make the agent forget, for example after you
# turn a CNI's routes off on purpose. After a reboot or a change of mounts, the agent forgets everything but
# daemons' endpoints and HNS networks.
MEMORY_ANNOTATION = "netready/seen-working"
# The agent lists here the probes that fail or warn, with evidence and remedy, in 8 KiB at most. A short
# history of earlier faults follows.
FINDINGS_ANNOTATION = "netready/findings"
# The agent lists here the probes that caused the taints, with their messages. An entry has `"confirmed":
# false` while its failure still lacks a failed trial or the controller's blame.
FAULTS_ANNOTATION = "netready/faults"
# The agent records here the renamed taints on the Node, so that it still lifts them after `taints.keys`
# changes.
RENAMED_ANNOTATION = "netready/renamed-taints"
# The annotation is `true` once the node has been ready. Until then it is absent or `false`.
WAS_READY_ANNOTATION = "netready/was-ready"
# The agent publishes here the state of the canary, the latest trial, and the probes that a trial has
# overruled.
PROOF_ANNOTATION = "netready/proof"
# `netready trial` writes a value here. Each new value asks for a trial.
TRIAL_REQUEST_ANNOTATION = "netready/trial-request"
# The agent writes its version here. The controller does not write to a Node whose agent is from an older
# release.
AGENT_ANNOTATION = "netready/agent"
# The agent writes here the start of the config file's SHA-256, the node's pools, and whether taints are on.
CONFIG_ANNOTATION = "netready/config"
# The controller names here the other nodes that this node tests its routes and traffic against.
PEERS_ANNOTATION = "netready/peers"
# The controller asks here for the taints to be soft `until` a time, so that the named workload can land.
# An entry that says `closed` only records a recent opening.
OPEN_FOR_ANNOTATION = "netready/open-for"
# The controller notes here that the kubelet could not give a pod a network. Each new value starts a trial.
SANDBOX_FAILED_ANNOTATION = "netready/sandbox-failed"
# The controller says here which failed checks are this node's fault, and which peers' trial pods to test.
BLAME_ANNOTATION = "netready/blame"
# The controller offers here a free slot in the budget, which the agent may claim without a random wait.
FREE_SLOT_ANNOTATION = "netready/free-slot"
# The controller sets this annotation to ask whether the agent is alive. The agent answers by removing it.
ROLL_CALL_ANNOTATION = "netready/roll-call"

# The agent removes netready annotations that it does not know, but leaves the controller's in place.
CONTROLLER_ANNOTATIONS = (
    PEERS_ANNOTATION,
    OPEN_FOR_ANNOTATION,
    SANDBOX_FAILED_ANNOTATION,
    FREE_SLOT_ANNOTATION,
    BLAME_ANNOTATION,
)

ADDS_PROBE, SANDBOX_PROBE, NEW_POD_PROBE = "trial/adds", "trial/sandbox", "trial/new-pod"

SLOT_PREFIX = "netready-slot-"
SLOT_HOLDER_LABEL = "netready/holder"
TURN_PREFIX = "netready-trial-"
TURN_HOLDER_LABEL = "netready/trial-holder"
# The agent finds the ports of a canary or trial pod by these names. Without the port named "agent", a canary
# is ignored and a trial cannot run.
PEER_PORT_NAME, AGENT_PORT_NAME = "peers", "agent"
PROFILE_SELECTOR = "netready/profile=true"
AGENT_SELECTOR = "app.kubernetes.io/name=netready,app.kubernetes.io/component=agent"
CANARY_SELECTOR = "app.kubernetes.io/name=netready,app.kubernetes.io/component=canary"
TRIAL_SELECTOR = "app.kubernetes.io/name=netready,app.kubernetes.io/component=trial"
CONTROLLER_SELECTOR = "app.kubernetes.io/name=netready,app.kubernetes.io/component=controller"
API_SERVERS_SELECTOR = "app.kubernetes.io/name=netready,app.kubernetes.io/component=api-servers"
CONTROLLER_LEASE = "netready-controller"

DEFAULT_CONTROLLER_LISTEN = "127.0.0.1:20264"
DEFAULT_LISTEN = "127.0.0.1:20260"
