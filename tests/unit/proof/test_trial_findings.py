import pytest

from netready.proof.surveys import CanaryView, Dependency, PodPath, Survey
from netready.proof.trial.findings import describe, failing_alone


@pytest.mark.parametrize(
    ("check", "words", "reason"),
    [
        ("new-service", "to a Service with a new endpoint", "NewServiceUnreachable"),
        ("in", "from other nodes' pods", "NewPodCutOff"),
    ],
)
def test_a_failed_trial_has_the_reason_that_its_probe_gives(check, words, reason):
    checks = {"from-node": Dependency("its pod", True), check: Dependency("a target", False)}
    survey = Survey(("10.0.0.2",), (PodPath("a", "10.0.1.2", "ok"),), checks)
    message = f"the trial pod got a network; connections work from the node, to a; connections fail {words}"
    assert describe(survey, [], (check,)) == ("failed", message, reason)


@pytest.mark.parametrize(
    ("trials_path", "canarys_path", "alone"),
    [("ok", "ok", ("service", "dns")), ("dead", "ok", ("out", "service", "dns")), ("dead", "dead", ())],
)
def test_dead_paths_of_both_pods_explain_a_service_that_the_canary_last_saw_working(
    trials_path, canarys_path, alone
):
    def survey(state, works):
        checks = dict.fromkeys(("service", "dns"), Dependency("a target", works))
        return Survey(("10.0.0.2",), (PodPath("a", "10.0.1.2", state),), checks)

    canary = CanaryView(phase="reporting", survey=survey(canarys_path, True))
    assert failing_alone(survey(trials_path, False), canary) == alone
