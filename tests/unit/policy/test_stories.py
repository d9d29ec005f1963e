"""Particular runs of events at the default timing."""

import pytest
from msgspec.structs import replace

from netready.names import Condition
from unit.policy.simulation import STARTING, SUSPECT, Simulation
from unit.support import RESULTS, settings_of

DATAPATH = "netready/datapath"


def test_a_fault_steers_at_once_gates_after_ten_seconds_and_is_freed_five_after_its_repair():
    sim, seen = Simulation(), []
    sim.set(route="fail")
    for step in (0, 9.9, 0.1, "pass", 4.9, 0.1):
        sim.set(route=step) if step == "pass" else sim.wait(step + 1e-9)
        seen.append(sim.taints)
    assert seen == [{SUSPECT}] * 2 + [{DATAPATH}] * 3 + [set()]


def test_a_blip_steers_until_it_has_been_over_for_five_seconds():
    sim = Simulation()
    sim.set(route="fail")
    sim.set(route="pass")
    sim.wait(4.9)
    assert sim.taints == {SUSPECT}
    sim.wait(0.2)
    assert (sim.taints, sim.judgement.ready) == (set(), True)


@pytest.mark.parametrize(("down", "up"), [(0.1, 0.1), (1, 6), (1, 15), (9, 39)])
def test_a_flapping_probe_soon_stops_causing_writes(down, up):
    sim = Simulation()
    before = sim.writes
    while sim.clock < 1590:
        sim.set(route="fail")
        sim.wait(down)
        sim.set(route="pass")
        sim.wait(up)
    assert sim.writes - before <= 7


@pytest.mark.parametrize("taints", [{"soft": False}, {"enabled": False}, {"keys": {"host": SUSPECT}}])
def test_steering_can_be_off(taints):
    sim = Simulation(settings=settings_of({"taints": taints}))
    sim.set(route="fail")
    assert sim.taints == set()


def test_a_held_back_node_is_steered_until_it_gets_a_slot():
    sim = Simulation()
    sim.slot_free = False
    sim.set(route="fail")
    sim.wait(600)
    assert sim.taints == {SUSPECT}
    sim.slot_free = True
    sim.round()
    assert sim.taints == {DATAPATH}


def test_the_start_up_taint_stays_when_one_fault_clears_before_another_has_ripened():
    sim = Simulation([STARTING], binary="fail")
    sim.set(binary="pass", daemon="fail")
    sim.wait(30)
    assert (sim.judgement.ready, sim.taints) == (True, {STARTING})
    sim.set(daemon="pass")
    assert sim.taints == set()


@pytest.mark.parametrize("grade", ["fail", "unknown", "pending"])
def test_a_true_taken_up_from_the_node_does_not_lift_the_start_up_taint(grade):
    sim = Simulation()
    sim.node["spec"]["taints"] = [{"key": STARTING, "effect": "NoSchedule"}]
    sim.truth["route"] = grade
    sim.restart()
    sim.wait(9)
    assert (sim.judgement.ready, sim.taints) == (True, {STARTING})


@pytest.mark.parametrize(("later", "taints"), [("pass", set()), ("fail", {DATAPATH})])
def test_a_slow_probe_is_run_again_before_it_taints(later, taints):
    sim = Simulation()
    sim.truth["script"] = "fail"
    sim.wait(30)
    assert sim.taints == {SUSPECT}
    sim.truth["script"] = later
    sim.wait(16)
    assert sim.taints == taints


def test_failing_and_erring_by_turns_gates_once_the_failures_add_up():
    sim, seen = Simulation(), []
    for _ in range(4):
        for grade in ("fail", "unknown"):
            sim.set(route=grade)
            sim.wait(3)
        seen.append((sim.judgement.ready, sim.taints))
    assert seen == [(True, {SUSPECT}), (None, {SUSPECT}), (None, {SUSPECT}), (False, {DATAPATH})]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("grade", "partial"), [("unknown", False), ("no evidence", False), ("gone", True)])
def test_a_taint_stays_while_its_own_probe_cannot_tell(grade, partial, restart):
    sim = Simulation(route="fail")
    sim.partial = partial
    sim.set(route=grade)
    if restart:
        sim.restart()
    sim.wait(3600)
    assert (sim.taints, sim.judgement.ready) == ({DATAPATH}, None)


def test_a_taint_goes_with_its_probe_when_the_operator_disables_that():
    sim = Simulation(route="fail", rule="unknown")
    sim.set(route="gone")
    sim.wait(5)
    assert sim.taints == set()
    assert "netready/pod-network" in sim.node["metadata"]["labels"]


def test_a_taint_with_no_record_of_its_cause_waits_only_for_the_condition_that_was_false():
    sim = Simulation(route="fail", script="unknown")
    del sim.node["metadata"]["annotations"]["netready/faults"]
    sim.truth["route"] = "unknown"
    sim.restart()
    sim.wait(60)
    assert sim.taints == {DATAPATH}
    sim.set(route="pass")
    sim.wait(5)
    assert sim.taints == set()


@pytest.mark.parametrize(("slot_free", "taints"), [(True, {DATAPATH}), (False, {SUSPECT})])
def test_a_returning_node_is_handed_over_to_the_budget(slot_free, taints):
    sim = Simulation()
    sim.slot_free, sim.truth["route"] = slot_free, "fail"
    sim.node["spec"]["taints"] = [{"key": STARTING, "effect": "NoSchedule"}]
    sim.reboot()
    sim.wait(299)
    assert sim.taints == {STARTING}
    sim.wait(1)
    assert sim.taints == taints


def test_a_node_that_was_never_ready_keeps_its_start_up_taint():
    sim = Simulation([STARTING], route="fail")
    sim.reboot()
    sim.wait(3600)
    assert (sim.taints, sim.holds_slot) == ({STARTING}, False)


@pytest.mark.parametrize("scope", ["datapath", "suspect"])
@pytest.mark.parametrize("new", ["example.com/new", None])
def test_a_renamed_key_takes_the_place_of_the_old_one(scope, new):
    sim = Simulation(settings=settings_of({"taints": {"keys": {scope: "example.com/old"}}}))
    sim.slot_free = scope == "datapath"
    sim.set(route="fail")
    sim.wait(11)
    sim.set(route="unknown")
    assert sim.taints == {"example.com/old"}
    sim.settings = settings_of({"taints": {"keys": {scope: new}}})
    sim.restart()
    assert sim.taints == {new or f"netready/{scope}"}
    sim.set(route="pass")
    sim.wait(5)
    assert sim.taints == set()
    assert "netready/renamed-taints" not in sim.node["metadata"]["annotations"]


def test_a_probe_that_flaps_on_a_held_back_node_causes_no_writes():
    sim = Simulation()
    sim.slot_free = False
    sim.set(route="fail")
    sim.wait(11)
    before = sim.writes
    for grade in ["pass", "fail"] * 60:
        sim.set(route=grade)
        sim.wait(0.5)
    assert (sim.writes - before, sim.taints) == (0, {SUSPECT})


def test_a_blip_long_ago_is_not_a_cause_after_a_restart():
    sim = Simulation(route="fail")
    sim.set(rule="fail")
    sim.set(rule="pass")
    sim.wait(100)
    sim.set(rule="unknown")
    sim.restart()
    sim.set(route="pass")
    sim.wait(5)
    assert sim.taints == set()


@pytest.mark.parametrize("was_confirmed", [False, True])
def test_a_restart_neither_confirms_a_failure_nor_undoes_its_confirmation(was_confirmed, monkeypatch):
    monkeypatch.setitem(RESULTS, "unconfirmed", replace(RESULTS["fail"], unconfirmed=True))
    sim = Simulation(route="fail")
    sim.set(script="unconfirmed")
    sim.wait(60)
    if was_confirmed:
        sim.set(script="fail")
        sim.wait(60)
        sim.set(script="unconfirmed")
    sim.restart()
    sim.wait(60)
    assert sim.judgement.status(Condition.KERNEL) == ("False" if was_confirmed else "Unknown")


def test_the_hand_over_waits_for_a_failure_to_ripen():
    sim = Simulation()
    sim.truth["route"] = "unknown"
    sim.node["spec"]["taints"] = [{"key": STARTING, "effect": "NoSchedule"}]
    sim.reboot()
    sim.wait(295)
    sim.set(daemon="fail")
    sim.wait(59)
    assert sim.taints == {STARTING}
    sim.wait(1)
    assert sim.taints == {"netready/cni"}


def test_the_first_opening_is_not_damped_and_a_later_one_is():
    sim = Simulation([STARTING], binary="fail")
    sim.set(binary="pass")
    assert sim.taints == set()
    sim.set(binary="fail")
    sim.wait(10)
    sim.set(binary="pass")
    assert sim.taints == {"netready/cni"}
