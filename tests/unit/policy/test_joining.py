"""New nodes at the default timing, from NotReady to their first healthy verdict."""

import pytest

from netready.policy.node_status import worth_an_event
from unit.policy.simulation import STARTING, SUSPECT, Simulation
from unit.support import settings_of

CNI, DATAPATH, LABEL = "netready/cni", "netready/datapath", "netready/pod-network"


def new_node(taints=(), **options):
    return Simulation(taints, ready=False, **{"binary": "fail"} | options)


def history_of(sim):
    """Every set of taints from now on, without repeats."""
    seen = [sim.taints]
    sim.on_round = lambda _: seen[-1] == sim.taints or seen.append(sim.taints)
    return seen


@pytest.mark.parametrize("labels", [None, {LABEL: "ready"}], ids=["bare", "with Karpenter's label"])
@pytest.mark.parametrize("taints", [set(), {STARTING}])
def test_nothing_is_added_or_taken_however_long_the_cni_takes(taints, labels):
    sim = new_node(taints, labels=labels)
    seen = history_of(sim)
    for interruption in (sim.restart, sim.reboot, sim.restart):
        sim.wait(400)
        interruption()
        assert (sim.judgement.ready, sim.holds_slot) == (False, False)
        assert sim.node["metadata"]["labels"] == (labels or {})
    sim.set(binary="pass")
    assert sim.judgement.ready
    sim.kubelet_says("True")
    assert seen == ([taints, set()] if taints else [set()])
    assert sim.node["metadata"]["annotations"]["netready/was-ready"] == "true"


def test_a_healthy_verdict_before_the_kubelets_does_not_end_the_exemption():
    sim = new_node(binary="pass")
    sim.restart()
    sim.set(route="fail")
    sim.wait(60)
    assert sim.taints == set()


def test_the_mirror_takes_no_slot_either():
    settings = settings_of({"mirrorNetworkUnavailable": True, "taints": {"enabled": False}})
    sim = new_node(settings=settings)
    assert (sim.holds_slot, sim.gates.closed) == (False, None)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(("late", "seconds"), [("route", 9), ("daemon", 59)])
def test_what_comes_late_only_steers_and_leaves_no_penalty(late, seconds, restarts):
    sim = new_node(**{late: "fail"})
    seen = history_of(sim)
    sim.wait(600)
    sim.set(binary="pass")
    sim.kubelet_says("True", heard=not restarts)
    if restarts:
        sim.restart()
    sim.wait(seconds)
    sim.set(**{late: "pass"})
    assert (seen, sim.judgement.ready) == ([set(), {SUSPECT}, set()], True)

    sim.set(binary="fail")
    sim.wait(10.1)
    sim.set(binary="pass")
    sim.wait(4.9)
    assert sim.taints == {CNI}
    sim.wait(0.2)
    assert sim.taints == set()


@pytest.mark.parametrize("at_first", ["fail", "pending"])
@pytest.mark.parametrize("seconds", [9.9, 10.1])
def test_a_secondary_network_gets_the_usual_wait_though_the_pod_network_is_ready(at_first, seconds):
    settings = settings_of({"networks": [{"name": "storage", "attachment": "a/a", "taint": True}]})
    sim = new_node(settings=settings, binary="pass", storage=at_first)
    sim.kubelet_says("True")
    sim.set(storage="fail")
    sim.wait(seconds)
    key = settings.networks[0].key
    assert (sim.judgement.ready, sim.taints) == (True, {key} if seconds > 10 else set())


def test_an_agent_that_starts_just_after_ready_waits_too():
    sim = Simulation(ready=True, route="fail")
    assert (sim.taints, sim.judgement.ready) == ({SUSPECT}, None)


def test_a_node_that_turns_ready_while_broken_is_steered_at_once_and_gated():
    sim = new_node(binary="pass", route="fail")
    sim.wait(600)
    sim.kubelet_says("True")
    assert sim.taints == {SUSPECT}
    sim.wait(9.9)
    assert sim.taints == {SUSPECT}
    sim.wait(0.2)
    assert (sim.taints, sim.holds_slot) == ({DATAPATH}, True)

    sim.kubelet_says("False")
    sim.restart()
    assert sim.taints == {DATAPATH}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_node_that_was_ready_once_is_gated_while_not_ready(restarts):
    sim = new_node(binary="pass")
    sim.kubelet_says("True")
    sim.kubelet_says("False")
    if restarts:
        sim.restart()
    sim.set(binary="fail")
    assert sim.taints == {SUSPECT}
    sim.wait(10.1)
    assert sim.taints == {CNI}


def test_a_slow_probe_after_a_late_repair_does_not_bring_the_wait_back():
    sim = new_node(binary="pass", route="fail")
    sim.kubelet_says("True")
    sim.wait(100)
    sim.set(route="pass", rule="pending")
    sim.set(rule="pass")
    assert sim.taints == set()


def test_a_probe_that_stays_unknown_does_not_switch_damping_off_for_good():
    sim = new_node(binary="pass", rule="unknown")
    sim.kubelet_says("True")
    sim.wait(61)
    sim.set(binary="fail")
    sim.set(binary="pass")
    assert sim.taints == {SUSPECT}


def test_only_a_fault_that_lasts_after_ready_is_worth_a_warning():
    def unwell():
        return {one.status for one in worth_an_event(bare, sim.judgement).values()} - {"True"}

    bare, sim = {"metadata": {}}, new_node()
    assert unwell() == set()
    sim.kubelet_says("True")
    assert unwell() == set()
    sim.wait(10.1)
    assert unwell() == {"False"}
