"""One plain fault and its repair, for tests that are about something other than the fault."""

from lab.runtime import BIN_DIR
from lab.waiting import wait_for

CNI_TAINT = "netready/cni"
STARTUP_TAINT = "netready/starting"
SUSPECT_TAINT = "netready/suspect"
LABEL = "netready/pod-network"

_PLUGIN = f"{BIN_DIR}/portmap"


def break_cni(node):
    node.path(_PLUGIN).rename(node.path("/portmap"))


def mend_cni(node):
    node.path("/portmap").rename(node.path(_PLUGIN))


def wait_until_gated(node):
    """Wait until all that `break_cni` leads to has reached the Node."""
    node.object.wait_for_taints(CNI_TAINT)
    node.object.wait_for_condition("CNIConfigReady", "False", "BinaryMissing")
    node.object.wait_for_condition("PodNetworkReady", "False")
    wait_for(lambda: LABEL not in node.object.labels(), "the label to go")
