import pytest

from netready.model import Node
from netready.proof.reports import CanaryView, Echoed, Observed, Reach, Target, TrialResult, TrialView
from unit.support import probe_all, result_of

LOST = (Echoed("10.0.1.2", False, False, False),)


def canary(state, phase="reporting"):
    return CanaryView(phase, Observed((Reach(Target("a", "10.0.1.2"), state, state),)))


@pytest.mark.parametrize(
    ("result", "view", "peer_is_cut_off", "expected"),
    [
        (TrialResult(False), canary("lost"), False, "fail NewPodCutOff"),
        (TrialResult(True, False, LOST), canary("ok"), False, "fail NewPodCutOff"),
        (TrialResult(False), canary("ok"), True, "warn NewPodCutOff"),
        (TrialResult(True, False, LOST), canary("lost"), False, "skipped NotApplicable"),
        (TrialResult(True, False), canary("ok"), False, "skipped NotApplicable"),
        (TrialResult(False), canary("ok", "silent"), False, "skipped NoEvidence"),
        (TrialResult(False), canary("ok", "gone"), False, "skipped NoEvidence"),
    ],
)
def test_a_new_pod_is_cut_off_only_where_the_canary_is_not(tmp_path, result, view, peer_is_cut_off, expected):
    given = {
        ("has_trials",): True,
        ("has_canary",): True,
        ("trial",): TrialView(cut_off=result),
        ("canary",): view,
        ("peers",): (Node("a", trial_left_the_node=False if peer_is_cut_off else None),),
    }
    found = result_of(
        probe_all(tmp_path, config={"probes": {"disable": ["canary"]}}, given=given), "trial/new-pod"
    )
    assert f"{found.grade} {found.reason}" == expected
