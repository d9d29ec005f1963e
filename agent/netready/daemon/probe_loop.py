"""Runs the probes whenever the host has changed, and turns their results into the Node's conditions."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Callable

from msgspec.structs import replace

from netready.engine.plan import Plan
from netready.engine.runner import Engine
from netready.host.facts import MOUNT_STALE
from netready.host.machine import Machine
from netready.model import Findings, Grade, Json, Outcome, unknown
from netready.policy import conditions, resuming
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.node import is_not_ready
from netready.probes.cni.visibility import CNI_NOT_MOUNTED
from netready.profiles.plugins import Plugins
from netready.profiles.reloading import ConfigFile
from netready.util.pacing import Bucket, Wakeup
from netready.util.timetext import timestamp

log = logging.getLogger(__name__)

# During a storm of host events, probing may use 0.2 s of CPU time at once, and then 2% of a core.
_CPU_BURST, _CPU_SHARE = 0.2, 0.02
_LONGEST_PAUSE = 0.5
# The first verdict waits up to _WAIT_FOR_NODE seconds for the Node object, and from then up to _SETTLE
# seconds for slow reads.
_SETTLE, _WAIT_FOR_NODE = 1.0, 2.0
# The deletion of a mounted directory sends no event, so the mounts are polled while a probe fails.
_MOUNT_CHECK, _STALE_EXIT_AFTER = 1.0, 3.0
_LONGEST_SLEEP = 30.0
# Freed memory is returned to the operating system at every tenth resync.
_TRIM_EVERY = 10
# A new failure starts a trial pod, which makes the probes run again. The probing loop first pauses for this
# many seconds, so that the soft taint is written before that work.
_PAUSE_FOR_SOFT_TAINT = 0.005
MOST_REASONS = 64


class Tally:
    """Holds what the agent has counted since it started, for its metrics."""

    def __init__(self) -> None:
        # `transitions` counts changes by the name of the condition, taint or probe that changed, or "trial".
        self.transitions: Counter[str] = Counter()
        # `trials` counts how often a trial has entered each phase.
        self.trials: Counter[str] = Counter()
        self._reasons: set[str] = set()

    def count(self, kind: str, name: str, to: str) -> None:
        self.transitions[name] += 1
        if kind == "trial":
            self.trials[to] += 1

    def reason_label(self, reason: str) -> str:
        """Limits the number of Prometheus series, since a vendor's probe may invent reasons without end."""
        if len(self._reasons) < MOST_REASONS:
            self._reasons.add(reason)
        return reason if reason in self._reasons else "Other"


class StaleMount(Exception):
    """A mounted directory was replaced on the host. The agent must restart to see the new one."""


class ProbeLoop:
    def __init__(
        self, machine: Machine, plugins: Plugins, engine: Engine, config: ConfigFile, wakeup: Wakeup
    ) -> None:
        self.findings = Findings()
        self.judgement = Judgement()
        self.transitions: deque[Json] = deque(maxlen=100)
        self.tally = Tally()
        self.time_to_ready: float | None = None
        self.ran_at = time.monotonic()
        self.on_verdict: Callable[[], None] = lambda: None
        # If trials are on, `review` amends the probes' results by what the trial pods have shown, before the
        # conditions are worked out.
        self.review: Callable[[Findings], Findings] = lambda findings: findings
        self._machine = machine
        self._plugins = plugins
        self._engine = engine
        self._config = config
        self._wakeup = wakeup
        self._cpu = Bucket(_CPU_BURST, _CPU_SHARE)
        self._resynced_at, self._resyncs = time.monotonic(), 0
        self._quiet_until = time.monotonic() + _WAIT_FOR_NODE
        self._has_node = False
        self._mount_warning = ""
        self._stale_since: float | None = None
        # `_ready_at` is when the kubelet first made a new Node Ready. It is cleared once the failing probes
        # have run again since then.
        self._ready_at: float | None = None

    def resume(self, node: Json, boot_id: str) -> None:
        """Resets the loop for a newly seen Node, and takes up the state recorded on that Node."""
        now = Now(time.monotonic(), time.time())
        settings = self._config.whole.for_labels(node["metadata"].get("labels") or {})
        self.judgement = resuming.resume(node, boot_id, settings, now)
        self._ready_at = None
        self._engine.start_afresh()
        self._has_node, self._quiet_until = True, time.monotonic() + _SETTLE
        self._wakeup.set()

    def notice_node(self, node: Json) -> None:
        if is_not_ready(node):
            self._ready_at = None
        elif self.judgement.awaits_kubelet and self._ready_at is None:
            self._ready_at = time.monotonic()
            self._wakeup.set()

    async def run(self) -> None:
        while True:
            started, was_suspect = time.process_time(), self.judgement.suspect
            self._run_probes()
            pause = min(self._cpu.spend(time.process_time() - started), _LONGEST_PAUSE)
            if self.judgement.suspect and not was_suspect:
                pause = max(pause, _PAUSE_FOR_SOFT_TAINT)
            if pause:
                await asyncio.sleep(pause)
            await self._wakeup.wait(self._sleep())

    def wake(self) -> None:
        self._wakeup.set()

    def evaluate(self) -> Findings:
        """Returns what the probes say now, without waiting for the loop's next run."""
        return self._engine.evaluate()

    def plan(self) -> Plan:
        return self._engine.plan()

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
            self._machine.resync()
            if self._resyncs % _TRIM_EVERY == 0:
                self._machine.return_free_memory()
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
        self.findings = findings
        if now >= self._quiet_until or (self._has_node and not self._machine.cache.waiting):
            self._quiet_until = 0
            self._judge(Now(now, time.time()))
        self._watch_for_stale_mounts(now)

    def _judge(self, now: Now) -> None:
        before = self.judgement
        if self._ready_at is not None and self._has_looked_again(self._ready_at, now):
            before, self._ready_at = conditions.turned_ready(before, conditions.Joining(now.steady)), None
        findings = self.review(replace(self.findings, ran_at=self._engine.run_times(self.findings)))
        self.judgement = conditions.judge(before, findings, self._config.settings, now)
        for probe, after in self.judgement.reruns.items():
            self._engine.rerun(probe, after)
        for name, verdict in self.judgement.verdicts.items():
            if verdict.status != before.status(name):
                self.record("condition", name, verdict.status, verdict.reason, verdict.message)
        self._warn_if_cni_not_mounted()
        self.on_verdict()
        if self.judgement.fit and self.time_to_ready is None:
            self.time_to_ready = self._machine.process_age()

    def _has_looked_again(self, ready_at: float, now: Now) -> bool:
        """Reruns the failing probes that last ran before the Node turned Ready, and says whether they are
        done.

        The kubelet may notice a new CNI before a slow probe does, and an outdated failure must not taint.
        """
        outdated = [name for name, at in self._engine.run_times(self.findings).items() if at < ready_at]
        for probe in outdated:
            self._engine.rerun(probe, ready_at)
        return not (outdated or self._machine.cache.waiting) or now.steady >= ready_at + _SETTLE

    def _warn_if_cni_not_mounted(self) -> None:
        """Logs a warning if the CNI's directories are not mounted, even when no condition changes.

        The warning waits for the Node, because the Node's labels show which preset to recommend.
        """
        results = (outcome.result for outcome in self.findings.outcomes if self._has_node)
        message = next((result.message for result in results if result.reason == CNI_NOT_MOUNTED.code), "")
        if message and message != self._mount_warning:
            log.warning("%s", message)
        self._mount_warning = message

    def _should_poll_mounts(self) -> bool:
        return self._machine.confined and any(
            outcome.result.grade in (Grade.FAIL, Grade.UNKNOWN) for outcome in self.findings.outcomes
        )

    def _watch_for_stale_mounts(self, now: float) -> None:
        stale = self._machine.cache.failures(MOUNT_STALE)
        self._stale_since = (self._stale_since or now) if stale else None
        if self._stale_since and now >= self._stale_since + _STALE_EXIT_AFTER:
            raise StaleMount(stale[0])

    def _sleep(self) -> float:
        now = time.monotonic()
        times = [self._resynced_at + self._config.settings.timing.resync, now + _LONGEST_SLEEP]
        times += filter(None, (self._quiet_until or self.judgement.due,))
        if self._ready_at is not None:
            times.append(max(self._ready_at + _SETTLE, self._quiet_until))
        if self._should_poll_mounts() or self._stale_since:
            times.append(now + _MOUNT_CHECK)
        return min(times) - now


def _failure_as_unknown(outcome: Outcome) -> Outcome:
    """Turns a failure into an unknown result.

    While the operator's config is invalid, the agent cannot know whether the probe is meant to count.
    """
    if outcome.result.grade is not Grade.FAIL:
        return outcome
    return replace(
        outcome, result=unknown("InvalidConfig", f"the agent's config is invalid; {outcome.result.message}")
    )
