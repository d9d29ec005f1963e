"""From a trial pod's Events to PodSandboxFailing, on a fake clock and at the default timing."""

import msgspec
import pytest

from lab.canary import CONTAINER
from netready.engine.formats import SettingsFormat
from netready.kube.objects import Event, Pod
from netready.model import Findings, Outcome, failed, passed, skipped
from netready.names import SANDBOX_PROBE, Condition
from netready.policy.conditions import Judgement, judge
from netready.proof.trial.progress import Sandbox, Unavailable, refuse_if_stuck
from netready.proof.trial.state import TrialState
from unit.support import at

CONTAINERD = 'Failed to create pod sandbox: rpc error: failed to setup network for sandbox "{}": '
NO_ADDRESS = CONTAINERD + 'plugin type="acme" failed (add): no address for {}'
NO_DAEMON = CONTAINERD + "dial unix /run/acme.sock: connect: connection refused"


def pod(state=None, **status):
    container = {"state": state or {"waiting": {"reason": "ContainerCreating"}}}
    status = {"phase": "Pending", "containerStatuses": [container]} | status
    return msgspec.convert(
        {"metadata": {"uid": "pod"}, "spec": {"containers": [CONTAINER]}, "status": status}, Pod
    )


def event(reason, message=""):
    return msgspec.convert({"metadata": {"uid": "event"}, "reason": reason, "message": message}, Event)


def failures(seconds, message=NO_ADDRESS):
    return {at: event("FailedCreatePodSandBox", message.format(*[f"{at:064x}"] * 2)) for at in seconds}


def turns_false_at(events, others_start=()):
    """The second at which CNIPluginReady does, with its message. None if it stays True for 200."""
    state, settings = TrialState((), set(), None, 0), SettingsFormat()
    state.sandbox = Sandbox()
    healthy = Findings((Outcome(SANDBOX_PROBE, Condition.CNI_PLUGIN, passed("")),))
    judgement = judge(Judgement(), healthy, settings, at(999))
    for second in range(200):
        now = 1000 + second
        if second in others_start:
            state.another_pod_started(now)
        state.sandbox.observe(pod(), [one for when, one in events.items() if when <= second], now)
        view = state.view(False, now)
        result = failed("PodSandboxFailing", view.sandbox_error) if view.sandbox == "fails" else skipped("")
        outcomes = (Outcome(SANDBOX_PROBE, Condition.CNI_PLUGIN, result),)
        findings = Findings(outcomes, ran_at=state.ran_at(), delays=state.delays(settings.timing.fail_after))
        judgement = judge(judgement, findings, settings, at(now))
        if judgement.ready is False:
            return second, judgement.verdicts[Condition.CNI_PLUGIN].message
    return None


def test_the_third_failure_convicts_with_the_plugins_own_error():
    assert turns_false_at(failures(range(0, 200, 12))) == (
        24,
        'plugin type="acme" failed (add): no address for ID',
    )


@pytest.mark.parametrize(
    ("events", "second"),
    [
        pytest.param(failures(range(25)), 19, id="a retry every second"),
        pytest.param(failures(range(0, 200, 12), NO_DAEMON), 72, id="a daemon gets time for its upgrade"),
        pytest.param(failures(range(25), NO_DAEMON), 89, id="the kubelet stops sending Events"),
        pytest.param(
            failures([0]) | {at: event("SandboxChanged") for at in range(12, 200, 12)}, 41, id="DEL fails"
        ),
        pytest.param({}, 55, id="it hangs"),
        pytest.param(failures(range(0, 200, 12), "failed to reserve sandbox name"), 24, id="it still hangs"),
    ],
)
def test_other_ways_to_fail(events, second):
    assert turns_false_at(events)[0] == second


@pytest.mark.parametrize(
    "events",
    [
        pytest.param(failures([0]) | {14: event("Pulled")}, id="one passing error"),
        pytest.param(failures([0, 14]) | {28: event("Pulled")}, id="two"),
        pytest.param(failures(range(0, 60, 14), NO_DAEMON) | {70: event("Pulled")}, id="a daemon's upgrade"),
        pytest.param(
            failures([0, 13, 26], NO_DAEMON) | failures([39]) | {52: event("Pulled")}, id="it warms up"
        ),
        pytest.param({1: event("Pulling")}, id="a slow image pull"),
    ],
)
def test_what_does_not_convict(events):
    assert turns_false_at(events) is None


@pytest.mark.parametrize("events", [failures(range(0, 200, 12)), {}])
def test_a_node_on_which_other_pods_get_a_network_is_not_convicted(events):
    assert turns_false_at(events, others_start=range(0, 200, 15)) is None


@pytest.mark.parametrize(
    "events",
    [
        {0: event("FailedCreatePodSandBox", 'DeadlineExceeded: failed to get sandbox image "pause"')},
        {0: event("NetworkNotReady", "cni plugin not initialized")},
    ],
)
def test_a_sandbox_that_fails_before_any_add_proves_nothing(events):
    with pytest.raises(Unavailable, match=r"pause|not initialized"):
        turns_false_at(events)


def test_a_pod_that_does_not_start_after_its_add_has_worked_proves_nothing():
    with pytest.raises(Unavailable, match="though ADDs work"):
        turns_false_at({}, others_start=[2])


@pytest.mark.parametrize(
    ("broken", "why"),
    [
        (pod(phase="Failed", reason="OutOfpods"), "OutOfpods"),
        (pod({"waiting": {"reason": "ErrImagePull"}}), "ErrImagePull"),
        (pod({"terminated": {"reason": "OOMKilled", "exitCode": 137}}), "OOMKilled"),
    ],
)
def test_a_pod_that_cannot_run_proves_nothing(broken, why):
    with pytest.raises(Unavailable, match=why):
        refuse_if_stuck(broken)


@pytest.mark.parametrize(("fail_after", "delay"), [(None, 50), (20, 50), (300, 290)])
def test_a_trial_sits_out_as_long_an_upgrade_as_the_daemons_probe_does(fail_after, delay):
    state = TrialState((), set(), None, 0)
    state.sandbox = Sandbox()
    away = Outcome(
        "acme/daemon", Condition.CNI_PLUGIN, failed("Down", ""), liveness=True, fail_after=fail_after
    )
    state.review(Findings((away,)), 1000)
    assert state.delays(10)[SANDBOX_PROBE] == delay
