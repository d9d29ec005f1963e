"""The budget through the life of a cluster: dead holders, other operating systems, two agents on a node."""

import time

import pytest

from integration.faults import SUSPECT_TAINT, break_cni, mend_cni, wait_until_gated
from integration.operating import existing, workload
from integration.test_budget import tainted, wait_until_held_back
from integration.test_large_cluster import register
from lab.accounts import LEASES, NAMESPACE
from lab.nodeobject import NODES
from lab.waiting import holds, wait_for
from netready.util.timetext import timestamp

ONE_SLOT = {"taints": {"budget": 1}}


def set_ready(node, status, seconds_ago=0):
    since = timestamp(time.time() - seconds_ago)
    node.object.patch_conditions({"type": "Ready", "status": status, "lastTransitionTime": since})


def give_slot(lab, index, holder, labels=None):
    if labels is None:
        labels = {"netready/holder": lab.api.get(f"{NODES}/{holder}")["metadata"]["uid"]}
    metadata = {"name": f"netready-slot-{index}", "labels": labels}
    lab.api.create(LEASES, {"metadata": metadata, "spec": {"holderIdentity": holder}})


def test_the_slot_of_a_dead_node_is_taken_over_and_it_gives_way_when_it_returns(lab):
    holder, waiter, _ = lab.add_nodes(3)
    break_cni(holder)
    lab.start_agent(holder, ONE_SLOT)
    wait_until_gated(holder)
    set_ready(holder, "Unknown", seconds_ago=200)
    break_cni(waiter)
    agent = lab.start_agent(waiter, ONE_SLOT)
    wait_until_held_back(waiter)
    assert (lab.slot_holders(), waiter.object.taints()) == ([holder.name], {SUSPECT_TAINT})

    set_ready(holder, "Unknown", seconds_ago=301)
    wait_until_gated(waiter)
    assert lab.slot_holders() == [waiter.name]

    set_ready(holder, "True")
    holder.object.wait_for_taints(SUSPECT_TAINT)
    assert agent.status()["publishing"]["budgetSlot"] == "netready-slot-0"


def test_the_share_is_of_the_nodes_that_run_the_agent(lab):
    nodes = lab.add_nodes(3)
    register(lab, [f"windows-{number}" for number in range(20)], **{"kubernetes.io/os": "windows"})
    agents = workload("netready")
    agents["metadata"]["labels"] = {
        "app.kubernetes.io/name": "netready",
        "app.kubernetes.io/component": "agent",
    }
    path = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets"
    with existing(lab, path, agents):
        lab.api.patch(f"{path}/netready/status", {"status": {"desiredNumberScheduled": 3}})
        for node in nodes:
            break_cni(node)
            lab.start_agent(node)
        wait_for(lambda: sorted(len(node.object.taints()) for node in nodes) == [1, 1, 1], "a taint on each")
        assert len(tainted(lab)) == 2


def test_two_agents_on_one_node_hold_one_slot(lab, node):
    config = {"taints": {"budget": 10}}
    first = lab.start_agent(node, config, credentials="kubeconfig").wait_until_ready()
    second = lab.agent(
        node,
        config,
        credentials=None,
        flags=["--listen=127.0.0.1:20270", "--kubeconfig", first.directory / "kubeconfig"],
    )
    second.start()
    wait_for(lambda: sum(one["verb"] == "watch" for one in first.requests()) == 2, "the second agent")
    for _ in range(3):
        break_cni(node)
        wait_until_gated(node)
        wait_for(lambda: lab.slot_holders() == [node.name], "one slot")
        holds(lambda: lab.slot_holders() == [node.name], "one slot", seconds=0.5)
        mend_cni(node)
        wait_for(lambda: not lab.slot_holders() and not node.object.taints(), "the taint and the slot to go")


def test_a_node_that_has_taken_every_slot_keeps_only_one(lab):
    greedy, waiter = lab.add_nodes(2)
    for index in range(3):
        give_slot(lab, index, greedy.name)
    break_cni(waiter)
    lab.start_agent(waiter, {"taints": {"budget": 3}})
    wait_until_gated(waiter)
    assert lab.api.get(f"{LEASES}/netready-slot-0")["spec"]["holderIdentity"] == greedy.name


@pytest.mark.parametrize("labels", [{"netready/holder": "an-earlier-uid"}, {}], ids=["old-uid", "no-uid"])
def test_a_slot_in_use_is_not_taken_for_a_spare_beside_a_leftover_of_the_same_name(lab, labels):
    holder, waiter = lab.add_nodes(2)
    give_slot(lab, 0, holder.name, labels)
    give_slot(lab, 1, holder.name)
    break_cni(waiter)
    lab.start_agent(waiter, {"taints": {"budget": 2}})
    wait_until_gated(waiter)
    holders = [lab.api.get(f"{LEASES}/netready-slot-{index}")["spec"]["holderIdentity"] for index in (0, 1)]
    assert holders == [waiter.name, holder.name]


@pytest.mark.parametrize("size", [100, 130])
def test_the_one_free_slot_of_a_large_budget_is_found(lab, node, size):
    free = 99
    holders = [f"holder-{index}" for index in range(size - 1)]
    register(lab, holders)
    for index, holder in zip((index for index in range(size) if index != free), holders, strict=True):
        give_slot(lab, index, holder)
    break_cni(node)
    config = {"taints": {"budget": size}, "probes": {"disable": ["kindnet/peer-routes"]}}
    lab.start_agent(node, config)
    wait_until_gated(node)
    assert lab.api.get(f"{LEASES}/netready-slot-{free}")["spec"]["holderIdentity"] == node.name


def test_a_suspect_in_a_large_cluster_takes_the_slot_that_the_controller_offers(lab, node):
    def offer():
        return node.object.get()["metadata"]["annotations"].get("netready/free-slot")

    register(lab, [f"other-{index}" for index in range(100)])
    give_slot(lab, 0, "other-0")
    config = {"taints": {"budget": 1500}, "probes": {"disable": ["kindnet/peer-routes"]}}
    agent = lab.start_agent(node, config | {"timing": {"failAfter": "1h"}}).wait_until_ready()
    lab.start_controller(node, config).wait_until_leading()
    break_cni(node)
    wait_for(lambda: offer() == "1", "the offer")
    agent.configure(config)
    wait_until_gated(node)
    assert lab.api.get(f"{LEASES}/netready-slot-1")["spec"]["holderIdentity"] == node.name
    wait_for(lambda: offer() is None, "the offer to be withdrawn")


def test_renaming_a_key_moves_the_taint(lab, node):
    break_cni(node)
    agent = lab.start_agent(node, {"taints": {"keys": {"cni": "example.com/old"}}})
    node.object.wait_for_taints("example.com/old")
    agent.stop()
    agent.configure({"taints": {"keys": {"cni": "example.com/new"}}})
    agent.start()
    node.object.wait_for_taints("example.com/new")
    mend_cni(node)
    wait_for(lambda: not lab.slot_holders() and not node.object.taints(), "the taint and the slot to go")
