"""A node that goes down comes back closed, with the real scheduler and real agents."""

import pytest

from integration.faults import STARTUP_TAINT, break_cni, mend_cni
from integration.operating import DAEMON_SETS, agents_daemon_set, existing
from lab.nodeobject import ago, taint_keys
from lab.waiting import holds, wait_for

UNREACHABLE = "node.kubernetes.io/unreachable"


@pytest.fixture(autouse=True)
def daemon_set(lab):
    with existing(lab, DAEMON_SETS, agents_daemon_set()):
        yield


def set_ready(node, status):
    node.object.patch_conditions({"type": "Ready", "status": status, "lastTransitionTime": ago(0)})


def start_agents(lab, nodes):
    agents = [lab.start_agent(node) for node in nodes]
    for node in nodes:
        wait_for(lambda node=node: "netready/pod-network" in node.object.labels(), "the node to open")
    return agents


def test_a_node_that_comes_back_broken_takes_none_of_ten_waiting_pods_until_it_is_mended(lab):
    node, other = lab.add_nodes(2)
    agent, _ = start_agents(lab, [node, other])
    lab.control_plane.start_scheduler()
    controller = lab.start_controller(other).wait_until_leading()
    agent.stop()
    # The lab has no node controller, so the test plays its part.
    set_ready(node, "Unknown")
    node.object.add_taint(UNREACHABLE)
    break_cni(node)
    node.object.wait_for_taints(UNREACHABLE, STARTUP_TAINT)
    wait_for(lambda: "StartupTaintAdded" in {one["reason"] for one in node.object.events()}, "the Event")
    controller.stop()
    lab.wait_for_scheduler(other)
    pods = [f"waiting-{serial}" for serial in range(10)]
    for name in pods:
        lab.create_pod(name, node=node)
    wait_for(lambda: all(map(lab.scheduling_refusal, pods)), "the scheduler to refuse")

    set_ready(node, "True")
    node.object.remove_taint(UNREACHABLE)
    lab.wait_for_scheduler(other)
    lab.start_agent(node)
    node.object.wait_for_condition("PodNetworkReady", "False")
    holds(lambda: not any(map(lab.placement, pods)), "no pod lands")
    assert node.object.taints() == {STARTUP_TAINT}

    mend_cni(node)
    wait_for(lambda: all(map(lab.placement, pods)), "the pods to land")


def test_a_healthy_node_is_gated_once_while_not_ready_and_opens_when_it_is_ready(lab):
    node, other = lab.add_nodes(2)
    start_agents(lab, [node, other])
    lab.start_controller(other).wait_until_leading()
    with node.object.watch() as history:
        set_ready(node, "False")
        node.object.wait_for_taints(STARTUP_TAINT)
        holds(lambda: node.object.taints() == {STARTUP_TAINT}, "the agent leaves the taint")
        set_ready(node, "True")
        node.object.wait_for_taints()
        holds(lambda: not node.object.taints(), "the node stays open")
    gated = [bool(taint_keys(event["object"])) for event in history]
    assert sum(after and not before for before, after in zip([False, *gated], gated, strict=False)) == 1

    # These changes race with both writers, and whoever wins, the node must end open.
    for _ in range(20):
        set_ready(node, "False")
        set_ready(node, "True")
    node.object.wait_for_taints()
    holds(lambda: not node.object.taints(), "the node stays open")


def test_no_taint_stays_when_most_nodes_turn_unknown_together(lab):
    first, second, third = lab.add_nodes(3)
    start_agents(lab, lab.nodes)
    lab.start_controller(third).wait_until_leading()
    set_ready(first, "Unknown")
    first.object.wait_for_taints(STARTUP_TAINT)
    set_ready(second, "Unknown")
    first.object.wait_for_taints()
    set_ready(third, "False")
    third.object.wait_for_taints(STARTUP_TAINT)
    assert first.object.taints() == second.object.taints() == set()
