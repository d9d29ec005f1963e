import pytest

from netready.engine.formats import SettingsFormat
from netready.model import Findings, Outcome, failed
from netready.names import POD_NETWORK_READY, Condition
from netready.policy.conditions import Judgement, judge
from netready.policy.resuming import resume
from unit.support import RESULTS, at, findings, judged, node_object, settings_of

ROUTES = Condition.ROUTES


def play(judgement, *steps, settings=None):
    """Each step is (seconds, the grade of the one probe of routes). Gives the status after each."""
    statuses = []
    for seconds, grade in steps:
        seen = grade if isinstance(grade, Findings) else findings(ROUTES=grade)
        judgement = judge(judgement, seen, settings or SettingsFormat(), at(seconds))
        statuses.append(judgement.status(ROUTES))
    return statuses


def published(status, **more):
    return {
        "type": ROUTES,
        "status": status,
        "reason": "Broken",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    } | more


@pytest.mark.parametrize(
    ("grade", "status"),
    [("pass", "True"), ("warn", "True"), ("fail", "False"), ("unknown", "Unknown"), ("skipped", None)],
)
def test_the_first_verdict_does_not_wait(grade, status):
    assert judged(ROUTES=grade).status(ROUTES) == status


def test_a_fault_and_its_repair_each_wait_their_own_time():
    steps = [(1, "fail"), (10.9, "fail"), (11, "fail"), (12, "pass"), (16.9, "pass"), (17, "pass")]
    assert play(judged(), *steps) == ["True", "True", "False", "False", "False", "True"]


def test_a_fault_that_lets_up_starts_its_wait_again():
    assert play(judged(), (1, "fail"), (9, "pass"), (10, "fail"), (19, "fail"), (20, "fail"))[-2:] == [
        "True",
        "False",
    ]


def test_it_says_when_it_must_be_asked_again():
    assert judge(judged(), findings(ROUTES="fail"), SettingsFormat(), at(3)).due == 13


def test_a_daemon_gets_six_times_as_long():
    down = Findings((Outcome("daemon", ROUTES, RESULTS["fail"], liveness=True),))
    assert play(judged(), (0, down), (59, down), (60, down)) == ["True", "True", "False"]


def test_another_probe_does_not_inherit_a_daemons_wait():
    down = Outcome("daemon", ROUTES, RESULTS["fail"], liveness=True)
    both = Findings((down, Outcome("route", ROUTES, RESULTS["fail"])))
    assert play(judged(), (0, Findings((down,))), (30, both), (39, both), (40, both))[-2:] == [
        "True",
        "False",
    ]


def test_flapping_lengthens_recovery_up_to_eight_times_and_is_then_forgotten():
    settings, judgement, waits, clock = settings_of({"timing": {"failAfter": "0s"}}), judged(), [], 0
    for pause in (1, 1, 1, 1, 1, 700):
        clock += pause
        judgement = judge(judgement, findings(ROUTES="fail"), settings, at(clock))
        judgement = judge(judgement, findings(), settings, at(clock))
        waits.append(judgement.tracks[ROUTES].due - clock)
        clock += waits[-1]
        judgement = judge(judgement, findings(), settings, at(clock))
    assert waits == [5, 10, 20, 40, 40, 5]


def test_a_pending_probe_is_no_evidence():
    assert play(judged(ROUTES="fail"), (1, "pending"), (500, "pending")) == ["False", "False"]


def test_a_first_verdict_that_was_pending_still_does_not_wait():
    assert play(Judgement(), (0, "pending"), (1, "pass")) == ["Unknown", "True"]


def test_a_condition_that_appears_later_waits_before_it_fails():
    assert play(judged(ROUTES="skipped"), (1, "fail"), (11, "fail")) == [None, "False"]


def test_a_restart_takes_up_the_status_and_its_time():
    node = node_object(conditions=[published("False")], annotations={"netready/boot-id": "same"})
    judgement = judge(resume(node, "same", SettingsFormat(), at(0)), findings(), SettingsFormat(), at(0))
    assert judgement.ready is False
    assert judgement.tracks[ROUTES].changed_at == 1767225600


def test_after_a_reboot_the_old_verdict_counts_for_nothing():
    node = node_object(conditions=[published("True")], annotations={"netready/boot-id": "before"})
    assert play(resume(node, "after", SettingsFormat(), at(0)), (0, "fail")) == ["False"]
    assert play(resume(node, "after", SettingsFormat(), at(0)), (0, "pending")) == ["Unknown"]


def test_a_message_that_keeps_changing_is_published_seldom():
    judgement, messages = judged(ROUTES="fail"), set()
    for second in range(1, 60):
        chatty = Findings((Outcome("ROUTES", ROUTES, failed("Broken", f"for {second}s")),))
        judgement = judge(judgement, chatty, SettingsFormat(), at(second))
        messages.add(judgement.verdicts[ROUTES].message)
    assert messages == {"for 1s", "for 31s"}


def test_fail_beats_unknown_in_the_overall_verdict():
    verdict = judged(HOST_NETWORK="unknown", KERNEL="fail").verdicts[POD_NETWORK_READY]
    assert (verdict.status, verdict.reason) == ("False", "Broken")


@pytest.mark.parametrize("conditions", [[published("True")], [published("True", type=POD_NETWORK_READY)]])
@pytest.mark.parametrize(("grade", "status"), [("fail", "False"), ("pending", "Unknown"), ("pass", "True")])
def test_a_taint_whose_conditions_were_never_written_waits_for_evidence(conditions, grade, status):
    node = node_object(["netready/datapath"], conditions=conditions)
    assert play(resume(node, "same", SettingsFormat(), at(0)), (0, grade)) == [status]


def test_no_deadline_outlives_a_delayed_rewording_of_the_overall_verdict():
    def broken(*conditions):
        return Findings(
            tuple(
                Outcome(one.name, one, failed("Broken", one.name) if one in conditions else RESULTS["pass"])
                for one in Condition
            )
        )

    settings, judgement = settings_of({"timing": {"failAfter": "0s"}}), Judgement()
    causes = [Condition.KERNEL, Condition.ROUTES, Condition.IPAM]
    for second in (1, 2, 3):
        judgement = judge(judgement, broken(*causes[:second]), settings, at(second))
    assert judgement.due == 32
    judgement = judge(judgement, broken(*causes), settings, at(32))
    assert (judgement.verdicts[POD_NETWORK_READY].message, judgement.due) == ("IPAM", None)


@pytest.mark.parametrize("seconds", [2, 300])
def test_a_probes_own_wait_replaces_the_usual_one(seconds):
    seen = Findings((Outcome("ROUTES", ROUTES, RESULTS["fail"], liveness=True, fail_after=seconds),))
    assert play(judged(), (1, seen), (seconds + 0.9, seen), (seconds + 1, seen)) == ["True", "True", "False"]
