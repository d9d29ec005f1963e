"""A remedy fits the case, where the usual one would mislead."""

from integration.scenarios.binaries import become_k3s
from integration.scenarios.false_alarms import dead_link_with
from integration.scenarios.table import Scene
from integration.vendoring import probes_of
from lab.networks import FLANNEL_VXLAN


def remedy(lab, node, probe):
    return probes_of(lab.agent(node).check()[1])[probe]["remedy"]


def test_k3s_has_no_flannel_pod_to_restart(lab):
    node = lab.add_node(FLANNEL_VXLAN)
    node.ip("link delete flannel.1")
    assert remedy(lab, node, "flannel/overlay").startswith("Restart the CNI's pod")
    become_k3s(Scene(lab, node, []))
    assert remedy(lab, node, "flannel/overlay").startswith("Restart the k3s or k3s-agent service")


def test_a_route_on_a_dead_link_is_not_said_to_be_missing(lab):
    node, peer = lab.add_nodes(2)
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    dead_link_with(f"{peer.pod_cidrs[4][1]}/24")(Scene(lab, node, [peer]))
    assert "docker0, has no carrier" in remedy(lab, node, "kindnet/peer-routes")


def test_with_one_peer_lost_of_three_the_peer_comes_first(lab):
    node, peer, *_ = lab.add_nodes(4)
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    assert f"look at {peer.name} first" in remedy(lab, node, "kindnet/peer-routes")
