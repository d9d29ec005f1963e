"""What the agent writes to its Node, and what it leaves alone."""

import time

from integration.faults import (
    CNI_TAINT,
    LABEL,
    STARTUP_TAINT,
    SUSPECT_TAINT,
    break_cni,
    mend_cni,
    wait_until_gated,
)
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_VXLAN
from lab.nodeobject import conditions_by_type, taint_keys
from lab.waiting import holds, wait_for

PASSIVE = ["HostNetwork", "CNIConfig", "CNIPlugin", "IPAM", "Interfaces", "Routes", "Kernel"]


def test_a_healthy_node_gets_every_condition_and_keeps_those_of_others(lab):
    node, _peer = lab.add_nodes(2, FLANNEL_VXLAN)
    node.object.patch_conditions({"type": "example.com/Disk", "status": "False", "reason": "Full"})
    others = node.object.conditions()
    lab.start_agent(node).wait_until_ready()

    conditions = node.object.conditions()
    assert {name: conditions.pop(name) for name in others} == others
    assert {name: found["status"] for name, found in conditions.items()} == {
        f"netready/{name}Ready": "True" for name in [*PASSIVE, "PodNetwork"]
    }
    assert all(found["reason"] and found["lastTransitionTime"] for found in conditions.values())
    assert node.object.labels()[LABEL] == "ready"


def test_each_family_of_a_dual_stack_node_has_its_own_condition(lab):
    node, peer = lab.add_nodes(2, families=DUAL_STACK)
    lab.start_agent(node).wait_until_ready()
    node.ip(f"route delete {peer.pod_cidrs[6]}")
    node.object.wait_for_condition("IPv6Ready", "False")
    assert node.object.conditions()["netready/IPv4Ready"]["status"] == "True"


def test_a_new_taint_is_written_before_its_conditions(node, agent):
    def failing(event):
        return conditions_by_type(event["object"]["status"])["netready/CNIConfigReady"]["status"] == "False"

    with node.object.watch() as history:
        break_cni(node)
        first = wait_for(lambda: next(filter(failing, history), None), "the condition")
    assert taint_keys(first["object"]) == {CNI_TAINT}


def test_a_repair_is_published_before_its_taint_gives_way_to_the_soft_one(lab, node):
    peer = lab.add_node()
    agent = lab.start_agent(node).wait_until_ready()
    break_cni(node)
    wait_until_gated(node)
    agent.stop()
    agent.configure({"timing": {"failAfter": "1h"}})
    agent.start().wait_for_publishing("ok")
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    agent.wait_for_status(
        lambda status: sum(probe["result"] == "fail" for probe in status["probes"]) > 1, "a second fault"
    )
    with node.object.watch() as history:
        mend_cni(node)
        wait_for(lambda: history and taint_keys(history[-1]["object"]) == {SUSPECT_TAINT}, "the soft taint")
    opened = next(event["object"] for event in history if CNI_TAINT not in taint_keys(event["object"]))
    assert taint_keys(opened) == {SUSPECT_TAINT}
    assert conditions_by_type(opened["status"])["netready/CNIConfigReady"]["status"] == "True"


def test_what_someone_removes_is_restored(node, agent):
    node.object.patch({"metadata": {"labels": {LABEL: None}}})
    wait_for(lambda: node.object.labels().get(LABEL) == "ready", "the label to return")

    break_cni(node)
    wait_until_gated(node)
    node.object.remove_taint(CNI_TAINT)
    node.object.wait_for_taints(CNI_TAINT)

    node.object.patch_conditions({"type": "netready/CNIConfigReady", "$patch": "delete"})
    node.object.wait_for_condition("CNIConfigReady", "False", "BinaryMissing")

    node.object.patch_conditions({"type": "netready/PodNetworkReady", "status": "True"})
    node.object.wait_for_condition("PodNetworkReady", "False")


def test_stale_entries_under_our_prefix_are_removed(lab):
    node = lab.add_node(taints=["netready/network.retired", "example.com/kept"])
    node.object.patch({"metadata": {"labels": {"netready/network.retired": "ready"}}})
    node.object.patch_conditions({"type": "netready/network.retired", "status": "False"})
    lab.start_agent(node).wait_until_ready()

    node.object.wait_for_taints("example.com/kept")
    wait_for(lambda: "netready/network.retired" not in node.object.labels() | node.object.conditions())


def test_an_idle_agent_writes_nothing(lab, node):
    agent = lab.start_agent(node, {"timing": {"resync": "200ms"}}).wait_until_ready()
    break_cni(node)
    wait_until_gated(node)
    wait_for(lambda: any("portmap" in event["message"] for event in node.object.events()), "the Event")
    settled = wait_for(lambda: quiet_count(agent), "the last writes")

    # Neither a kubelet's heartbeat nor an unrelated link is news.
    node.object.patch_conditions({"type": "Ready", "lastHeartbeatTime": "2030-01-01T00:00:00Z"})
    node.ip("link add spare type bridge", "link set spare up")
    holds(lambda: len(agent.writes()) == settled, "no more writes", seconds=2)


def quiet_count(agent):
    before = len(agent.writes())
    time.sleep(1)
    return len(agent.writes()) == before and before


def test_a_heartbeat_moves_only_the_heartbeat_time(lab, node):
    lab.start_agent(node, {"timing": {"heartbeat": "1s"}}).wait_until_ready()

    def current():
        return node.object.conditions()["netready/PodNetworkReady"]

    first = current()
    wait_for(lambda: current()["lastHeartbeatTime"] > first["lastHeartbeatTime"], "a heartbeat")
    assert current() | {"lastHeartbeatTime": None} == first | {"lastHeartbeatTime": None}


def test_transitions_are_recorded_as_events(node, agent):
    break_cni(node)
    warning = wait_for(
        lambda: next((event for event in node.object.events() if "portmap" in event["message"]), None),
        "a Warning",
    )
    assert (warning["type"], warning["involvedObject"]["kind"]) == ("Warning", "Node")

    def normal_events():
        return sum(event["type"] == "Normal" for event in node.object.events())

    before = normal_events()
    mend_cni(node)
    wait_for(lambda: normal_events() > before, "an Event for the recovery")


def test_events_are_rate_limited_while_taints_keep_up(node, agent):
    flaps = 30
    for _ in range(flaps):
        break_cni(node)
        node.object.wait_for_condition("CNIConfigReady", "False")
        mend_cni(node)
        node.object.wait_for_condition("CNIConfigReady", "True")
    node.object.wait_for_taints()
    assert 0 < len(node.object.events()) < 2 * flaps


def test_a_dry_run_judges_but_writes_nothing(lab):
    node = lab.add_node(taints=[STARTUP_TAINT])
    before = node.object.get()
    agent = lab.start_agent(node, flags=["--dry-run"])
    agent.wait_for_verdict("PodNetworkReady", "True")
    agent.wait_for_publishing("dry-run")
    break_cni(node)
    agent.wait_for_verdict("CNIConfigReady", "False")

    holds(lambda: agent.writes() == [], "no writes")
    assert agent.requests()
    assert node.object.get() == before
