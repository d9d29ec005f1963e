"""What the controller arranges for trial pods. tests/unit/policy/test_blame.py covers the charges."""

import msgspec
import pytest

from netready import names
from netready.controller import blame
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.policy.damping import Now
from netready.proof.surveys import Blame, Charge, PathReport, PodPath, Survey, Target, TrialReport
from unit.controller.support import node

NAMES = "abcd"
FAILED = TrialReport(100, fails=("out",))


def blames(**reported):
    def annotations(name):
        report = PathReport(
            2, Survey((f"10.0.0.{ord(name)}",)), True, 1, has_trials=True, **reported.get(name, {})
        )
        peers = {"peers": dict.fromkeys(NAMES.replace(name, ""), "")}
        found = {names.CANARY_ANNOTATION: report, names.PEERS_ANNOTATION: peers}
        return {key: msgspec.json.encode(value).decode() for key, value in found.items()}

    fleet = Fleet(Now(0, 200), nodes={name: node(name, annotations=annotations(name)) for name in NAMES})
    blame.decide(fleet, plan := FleetPlan(fleet))
    texts = {name: edit.annotations[names.BLAME_ANNOTATION] for name, edit in plan.edits.items()}
    return {name: msgspec.json.decode(text, type=Blame) for name, text in texts.items()}


def test_a_healthy_fleet_gets_no_write():
    assert blames(a={"trial": TrialReport(100, works=("out",))}) == {}


@pytest.mark.parametrize(
    ("states", "reached"), [("ok", None), ("ok ok", True), ("dead ok", None), ("dead ok dead", False)]
)
def test_three_peers_dial_a_trial_pod_and_most_of_them_decide(states, reached):
    guests = {
        name: {"guests": (PodPath("a", "10.1.0.1", state),)}
        for name, state in zip("bcd", states.split(), strict=False)
    }
    found = blames(a={"trial": TrialReport(100, ("10.1.0.1",))}, **guests)
    assert [found[name].guests for name in "bcd"] == [(Target("a", "10.1.0.1", 1),)] * 3
    assert found.get("a", Blame()).trial_reached.get("10.1.0.1") is reached


@pytest.mark.parametrize("began_at", [99, 1e12])
def test_a_trial_that_fails_alone_waits_for_trials_that_begin_after_it(began_at):
    found = blames(a={"trial": FAILED}, d={"trial": TrialReport(began_at, works=("out",))})
    assert found == dict.fromkeys("bc", Blame(control_after=100))


def test_one_control_that_works_convicts_and_two_that_fail_excuse():
    works, fails = (
        TrialReport(101, works=("out",), is_control=True),
        TrialReport(101, fails=("out",), is_control=True),
    )
    assert blames(a={"trial": FAILED}, b={"trial": fails}, c={"trial": works}) == {
        "a": Blame((Charge("out", trial=True),))
    }
    assert blames(a={"trial": FAILED}, b={"trial": fails}, c={"trial": fails}) == {
        "a": Blame(trial_excused=True)
    }
