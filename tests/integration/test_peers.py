"""Which peers a running agent holds against its own node."""

import pytest

from integration.scenarios.false_alarms import register_virtual, show, turn_ready
from integration.vendoring import probes_of
from netready.probes.context import TIME_TO_BE_ROUTED

ROUTES = "kindnet/peer-routes"


def test_a_young_peer_begins_to_count_with_no_event(lab):
    node, peer = lab.add_nodes(2)
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    turn_ready(peer, TIME_TO_BE_ROUTED - 6)
    lab.start_agent(node)
    node.object.wait_for_condition("RoutesReady", "False", "PeerRoutesMissing")


def test_a_peer_that_was_routed_before_its_reboot_gets_time_again(lab):
    node, peer = lab.add_nodes(2)
    turn_ready(peer, 30)
    agent = lab.start_agent(node).wait_until_ready()
    with agent.paused():
        turn_ready(peer)
        node.ip(f"route delete {peer.pod_cidrs[4]}")
    agent.wait_for_status(lambda status: probes_of(status)[ROUTES]["reason"] == "NoEvidence", "no evidence")
    assert "PeerRoutesMissing" not in agent.log()


def test_a_taint_goes_when_the_peer_owns_up(lab):
    node, peer = lab.add_nodes(2)
    lab.start_agent(node).wait_until_ready()
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    node.object.wait_for_taints("netready/datapath")
    show("NetworkUnavailable", "True", "CalicoIsDown")(peer)
    node.object.wait_for_taints()


@pytest.mark.parametrize(
    "marks", [{"labels": {"type": "virtual-kubelet"}}, {"taints": ["virtual-kubelet.io/provider"]}], ids=str
)
def test_virtual_nodes_do_not_fill_the_sample(lab, marks):
    node, peer = lab.add_nodes(2)
    register_virtual(lab, [f"{node.name}-{number:02}" for number in range(20)], **marks)
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    status = lab.start_agent(node).wait_for_verdict("RoutesReady", "False", "PeerRoutesMissing")
    assert probes_of(status)[ROUTES]["evidence"]["sampled"] == [peer.name]
