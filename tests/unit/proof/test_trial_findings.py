import pytest

from netready.proof.surveys import Dependency, PodPath, Survey
from netready.proof.trial.findings import describe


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
