"""What a trial clears, and when the next one is wanted."""

import itertools

import pytest

from netready.engine.formats import SettingsFormat
from netready.model import Findings, Outcome, failed, passed, warned, with_peers
from netready.names import NEW_POD_PROBE, Condition
from netready.policy.conditions import Judgement, judge
from netready.proof.reports import Echoed, TrialResult
from netready.proof.trial.overruling import TrialEvidence
from netready.proof.trial.state import Circumstances, TrialState
from unit.support import at

PEERS = {"10.0.1.2": "a", "10.0.2.2": "b"}
BOTH = ["a", "b"]
WHOLE = tuple(Echoed(address, True, True, True) for address in PEERS)
ALL_WELL, NOBODY = TrialResult(True, True, WHOLE), TrialResult(False, False)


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


def weigh(state, result=ALL_WELL, began_at=1001, peers=PEERS):
    state.probes.weigh(TrialEvidence(began_at, ["10.0.0.9"], result, peers), "noon")
    return list(state.probes.overruled)


def with_a(*flags):
    return TrialResult(True, True, (Echoed("10.0.1.2", *flags), WHOLE[1]))


@pytest.mark.parametrize(
    ("outcome", "trial", "is_cleared"),
    [
        (route(), {}, True),
        (route(), {"began_at": 999}, False),
        (route(), {"result": with_a(False, False, False)}, False),
        (route(), {"result": with_a(True, False, True)}, False),
        (route(), {"result": with_a(True, True, False)}, False),
        (route(lost=["b"]), {"result": with_a(False, False, False)}, True),
        (route(lost=[]), {"result": with_a(False, False, False)}, True),
        (route(lost=["a", "b", "new"]), {}, True),
        (route(lost=["a", "b", "new"]), {"result": with_a(False, False, False)}, False),
        (route(lost=["c"]), {}, False),
        (route(lost=[]), {"result": TrialResult(True, True), "peers": {}}, False),
        (route(family=6), {}, False),
        (route(level="nothing"), {}, False),
        (route(level="sandbox"), {"result": NOBODY}, True),
        (route(level="pod"), {"result": NOBODY, "peers": {}}, False),
        (route(level="pod"), {"result": TrialResult(True, True), "peers": {}}, True),
    ],
)
def test_a_trial_clears_only_what_it_exercised(outcome, trial, is_cleared):
    assert weigh(state_with(outcome), **trial) == (["route"] if is_cleared else [])


@pytest.mark.parametrize(
    ("outcomes", "holds"),
    [
        ([route(BOTH)], True),
        ([route()], False),
        (
            [
                route(BOTH),
                Outcome(
                    "canary/peers",
                    Condition.CONNECTIVITY,
                    with_peers(warned("CanaryPortClosed", ""), lost=BOTH),
                    4,
                ),
            ],
            True,
        ),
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
    assert weigh(state, with_a(False, False, False), began_at=1100) == []


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("circumstances", "delay"), [({}, 60), ({"has_targets": False}, 0), ({"node_ready": False}, 0)]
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
        elif began_at and now == began_at + 5:
            state.pod_started(ALL_WELL, began_at, now)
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
        state.pod_started(NOBODY, now - 10, now)
        review(state, now, cut_off)
        state.ended(now)
        for later in (now, now + 19):
            judgement = judge(judgement, Findings((cut_off,), ran_at=state.ran_at()), settings, at(later))
        verdicts.append((judgement.ready, state.next_need(now).due - now))
    assert verdicts == [(True, 20), (False, 60)]


@pytest.mark.parametrize(("may_forget", "expected"), [(True, "untried"), (False, "outdated")])
def test_a_failure_is_forgotten_when_no_trial_can_run_unless_its_own_pod_is_in_the_way(may_forget, expected):
    state = state_with()
    state.sandbox_failed(1000)
    for now in (1100, 1500):
        state.unavailable(now, now, may_forget)
    assert state.view(False, 1500).sandbox == expected
