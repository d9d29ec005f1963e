"""The probing loop: it runs the probes whenever the host has changed, and keeps the damped conditions."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from netready.daemon import lean
from netready.daemon.tally import Tally
from netready.engine.plan import Plan
from netready.engine.runner import Engine
from netready.host.facts import MOUNT_STALE
from netready.host.live import process_age
from netready.host.machine import Machine
from netready.model import NO_EVIDENCE, Findings, Grade, Json, Outcome, unknown
from netready.policy import conditions, joining, resuming
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.probes.cni.visibility import CNI_NOT_MOUNTED
from netready.profiles.plugins import Plugins
from netready.profiles.reloading import ConfigFile
from netready.profiles.settings import Settings
from netready.util.pacing import Alarm, Bucket
from netready.util.timetext import timestamp

log = logging.getLogger(__name__)

# In a storm of events, probing takes at most this share of a core after a short burst.
_CPU_BURST, _CPU_SHARE, _LONGEST_REST = 0.2, 0.02, 0.5
# How long a first verdict waits for slow reads, and for the Node, before it is given without them.
_SETTLE, _WAIT_FOR_NODE = 1.0, 2.0
# The deletion of a mounted directory sends no event, so the mounts are polled while a probe fails.
_MOUNT_CHECK, _STALE_EXIT_AFTER = 1.0, 3.0
_LONGEST_SLEEP, _ASKING = 30.0, 0.02
# A file can change and keep its times, as through a mapping. So one resync in this many reads them all.
_THOROUGH_EVERY = 10
# A new failure wakes the loop again by way of the trials. The soft taint is to be sent first.
_FOR_THE_TAINT = 0.005


class StaleMount(Exception):
    """A mounted directory was replaced on the host. The agent must restart to see the new one."""


class ProbeLoop:
    def __init__(
        self, machine: Machine, plugins: Plugins, engine: Engine, config: ConfigFile, alarm: Alarm
    ) -> None:
        self.findings = Findings()
        self.judgement = Judgement()
        self.transitions: deque[Json] = deque(maxlen=100)
        self.tally = Tally()
        self.time_to_ready: float | None = None
        self.ran_at = time.monotonic()
        self.on_verdict: Callable[[], None] = lambda: None
        # Given the findings before they are judged. It adds what trials have to say of them.
        self.review: Callable[[Findings], Findings] = lambda findings: findings
        self._machine = machine
        self._plugins = plugins
        self._engine = engine
        self._config = config
        self._alarm = alarm
        self._cpu = Bucket(_CPU_BURST, _CPU_SHARE)
        self._resynced_at, self._resyncs = time.monotonic(), 0
        self._quiet_until = time.monotonic() + _WAIT_FOR_NODE
        self._has_node = self._owes_a_judgement = False
        self._blindness = ""
        self._judged: tuple[Findings, Settings] | None = None
        self._stale_since: float | None = None
        # When a new node was heard to be Ready, until the probes have looked again.
        self._ready_at: float | None = None

    def resume(self, node: Json, boot_id: str) -> None:
        """Starts over for a Node seen for the first time."""
        now = Now(time.monotonic(), time.time())
        settings = self._config.whole.for_labels(node["metadata"].get("labels") or {})
        self.judgement = resuming.resume(node, boot_id, settings, now)
        self._judged = self._ready_at = None
        self._engine.start_afresh()
        self._has_node, self._quiet_until = True, time.monotonic() + _SETTLE
        self._alarm.ring()

    def notice_node(self, node: Json) -> None:
        if joining.is_not_ready(node):
            self._ready_at = None
        elif self.judgement.awaits_kubelet and self._ready_at is None:
            self._ready_at = time.monotonic()
            self._alarm.ring()

    async def run(self) -> None:
        while True:
            started, was_suspect = time.process_time(), self.judgement.suspect
            self._run_probes()
            rest = min(self._cpu.spend(time.process_time() - started), _LONGEST_REST)
            if self.judgement.suspect and not was_suspect:
                rest = max(rest, _FOR_THE_TAINT)
            if rest:
                await asyncio.sleep(rest)
            await self._alarm.wait(self._sleep())

    def wake(self) -> None:
        self._alarm.ring()

    def evaluate(self) -> Findings:
        """What the probes say now, ahead of the loop's next run."""
        return self._engine.evaluate()

    def plan(self) -> Plan:
        return self._engine.plan()

    def unjudged_peers(self) -> list[str] | None:
        """The peers that a probe with an open fault cannot judge. None while no fault is open."""
        open_faults = {cause.probe for cause in self.judgement.causes}
        results = [one.result for one in self.findings.outcomes if one.name in open_faults]
        waiting = [result for result in results if result.reason == NO_EVIDENCE]
        return (
            [name for result in waiting for name in result.evidence.get("passedOver", ())]
            if results
            else None
        )

    def record(self, kind: str, name: str, to: str, reason: str = "", message: str = "") -> None:
        entry = {"kind": kind, "name": name, "to": to, "reason": reason, "detail": message}
        self.tally.count(kind, name, to)
        self.transitions.append({"time": timestamp(time.time())} | entry)
        line = {"condition": f"condition {name} is {to}", "trial": f"trial {to}"}.get(
            kind, f"{kind} {name} {to}"
        )
        if reason:
            line += f" ({reason})"
        if message:
            line += f": {message}"
        log.log(
            logging.WARNING if to in ("False", "added", "held back", "failed") else logging.INFO,
            "%s",
            line,
            extra={"fields": entry},
        )

    def _run_probes(self) -> None:
        now = self.ran_at = time.monotonic()
        due = self.judgement.due
        # Read everything again before a condition changes, since not every repair sends an event.
        is_due = (due is not None and now >= due) or self._ready_at is not None
        if is_due or now >= self._resynced_at + self._config.settings.timing.resync:
            self._resynced_at = now
            self._resyncs += 1
            is_routine = self._resyncs % _THOROUGH_EVERY
            self._machine.resync(thorough=is_due or not (is_routine and self.judgement.fit))
            if not is_routine:
                lean.return_free_memory()
        else:
            if self._should_poll_mounts():
                self._machine.check_mounts()
            self._machine.cache.refresh()
        findings = self._engine.evaluate()
        self._plugins.keep_only(self._config.settings.probes.plugins)
        if self._config.problem:
            findings = replace(findings, problems=(self._config.problem, *findings.problems))
        if self._config.missing:
            findings = replace(findings, outcomes=tuple(map(_failure_as_unknown, findings.outcomes)))
        for problem in findings.problems:
            if problem not in self.findings.problems:
                log.error("%s", problem.message)
        # A probe has just asked something, as when it reads lost peers again. Let that request go out first.
        is_asking = _grades(findings) == _grades(self.findings) and self._machine.cache.waiting
        is_asking &= not self._quiet_until
        self.findings, self._owes_a_judgement = findings, is_asking and not self._owes_a_judgement
        if self._owes_a_judgement:
            return
        if now >= self._quiet_until or (self._has_node and not self._machine.cache.waiting):
            self._quiet_until = 0
            self._judge(Now(now, time.time()))
        self._watch_for_stale_mounts(now)

    def _judge(self, now: Now) -> None:
        before = self.judgement
        if self._ready_at is not None and self._has_looked_again(self._ready_at, now):
            before, self._ready_at = conditions.turned_ready(before, joining.Joining(now.steady)), None
        findings = self.review(replace(self.findings, ran_at=self._engine.run_times(self.findings)))
        settings, last, self._judged = self._config.settings, self._judged, (findings, self._config.settings)
        # Most runs find a healthy node as they left it.
        if not (before.fit and before.due is None and last == self._judged):
            self.judgement = conditions.judge(before, findings, settings, now)
        for probe, after in self.judgement.reruns.items():
            self._engine.rerun(probe, after)
        for name, verdict in self.judgement.verdicts.items():
            if verdict.status != before.status(name):
                self.record("condition", name, verdict.status, verdict.reason, verdict.message)
        self._warn_if_blind()
        self.on_verdict()
        if self.judgement.fit and self.time_to_ready is None:
            self.time_to_ready = process_age()

    def _has_looked_again(self, ready_at: float, now: Now) -> bool:
        """The kubelet may see the CNI before a slow probe does, so an older failure is checked first."""
        outdated = [name for name, at in self._engine.run_times(self.findings).items() if at < ready_at]
        for probe in outdated:
            self._engine.rerun(probe, ready_at)
        return not (outdated or self._machine.cache.waiting) or now.steady >= ready_at + _SETTLE

    def _warn_if_blind(self) -> None:
        """Also after a restart, when the condition does not change. The Node says which preset fits."""
        results = (outcome.result for outcome in self.findings.outcomes if self._has_node)
        message = next((one.message for one in results if one.reason == CNI_NOT_MOUNTED.code), "")
        if message and message != self._blindness:
            log.warning("%s", message)
        self._blindness = message

    def _should_poll_mounts(self) -> bool:
        return self._machine.confined and any(
            o.result.grade in (Grade.FAIL, Grade.UNKNOWN) for o in self.findings.outcomes
        )

    def _watch_for_stale_mounts(self, now: float) -> None:
        stale = self._machine.cache.failures(MOUNT_STALE)
        self._stale_since = (self._stale_since or now) if stale else None
        if self._stale_since and now >= self._stale_since + _STALE_EXIT_AFTER:
            raise StaleMount(stale[0])

    def _sleep(self) -> float:
        if self._owes_a_judgement:
            return _ASKING
        now = time.monotonic()
        times = [self._resynced_at + self._config.settings.timing.resync, now + _LONGEST_SLEEP]
        times += filter(None, (self._quiet_until or self.judgement.due,))
        if self._ready_at is not None:
            times.append(max(self._ready_at + _SETTLE, self._quiet_until))
        if self._should_poll_mounts() or self._stale_since:
            times.append(now + _MOUNT_CHECK)
        return min(times) - now


def _grades(findings: Findings) -> list[Grade]:
    return [one.result.grade for one in findings.outcomes]


def _failure_as_unknown(outcome: Outcome) -> Outcome:
    """Without the operator's config we cannot know whether this probe is meant to count."""
    if outcome.result.grade is not Grade.FAIL:
        return outcome
    return replace(
        outcome, result=unknown("InvalidConfig", f"the agent's config is invalid; {outcome.result.message}")
    )
