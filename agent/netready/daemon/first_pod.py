"""Whether a start-up taint still has to wait for a real pod to start on the node."""

import time

from netready.daemon.own_pods import OwnPods

# How long the canary has to report before a trial is started, and to be bound before it counts as absent.
_CANARY_REPORTS_WITHIN, _CANARY_BOUND_WITHIN = 10.0, 15.0


class FirstPod:
    def __init__(self, pods: OwnPods, has_canary: bool, has_trials: bool) -> None:
        self.has_started = False
        self.trial_unavailable = not has_trials
        self._pods = pods
        self._has_canary = has_canary
        self._since = time.monotonic()

    def needs_trial(self) -> bool:
        canary_had_time = not self._has_canary or time.monotonic() >= self._since + _CANARY_REPORTS_WITHIN
        return canary_had_time and not (self.has_started or self.trial_unavailable)

    def is_awaited(self) -> bool:
        if self.has_started:
            return False
        if not self.trial_unavailable:
            return True
        if not self._has_canary or self._pods.follower.refusal:
            return False
        # After a reboot a pod's status is the old one for a moment, so its address is not believed at once.
        is_early = time.monotonic() < self._since + _CANARY_BOUND_WITHIN
        return is_early or any(pod.awaits_network for pod in self._pods.canaries)
