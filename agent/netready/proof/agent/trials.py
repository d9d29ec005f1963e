"""Runs one Node's trials when proof/trial/state.py needs them, and passes on their results."""

import asyncio
import math
import random
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from netready import names
from netready.engine.plan import Plan
from netready.host.cache import ReadCache
from netready.host.facts import HANGS_AFTER, Add
from netready.host.machine import Machine
from netready.host.view import AgentHost
from netready.kube import pacing
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.fleet_size import FleetSize
from netready.kube.leases import TrialLeases
from netready.kube.objects import Pod
from netready.model import POD_SANDBOX_FAILING, Findings, Json, condition_of
from netready.names import Condition
from netready.policy.budget import offered_slot, uses_budget
from netready.policy.conditions import Judgement
from netready.policy.node import (
    annotation_of,
    causes_on,
    decoded_annotation,
    has_trial_label,
    is_ready,
    ours_in,
)
from netready.policy.taints import startup_keys_on
from netready.profiles.reloading import ConfigFile
from netready.proof.agent.canary import CanaryLink
from netready.proof.agent.pods import FirstPod, OwnPods
from netready.proof.agent.trial_run import Stage, TrialRun
from netready.proof.agent.trial_survey import TrialSurvey
from netready.proof.reports import UNAVAILABLE, CanaryState, Phase, Proof, Trial
from netready.proof.surveys import TrialReport
from netready.proof.trial import findings as trial_findings
from netready.proof.trial.progress import Sandbox
from netready.proof.trial.state import (
    AS_A_CONTROL,
    ASKED_FOR,
    LONGEST_DELAY,
    SMALL_FLEET,
    Circumstances,
    TrialNeed,
    TrialState,
)
from netready.util.pacing import Wakeup
from netready.util.text import printable
from netready.util.timetext import parse_timestamp, timestamp

# A trial waits this long before it starts. One fault often fails several probes in a row, and a trial can
# overrule only the probes that failed before it began.
_SETTLE = 0.3
# An API server that has just started denies every request until it has read its roles. So a denial counts as
# a missing permission only once it has lasted this long.
_DENIAL_LASTS = 5.0
# A failure that starts a trial also adds the soft taint. The trial waits this many seconds so that the taint
# is written first.
_AFTER_THE_TAINT = 0.005
_BUSY_TICK, _STAYING_TICK, _IDLE_TICK = 1.0, 5.0, 60.0


@dataclass(frozen=True)
class TrialOptions:
    turns: int
    interval: float | None
    # `service` names the Service that selects the trial pods, and is empty if there is none.
    service: str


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
    canary: CanaryLink
    fleet: FleetSize
    probing: Prober
    pods: OwnPods
    wakeup: Wakeup
    submit: Callable[[str, bool], None]
    boot_id: str
    # `options` is None where trials are turned off. A start-up taint then waits for the canary alone.
    options: TrialOptions | None


class Trials:
    def __init__(self, parts: AgentParts, node: Json) -> None:
        self.node, self.pods, self._parts = node, parts.pods, parts
        options, now = parts.options, time.monotonic()
        same_boot = ours_in(node, "annotations").get(names.BOOT_ID_ANNOTATION) == parts.boot_id
        before = (decoded_annotation(node, names.PROOF_ANNOTATION, Proof) if same_boot else None) or Proof()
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
        self._first_pod = FirstPod(parts.pods, parts.canary.options.has_canary, bool(options))
        self._turns = TrialLeases(
            parts.api, node["metadata"]["name"], node["metadata"]["uid"], options.turns if options else 0
        )
        # The previous agent's trial pod is taken over, because a pod whose set-up has failed may be
        # impossible to remove.
        self._wants_pod = bool(options and same_boot and self.is_labelled)
        self._started_at = now
        self._run: TrialRun | None = None
        self._told: TrialReport | None = None
        self._measured_uid = ""
        # The start of the latest trial is also kept by the API server's clock, because the controller
        # compares it with other nodes' trials.
        self._server_time_at_start = 0.0
        self._holds_turn = False
        self._denied_since = math.inf
        self._last_debounce: object = None
        self._canary_before = before.canary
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
            state.another_pod_started(time.monotonic())
        self.publish()
        self._parts.wakeup.set()

    def review(self, findings: Findings) -> Findings:
        """Updates the trials' state, and adds to the findings the delays and times that damping needs."""
        self.state.review(findings, time.monotonic())
        self.publish()
        if (need := self._need()) and not self._wants_pod and need.due < time.monotonic() + _IDLE_TICK:
            asyncio.get_running_loop().call_later(_AFTER_THE_TAINT, self._parts.wakeup.set)
        delays = (
            self.state.delays(self._parts.config.settings.timing.fail_after) if self._parts.options else {}
        )
        return msgspec.structs.replace(findings, delays=delays, ran_at=findings.ran_at | self.state.ran_at())

    def publish(self) -> None:
        parts, state, now = self._parts, self.state, time.monotonic()
        canary = self._canary_state()
        self._first_pod.has_started |= bool(parts.canary.view.survey.works("from-node"))
        is_starting = bool(startup_keys_on(self.node, parts.config.settings))
        request = annotation_of(self.node, names.TRIAL_REQUEST_ANNOTATION)[:63]
        state.circumstances = Circumstances(
            node_ready=self.is_ready,
            awaits_kubelet=parts.probing.judgement.awaits_kubelet and not self.is_ready,
            is_gated=self._is_gated(),
            fleet_size=parts.fleet.nodes or 1,
            has_targets=bool(parts.canary.surroundings().peers),
            needs_control=parts.canary.blame.control_after > self._server_time_at_start,
            canary_awaits_address=any(pod.awaits_network for pod in self.pods.canaries),
            expects_targets=parts.canary.options.has_canary and now < self._started_at + LONGEST_DELAY,
            needs_first_pod=is_starting and self._first_pod.needs_trial(),
        )
        if request not in ("", self._request) and parts.options:
            self._answer(request)
        if parts.options:
            self._tell_the_controller()
        view = state.view(is_starting and self._first_pod.is_awaited(), now)
        error = self._without_secrets(view.sandbox_error)
        parts.cache.put(AgentHost.trial.key(), msgspec.structs.replace(view, sandbox_error=error))
        proof = Proof(
            canary,
            bool(parts.options),
            self.trial,
            self._request,
            tuple(state.probes.overruled.values()),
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
            # The previous agent may have held a trial Lease for this pod, so one is released when the trial
            # ends.
            self._holds_turn = True
            await self._try(Sandbox(has_failed=condition.get("reason") == POD_SANDBOX_FAILING))
        while True:
            need = await self._wait_for_lease()
            self._report("running", need.cause, "asking for a trial pod")
            await self._try(Sandbox())

    # The methods from here to measured() implement TrialOwner.

    @property
    def is_labelled(self) -> bool:
        return has_trial_label(self.node)

    @property
    def is_ready(self) -> bool:
        return is_ready(self.node)

    def label(self, wanted: bool) -> None:
        self._wants_pod = wanted
        self.publish()

    def progress(self, message: str) -> None:
        # Each report is a write to the Node, so progress is reported only for a trial that an operator asked
        # for.
        if self.trial and self.trial.cause == ASKED_FOR and self.trial.phase == "running":
            self._report("running", self.trial.cause, message)

    async def tick(self, seconds: float | None = None) -> None:
        self.publish()
        # A failed trial pod that only waits for a repair gives up its Lease, so that other nodes can run
        # trials.
        if self.trial and self.trial.phase == "failed":
            await self._give_up_turn()
        await self._parts.wakeup.wait(
            seconds or (_STAYING_TICK if self._sandbox_failure_has_lasted() else _BUSY_TICK)
        )
        self.publish()

    def survey_of(self, pod: Pod) -> TrialSurvey:
        parts = self._parts
        assert parts.options
        return TrialSurvey(
            pod, parts.canary, parts.api, parts.options.service, parts.fleet.nodes, parts.wakeup.set
        )

    def sandbox_fails(self) -> bool:
        assert self.trial
        assert self.state.sandbox
        self.state.sandbox_failed()
        if self.trial.phase != "failed":
            message = f"the trial pod gets no network: {self.state.sandbox.explanation}"
            self._report("failed", self.trial.cause, message, POD_SANDBOX_FAILING)
        if not self.state.keeps_failing_pod(time.monotonic()):
            return False
        if self.state.circumstances.fleet_size <= SMALL_FLEET or not self._sandbox_failure_has_lasted():
            return True
        is_published = condition_of(self.node, Condition.CNI_PLUGIN).get("status") == "False"
        return self._is_gated() or not is_published

    def sandbox_works(self) -> bool:
        assert self.trial
        assert self.state.sandbox
        self._first_pod.has_started = True
        is_cleared = self.state.sandbox_worked(not self.state.sandbox.was_troubled, time.monotonic())
        if not is_cleared:
            message = "the trial pod got a network, but pods here have been failing, so another is tried"
            self._report("inconclusive", self.trial.cause, message)
        return is_cleared

    def measured(self, found: TrialSurvey) -> bool:
        assert self.trial
        parts, state, survey, now = self._parts, self.state, found.survey(), time.monotonic()
        is_new, self._measured_uid = self._measured_uid != found.pod.metadata.uid, found.pod.metadata.uid
        fails = trial_findings.failing_alone(survey, parts.canary.view)
        # The controller asks healthy nodes for control trials to learn whether new pods fail everywhere. A
        # failed control trial therefore does not count against its own node.
        is_control = self.trial.cause == AS_A_CONTROL and not state.is_cut_off
        works, told = trial_findings.working_checks(survey), self._told
        goes_on = told and told.fails and fails and state.is_cut_off
        began_at = told.began_at if told and goes_on else self._server_time_at_start
        self._told = TrialReport(began_at, (), works, fails, is_control)
        state.measured(() if is_control else fails, works, is_new, now)
        self.publish()
        state.review(parts.probing.evaluate(), now)
        before = set(state.probes.overruled)
        state.probes.weigh(survey, state.pod_made_after, timestamp(time.time()))
        for probe in sorted(state.probes.overruled.keys() - before):
            parts.probing.record("probe", probe, "overruled")
        confirmed = [
            outcome.result
            for outcome in parts.probing.findings.outcomes
            if outcome.name in state.probes.confirmed
        ]
        phase, message, reason = trial_findings.describe(survey, confirmed, fails if state.is_cut_off else ())
        if is_new or phase != self.trial.phase:
            self._report(phase, self.trial.cause, message, reason)
        return state.is_cut_off and state.failing_pods > 1 and state.keeps_failing_pod(now)

    def _need(self) -> TrialNeed | None:
        return self.state.next_need(time.monotonic()) if self._parts.options else None

    async def _wait_for_lease(self) -> TrialNeed:
        since, pause, refusals, was_urgent = None, 0.0, 0, False
        while True:
            need, now = self._need(), time.monotonic()
            if need is None or need.due > now:
                since = None
                longest = _BUSY_TICK if self._first_pod_is_due() else _IDLE_TICK
                await self.tick(min(need.due - now if need else math.inf, longest))
                continue
            if since is None or (need.urgent and not was_urgent):
                since, pause, refusals = now, _SETTLE + self._parts.fleet.trial_jitter(), 0
                self._denied_since = math.inf
            was_urgent = need.urgent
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
            self._holds_turn = await self._turns.take(need.urgent)
            self._denied_since = math.inf
            return self._holds_turn
        except ApiError as error:
            is_denied, now = error.status in (403, 422), time.monotonic()
            self._denied_since = min(self._denied_since, now) if is_denied else math.inf
            if now >= self._denied_since + _DENIAL_LASTS:
                self._begin(Sandbox())
                self._report("running", need.cause)
                self._end(str(error))
            return False

    async def _give_up_turn(self) -> None:
        if self._holds_turn:
            self._holds_turn = False
            await self._turns.release()

    async def _try(self, sandbox: Sandbox) -> None:
        has_old_pod = self._wants_pod
        self._begin(sandbox, has_old_pod)
        self._run = TrialRun(self, sandbox)
        why_not = await self._run.run(Stage.LABELLING if has_old_pod else Stage.CLEARING)
        self._run = None
        self._end(why_not)
        await self._give_up_turn()

    def _begin(self, sandbox: Sandbox, has_old_pod: bool = False) -> None:
        self._server_time_at_start = round(self._parts.api.server_time(), 1)
        # This agent's estimate of the server's time may lag the controller's. The trial must not seem older
        # than the controller's request, or that request would start a second trial.
        self._server_time_at_start = max(self._server_time_at_start, self._parts.canary.blame.control_after)
        self.state.began(sandbox, time.monotonic(), has_old_pod)

    def _end(self, why_it_proves_nothing: str) -> None:
        assert self.trial
        if why_it_proves_nothing:
            self._first_pod.trial_unavailable = True
            self._report("inconclusive", self.trial.cause, why_it_proves_nothing, UNAVAILABLE)
        self.state.ended(time.monotonic(), bool(why_it_proves_nothing))
        self.label(False)

    def _tell_the_controller(self) -> None:
        canary, state, told = self._parts.canary, self.state, self._told
        if canary.blame.trial_excused:
            state.excuse(time.monotonic())
        if told and not told.is_control and state.is_excused:
            self._told = told = msgspec.structs.replace(told, fails=())
        survey = self._run.survey if self._run else None
        if survey and survey.wants_guests:
            addresses = tuple(survey.pod.addresses)
            told = msgspec.structs.replace(
                told or TrialReport(self._server_time_at_start), addresses=addresses
            )
        canary.report_trial(told)

    def _answer(self, request: str) -> None:
        """Accepts an operator's request for a trial.

        A trial that began before the request does not answer it, unless that trial's pod is still failing.
        """
        if self.state.sandbox and self.state.sandbox.fails and self.trial and self.trial.phase == "failed":
            self._request = request
        elif not self.state.sandbox:
            self._request, self.state.is_requested = request, True
            ready = self.state.circumstances.node_ready
            message = "it starts after a short pause" if ready else "it starts once the Node is Ready"
            self.trial = Trial("waiting", ASKED_FOR, message, timestamp(time.time()))

    def _report(self, phase: Phase, cause: str, message: str = "", reason: str = "") -> None:
        message = printable(self._without_secrets(message))
        self.trial = Trial(phase, printable(cause), message, timestamp(time.time()), reason)
        if phase != "running":
            self._parts.probing.record("trial", "trial", phase, reason, self.trial.message)

    def _without_secrets(self, text: str) -> str:
        """Removes secrets from a plugin's error, which comes from an Event and so bypasses the engine."""
        return text and self._parts.probing.plan().context.cni.secrets.strike(text)

    def _is_gated(self) -> bool:
        settings = self._parts.config.settings
        return uses_budget(self.node, settings) or bool(startup_keys_on(self.node, settings))

    def _sandbox_failure_has_lasted(self) -> bool:
        return (
            self._parts.probing.judgement.fails(Condition.CNI_PLUGIN) and self.state.sandbox_was == "outdated"
        )

    def _canary_state(self) -> CanaryState:
        canary = self._parts.canary
        if not canary.options.has_canary:
            return "off"
        # While the canary has not yet answered, the previous state is kept, so that a restart of the agent
        # causes no writes.
        if canary.view.phase != "starting" or self._canary_before == "off":
            self._canary_before = canary.view.phase
        return self._canary_before


class TrialLink:
    """Connects the trials to the rest of the agent, and starts them afresh when the Node is re-created."""

    def __init__(self, parts: AgentParts, machine: Machine) -> None:
        self._parts = parts
        self._trials: Trials | None = None
        self._replaced = Wakeup()
        parts.pods.subscribe(parts.wakeup.set)
        parts.canary.on_change = parts.wakeup.set
        self.loops: list[Callable[[], Coroutine[Any, Any, None]]] = [self._run]
        if parts.options:
            parts.cache.put(AgentHost.has_trials.key(), True)
            self.loops += machine.add_watches(self._notice_add)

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
