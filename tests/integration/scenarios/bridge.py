"""The pod bridge and forwarding: much that looks broken here is mended by the next pod."""

from integration.scenarios.table import Fault, Healthy, add_pod
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_VXLAN, KIND, KIND_BRIDGE
from lab.truth import Outcome


def switch_forwarding_off(scene):
    scene.node.sysctl("net.ipv4.ip_forward", 0)
    scene.node.sysctl("net.ipv6.conf.all.forwarding", 0)


def leave_bridge_on_old_subnet(scene):
    scene.node.ip("link add cni0 type bridge", "address add 10.244.250.1/24 dev cni0", "link set cni0 up")


ROWS = [
    Healthy("cni0 is down", KIND_BRIDGE, lambda scene: scene.node.ip("link set cni0 down"), given=add_pod),
    Healthy(
        "cni0 has lost its address",
        FLANNEL_VXLAN,
        lambda scene: scene.node.ip("address flush dev cni0"),
        given=add_pod,
    ),
    Healthy("cni0 is deleted", FLANNEL_VXLAN, lambda scene: scene.node.ip("link delete cni0"), given=add_pod),
    Healthy("forwarding is switched off", KIND, switch_forwarding_off, given=add_pod, families=DUAL_STACK),
    Healthy("ptp ignores a leftover cni0", KIND, leave_bridge_on_old_subnet),
    Fault(
        "cni0 is on an old subnet",
        FLANNEL_VXLAN,
        leave_bridge_on_old_subnet,
        truth=Outcome.NO_POD,
        condition="InterfacesReady",
        reason="BridgeSubnetMismatch",
        names="cni0",
        repair=lambda scene: scene.node.ip("link delete cni0"),
    ),
    Fault(
        "the uplink alone does not forward",
        KIND,
        lambda scene: scene.node.sysctl("net.ipv4.conf.eth0.forwarding", 0),
        given=add_pod,
        truth=Outcome.NO_TRAFFIC,
        condition="KernelReady",
        reason="ForwardingDisabled",
        names="eth0",
        repair=lambda scene: scene.node.sysctl("net.ipv4.conf.eth0.forwarding", 1),
    ),
]
