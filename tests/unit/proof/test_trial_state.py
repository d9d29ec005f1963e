"""What a trial clears, and when the next one is wanted."""

import itertools
import random

import pytest
from msgspec.structs import replace

from netready.engine.formats import SettingsFormat
from netready.engine.overruling import applied
from netready.model import Findings, Outcome, failed, passed, warned, with_peers
from netready.names import NEW_POD_PROBE, Condition
from netready.policy.conditions import Judgement, judge
from netready.proof.surveys import Dependency, PodPath, Survey
from netready.proof.trial.progress import Sandbox
from netready.proof.trial.state import Circumstances, TrialState
from unit.support import at

BOTH = ["a", "b"]


def survey(*states, same_source=True, **checks):
    paths = tuple(
        PodPath(peer, f"10.0.{n}.2", state, same_source=same_source or peer != "a")
        for n, (peer, state) in enumerate(zip(BOTH, states, strict=False))
    )
    checks = {"from-node": True} | {name.replace("_", "-"): works for name, works in checks.items()}
    return Survey(("10.0.0.9",), paths, {name: Dependency(works=works) for name, works in checks.items()})


ALL_WELL, NOBODY, WITHOUT_A = survey("ok", "ok"), survey(from_node=False), survey("dead", "ok")


def route(lost=("a",), level="peers", family=4):
    result = with_peers(failed("PeerRoutesMissing", f"lost {lost}"), lost=lost)
    return Outcome("route", Condition.ROUTES, result, family, overruled_by=level)


def state_with(*outcomes, **circumstances):
    state = TrialState((), set(), None, 0)
    state.circumstances = Circumstances(**{"node_ready": True, "has_targets": True} | circumstances)
    review(state, 1000, *outcomes)
    return state


def review(state, now, *outcomes):
    state.review(Findings(outcomes, families=(4,)), now)


def weigh(state, result=ALL_WELL, began_at=1001):
    state.probes.weigh(result, began_at, "noon")
    return list(state.probes.overruled)


@pytest.mark.parametrize(
    ("outcome", "trial", "is_cleared"),
    [
        (route(), {}, True),
        (route(), {"began_at": 999}, False),
        (route(), {"result": WITHOUT_A}, False),
        (route(), {"result": survey("no-large", "ok")}, False),
        (route(), {"result": survey("ok", "ok", same_source=False)}, False),
        (route(lost=["b"]), {"result": WITHOUT_A}, True),
        (route(lost=[]), {"result": WITHOUT_A}, True),
        (route(lost=["a", "b", "new"]), {}, True),
        (route(lost=["a", "b", "new"]), {"result": WITHOUT_A}, False),
        (route(lost=["c"]), {}, False),
        (route(lost=[]), {"result": survey()}, False),
        (route(family=6), {}, False),
        (route(level="nothing"), {}, False),
        (route(level="sandbox"), {"result": NOBODY}, True),
        (route(level="pod"), {"result": NOBODY}, False),
        (route(level="pod"), {"result": survey()}, True),
    ],
)
def test_a_trial_clears_only_what_it_exercised(outcome, trial, is_cleared):
    assert weigh(state_with(outcome), **trial) == (["route"] if is_cleared else [])


@pytest.mark.parametrize(
    ("outcomes", "holds"),
    [
        ([route(BOTH)], True),
        ([route()], False),
        ([Outcome("route", Condition.ROUTES, passed(""))], False),
        (
            [
                route(BOTH),
                Outcome(
                    "canary/peers", Condition.CONNECTIVITY, with_peers(warned("NoPath", ""), lost=BOTH), 4
                ),
            ],
            False,
        ),
        (
            [
                route(BOTH),
                Outcome(
                    "canary/peers", Condition.CONNECTIVITY, with_peers(warned("NoPath", ""), lost=["b"]), 4
                ),
            ],
            True,
        ),
        (
            [route(BOTH), Outcome("trial/sandbox", Condition.CNI_PLUGIN, failed("PodSandboxFailing", ""))],
            False,
        ),
    ],
)
def test_it_holds_until_the_evidence_changes_or_packets_say_otherwise(outcomes, holds):
    state = state_with(route(BOTH))
    weigh(state)
    review(state, 1010, *outcomes)
    assert bool(state.probes.overruled) == holds


def test_a_later_trial_can_take_it_back():
    state = state_with(route())
    weigh(state)
    assert weigh(state, WITHOUT_A, began_at=1100) == []


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("circumstances", "delay"),
    [({}, 60), ({"node_ready": False}, 60), ({"has_targets": False}, 0), ({"awaits_kubelet": True}, 0)],
)
def test_a_trial_that_never_comes_delays_the_verdict_by_a_minute_at_most(first, circumstances, delay):
    state, settings = state_with(route(), **circumstances), SettingsFormat()
    healthy = Findings((Outcome("route", Condition.ROUTES, passed("")),))
    judgement = Judgement() if first else judge(Judgement(), healthy, settings, at(999))
    now = 1000
    while (
        judgement := judge(judgement, Findings((route(),), delays=state.delays(10)), settings, at(now))
    ).due:
        assert judgement.ready is not False
        now = judgement.due
    assert (judgement.ready, now - 1000) == (False, delay + (0 if first else 10))


def trials_in_an_hour(state, each_second):
    """Each takes five seconds and passes. Returns their number, and the seconds spent suspect."""
    count = suspect = 0
    began_at = None
    for now in range(1000, 4600):
        each_second(now)
        view = state.view(False, now)
        suspect += bool(view.add_failure) and not view.add_excused
        if began_at is None and (need := state.next_need(now)) and need.due <= now:
            began_at, count = now, count + 1
            state.began(Sandbox(), now)
        elif began_at and now == began_at + 5:
            state.sandbox_worked(True, now)
            state.ended(now)
            began_at = None
    return count, suspect


@pytest.mark.parametrize(("fleet_size", "most"), [(3, 60), (5000, 6)])
def test_a_tenant_who_makes_bad_pods_all_day_costs_one_spell_of_suspicion(fleet_size, most):
    state = state_with(fleet_size=fleet_size)
    count, suspect = trials_in_an_hour(state, lambda now: state.adds.failed("failed", now))
    assert 1 < count <= most
    assert suspect == 6


@pytest.mark.parametrize(("flaps", "expected"), [(False, 1), (True, 6)])
def test_a_warning_is_tried_once_or_every_ten_minutes(flaps, expected):
    state, doubt = state_with(), Outcome("daemon", Condition.CNI_PLUGIN, warned("Unsure", ""), doubts=True)
    count, _ = trials_in_an_hour(
        state, lambda now: review(state, now, *[doubt][: not flaps or now % 50 < 40])
    )
    assert count == expected


def test_a_flapping_probe_gets_about_one_trial_a_minute():
    state, serial = state_with(), itertools.count()
    count, _ = trials_in_an_hour(state, lambda now: review(state, now, route(lost=[str(next(serial))])))
    assert 50 <= count <= 60


def test_one_cut_off_pod_is_not_enough():
    state, cut_off = state_with(), Outcome(NEW_POD_PROBE, Condition.CONNECTIVITY, failed("NewPodCutOff", ""))
    settings = SettingsFormat()
    judgement = judge(
        Judgement(), Findings((Outcome(NEW_POD_PROBE, cut_off.condition, passed("")),)), settings, at(999)
    )
    verdicts = []
    for now in (1000, 1030):
        state.began(Sandbox(), now - 10)
        state.measured(("out",), (), True, now)
        review(state, now, cut_off)
        state.ended(now)
        for later in (now, now + 19):
            judgement = judge(judgement, Findings((cut_off,), ran_at=state.ran_at()), settings, at(later))
        verdicts.append((judgement.ready, state.next_need(now).due - now))
    assert verdicts == [(True, 0), (False, 0)]


def canary_fails(check, lost=BOTH):
    result = replace(with_peers(failed("NoPath", ""), lost=lost), check=check, unconfirmed=True)
    return Outcome("canary/it", Condition.CONNECTIVITY, result, 4, overruled_by="pod")


@pytest.mark.parametrize(
    ("check", "found", "verdict"),
    [
        ("out", ALL_WELL, "overruled"),
        ("out", survey("dead", "very-lossy"), "confirmed"),
        ("out", WITHOUT_A, "open"),
        ("out", NOBODY, "confirmed"),
        ("dns", survey("ok", "ok", dns=False), "confirmed"),
        ("dns", survey("dead", "dead", dns=True), "overruled"),
        ("in", ALL_WELL, "open"),
        ("in", survey("ok", "ok", **{"in": False}), "confirmed"),
        ("new-service", ALL_WELL, "open"),
        ("new-service", survey(new_service=True), "overruled"),
    ],
)
def test_a_trial_confirms_or_overrules_the_canary_by_the_same_check(check, found, verdict):
    state = state_with(canary_fails(check))
    overruled = weigh(state, found)
    assert ("overruled" if overruled else "confirmed" if state.probes.confirmed else "open") == verdict


def test_fresh_pods_go_on_being_tried_while_the_canary_is_overruled():
    state, outcome = state_with(canary_fails("out")), canary_fails("out")
    weigh(state)
    state.ended(1005)
    review(
        state,
        1006,
        replace(outcome, result=applied(outcome.name, outcome.result, state.probes.overruled.values())),
    )
    assert state.next_need(1006).due == 1065
    assert weigh(state, survey("dead", "dead"), began_at=1065) == []


def test_when_no_trial_can_run_a_failure_stays_until_another_pod_starts():
    state = state_with()
    state.add_failed("failed", 1000)
    state.sandbox_failed()
    for now in (1100, 1500, 5000):
        state.ended(now, was_unavailable=True)
    assert (state.view(False, 5000).sandbox, state.view(False, 5000).add_excused) == ("outdated", False)
    state.another_pod_started(5001)
    assert (state.view(False, 5001).sandbox, state.view(False, 5001).add_excused) == ("works", True)


def test_where_nine_adds_in_ten_fail_a_gate_seldom_lifts():
    lifted = 0
    for seed in range(200):
        state, draw = state_with(), random.Random(seed)
        state.sandbox_failed()
        # The kubelet tries a failing pod until it starts. An hour holds about thirty such pods.
        for pod in range(30):
            if not (at_first_try := pod > 0 and draw.random() < 0.1):
                state.sandbox_failed()
            if state.sandbox_worked(at_first_try, 1000):
                lifted += 1
                break
    assert 0 < lifted < 30


def test_a_repair_needs_one_fresh_pod_and_it_follows_at_once():
    state = state_with()
    state.began(Sandbox(), 1000)
    state.sandbox_failed()
    assert not state.sandbox_worked(False, 1100)
    state.ended(1100)
    assert state.next_need(1100).due == 1100
    assert state.sandbox_worked(True, 1103)


def test_a_daemon_that_is_back_brings_the_next_trial_forward():
    state = state_with(Outcome("daemon", Condition.CNI_PLUGIN, failed("Down", "")))
    state.began(Sandbox(), 1000)
    state.sandbox_failed()
    assert state.keeps_failing_pod(1059)
    review(state, 1060, Outcome("daemon", Condition.CNI_PLUGIN, passed("")))
    assert not state.keeps_failing_pod(1060)
    state.ended(1060)
    assert state.next_need(1060).due == 1060


@pytest.mark.parametrize(("at_first_try", "later"), [(False, 5), (True, 61)])
def test_a_fault_that_has_passed_does_not_mute_the_next_failed_add(at_first_try, later):
    state = state_with()
    state.add_failed("hung", 1000)
    state.sandbox_worked(at_first_try, 1001)
    assert state.view(False, 1001).add_excused
    state.add_failed("failed", 1000 + later)
    assert not state.view(False, 1000 + later).add_excused


def test_a_trial_that_could_not_make_the_failed_check_clears_nothing():
    state, cut_off = state_with(), Outcome(NEW_POD_PROBE, Condition.CONNECTIVITY, failed("NewPodCutOff", ""))
    state.measured(("new-service",), (), True, 1000)
    review(state, 1000, cut_off)
    state.measured((), ("out",), True, 1060)
    assert state.new_pod_fails == "outdated"
    state.measured((), ("out", "new-service"), True, 1120)
    assert state.new_pod_fails == ()


def test_an_excuse_ends_with_its_failure_and_a_later_one_starts_afresh():
    state = state_with()
    state.measured(("out",), (), True, 1000)
    state.excuse(1010)
    assert state.is_excused
    review(state, 2000)
    assert (state.new_pod_fails, state.is_excused) == ((), False)
    state.measured(("out",), (), True, 9000)
    assert state.failing_pods == 1


@pytest.mark.parametrize("has_trial_pod", [True, False])
def test_after_the_node_is_repaired_its_failed_adds_leave_no_warning(has_trial_pod):
    state = state_with()
    state.add_failed("failed", 1000)
    state.sandbox_failed()
    state.add_failed("failed", 1090)
    assert state.view(False, 1090).add_failure
    if has_trial_pod:
        assert [state.sandbox_worked(at_first_try, 1100) for at_first_try in (False, True)] == [False, True]
    else:
        state.ended(1095, was_unavailable=True)
        state.another_pod_started(1100)
    assert state.view(False, 1100).add_failure == ""
    # The controller may pass on the kubelet's last Event only now.
    assert state.adds.covers(1095)
