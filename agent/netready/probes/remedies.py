"""Fits a remedy to the node's platform."""

import re

from msgspec.structs import replace

from netready.model import CniSummary, Result

# Under any data directory. k3s uses it only for the flannel that it runs itself.
_K3S_CONF_DIR = "/agent/etc/cni/net.d"
_THE_POD = re.compile(r"(the CNI's|flannel's|its) pod on this node")


def for_k3s(remedy: str) -> str:
    """k3s runs flannel inside its own process, so there is no pod to restart."""
    return _THE_POD.sub("the k3s or k3s-agent service on this node", remedy)


def fitted(result: Result, cni: CniSummary) -> Result:
    if result.remedy and cni.conf_dir.endswith(_K3S_CONF_DIR) and cni.plugins[:1] in ((), ("flannel",)):
        return replace(result, remedy=for_k3s(result.remedy))
    return result
