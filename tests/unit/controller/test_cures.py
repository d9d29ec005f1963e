"""Which nodes the controller opens for a cure, and what the agent makes of it."""

import random

import pytest

from netready import names
from netready.controller import cures
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.policy import gates
from netready.policy.budget import Slot
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.node import Opening, opening_on
from netready.profiles.settings import Settings
from netready.report.node_summary import summary_of
from netready.report.workloads import is_cure

START = 1_800_000_000
OBSTACLES = ("none", "none", "cordon", "taint", "label", "healthy")


def node_with(name, obstacle="none", key="netready/cni"):
    keys = [key] * (obstacle != "healthy") + ["example.com/gpu"] * (obstacle == "taint")
    taints = [{"key": key, "effect": "NoSchedule"} for key in keys]
    return {
        "metadata": {
            "name": name,
            "labels": {"pool": "b" if obstacle == "label" else "a"},
            "annotations": {},
        },
        "spec": {"taints": taints, "unschedulable": obstacle == "cordon"},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }


def replica(name, nominated=""):
    owner = {"kind": "ReplicaSet", "name": "typha-1", "controller": True}
    return {
        "metadata": {"name": name, "namespace": "kube-system", "ownerReferences": [owner]},
        "spec": {"nodeSelector": {"pool": "a"}},
        "status": {"nominatedNodeName": nominated},
    }


def settle(nodes, second, waits, **seen):
    """Applies one pass, checks that a second asks for nothing, and returns the open nodes and the waits."""
    now = Now(second, START + second)
    for is_second in (False, True):
        plan = FleetPlan(Fleet(now, nodes=nodes, waits=waits, **seen))
        cures.decide(plan.fleet, plan)
        assert not (is_second and plan.edits)
        for name, edit in plan.edits.items():
            nodes[name]["metadata"]["annotations"] = {k: v for k, v in edit.annotations.items() if v}
        waits = plan.waits
    return {name for name, node in nodes.items() if opening_on(node, now)}, waits


@pytest.mark.parametrize("seed", range(20))
def test_one_node_at_a_time_is_tried_until_one_has_room_though_the_controller_restarts(seed):
    chance = random.Random(seed)
    obstacles = {f"n{number}": chance.choice(OBSTACLES) for number in range(8)}
    nodes = {name: node_with(name, obstacle) for name, obstacle in obstacles.items()}
    possible = {name for name, obstacle in obstacles.items() if obstacle == "none"}
    roomy = {name for name in sorted(possible) if chance.random() < 0.3}
    waiting, waits, tried = True, {}, set()
    for second in range(0, 500, 2):
        pods = [replica(f"typha-{second}")] * waiting
        opened, waits = settle(nodes, second, waits if chance.random() > 0.05 else {}, waiting_cures=pods)
        assert len(opened) <= waiting
        tried |= opened
        waiting = waiting and not opened & roomy
    assert (waiting, opened) == (not roomy, set())
    assert tried <= possible if roomy else tried == possible
    settle(nodes, 500 + cures.REST, waits)
    assert not any(node["metadata"]["annotations"] for node in nodes.values())


@pytest.mark.parametrize(("nominated", "seconds_open"), [("", range(30, 31)), ("n", range(120, 151))])
def test_a_cure_that_waits_for_ever_does_not_hold_a_node_open(nominated, seconds_open):
    nodes, waits, total = {"n": node_with("n")}, {}, 0
    for second in range(cures.REST):
        opened, waits = settle(nodes, second, waits, waiting_cures=[replica(f"t-{second}", nominated)])
        total += len(opened)
    assert total in seconds_open


def test_each_replacement_of_a_bound_pod_waits_only_for_the_short_rest():
    nodes, waits, opened, opened_at = {"n": node_with("n")}, {}, set(), []
    for second in range(cures.REST):
        opened, waits = settle(nodes, second, waits, waiting_cures=[] if opened else [replica("typha")])
        opened_at += [second] * len(opened)
    assert opened_at == list(range(int(cures.PATIENCE), cures.REST, cures.REST_AFTER_SUCCESS + 1))


def test_a_daemon_set_opens_each_gated_node_that_lacks_its_pod_even_a_cordoned_one():
    nodes = {name: node_with(name, name) for name in (*OBSTACLES, "has-pod")}
    template = {"spec": {"nodeSelector": {"pool": "a"}}}
    daemon_set = {"metadata": {"name": "cni", "namespace": "kube-system"}, "spec": {"template": template}}
    seen = {"cure_daemon_sets": [(daemon_set, {"has-pod"})]}
    opened, waits = settle(nodes, 0, {}, **seen)
    assert not opened
    assert settle(nodes, cures.PATIENCE, waits, **seen)[0] == {"none", "cordon"}


@pytest.mark.parametrize(
    ("namespace", "name", "spec", "trusted"),
    [
        ("calico-system", "calico-kube-controllers", {}, True),
        ("anywhere", "cilium-operator", {"hostNetwork": True}, True),
        ("anywhere", "app", {"hostNetwork": True, "priorityClassName": "system-node-critical"}, True),
        ("anywhere", "app", {"hostNetwork": True}, False),
        ("tenant", "calico-node", {"priorityClassName": "system-node-critical"}, False),
        ("my-kube-system", "calico-node", {}, False),
        ("kube-system", "coredns", {"priorityClassName": "system-cluster-critical"}, False),
    ],
)
def test_a_name_or_a_priority_counts_only_beside_a_privilege(namespace, name, spec, trusted):
    assert is_cure({"metadata": {"name": name, "namespace": namespace}, "spec": spec}) is trusted


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("key", ["netready/cni", names.STARTUP_TAINT])
def test_the_agent_softens_its_taint_and_hardens_it_by_itself_when_the_time_is_up(key, frozen):
    node = node_with("n", key=key)
    node["metadata"]["annotations"][names.OPEN_FOR_ANNOTATION] = str(Opening(START + 30, "Pod a/b"))
    opened = gates.decide(node, Judgement(), Settings(), Slot.HELD, Now(0, START), frozen)
    assert (opened.taints, opened.due) == ([{"key": key, "effect": "PreferNoSchedule"}], 30)
    node["spec"]["taints"] = opened.taints
    summary = summary_of(node, Settings(), START)
    assert (summary.open_for, summary.taints, summary.suspect_taint) == ("Pod a/b", (key,), None)
    closed = gates.decide(node, Judgement(), Settings(), Slot.HELD, Now(30, START + 30), frozen)
    assert closed.taints == [{"key": key, "effect": "NoSchedule"}]
    assert closed.wants_slot == opened.wants_slot
