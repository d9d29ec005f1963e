"""Chooses the pods of a broken node that are to move, and evicts them. `netready release` uses this too."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from netready.controller.plan import Rescue
from netready.kube import pacing
from netready.kube.client import Api, Params
from netready.kube.errors import ApiError
from netready.kube.events import Events, event_on
from netready.kube.paging import live_pods_on, pages
from netready.model import Json
from netready.report import movable_pods, scheduling, stuck_pods
from netready.util.pacing import Wakeup
from netready.util.text import printable

log = logging.getLogger(__name__)

EVICTED, RESCUE_REASON = "evicted", "PodEvicted"


class PodChoice(NamedTuple):
    pod: Json
    is_running: bool
    # `kept_because` says why the pod stays, and is empty if the pod is to be evicted.
    kept_because: str


def _is_running(pod: Json) -> bool:
    is_exempt = pod["spec"].get("hostNetwork") or pod["metadata"].get("deletionTimestamp")
    return (pod.get("status") or {}).get("phase") == "Running" and not (
        is_exempt or scheduling.is_canary_or_trial(pod)
    )


async def _list(api: Api, path: str, selector: Params | None = None) -> list[Json]:
    listing = pages(api, path, {"limit": 100, **(selector or {})})
    return [item async for page in listing for item in page.get("items") or ()]


async def pods_on(api: Api, node: Json) -> list[Json]:
    return await _list(api, "/api/v1/pods", live_pods_on(node["metadata"]["name"]))


async def choose(api: Api, rescue: Rescue, pods: list[Json]) -> list[PodChoice]:
    """Judges the pods that the rescue covers. Those that are behind a Service come first."""
    choices, services = [], {}
    for pod in pods:
        is_running = _is_running(pod)
        if rescue.running_pods if is_running else rescue.stuck_pods and stuck_pods.has_no_network(pod):
            kept = movable_pods.has_no_successor_elsewhere(pod) or movable_pods.is_best_left(pod, is_running)
            choices.append(PodChoice(pod, is_running, kept or await _has_nowhere_to_go(api, pod, rescue)))
    running = (choice.pod for choice in choices if choice.is_running and not choice.kept_because)
    for namespace in {pod["metadata"]["namespace"] for pod in running}:
        services[namespace] = await _list(api, f"/api/v1/namespaces/{namespace}/services")

    def serves(choice: PodChoice) -> bool:
        own = services.get(choice.pod["metadata"]["namespace"], ())
        return choice.is_running and any(movable_pods.is_behind(choice.pod, service) for service in own)

    return sorted(choices, key=lambda choice: not serves(choice))


async def _has_nowhere_to_go(api: Api, pod: Json, rescue: Rescue) -> str:
    volumes = []
    for name in movable_pods.claims_of(pod):
        claim = await api.find(
            f"/api/v1/namespaces/{pod['metadata']['namespace']}/persistentvolumeclaims/{name}"
        )
        bound = claim and claim["spec"].get("volumeName")
        if not (volume := bound and await api.find(f"/api/v1/persistentvolumes/{bound}")):
            return f"its claim {name} has no volume"
        volumes.append(volume)
    return movable_pods.has_nowhere_to_go(pod, volumes, rescue.node, rescue.healthy)


async def evict(api: Api, choice: PodChoice, is_still_due: Callable[[Json], bool]) -> str:
    """Returns EVICTED, or why the pod was left. A PodDisruptionBudget's refusal raises an ApiError."""
    listed = choice.pod["metadata"]
    pod = await api.find(path := f"/api/v1/namespaces/{listed['namespace']}/pods/{listed['name']}")
    if pod is None or pod["metadata"]["uid"] != listed["uid"]:
        return "has gone"
    if not ((_is_running if choice.is_running else stuck_pods.has_no_network)(pod) and is_still_due(pod)):
        return "is no longer running" if choice.is_running else "is no longer stuck"
    # The precondition on the resourceVersion keeps a stuck pod from being evicted just as it starts.
    unchanged = {key: pod["metadata"][key] for key in ("uid", "resourceVersion")}
    eviction = {"metadata": {"name": listed["name"]}, "deleteOptions": {"preconditions": unchanged}}
    await api.send("POST", f"{path}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction"} | eviction)
    return EVICTED


def event_for(node: Json, choice: PodChoice) -> Json:
    why = "its node's packets are lost" if choice.is_running else "it got no network on this node"
    message = f"evicted the pod {scheduling.full_name(choice.pod)}, as {why}"
    return event_on(node, RESCUE_REASON, message, warning=True)


class Rescuer:
    """Carries out the newest plan's rescues, one pod at a time."""

    def __init__(
        self, api: Api, events: Events, decisions: Counter[str], is_leading: Callable[[], bool]
    ) -> None:
        self._api, self._events, self._decisions, self._is_leading = api, events, decisions, is_leading
        self._rescues: Mapping[str, Rescue] = {}
        # Each node's pods are listed less often while there is nothing to evict. So each node has a count of
        # its fruitless passes, and the time of its next pass.
        self._looks: dict[str, tuple[int, float]] = {}
        self._rate, self._warnings = pacing.EVICTIONS.bucket(), pacing.CONTROLLER_WARNINGS.bucket()
        self._wakeup = Wakeup()

    def submit(self, rescues: Mapping[str, Rescue]) -> None:
        before, self._rescues = self._rescues, rescues
        self._looks = {
            name: look
            for name, look in self._looks.items()
            if name in rescues and name in before and before[name].running_pods == rescues[name].running_pods
        }
        self._wakeup.set()

    async def run(self) -> None:
        while True:
            due, name = min(
                ((self._looks.get(name, (0, 0.0))[1], name) for name in self._rescues), default=(None, "")
            )
            if due is None or due > time.monotonic():
                await self._wakeup.wait(due and due - time.monotonic())
                continue
            rescue, idle = self._rescues[name], self._looks.get(name, (0, 0))[0]
            idle = 1 if await self._rescue(name, rescue) else idle + 1
            if name in self._rescues and self._rescues[name].running_pods == rescue.running_pods:
                self._looks[name] = idle, time.monotonic() + pacing.RESCUE_LOOKS.pause(idle)

    async def _rescue(self, name: str, rescue: Rescue) -> bool:
        """Evicts a node's movable pods, and returns whether there were any."""
        await asyncio.sleep(self._rate.spend())
        try:
            choices = await choose(self._api, rescue, await pods_on(self._api, rescue.node))
        except ApiError as error:
            self._warn(name, error)
            return False
        movable = [choice for choice in choices if not choice.kept_because]
        for choice in movable:
            await asyncio.sleep(self._rate.spend())
            try:
                await self._evict(name, choice)
            except ApiError as error:
                self._warn(scheduling.full_name(choice.pod), error)
        return bool(movable)

    async def _evict(self, name: str, choice: PodChoice) -> None:
        def is_still_due(_: Json) -> bool:
            newest = self._rescues.get(name)
            return bool(newest and self._is_leading() and (newest.running_pods or not choice.is_running))

        if not is_still_due(choice.pod):
            return
        event = event_for(self._rescues[name].node, choice)
        if await evict(self._api, choice, is_still_due) == EVICTED:
            self._events.add(event)
            self._events.flush()
            self._decisions[RESCUE_REASON] += 1
            log.info("%s: %s", name, event["message"])

    def _warn(self, subject: str, error: ApiError) -> None:
        if self._warnings.allows():
            log.warning("the rescue of %s waits: %s", printable(subject), error)
