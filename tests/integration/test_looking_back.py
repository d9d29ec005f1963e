"""What the cluster is told of warnings, remedies, past faults and overrides."""

import itertools

from integration.faults import CNI_TAINT, SUSPECT_TAINT, break_cni, mend_cni, wait_until_gated
from integration.operating import netready, report
from integration.scenarios.addresses import leak_leases
from integration.scenarios.table import Scene
from lab.networks import FLANNEL_VXLAN
from lab.waiting import wait_for
from netready.util import commands


def events(node, reason):
    return [event["message"] for event in node.object.events() if event["reason"] == reason]


def test_warnings_reach_the_conditions_an_event_and_the_commands(lab):
    node, *peers = lab.add_nodes(4, FLANNEL_VXLAN)
    agent = lab.start_agent(node).wait_until_ready()
    reasons = {
        "RoutesReady": "PeerRoutesMissing",
        "IPAMReady": "AddressesLow",
        "InterfacesReady": "MTUTooLarge",
    }

    node.ip(f"route delete {peers[0].pod_cidrs[4]}", "link set eth0 mtu 1400")
    with agent.paused():
        leak_leases(Scene(lab, node, peers), spare=16)

    def said(name):
        return node.object.conditions()[f"netready/{name}"]

    wait_for(lambda: all("warning" in said(name)["message"] for name in reasons), "the warnings")
    probes = {one["reason"]: one for one in agent.status()["probes"] if one["result"] == "warn"}
    fleet, text = report(lab, "nodes"), netready(lab, "nodes").stdout
    explained = {one.get("reason"): one for one in report(lab, "explain", node.name)["findings"]}
    for name, reason in reasons.items():
        assert said(name)["status"] == "True" and probes[reason]["message"] in said(name)["message"]
        assert reason in said("PodNetworkReady")["message"] and f"Warning: {reason} on 1" in text
        assert len(wait_for(lambda reason=reason: events(node, reason), "an Event")) == 1
        assert (explained[reason]["probe"], explained[reason]["remedy"]) == (
            probes[reason]["name"],
            probes[reason]["remedy"],
        )
    assert set(reasons.values()) <= {one["reason"] for one in fleet["warnings"]}
    assert (explained["AddressesLow"]["evidence"]["leases"], node.object.taints()) == ("237", set())

    node.ip("link set eth0 mtu 1500")
    wait_for(lambda: said("InterfacesReady")["message"] == "no probe finds a fault", "the warning to end")


def test_explain_gives_the_probe_evidence_and_remedy_of_status(lab, node, agent):
    break_cni(node)
    wait_until_gated(node)

    (probe,) = [one for one in agent.status()["probes"] if one["result"] == "fail"]
    text = netready(lab, "explain", f"node/{node.name}").stdout

    assert f"Probe:  {probe['name']}, since {probe['since']}" in text
    for shown in (text, netready(lab, "nodes").stdout):
        assert all(part.text in shown for part in commands.parts(probe["remedy"]))
    assert probe["evidence"] and all(f"{key}=" in text for key in probe["evidence"])


def test_a_repaired_fault_and_flapping_are_remembered_across_a_restart(lab, node, agent):
    break_cni(node)
    wait_until_gated(node)
    mend_cni(node)
    node.object.wait_for_taints()
    agent.stop()
    agent.configure({"timing": {"failAfter": "1h"}})
    agent.start().wait_until_ready()
    for _ in range(3):
        break_cni(node)
        node.object.wait_for_taints(SUSPECT_TAINT)
        mend_cni(node)
        node.object.wait_for_taints()
    agent.stop()
    agent.start().wait_until_ready()

    (one,) = report(lab, "nodes")["nodes"]

    assert [(note["reason"], note["lasted"], note["times"]) for note in one["history"]] == [
        ("BinaryMissing", False, 3),
        ("BinaryMissing", True, 1),
    ]
    assert agent.status()["history"] == one["history"]
    assert one["since"] == node.object.conditions()["netready/PodNetworkReady"]["lastTransitionTime"]
    assert "(BinaryMissing) 3 times from" in netready(lab, "explain", node.name).stdout
    state, name, _, _, _, last_fault, _, ago, blips, *_ = (
        netready(lab, "nodes", "-o", "wide").stdout.splitlines()[-1].split()
    )
    assert (state, name, last_fault, ago, blips) == ("ready", node.name, "BinaryMissing", "ago", "3")


def test_an_override_by_selector_leaves_one_event_with_its_author_and_reason(lab):
    living, dead, other = nodes = lab.add_nodes(3)
    agents = [lab.start_agent(node, {"taints": {"budget": 3}}).wait_until_ready() for node in nodes]
    for node in nodes:
        break_cni(node)
        wait_until_gated(node)
    agents[1].stop()
    for node in (living, dead):
        node.object.patch({"metadata": {"labels": {"pool": "blue"}}})

    outcome = netready(lab, "override", "-l", "pool=blue", "--for", "1h", "--reason", "a false alarm")

    assert "server https://" in outcome.stderr
    assert [node.object.taints() for node in nodes] == [set(), set(), {CNI_TAINT}]
    agents[0].wait_for_status(lambda status: status["overrideUntil"], "the override")
    assert "a false alarm" in netready(lab, "explain", living.name).stdout

    netready(lab, "override", "--all", "--clear")

    living.object.wait_for_taints(CNI_TAINT)
    wait_for(lambda: len(events(living, "TaintAdded")) == 2, "the agent's Events")
    for node in (living, dead):
        (began,), ended = events(node, "OverrideSet"), events(node, "OverrideEnded")
        assert began.endswith("; set by admin: a false alarm") and len(ended) == 1
    assert events(other, "OverrideSet") + events(other, "OverrideEnded") == []
    assert "no Node matches" in netready(lab, "override", "-l", "pool=red", "--for", "1h", code=2).stderr
    partly = netready(lab, "override", "absent", other.name, "--for", "1h", code=2)
    assert "1 of 2 were not changed (absent)" in partly.stderr and other.object.taints() == set()


def test_an_override_set_by_hand_leaves_an_event_too(node, agent):
    node.object.patch({"metadata": {"annotations": {"netready/override-until": "2999-01-01T00:00:00Z"}}})

    assert wait_for(lambda: events(node, "OverrideSet"), "an Event") == [
        "netready adds no taint until 2999-01-01T00:00:00Z"
    ]


def test_a_node_with_no_room_for_the_notes_is_still_tainted(node, agent):
    used = sum(map(len, itertools.chain(*node.object.get()["metadata"]["annotations"].items())))
    node.object.patch({"metadata": {"annotations": {"ballast": "x" * (256 * 1024 - used - 400)}}})

    break_cni(node)

    wait_until_gated(node)
    assert "netready/findings" not in node.object.get()["metadata"]["annotations"]
