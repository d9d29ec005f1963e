"""Remembers what one Node's trials have shown, and decides when the next trial is due.

    why a trial is needed                        how long after the last trial ended
    a request, a first pod, a new failure        20 s, so that waiting pods get a freed address first
    a pod that got no network                    20 s; a minute or more if the node is no longer suspect
    a failed trial whose pod is gone             20 s the first time, then a minute or more
    a warning that may be a fault                20 s, and only one trial for as long as the warning lasts
    a failure that the last trial did not clear  a minute, doubling up to 15
    the operator's interval                      that interval

After five trials in ten minutes, none follows within a minute.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from netready import names
from netready.model import NEW_POD_CUT_OFF, NO_EVIDENCE, Findings, Grade
from netready.policy.damping import LIVENESS_FACTOR
from netready.proof.reports import NOBODY_REACHED, Overruled, Phase, TrialResult, TrialView
from netready.proof.trial.overruling import ProbesOnTrial
from netready.proof.trial.progress import Sandbox
from netready.util.text import listed

LONGEST_DELAY = 60.0
ASKED_FOR = "asked for"
_SHORT_PAUSE, _LONG_PAUSE, _LONGEST_PAUSE = 20.0, 60.0, 900.0
_BUSY_TRIALS, _BUSY_WINDOW = 5, 600.0
# A warning must last this long to start a trial, because most warnings about a peer that has just joined end
# sooner.
_WARNING_DEBOUNCE = 5.0
# The pause before a repeated trial is the number of nodes divided by this figure, in seconds. Repeats in a
# large fleet then do not use up all the trial Leases.
_NODES_PER_PAUSE_SECOND = 8
_CUT_OFF_OUTDATED_AFTER = 150.0
_GIVE_UP_AFTER = 300.0
_LONGEST_SUSPICION = 120.0
_REMEMBERED_FOR = 600.0
# The kubelet's Event about a failed ADD is at most this much later than the ADD's trace on the host.
_EVENT_LAG = 10.0


class TrialNeed(NamedTuple):
    due: float
    cause: str
    # A trial is urgent if a taint depends on its result. Other trials leave half of the fleet's trial Leases
    # free.
    urgent: bool


@dataclass
class Circumstances:
    """The current facts about the node and the fleet that decide when a trial runs."""

    node_ready: bool = False
    is_gated: bool = False
    fleet_size: int = 1
    # `has_targets` is true if some peer has a canary that a trial pod can test. `expects_targets` is true if
    # the agent has only just started, and may still find such a canary.
    has_targets: bool = False
    expects_targets: bool = False
    needs_first_pod: bool = False


class TrialState:
    def __init__(
        self,
        overruled: Collection[Overruled],
        open_faults: set[str],
        interval: float | None,
        first_due: float,
    ) -> None:
        """Starts from the overruled failures and open faults that the previous agent left on the Node."""
        self.circumstances = Circumstances()
        self.probes = ProbesOnTrial(overruled)
        self.adds = FailedAdds()
        self.is_requested = False
        # This follows the kubelet's attempts to give the trial pod a network. It is None between trials.
        self.sandbox: Sandbox | None = None
        self.sandbox_was: Literal["untried", "works", "outdated"] = (
            "outdated" if names.SANDBOX_PROBE in open_faults else "untried"
        )
        self._cut_off: TrialResult | Literal["outdated"] | None = (
            "outdated" if names.NEW_POD_PROBE in open_faults else None
        )
        self._cut_off_at = -math.inf
        self.is_cut_off = bool(self._cut_off)
        # This counts the trials in a row whose pod got a network but could not reach beyond its node.
        self._cut_offs = 0
        # This is true if this agent saw the sandbox fail, and did not just inherit the failure from the
        # previous agent.
        self._saw_sandbox_fail = False
        self._unavailable_since: float | None = None
        self._interval, self._first_due = interval, first_due
        self._ends: list[float] = []

    def review(self, findings: Findings, now: float) -> None:
        self.probes.review(findings, now)
        if self.sandbox:
            failing = (outcome for outcome in findings.outcomes if outcome.result.grade is Grade.FAIL)
            waits = [outcome.fail_after or 0.0 for outcome in failing if outcome.liveness]
            self.sandbox.daemon_was_away |= bool(waits)
            self.sandbox.daemon_needs = max([self.sandbox.daemon_needs, *waits])
        new_pod = next(
            (outcome.result for outcome in findings.outcomes if outcome.name == names.NEW_POD_PROBE), None
        )
        self.is_cut_off = new_pod is not None and (
            new_pod.grade is Grade.FAIL or (self.is_cut_off and new_pod.reason == NO_EVIDENCE)
        )
        if not self.is_cut_off:
            self._cut_off, self._cut_offs = None, 0
        elif now >= self._cut_off_at + _CUT_OFF_OUTDATED_AFTER:
            self._cut_off = "outdated"

    def view(self, awaits_pod: bool, now: float) -> TrialView:
        sandbox = self.sandbox
        fails = sandbox is not None and sandbox.fails
        # The trial pod's first failure adds the soft taint, even while other pods' failures are ignored.
        suspect = self.adds.is_suspect(now) or bool(sandbox and sandbox.error)
        return TrialView(
            add_failure=""
            if fails
            else self.adds.message(now) or ("the trial pod got no network" if suspect else ""),
            add_excused=not suspect,
            sandbox="fails" if fails else self.sandbox_was,
            sandbox_error=sandbox.explanation if sandbox and fails else "",
            cut_off=self._cut_off,
            awaits_pod=awaits_pod,
            overruled=tuple(self.probes.overruled.values()),
        )

    def delays(self, fail_after: float) -> dict[str, float]:
        """Returns, by probe, how much longer its failure must last before a condition turns False."""
        circumstances = self.circumstances
        has_peers = circumstances.has_targets or circumstances.expects_targets
        delays = {
            name: LONGEST_DELAY
            for name, episode in self.probes.failing.items()
            if circumstances.node_ready and not episode.trials
            if has_peers or episode.outcome.overruled_by != "peers"
        }
        if self.sandbox and self.sandbox.daemon_was_away:
            delays[names.SANDBOX_PROBE] = (
                max(fail_after * LIVENESS_FACTOR, self.sandbox.daemon_needs) - fail_after
            )
        return delays

    def ran_at(self) -> dict[str, float]:
        """Returns, for each of the two trial probes, when its failure was last seen.

        A condition turns False only after a failure has been seen a second time.
        """
        failing_at = self.sandbox.failing_at if self.sandbox else -math.inf
        # A second trial pod must be cut off to confirm the failure. The first pod never counts as that
        # confirmation, however late its result arrives.
        cut_off_at = self._cut_off_at if self._cut_offs > 1 else -math.inf
        return {names.SANDBOX_PROBE: failing_at, names.NEW_POD_PROBE: cut_off_at}

    def next_need(self, now: float) -> TrialNeed | None:
        """Returns the next trial to run: the most urgent of those due, or else the first to fall due."""
        needs = self._needs(now) if self.circumstances.node_ready else ()
        return min(needs, key=lambda need: (max(need.due, now), not need.urgent), default=None)

    def _needs(self, now: float) -> Iterator[TrialNeed]:
        circumstances, ended_at = self.circumstances, max(self._ends, default=-math.inf)
        is_busy = sum(now < at + _BUSY_WINDOW for at in self._ends) >= _BUSY_TRIALS
        soon = ended_at + (_LONG_PAUSE if is_busy else _SHORT_PAUSE)
        later = ended_at + min(
            _BUSY_WINDOW, max(_LONG_PAUSE, circumstances.fleet_size / _NODES_PER_PAUSE_SECOND)
        )
        is_suspect = self.adds.is_suspect(now)
        was_unavailable = self._unavailable_since is not None
        sandbox_is_new = not (self._saw_sandbox_fail or was_unavailable)
        cut_off_is_new = self._cut_offs <= 1 and not was_unavailable
        failed = "the last trial failed"
        causes = [
            (self.is_requested, TrialNeed(ended_at + _SHORT_PAUSE, ASKED_FOR, True)),
            (circumstances.needs_first_pod, TrialNeed(soon, "the node is starting", True)),
            (self.adds.untried, TrialNeed(soon if is_suspect else later, "a pod got no network", is_suspect)),
            (
                self.sandbox_was == "outdated",
                TrialNeed(soon if sandbox_is_new else later, failed, sandbox_is_new),
            ),
            (self.is_cut_off, TrialNeed(soon if cut_off_is_new else later, failed, cut_off_is_new)),
            (self.is_cut_off and circumstances.is_gated, TrialNeed(ended_at + _LONG_PAUSE, failed, True)),
        ]
        yield from (need for applies, need in causes if applies)
        for name, episode in self.probes.failing.items():
            if circumstances.has_targets or episode.outcome.overruled_by != "peers":
                pause = min(_LONGEST_PAUSE, _LONG_PAUSE * 2 ** min(episode.trials - 1, 10))
                yield TrialNeed(
                    ended_at + pause if episode.trials else soon, f"{name} fails", not episode.trials
                )
        for name, since in self.probes.untried_warnings():
            yield TrialNeed(max(soon, since + _WARNING_DEBOUNCE), f"{name} warns", False)
        if self._interval:
            yield TrialNeed(max(self._first_due, ended_at + self._interval), "the interval has passed", False)

    def began(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox

    def add_failed(self, message: str, now: float) -> None:
        self.adds.failed(message, now)
        if self.sandbox:
            self.sandbox.adds_work = False

    def sandbox_failed(self, began_at: float) -> None:
        """Records that the trial pod gets no network. The pod may stay, so the trial has not ended."""
        self.sandbox_was, self._unavailable_since, self._saw_sandbox_fail = "outdated", None, True
        self.probes.tried(began_at)

    def pod_started(self, result: TrialResult, began_at: float, now: float) -> None:
        self._cut_offs += 1
        self.sandbox_was, self._unavailable_since = "works", None
        self._cut_off, self._cut_off_at = None if result.left_the_node else result, now
        self.probes.tried(began_at)

    def another_pod_started(self) -> None:
        if self.sandbox:
            self.sandbox.start_over()
            self.sandbox.adds_work = True
        if self.sandbox_was == "outdated":
            self.sandbox_was = "works"

    def unavailable(self, began_at: float, now: float, may_forget: bool) -> None:
        """Records that a trial pod could not be run.

        If `may_forget` is set and that has been so for five minutes, the failures of earlier trials are
        forgotten.
        """
        self._unavailable_since = self._unavailable_since or now
        if may_forget and now >= self._unavailable_since + _GIVE_UP_AFTER:
            self.sandbox_was, self._cut_off = "untried", None
        self.probes.tried(began_at)

    def ended(self, now: float) -> None:
        self.sandbox, self.is_requested = None, False
        self.adds.tried(now)
        self._ends = [*self._ends[-_BUSY_TRIALS:], now]


class FailedAdds:
    """Tracks pods on this node that got no network, which may be those pods' own fault.

        a pod fails                                 the node is suspect, and a trial is needed
        a trial ends, or two minutes pass           the node is no longer suspect
        another pod fails after that                a trial is needed, but the node is not suspect
        no pod has failed for ten minutes           the failures are forgotten

    A tenant who makes bad pods all day therefore makes the node suspect only once, and briefly.
    """

    def __init__(self) -> None:
        self._message = ""
        self._failed_at = self._tried_at = self._suspect_until = -math.inf

    def failed(self, message: str, now: float) -> None:
        if not self.message(now):
            self._suspect_until = now + _LONGEST_SUSPICION
        self._message, self._failed_at = message, now

    def tried(self, now: float) -> None:
        """Records the end of a trial, after which the node is no longer suspect.

        No failure up to now needs another trial, including those of the trial pod itself.
        """
        self._tried_at, self._suspect_until = now, -math.inf

    def covers(self, failed_at: float) -> bool:
        """Whether a failure at that time has been seen on the host already, or a trial has followed it."""
        return failed_at <= max(self._failed_at + _EVENT_LAG, self._tried_at)

    @property
    def untried(self) -> bool:
        return self._failed_at > self._tried_at

    def is_suspect(self, now: float) -> bool:
        return now < self._suspect_until

    def message(self, now: float) -> str:
        return self._message if now < self._failed_at + _REMEMBERED_FOR else ""


def describe_result(
    result: TrialResult, peers: Mapping[str, str], is_cut_off: bool
) -> tuple[Phase, str, str]:
    """Returns the trial's phase, message and reason. `peers` maps each target address to its node."""
    whole = {peer.address for peer in result.peers if peer.small and peer.large}
    small = {peer.address for peer in result.peers if peer.small}
    outcomes = {"its node": result.node}
    if result.service is not None:
        outcomes["a Service"] = result.service
    for address, name in peers.items():
        label = f"{name} at full size" if address in small - whole else name
        outcomes[label] = outcomes.get(label, True) and address in whole
    reached, missed = ([name for name in outcomes if outcomes[name] is wanted] for wanted in (True, False))
    message = f"the trial pod got a network, and reached {listed(reached) or 'nobody'}"
    if reached and missed:
        message += f", but not {listed(missed)}"
    if is_cut_off:
        return "failed", message, NEW_POD_CUT_OFF
    if not missed:
        return "passed", message, ""
    return "inconclusive", message, "" if result.left_the_node else NOBODY_REACHED
