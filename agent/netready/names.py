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
    # The plugin can serve ADD: its daemon answers, its files exist, and a trial pod gets a network.
    CNI_PLUGIN = "netready/CNIPluginReady"
    # A new pod can get an address.
    IPAM = "netready/IPAMReady"
    # The links that pod traffic needs exist, are up, and hold the right addresses.
    INTERFACES = "netready/InterfacesReady"
    # Routes, rules, neighbour and FDB entries carry pod traffic to and from peers.
    ROUTES = "netready/RoutesReady"
    # Forwarding and the kernel's tables allow pod traffic.
    KERNEL = "netready/KernelReady"
    # Packets from the canary and from a trial pod arrive.
    CONNECTIVITY = "netready/ConnectivityReady"


# Each of the eight conditions that is published is True. Otherwise it repeats the first cause.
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
# It is `ready` while no fault keeps pods off. It follows the hard taints, and so the budget and an override.
POD_NETWORK_LABEL = "netready/pod-network"
LABEL_READY = "ready"
# It is `true` while a trial pod is wanted on the node.
TRIAL_LABEL = "netready/trial"
TRIAL_LABEL_VALUE = "true"
# The operator's. Until that time the node has no netready taint.
OVERRIDE_ANNOTATION = "netready/override-until"
# Who set the override, and why.
OVERRIDE_REASON_ANNOTATION = "netready/override-reason"
# The agent tells a reboot from its own restart by this value.
BOOT_ID_ANNOTATION = "netready/boot-id"
# Where the node's canary is and what it reaches, for its peers and the controller.
CANARY_ANNOTATION = "netready/canary"
# What the agent has seen working. Some probes fail only if they have passed before,
# because a wrong mount looks the same as a fault.
# Remove it to make the agent forget, as after turning a CNI's routes off on purpose.
# A reboot or a change of mounts voids it, except for daemons' endpoints and HNS networks.
MEMORY_ANNOTATION = "netready/seen-working"
# The probes that fail or warn, with evidence and remedy, and the earlier faults. It is 8 KiB at most.
FINDINGS_ANNOTATION = "netready/findings"
# The probes that caused the taints, and what each said.
FAULTS_ANNOTATION = "netready/faults"
# The taint keys in use that lack the prefix, so that they are still lifted after `taints.keys` changes.
RENAMED_ANNOTATION = "netready/renamed-taints"
# It is `true` once the node has been ready. Until then it is absent or `false`.
WAS_READY_ANNOTATION = "netready/was-ready"
# The state of the canary, the latest trial, and the probes that a trial has overruled.
PROOF_ANNOTATION = "netready/proof"
# `netready trial` writes it. Each new value asks for a trial.
TRIAL_REQUEST_ANNOTATION = "netready/trial-request"
# The version of the agent that last wrote to the Node. The controller leaves an older agent's Node alone.
AGENT_ANNOTATION = "netready/agent"
# The agent's config: the start of the file's SHA-256, the node's pools, and whether taints are on.
CONFIG_ANNOTATION = "netready/config"
# The controller's. It names the other nodes that this node checks its routes and paths to.
PEERS_ANNOTATION = "netready/peers"
# The controller's. The agent's taints are soft `until` the time given, so that the named workload can land.
# An entry that says `closed` only records a recent opening.
OPEN_FOR_ANNOTATION = "netready/open-for"
# The controller's. The kubelet could not give a pod a network here. Each new value starts a trial.
SANDBOX_FAILED_ANNOTATION = "netready/sandbox-failed"
# The controller's. It says which failed paths and checks are this node's fault, and which trial pod to dial.
BLAME_ANNOTATION = "netready/blame"
# The controller's. It has the number of a free slot, which the agent may claim without a random wait.
FREE_SLOT_ANNOTATION = "netready/free-slot"
# The controller's. At that time it asked whether the agent is alive. The agent answers by removing it.
ROLL_CALL_ANNOTATION = "netready/roll-call"

# The agent leaves these in place.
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
# The agent finds the two ports of a canary or trial pod by these names, and ignores a pod without them.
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
