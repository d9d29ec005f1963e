"""netready's own pods on this node, the canary and the trial, as the API server has them."""

import math
import time
from collections.abc import Callable

from netready.kube.client import Api
from netready.kube.objects import Event, Pod
from netready.kube.watch import Informer
from netready.names import AGENT_PORT_NAME

# A pod that is waiting for an IP address takes a newly freed address within this many seconds.
_TAKEN_WITHIN = 30.0
# On a starting node, a trial pod is asked for if the canary has not answered within 10 s. Where no trial can
# run, the start-up taint waits 15 s for a canary pod to be bound to the node.
_CANARY_REPORTS_WITHIN, _CANARY_BOUND_WITHIN = 10.0, 15.0


class OwnPods:
    def __init__(self, api: Api, node_name: str) -> None:
        self._api = api
        self._namespace = f"/api/v1/namespaces/{api.credentials.namespace}"
        self._subscribers: list[Callable[[], None]] = []
        selector = {
            "labelSelector": "app.kubernetes.io/name=netready,app.kubernetes.io/component in (canary,trial)",
            "fieldSelector": f"spec.nodeName={node_name}",
        }
        self.informer = Informer(api, f"{self._namespace}/pods", selector, Pod, self._changed)
        self._holding: set[str] = set()
        self._freed_at = -math.inf

    def subscribe(self, on_change: Callable[[], None]) -> None:
        self._subscribers.append(on_change)

    @property
    def canaries(self) -> list[Pod]:
        pods = (pod for pod in self.informer.objects if pod.component == "canary" and not pod.leaving)
        return [pod for pod in pods if pod.port(AGENT_PORT_NAME)]

    @property
    def trials(self) -> list[Pod]:
        """Returns this node's trial pods.

        A terminating pod is included, because its DaemonSet makes no new pod until that pod has gone.
        """
        return [pod for pod in self.informer.objects if pod.component == "trial"]

    @property
    def freed_an_address(self) -> bool:
        """Whether one of our pods has just freed an address, which lets a pod start in a full pool."""
        leaving = any(pod.leaving and pod.addresses for pod in self.informer.objects)
        return leaving or time.monotonic() < self._freed_at + _TAKEN_WITHIN

    def events_of(self, pod: Pod) -> Informer[Event]:
        selector = {"fieldSelector": f"involvedObject.uid={pod.metadata.uid}"}
        return Informer(self._api, f"{self._namespace}/events", selector, Event, self._notify)

    def _changed(self) -> None:
        holding = {pod.metadata.uid for pod in self.informer.objects if pod.addresses}
        if self._holding - holding:
            self._freed_at = time.monotonic()
        self._holding = holding
        self._notify()

    def _notify(self) -> None:
        for on_change in self._subscribers:
            on_change()


class FirstPod:
    """Decides whether a start-up taint still has to wait for a real pod to start on the node."""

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
        if not self._has_canary or self._pods.informer.refusal:
            return False
        # Just after a reboot a pod's status still shows its old address, so an address does not at once prove
        # that the pod has started.
        is_early = time.monotonic() < self._since + _CANARY_BOUND_WITHIN
        return is_early or any(pod.awaits_network for pod in self._pods.canaries)
