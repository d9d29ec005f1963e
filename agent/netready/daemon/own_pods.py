"""netready's own pods on this node, the canary and the trial, as the API server has them."""

import math
import time
from collections.abc import Callable

from netready.kube.client import Api
from netready.kube.follow import Follower
from netready.policy.trials.objects import Event, Pod

# A pod that is waiting for an address takes a freed one within this time.
_TAKEN_WITHIN = 30.0


class OwnPods:
    def __init__(self, api: Api, node_name: str, on_change: Callable[[], None]) -> None:
        self._api = api
        self._namespace = f"/api/v1/namespaces/{api.credentials.namespace}"
        self._on_change = on_change
        selector = {
            "labelSelector": "app.kubernetes.io/name=netready,app.kubernetes.io/component in (canary,trial)",
            "fieldSelector": f"spec.nodeName={node_name}",
        }
        self.follower = Follower(api, f"{self._namespace}/pods", selector, Pod, self._changed)
        self._holding: set[str] = set()
        self._freed_at = -math.inf

    @property
    def canaries(self) -> list[Pod]:
        return [pod for pod in self.follower.objects if pod.component == "canary" and not pod.leaving]

    @property
    def trials(self) -> list[Pod]:
        """Also one that is being removed, as its DaemonSet makes no other until it has gone."""
        return [pod for pod in self.follower.objects if pod.component == "trial"]

    @property
    def freed_an_address(self) -> bool:
        """Lately, so that a pod may have got a network on a node whose pool is otherwise full."""
        leaving = any(pod.leaving and pod.addresses for pod in self.follower.objects)
        return leaving or time.monotonic() < self._freed_at + _TAKEN_WITHIN

    def events_of(self, pod: Pod) -> Follower[Event]:
        selector = {"fieldSelector": f"involvedObject.uid={pod.metadata.uid}"}
        return Follower(self._api, f"{self._namespace}/events", selector, Event, self._on_change)

    def _changed(self) -> None:
        holding = {pod.metadata.uid for pod in self.follower.objects if pod.addresses}
        if self._holding - holding:
            self._freed_at = time.monotonic()
        self._holding = holding
        self._on_change()
