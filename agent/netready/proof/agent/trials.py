"""Runs one Node's trials when proof/trial/state.py needs them, and passes on their results."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec
from aiohttp import web

from netready import names
from netready.engine.plan import Plan
from netready.host.cache import ReadCache
from netready.host.linux.adds import HANGS_AFTER, Add
from netready.host.machine import Machine
from netready.host.view import AgentHost
from netready.kube import pacing
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.fleet_size import FleetSize
from netready.kube.leases import TrialLeases
from netready.kube.peers import Peers
from netready.model import POD_SANDBOX_FAILING, Findings, Json, condition_of
from netready.names import Condition
from netready.policy.budget import offered_slot, uses_budget
from netready.policy.conditions import Judgement
from netready.policy.node import annotation_of, causes_on, ours_in
from netready.policy.taints import startup_keys_on
from netready.profiles.reloading import ConfigFile
from netready.proof.agent.pods import FirstPod, OwnPods
from netready.proof.agent.trial_run import Removed, TrialRun
from netready.proof.pod.protocol import TRIAL_ROUTE, UID_HEADER, Orders
from netready.proof.reports import (
    UNAVAILABLE,
    CanaryState,
    CanaryView,
    Phase,
    Proof,
    Target,
    Trial,
    TrialResult,
    parse_proof,
    targets_among,
)
from netready.proof.trial.overruling import TrialEvidence
from netready.proof.trial.progress import LastPodRemains, Sandbox, Unavailable
from netready.proof.trial.state import (
    ASKED_FOR,
    LONGEST_DELAY,
    Circumstances,
    TrialNeed,
    TrialState,
    describe_result,
)
from netready.util.pacing import Wakeup
from netready.util.text import printable
from netready.util.timetext import parse_timestamp, timestamp

log = logging.getLogger(__name__)

# A trial waits this long before it starts. One fault often fails several probes in a row, and a trial can
# overrule only the probes that failed before it began.
_SETTLE = 0.3
# A failure that starts a trial also adds the soft taint. The trial waits this many seconds so that the taint
# is written first.
_AFTER_THE_TAINT = 0.005
_BUSY_TICK, _STAYING_TICK, _IDLE_TICK = 1.0, 5.0, 60.0
# In a fleet up to this size, a trial pod that gets no network always stays, so that the kubelet keeps trying.
# In a larger fleet the pod stays only on a gated node.
_SMALL_FLEET = 100


@dataclass(frozen=True)
class TrialOptions:
    turns: int
    interval: float | None


class Prober(Protocol):
    """The part of the probing loop's interface that the trials use."""

    findings: Findings
    judgement: Judgement

    def wake(self) -> None: ...
    def evaluate(self) -> Findings: ...
    def plan(self) -> Plan: ...
    def record(self, kind: str, name: str, to: str, reason: str = "", message: str = "") -> None: ...


@dataclass(frozen=True)
class AgentParts:
    """The parts of the agent that outlive a Node."""

    api: Api
    config: ConfigFile
    cache: ReadCache
    peers: Peers
    fleet: FleetSize
    probing: Prober
    pods: OwnPods
    wakeup: Wakeup
    submit: Callable[[str, bool], None]
    boot_id: str
    has_canary: bool
    # The options are None where trials are off. A start-up taint then waits for the canary alone.
    options: TrialOptions | None


class Trials:
    def __init__(self, parts: AgentParts, node: Json) -> None:
        self.node, self.pods, self._parts = node, parts.pods, parts
        annotations, options, now = ours_in(node, "annotations"), parts.options, time.monotonic()
        same_boot = annotations.get(names.BOOT_ID_ANNOTATION) == parts.boot_id
        before = (same_boot and parse_proof(annotations.get(names.PROOF_ANNOTATION, ""))) or Proof()
        before = before if options else Proof(before.canary)
        # If the previous agent left an operator's request for a trial unanswered, this agent runs that trial.
        is_over = before.trial is not None and before.trial.phase not in ("waiting", "running")
        self.trial = before.trial if is_over else None
        self._request = before.request if is_over else ""
        interval = options.interval if options else None
        self.state = TrialState(
            before.overruled,
            {cause.probe for cause in causes_on(node) if options},
            interval,
            now + random.uniform(0, interval or 0),
        )
        self._first_pod = FirstPod(parts.pods, parts.has_canary, bool(options))
        self._turns = TrialLeases(
            parts.api, node["metadata"]["name"], node["metadata"]["uid"], options.turns if options else 0
        )
        # The previous agent's trial pod is taken over, because a pod whose set-up has failed may be
        # impossible to remove.
        self._wants_pod = bool(options and same_boot and self.is_labelled)
        self._began_at, self._started_at = -math.inf, now
        self._targets: dict[str, str] = {}
        self._last_debounce: object = None
        self._canary_before, self._left_the_node = before.canary, before.left_the_node
        self.publish()

    def set_node(self, node: Json) -> None:
        """Takes the changed Node. A new sandbox failure from the controller counts as a failed ADD."""
        before, told = (annotation_of(one, names.SANDBOX_FAILED_ANNOTATION) for one in (self.node, node))
        if offered_slot(node) != offered_slot(self.node):
            self._parts.wakeup.set()
        self.node = node
        if self._parts.options and told != before and (failed_at := parse_timestamp(told)):
            age = max(0, self._parts.api.server_time() - failed_at)
            if not self.state.adds.covers(time.monotonic() - age):
                self.notice_add("failed")

    def notice_add(self, add: Add) -> None:
        state = self.state
        if add != "worked":
            what = "has failed" if add == "failed" else f"has hung for {HANGS_AFTER:.0f}s"
            state.add_failed(f"the set-up of a pod's network {what}", time.monotonic())
        elif not self.pods.freed_an_address:
            self._first_pod.has_started = True
            state.another_pod_started()
        self.publish()
        self._parts.wakeup.set()

    def review(self, findings: Findings) -> Findings:
        """Updates the trials' state from the findings, and returns the findings with the delays and times
        that damping needs.
        """
        self.state.review(findings, time.monotonic())
        self.publish()
        if (need := self._need()) and not self._wants_pod and need.due < time.monotonic() + _IDLE_TICK:
            asyncio.get_running_loop().call_later(_AFTER_THE_TAINT, self._parts.wakeup.set)
        delays = (
            self.state.delays(self._parts.config.settings.timing.fail_after) if self._parts.options else {}
        )
        return msgspec.structs.replace(findings, delays=delays, ran_at=findings.ran_at | self.state.ran_at())

    def orders_for(self, uid: str) -> tuple[Target, ...] | None:
        """Returns the peers to test, or None unless `uid` belongs to this node's trial pod."""
        if not any(pod.metadata.uid == uid for pod in self.pods.trials):
            return None
        targets = self._peer_canaries()
        self._targets = {target.address: target.name for target in targets}
        return targets

    def publish(self) -> None:
        parts, state, now = self._parts, self.state, time.monotonic()
        canary = self._canary_state()
        self._first_pod.has_started |= self._canary_view().phase == "reporting"
        is_starting = bool(startup_keys_on(self.node, parts.config.settings))
        request = ours_in(self.node, "annotations").get(names.TRIAL_REQUEST_ANNOTATION, "")[:63]
        state.circumstances = Circumstances(
            node_ready=self.is_ready,
            is_gated=self._is_gated(),
            fleet_size=parts.fleet.nodes or 1,
            has_targets=bool(self._peer_canaries()),
            expects_targets=parts.has_canary and now < self._started_at + LONGEST_DELAY,
            needs_first_pod=is_starting and self._first_pod.needs_trial(),
        )
        if request not in ("", self._request) and parts.options:
            self._answer(request)
        view = state.view(is_starting and self._first_pod.is_awaited(), now)
        error = self._without_secrets(view.sandbox_error)
        parts.cache.put(AgentHost.trial.key(), msgspec.structs.replace(view, sandbox_error=error))
        proof = Proof(
            canary,
            bool(parts.options),
            self.trial,
            self._request,
            tuple(state.probes.overruled.values()),
            self._left_the_node,
        )
        parts.submit(msgspec.json.encode(proof).decode(), self._wants_pod)
        debounce = state.delays(1), state.ran_at()
        if debounce != self._last_debounce:
            self._last_debounce = debounce
            parts.probing.wake()

    async def run(self) -> None:
        if self._wants_pod:
            condition = condition_of(self.node, Condition.CNI_PLUGIN)
            self._report("running", "left by the last agent", "the trial pod is starting")
            await self._try(Sandbox(has_failed=condition.get("reason") == POD_SANDBOX_FAILING))
            await self._turns.release(left_over=True)
        while True:
            need = await self._wait_for_lease()
            self._report("running", need.cause, "asking for a trial pod")
            await self._try(Sandbox())
            await self._turns.release()

    # The methods from here to sandbox_fails() implement TrialOwner.

    @property
    def is_labelled(self) -> bool:
        return names.TRIAL_LABEL in ours_in(self.node, "labels")

    @property
    def is_ready(self) -> bool:
        return condition_of(self.node, "Ready").get("status") == "True"

    def label(self, wanted: bool) -> None:
        self._wants_pod = wanted
        self.publish()

    def progress(self, message: str) -> None:
        # Each report is a write to the Node, so progress is reported only for a trial that an operator asked
        # for.
        if self.trial and self.trial.cause == ASKED_FOR:
            self._report("running", self.trial.cause, message)

    async def tick(self, seconds: float | None = None) -> None:
        self.publish()
        await self._parts.wakeup.wait(
            seconds or (_STAYING_TICK if self._sandbox_failure_has_lasted() else _BUSY_TICK)
        )
        self.publish()

    async def sandbox_fails(self) -> bool:
        assert self.trial
        assert self.state.sandbox
        self.state.sandbox_failed(self._began_at)
        if self.trial.phase != "failed":
            message = f"the trial pod gets no network: {self.state.sandbox.explanation}"
            self._report("failed", self.trial.cause, message, POD_SANDBOX_FAILING)
            # The Lease may be the previous agent's, if this agent took the pod over.
            await self._turns.release(left_over=True)
        if self.state.circumstances.fleet_size <= _SMALL_FLEET or not self._sandbox_failure_has_lasted():
            return True
        is_published = condition_of(self.node, Condition.CNI_PLUGIN).get("status") == "False"
        return self._is_gated() or not is_published

    def _need(self) -> TrialNeed | None:
        return self.state.next_need(time.monotonic()) if self._parts.options else None

    async def _wait_for_lease(self) -> TrialNeed:
        since, pause, refusals, was_urgent = None, 0.0, 0, False
        while True:
            need, now = self._need(), time.monotonic()
            is_due = need is not None and need.due <= now
            if not (need and is_due) or (need.urgent and not was_urgent):
                since = None
            was_urgent = bool(need and need.urgent)
            if not (need and is_due):
                longest = _BUSY_TICK if self._first_pod_is_due() else _IDLE_TICK
                await self.tick(min(need.due - now if need else math.inf, longest))
                continue
            if since is None:
                since, pause, refusals = now, _SETTLE + self._parts.fleet.wide_jitter(), 0
            is_offered_a_slot = not refusals and offered_slot(self.node) is not None
            ask_at = since + (_SETTLE if is_offered_a_slot else pause)
            if now < ask_at:
                await self.tick(ask_at - now)
            elif await self._take_lease(need):
                return need
            else:
                refusals += 1
                schedule = pacing.trial_lease_retry(self.state.circumstances.fleet_size)
                since, pause = now, schedule.pause(refusals)

    def _first_pod_is_due(self) -> bool:
        return bool(startup_keys_on(self.node, self._parts.config.settings)) and self._first_pod.is_awaited()

    async def _take_lease(self, need: TrialNeed) -> bool:
        try:
            return await self._turns.take(need.urgent)
        except ApiError as error:
            if error.status in (403, 422):
                self._began_at = time.monotonic()
                self._report("running", need.cause)
                self._proves_nothing(str(error))
                self.state.ended(time.monotonic())
            return False

    async def _try(self, sandbox: Sandbox) -> None:
        run = TrialRun(self, sandbox)
        self.state.began(sandbox)
        # The targets are recorded in advance, so that a pod that never gets its orders counts as not having
        # reached them.
        self._targets = {target.address: target.name for target in self._peer_canaries()}
        try:
            if not self._wants_pod:
                self._began_at = time.monotonic()
                await run.clear()
                self._began_at = time.monotonic()
            pod, result = await run.result()
            await self._weigh(pod.addresses, result)
        except Unavailable as why:
            self._proves_nothing(str(why), may_forget=not isinstance(why, LastPodRemains))
        except Removed:
            pass
        self.state.ended(time.monotonic())
        self.label(False)

    async def _weigh(self, addresses: list[str], result: TrialResult) -> None:
        assert self.trial
        parts, state = self._parts, self.state
        if not result.left_the_node:
            # The peers' Nodes say whether their own trial pods are cut off too.
            await parts.peers.reread_if_possible()
        self._first_pod.has_started = True
        self._left_the_node = result.left_the_node, timestamp(time.time())
        state.pod_started(result, self._began_at, time.monotonic())
        self.publish()
        state.review(parts.probing.evaluate(), time.monotonic())
        before = set(state.probes.overruled)
        state.probes.weigh(
            TrialEvidence(self._began_at, addresses, result, self._targets), timestamp(time.time())
        )
        for probe in sorted(state.probes.overruled.keys() - before):
            parts.probing.record("probe", probe, "overruled")
        phase, message, reason = describe_result(result, self._targets, state.is_cut_off)
        self._report(phase, self.trial.cause, message, reason)

    def _proves_nothing(self, why: str, may_forget: bool = True) -> None:
        assert self.trial
        self._first_pod.trial_unavailable = True
        self.state.unavailable(self._began_at, time.monotonic(), may_forget)
        self._report("inconclusive", self.trial.cause, why, UNAVAILABLE)

    def _answer(self, request: str) -> None:
        """Accepts an operator's request for a trial.

        A trial that began before the request does not answer it, unless that trial's pod is still failing.
        """
        if self.state.sandbox and self.state.sandbox.fails and self.trial and self.trial.phase == "failed":
            self._request = request
        elif not self.state.sandbox:
            self._request, self.state.is_requested = request, True
            ready = self.state.circumstances.node_ready
            message = "waiting for a turn" if ready else "waiting for the Node to be Ready"
            self.trial = Trial("waiting", ASKED_FOR, message, timestamp(time.time()))

    def _report(self, phase: Phase, cause: str, message: str = "", reason: str = "") -> None:
        message = printable(self._without_secrets(message))
        self.trial = Trial(phase, printable(cause), message, timestamp(time.time()), reason)
        if phase != "running":
            self._parts.probing.record("trial", "trial", phase, reason, self.trial.message)

    def _without_secrets(self, text: str) -> str:
        """Removes secrets from a plugin's error, which comes from a pod's Event and not from a probe's
        result.
        """
        return text and self._parts.probing.plan().context.cni.secrets.strike(text)

    def _is_gated(self) -> bool:
        settings = self._parts.config.settings
        return uses_budget(self.node, settings) or bool(startup_keys_on(self.node, settings))

    def _sandbox_failure_has_lasted(self) -> bool:
        return (
            self._parts.probing.judgement.fails(Condition.CNI_PLUGIN) and self.state.sandbox_was == "outdated"
        )

    def _canary_view(self) -> CanaryView:
        return self._parts.cache.given(AgentHost.canary.key(), CanaryView("starting"))

    def _canary_state(self) -> CanaryState:
        if not self._parts.has_canary:
            return "off"
        phase = self._canary_view().phase
        if phase in ("starting", "reporting"):
            # While the canary has not yet reported, the previous state is kept, so that a restart of the
            # agent causes no writes.
            return self._canary_before if phase == "starting" and self._canary_before != "off" else phase
        return "silent" if self.pods.canaries or not self.pods.informer.in_sync else "absent"

    def _peer_canaries(self) -> tuple[Target, ...]:
        return targets_among(self._parts.peers.sample or (), self._parts.probing.findings.families)


class TrialLink:
    """Connects the trials to the rest of the agent, and starts them afresh when the Node is re-created."""

    def __init__(self, parts: AgentParts, machine: Machine) -> None:
        self._parts = parts
        self._trials: Trials | None = None
        self._replaced = Wakeup()
        self.loops: list[Callable[[], Coroutine[Any, Any, None]]] = [self._run, parts.pods.informer.run]
        if parts.options:
            parts.cache.put(AgentHost.has_trials.key(), True)
            self.loops.append(machine.watch_adds(self._notice_add).run)

    def routes(self) -> list[web.RouteDef]:
        return [web.get(TRIAL_ROUTE, self._give_orders)]

    def set_node(self, node: Json) -> None:
        if self._trials and self._trials.node["metadata"]["uid"] == node["metadata"]["uid"]:
            self._trials.set_node(node)
            self._trials.publish()
            self._parts.wakeup.set()
        else:
            self._trials = Trials(self._parts, node)
            self._replaced.set()

    def review(self, findings: Findings) -> Findings:
        return self._trials.review(findings) if self._trials else findings

    def status(self) -> Json:
        trials = self._trials
        overruled = trials.state.probes.overruled.values() if trials else ()
        return {
            "trial": msgspec.structs.asdict(trials.trial) if trials and trials.trial else None,
            "overruled": [{"probe": overruled.probe, "time": overruled.time} for overruled in overruled],
        }

    async def _run(self) -> None:
        await self._replaced.wait(None)
        while self._trials:
            async with asyncio.TaskGroup() as group:
                running = group.create_task(self._trials.run())
                await self._replaced.wait(None)
                running.cancel()

    def _notice_add(self, add: Add) -> None:
        if self._trials:
            self._trials.notice_add(add)

    async def _give_orders(self, request: web.Request) -> web.Response:
        targets = self._trials.orders_for(request.headers.get(UID_HEADER, "")) if self._trials else None
        if targets is None:
            return web.Response(status=403, text="not this node's trial pod\n")
        return web.Response(body=msgspec.json.encode(Orders(targets)), content_type="application/json")
