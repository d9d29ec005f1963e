"""Every name that netready puts on a Node. They are a public contract."""

from enum import StrEnum

PREFIX = "netready/"


class Condition(StrEnum):
    """The conditions that probes feed, in the order in which one fault leads to the next."""

    HOST_NETWORK = "netready/HostNetworkReady"
    CNI_CONFIG = "netready/CNIConfigReady"
    CNI_PLUGIN = "netready/CNIPluginReady"
    IPAM = "netready/IPAMReady"
    INTERFACES = "netready/InterfacesReady"
    ROUTES = "netready/RoutesReady"
    KERNEL = "netready/KernelReady"
    CONNECTIVITY = "netready/ConnectivityReady"


POD_NETWORK_READY = "netready/PodNetworkReady"
FAMILY_READY = {4: "netready/IPv4Ready", 6: "netready/IPv6Ready"}
NETWORK_PREFIX = "netready/network."
NETWORK_UNAVAILABLE = "NetworkUnavailable"

SCOPES: dict[str, tuple[Condition, ...]] = {
    "host": (Condition.HOST_NETWORK,),
    "cni": (Condition.CNI_CONFIG, Condition.CNI_PLUGIN, Condition.IPAM),
    "datapath": (Condition.INTERFACES, Condition.ROUTES, Condition.KERNEL, Condition.CONNECTIVITY),
}

STARTUP_TAINT = "netready/starting"
SUSPECT_TAINT = "netready/suspect"
POD_NETWORK_LABEL = "netready/pod-network"
LABEL_READY = "ready"
TRIAL_LABEL = "netready/trial"
TRIAL_LABEL_VALUE = "true"
OVERRIDE_ANNOTATION = "netready/override-until"
OVERRIDE_REASON_ANNOTATION = "netready/override-reason"
BOOT_ID_ANNOTATION = "netready/boot-id"
CANARY_ANNOTATION = "netready/canary"
MEMORY_ANNOTATION = "netready/seen-working"
FINDINGS_ANNOTATION = "netready/findings"
FAULTS_ANNOTATION = "netready/faults"
RENAMED_ANNOTATION = "netready/renamed-taints"
WAS_READY_ANNOTATION = "netready/was-ready"
PROOF_ANNOTATION = "netready/proof"
TRIAL_REQUEST_ANNOTATION = "netready/trial-request"

ADDS_PROBE, SANDBOX_PROBE, NEW_POD_PROBE = "trial/adds", "trial/sandbox", "trial/new-pod"

SLOT_PREFIX = "netready-slot-"
SLOT_HOLDER_LABEL = "netready/holder"
TURN_PREFIX = "netready-trial-"
TURN_HOLDER_LABEL = "netready/trial-holder"
PROFILE_SELECTOR = "netready/profile=true"
AGENT_SELECTOR = "app.kubernetes.io/name=netready,app.kubernetes.io/component=agent"
CANARY_SELECTOR = "app.kubernetes.io/name=netready,app.kubernetes.io/component=canary"
TRIAL_SELECTOR = "app.kubernetes.io/name=netready,app.kubernetes.io/component=trial"

DEFAULT_LISTEN = "127.0.0.1:20260"
