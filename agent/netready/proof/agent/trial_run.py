"""Runs one trial, from setting the Node's label to reading the pod's result."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from netready.kube.objects import Pod
from netready.proof.agent.pods import OwnPods
from netready.proof.reports import TrialResult
from netready.proof.trial.progress import LastPodRemains, Sandbox, Unavailable, result_of

_LABEL_WITHIN, _POD_WITHIN, _GONE_WITHIN = 30.0, 30.0, 30.0
# A trial waits this many seconds for its pod's result. All of a trial's timeouts add up to the lifetime of
# its Lease.
_VERDICT_WITHIN = 90.0
# The kubelet tries again to start a waiting canary pod within this many seconds.
_CANARY_RETRY = 20.0


class TrialOwner(Protocol):
    """The interface through which a running trial uses the agent."""

    pods: OwnPods

    @property
    def is_labelled(self) -> bool: ...
    @property
    def is_ready(self) -> bool: ...
    def label(self, wanted: bool) -> None: ...
    def progress(self, message: str) -> None: ...
    async def tick(self) -> None: ...
    async def sandbox_fails(self) -> bool:
        """Returns whether to keep a trial pod that gets no network.

        The trial calls this repeatedly while the pod's sandbox fails.
        """


class Removed(Exception):
    """The trial pod gets no network, and the agent has decided not to keep it for further tries."""


@dataclass
class TrialRun:
    owner: TrialOwner
    sandbox: Sandbox

    async def clear(self) -> None:
        if not await self._until(lambda: not self.owner.pods.trials, _GONE_WITHIN):
            raise LastPodRemains("the last trial pod has not gone yet")

    async def result(self) -> tuple[Pod, TrialResult]:
        pod = await self._new_pod()
        self.owner.progress("the trial pod is starting")
        pod, result = await self._follow(pod.metadata.uid)
        pods = self.owner.pods
        if not await self._until(
            lambda: not any(canary.awaits_network for canary in pods.canaries), _CANARY_RETRY
        ):
            raise Unavailable("the trial pod may hold the very address that the canary is waiting for")
        return pod, result

    async def _new_pod(self) -> Pod:
        owner = self.owner
        owner.label(True)
        if not await self._until(lambda: owner.is_labelled, _LABEL_WITHIN):
            raise Unavailable("the agent cannot set the label netready/trial on its Node")
        owner.progress("waiting for the DaemonSet to place a pod")
        if not await self._until(lambda: bool(owner.pods.trials), _POD_WITHIN):
            raise Unavailable(
                owner.pods.informer.refusal
                or "no trial pod was placed: the node may be full, or a quota or a policy refuses the pod"
            )
        return owner.pods.trials[0]

    async def _follow(self, uid: str) -> tuple[Pod, TrialResult]:
        pods, give_up_at = self.owner.pods, time.monotonic() + _VERDICT_WITHIN
        events = pods.events_of(pods.trials[0])
        following = asyncio.create_task(events.run())
        try:
            while True:
                pod = next(
                    (
                        candidate
                        for candidate in pods.trials
                        if candidate.metadata.uid == uid and not candidate.leaving
                    ),
                    None,
                )
                if pod is None:
                    raise Unavailable("the trial pod was deleted")
                if result := result_of(pod):
                    self.sandbox.start_over()
                    return pod, result
                if pods.informer.in_sync and events.in_sync and self.owner.is_ready:
                    self.sandbox.observe(pod, events.objects, time.monotonic())
                else:
                    self.sandbox.lose_sight()
                if self.sandbox.fails and not await self.owner.sandbox_fails():
                    raise Removed
                if self.sandbox.fails or not (pods.informer.in_sync and self.owner.is_ready):
                    give_up_at = time.monotonic() + _VERDICT_WITHIN
                elif time.monotonic() >= give_up_at:
                    raise Unavailable(events.refusal or "the trial pod neither started nor failed for long")
                await self.owner.tick()
        finally:
            following.cancel()
            await asyncio.wait([following])

    async def _until(self, holds: Callable[[], bool], seconds: float) -> bool:
        ends_at = time.monotonic() + seconds
        while not holds() and time.monotonic() < ends_at:
            await self.owner.tick()
        return holds()
