"""Takes one trial through its life, from setting the Node's label to letting the pod go.

_TABLE has a row for each stage. A stage's method names the next stage, or returns None to stay.
"""

import asyncio
import math
import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from netready.kube.objects import Event, Pod
from netready.kube.watch import Informer
from netready.proof.agent.pods import OwnPods
from netready.proof.agent.trial_survey import TrialSurvey
from netready.proof.trial.progress import Sandbox, Unavailable, refuse_if_stuck


class Stage(Enum):
    CLEARING = auto()
    LABELLING = auto()
    PLACING = auto()
    WIRING = auto()
    NO_NETWORK = auto()
    SHARING = auto()
    STARTING = auto()
    MEASURING = auto()
    FAILING = auto()
    OVER = auto()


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
    def survey_of(self, pod: Pod) -> TrialSurvey: ...

    # sandbox_fails(), sandbox_works() and measured() each record what the trial pod has shown, and return
    # whether the pod is still needed.
    def sandbox_fails(self) -> bool: ...
    def sandbox_works(self) -> bool: ...
    def measured(self, found: TrialSurvey) -> bool: ...


class TrialRun:
    def __init__(self, owner: TrialOwner, sandbox: Sandbox) -> None:
        self.survey: TrialSurvey | None = None
        self._owner, self._pods, self._sandbox = owner, owner.pods, sandbox
        self._uid = ""
        self._events: Informer[Event] | None = None
        self._tasks = asyncio.TaskGroup()
        self._running: list[asyncio.Task[Any]] = []

    async def run(self, stage: Stage) -> str:
        """Returns why the trial proves nothing, or an empty string if it has proved something."""
        async with self._tasks:
            try:
                while stage is not Stage.OVER:
                    stage = await self._stay_in(_TABLE[stage])
            except Unavailable as why:
                return str(why)
            finally:
                for task in self._running:
                    task.cancel()
        return ""

    async def _stay_in(self, row: "_Row") -> Stage:
        if row.progress:
            self._owner.progress(row.progress)
        ends_at = time.monotonic() + row.seconds
        while not (stage := row.look(self)):
            if self._uid and not (self._pods.informer.in_sync and self._owner.is_ready):
                # While the API server or the kubelet is away, the pod's silence says nothing.
                ends_at = time.monotonic() + row.seconds
            elif time.monotonic() >= ends_at:
                if not row.if_late:
                    return Stage.OVER
                refusal = self._pods.informer.refusal or (self._events and self._events.refusal)
                raise Unavailable(refusal or row.if_late)
            await self._owner.tick()
        return stage

    @property
    def _pod(self) -> Pod:
        pod = next((pod for pod in self._pods.trials if pod.metadata.uid == self._uid), None)
        if pod is None or pod.leaving:
            raise Unavailable("the trial pod was deleted")
        return pod

    def clearing(self) -> Stage | None:
        return None if self._pods.trials else Stage.LABELLING

    def labelling(self) -> Stage | None:
        self._owner.label(True)
        return Stage.PLACING if self._owner.is_labelled else None

    def placing(self) -> Stage | None:
        if not self._pods.trials:
            return None
        pod = self._pods.trials[0]
        self._uid, self._events = pod.metadata.uid, self._pods.events_of(pod)
        self._running.append(self._tasks.create_task(self._events.run()))
        return Stage.WIRING

    def wiring(self) -> Stage | None:
        assert self._events
        pod, sandbox = self._pod, self._sandbox
        if self._pods.informer.in_sync and self._events.in_sync and self._owner.is_ready:
            sandbox.observe(pod, self._events.objects, time.monotonic())
        else:
            sandbox.lose_sight()
        if sandbox.has_network or pod.addresses:
            return Stage.SHARING
        refuse_if_stuck(pod)
        return Stage.NO_NETWORK if sandbox.fails else None

    def no_network(self) -> Stage | None:
        if (stage := self.wiring()) is not Stage.NO_NETWORK:
            return stage or Stage.WIRING
        return None if self._owner.sandbox_fails() else Stage.OVER

    def sharing(self) -> Stage | None:
        if any(canary.awaits_network for canary in self._pods.canaries):
            return None
        return Stage.STARTING if self._owner.sandbox_works() else Stage.OVER

    def starting(self) -> Stage | None:
        refuse_if_stuck(self._pod)
        if not self._pod.is_running:
            return None
        self.survey = self._owner.survey_of(self._pod)
        self._running.append(self._tasks.create_task(self.survey.run()))
        return Stage.MEASURING

    def measuring(self) -> Stage | None:
        assert self.survey
        refuse_if_stuck(self._pod)
        if not self.survey.is_complete:
            return None
        return Stage.FAILING if self._owner.measured(self.survey) else Stage.OVER

    def failing(self) -> Stage | None:
        return Stage.OVER if self.measuring() is Stage.OVER else None


class _Row(NamedTuple):
    look: Callable[[TrialRun], Stage | None]
    # A trial ends after `seconds` in one stage. If `if_late` gives a message, the trial is then inconclusive.
    seconds: float
    if_late: str = ""
    # The progress message is shown to an operator who has asked for the trial.
    progress: str = ""


_TABLE = {
    # The DaemonSet makes no new pod until the last one has gone.
    Stage.CLEARING: _Row(TrialRun.clearing, 30, "the last trial pod has not gone yet"),
    Stage.LABELLING: _Row(
        TrialRun.labelling, 30, "the agent cannot set the label netready/trial on its Node"
    ),
    Stage.PLACING: _Row(
        TrialRun.placing,
        30,
        "no trial pod was placed: the node may be full, or a quota or a policy refuses the pod",
        "waiting for the DaemonSet to place a pod",
    ),
    Stage.WIRING: _Row(
        TrialRun.wiring, 90, "the trial pod neither started nor failed for long", "the trial pod is starting"
    ),
    # A trial pod that gets no network is kept, so that the kubelet's retries show when the node is repaired.
    Stage.NO_NETWORK: _Row(TrialRun.no_network, math.inf),
    # If the address pool is full, the trial pod may have taken the address that the canary needs. So the
    # trial waits for the canary to get one too, for as long as the kubelet takes to retry.
    Stage.SHARING: _Row(
        TrialRun.sharing, 20, "the trial pod may hold the very address that the canary is waiting for"
    ),
    Stage.STARTING: _Row(
        TrialRun.starting, 90, "the trial pod has a network, but its container does not start"
    ),
    Stage.MEASURING: _Row(
        TrialRun.measuring, 120, "the trial pod's program does not answer", "the trial pod is measuring"
    ),
    # A trial pod that fails where the canary works is kept, so that a repair is seen at once. After a minute
    # it is replaced, because some repairs help only the pods that start after them.
    Stage.FAILING: _Row(TrialRun.failing, 60),
}
