"""However many nodes fail at once, no more than the budget are tainted."""

import time

import psutil

from integration.faults import CNI_TAINT, STARTUP_TAINT, break_cni, mend_cni, wait_until_gated
from lab.accounts import LEASES
from lab.nodeobject import NODES, taint_keys
from lab.waiting import holds, wait_for


def tainted(lab):
    return {item["metadata"]["name"] for item in lab.api.items(NODES) if CNI_TAINT in taint_keys(item)}


def wait_until_held_back(node):
    def says_so():
        found = node.object.conditions().get("netready/PodNetworkReady", {})
        return found.get("status") == "False" and "budget" in found["message"]

    wait_for(says_so, f"{node.name} to say that the budget held it back")


def most_tainted_at_once(history):
    current, most = set(), 0
    for event in history:
        name = event["object"]["metadata"]["name"]
        current.discard(name)
        if event["type"] != "DELETED" and CNI_TAINT in taint_keys(event["object"]):
            current.add(name)
        most = max(most, len(current))
    return most


def test_six_nodes_that_fail_together_share_two_slots(lab):
    nodes = {node.name: node for node in lab.add_nodes(6)}
    agents = {name: lab.start_agent(node, {"taints": {"budget": 2}}) for name, node in nodes.items()}
    for agent in agents.values():
        agent.wait_until_ready()

    def two_holders_without(name=None):
        return wait_for(
            lambda: len(now := tainted(lab)) == 2 and name not in now and now, "exactly two taints"
        )

    with lab.api.watch(NODES) as history:
        for node in nodes.values():
            break_cni(node)
        holders = two_holders_without()
        for name in nodes.keys() - holders:
            wait_until_held_back(nodes[name])
        assert tainted(lab) == holders

        recovering, deleted = holders
        mend_cni(nodes[recovering])
        assert deleted in two_holders_without(recovering)

        agents[deleted].stop()
        nodes[deleted].object.delete()
        holders = two_holders_without(deleted)
        holds(lambda: tainted(lab) == holders, "the holders keep their slots")

        for name in nodes.keys() - {recovering, deleted}:
            mend_cni(nodes[name])
        wait_for(lambda: not tainted(lab) and not lab.slot_holders(), "every taint and slot to be released")
    assert most_tainted_at_once(history) == 2


def test_the_default_budget_allows_two_taints_in_a_small_cluster(lab):
    nodes = lab.add_nodes(3)
    for node in nodes:
        break_cni(node)
        lab.start_agent(node)
    holders = wait_for(lambda: len(now := tainted(lab)) == 2 and now, "two taints")
    wait_until_held_back(next(node for node in nodes if node.name not in holders))
    assert tainted(lab) == holders


def test_a_startup_taint_takes_no_slot_and_a_restart_keeps_one(lab):
    starting = lab.add_node(taints=[STARTUP_TAINT])
    running = lab.add_node()
    config = {"taints": {"budget": 1}}
    break_cni(starting)
    lab.start_agent(starting, config)
    agent = lab.start_agent(running, config).wait_until_ready()
    starting.object.wait_for_condition("PodNetworkReady", "False")
    break_cni(running)
    wait_until_gated(running)

    agent.stop()
    assert lab.slot_holders() == [running.name]
    mend_cni(running)
    agent.start()
    wait_for(lambda: not lab.slot_holders(), "the new process to release the old one's slot")
    assert running.object.taints() == set()


def test_a_budget_that_shrinks_and_is_then_lifted_is_followed(lab):
    nodes = lab.add_nodes(2)
    for node in nodes:
        break_cni(node)
    agents = [lab.start_agent(node, {"taints": {"budget": 2}}) for node in nodes]
    wait_for(lambda: len(tainted(lab)) == 2, "two taints")

    for agent in agents:
        agent.configure({"taints": {"budget": 1}})
    wait_for(lambda: len(now := tainted(lab)) == 1 and lab.slot_holders() == [*now], "one taint and slot")
    (waiter,) = (agent for agent in agents if agent.node.name not in tainted(lab))
    wait_until_held_back(waiter.node)

    waiter.configure({"taints": {"budget": "100%"}})
    wait_until_gated(waiter.node)
    # The time of its next claim must not stay behind as a deadline that has always passed.
    process = psutil.Process(waiter.process.pid)
    spent = sum(process.cpu_times()[:2])
    holds(lambda: sum(process.cpu_times()[:2]) - spent < 1, "no busy loop", seconds=5)


def test_a_waiter_reads_rather_than_writes(lab):
    holder, waiter = lab.add_nodes(2)
    for node in (holder, waiter):
        break_cni(node)
        agent = lab.start_agent(node, {"taints": {"budget": 1}})
        node.object.wait_for_condition("PodNetworkReady", "False")

    def verbs():
        return [one["verb"] for one in agent.requests() if one["objectRef"]["resource"] == "leases"]

    wait_for(lambda: len(verbs()) >= 5, "several tries")
    assert verbs().count("create") == 1


def test_a_deleted_slot_is_claimed_again_though_the_heartbeat_is_never_due(lab, node):
    break_cni(node)
    lab.start_agent(node, {"timing": {"heartbeat": "2s"}})
    wait_until_gated(node)

    def claimed():
        node.object.patch_conditions({"type": "netready/KernelReady", "$patch": "delete"})
        node.object.wait_for_condition("KernelReady", "True")
        time.sleep(0.5)
        return lab.slot_holders() == [node.name]

    # Twice, as a new agent looks at its slots once anyway.
    for _ in range(2):
        (lease,) = lab.api.items(LEASES)
        lab.api.delete(f"{LEASES}/{lease['metadata']['name']}")
        wait_for(claimed, "a slot")
