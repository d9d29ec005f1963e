"""Nodes as their network daemon leaves them: no pod yet, no cni0, and forwarding still off."""

from integration.scenarios.table import Healthy, add_pod
from lab.cluster import DUAL_STACK, IPV6
from lab.networks import FLANNEL_HOST_GW, FLANNEL_VXLAN, KIND, KIND_BRIDGE


def last_pod_leaves(scene):
    scene.node.runtime.remove_pod(scene.node.runtime.add_pod())


ROWS = [
    Healthy("kind", KIND),
    Healthy("kind, IPv6 only", KIND, families=IPV6, covers=("H15",)),
    Healthy("bridge, dual-stack", KIND_BRIDGE, families=DUAL_STACK),
    Healthy("vxlan", FLANNEL_VXLAN, covers=("H1", "H3", "H14", "H30")),
    Healthy("vxlan, IPv6 only", FLANNEL_VXLAN, families=IPV6),
    Healthy("host-gw, dual-stack", FLANNEL_HOST_GW, families=DUAL_STACK),
    Healthy("the only node", FLANNEL_VXLAN, peers=0),
    Healthy("vxlan with its first pod, dual-stack", FLANNEL_VXLAN, add_pod, families=DUAL_STACK),
    Healthy("cni0 has no carrier once its last pod leaves", KIND_BRIDGE, last_pod_leaves, covers=("H2",)),
]
