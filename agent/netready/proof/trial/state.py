"""Remembers what one Node's trials have shown, and decides when the next trial is due.

    why a trial is needed                        how long after the last trial ended
    a fresh pod must bear out the last one       at once
    a request, a first pod, a new failure        20 s, so that waiting pods get a freed address first
    the controller wants a control trial         20 s
    a pod that got no network                    20 s; a minute or more if the node is no longer suspect
    a failed trial whose pod is gone             a minute or more, or 20 s after a sign of repair
    a warning that may be a fault                20 s, and only one trial for as long as the warning lasts
    a failure that the last trial did not clear  a minute, doubling up to 15
    the operator's interval                      that interval

After five trials in ten minutes, the 20 s become a minute, except for a request and after a sign of repair.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from netready import names
from netready.model import NO_EVIDENCE, Findings, Grade
from netready.policy.damping import LIVENESS_FACTOR
from netready.proof.reports import Overruled, TrialView
from netready.proof.surveys import Check, Checks
from netready.proof.trial.adds import FailedAdds
from netready.proof.trial.overruling import ProbesOnTrial
from netready.proof.trial.progress import Sandbox

LONGEST_DELAY = 60.0
ASKED_FOR, AS_A_CONTROL = "asked for", "a trial has failed on another node"
# In a fleet up to this size, a failing node always has a trial pod. In a larger fleet only a gated node has.
SMALL_FLEET = 100
_SHORT_PAUSE, _LONG_PAUSE, _LONGEST_PAUSE = 20.0, 60.0, 900.0
_BUSY_TRIALS, _BUSY_WINDOW = 5, 600.0
# A warning must last this long to start a trial, because most warnings about a peer that has just joined end
# sooner.
_WARNING_DEBOUNCE = 5.0
# The pause before a repeated trial is the number of nodes divided by this figure, in seconds. Repeats in a
# large fleet then do not use up all the trial Leases.
_NODES_PER_PAUSE_SECOND = 8
# A trial pod's failed checks count as current for 150 s. If the failure is not held against the node, it
# stays as a warning for 600 s.
_OUTDATED_AFTER, _WARNS_FOR = 150.0, 600.0
# After trial pods have got no network, one that gets it at the first try shows a repair. If a pod gets a
# network but the node fails again before it is cleared, twice as many good pods are needed, up to this
# number.
_MOST_PODS_OWED = 4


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
    # A new node that is still NotReady gets no taint, so its failures need not wait for a trial.
    awaits_kubelet: bool = False
    is_gated: bool = False
    fleet_size: int = 1
    # `has_targets` means that some peer has a canary that a trial pod can test. `expects_targets` means that
    # the agent has only just started, and may still find one.
    has_targets: bool = False
    expects_targets: bool = False
    needs_first_pod: bool = False
    needs_control: bool = False
    canary_awaits_address: bool = False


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
        # `sandbox` follows the kubelet's attempts to give the trial pod a network. It is None between trials.
        self.sandbox: Sandbox | None = None
        self.sandbox_was: Literal["untried", "works", "outdated"] = (
            "outdated" if names.SANDBOX_PROBE in open_faults else "untried"
        )
        self._pods_owed = self._pods_needed = 1
        self._has_hoped = False
        # `new_pod_fails` has the checks that failed for the last trial pod and not for the canary.
        self.new_pod_fails: Checks | Literal["outdated"] = (
            "outdated" if names.NEW_POD_PROBE in open_faults else ()
        )
        # A check that has failed for a trial pod alone is owed until a later trial pod passes it.
        self._checks_owed: set[Check] = set()
        self._excused_at: float | None = None
        self.is_cut_off = bool(self.new_pod_fails)
        # `failing_pods` counts the trial pods in a row that have failed a check that the canary passes.
        self.failing_pods = 0
        self._measured_at = -math.inf
        # A fault that the previous agent recorded on the Node gets a trial without the usual long pause.
        self._follows_at_once, self._is_inherited = False, bool(open_faults)
        self._was_unavailable = False
        self._began_at = self._repaired_at = -math.inf
        # A trial pod that works says something only of the failures that began before `pod_made_after`.
        self.pod_made_after = -math.inf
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
            new_pod.grade is Grade.FAIL or new_pod.reason == NO_EVIDENCE
        )
        if self.is_cut_off and self.new_pod_fails and now >= self._measured_at + _OUTDATED_AFTER:
            self.new_pod_fails = "outdated"
        elif not self.is_cut_off and now >= self._measured_at + _WARNS_FOR:
            self.new_pod_fails, self._excused_at = (), None

    def view(self, awaits_pod: bool, now: float) -> TrialView:
        sandbox = self.sandbox
        fails = sandbox is not None and sandbox.fails
        # The trial pod's first failure adds the soft taint, even while other pods' failures are ignored.
        suspect = self.adds.is_suspect or bool(sandbox and sandbox.error)
        return TrialView(
            add_failure=""
            if fails
            else self.adds.message(now) or ("the trial pod got no network" if suspect else ""),
            add_excused=not suspect,
            sandbox="fails" if fails else self.sandbox_was,
            sandbox_error=sandbox.explanation if sandbox and fails else "",
            new_pod_fails=self.new_pod_fails,
            new_pod_excused=self._excused_at is not None,
            confirmed=tuple(sorted(self.probes.confirmed)),
            awaits_pod=awaits_pod,
            overruled=tuple(self.probes.overruled.values()),
        )

    def delays(self, fail_after: float) -> dict[str, float]:
        """Returns, by probe, how much longer its failure must last before a condition turns False."""
        circumstances = self.circumstances
        has_peers = circumstances.has_targets or circumstances.expects_targets
        # The canary's failures need no delay, as they cannot gate the node until a trial confirms them.
        delays = {
            name: LONGEST_DELAY
            for name, episode in self.probes.failing.items()
            if not (circumstances.awaits_kubelet or episode.trials or episode.outcome.result.check)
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
        # One pod may be wired badly by chance, so only a second pod confirms the failure.
        cut_off_at = self._measured_at if self.failing_pods > 1 else -math.inf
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
        is_suspect = self.adds.is_suspect and not self._was_unavailable
        has_failed, failed = self.sandbox_was == "outdated" or self.is_cut_off, "the last trial failed"
        at_once = max(ended_at, self._began_at + _SHORT_PAUSE * is_busy)
        at_once = soon if circumstances.canary_awaits_address else at_once
        causes = [
            (self.is_requested, TrialNeed(ended_at + _SHORT_PAUSE, ASKED_FOR, True)),
            (circumstances.needs_first_pod, TrialNeed(soon, "the node is starting", True)),
            (self.adds.untried, TrialNeed(soon if is_suspect else later, "a pod got no network", is_suspect)),
            (has_failed, TrialNeed(later, failed, False)),
            (has_failed and self._follows_at_once, TrialNeed(at_once, failed, True)),
            (
                has_failed and (self._is_inherited or self.may_be_repaired),
                TrialNeed(ended_at + _SHORT_PAUSE, failed, True),
            ),
            (self.is_cut_off and circumstances.is_gated, TrialNeed(ended_at + _LONG_PAUSE, failed, True)),
        ]
        yield from (need for applies, need in causes if applies)
        for name, episode in (self.probes.failing | self.probes.blind).items():
            if circumstances.has_targets or episode.outcome.overruled_by != "peers":
                pause = min(_LONGEST_PAUSE, _LONG_PAUSE * 2 ** min(episode.trials - 1, 10))
                yield TrialNeed(
                    ended_at + pause if episode.trials else soon, f"{name} fails", not episode.trials
                )
        for name, since in self.probes.untried_warnings():
            yield TrialNeed(max(soon, since + _WARNING_DEBOUNCE), f"{name} warns", False)
        if circumstances.needs_control:
            yield TrialNeed(soon, AS_A_CONTROL, True)
        if self._interval:
            yield TrialNeed(max(self._first_due, ended_at + self._interval), "the interval has passed", False)

    @property
    def may_be_repaired(self) -> bool:
        """Whether there has been a sign of repair since the latest trial began."""
        return max(self._repaired_at, self.probes.repaired_at) > self._began_at

    def began(self, sandbox: Sandbox, now: float, has_old_pod: bool = False) -> None:
        self.sandbox, self._began_at = sandbox, now
        # A pod that the previous agent left is older than every failure that this agent has seen. It cannot
        # overrule them, so they must go on waiting for a fresh pod.
        self.pod_made_after = -math.inf if has_old_pod else now
        self._follows_at_once = self._is_inherited = False

    def keeps_failing_pod(self, now: float) -> bool:
        """Says whether to keep a failing trial pod.

        After a sign of repair the pod is replaced, because a new pod starts before the kubelet would retry.
        """
        is_replaced = self.may_be_repaired and now >= self._began_at + _SHORT_PAUSE
        self._follows_at_once |= is_replaced
        return not is_replaced

    def add_failed(self, message: str, now: float) -> None:
        self.adds.failed(message, now)
        if self.sandbox:
            self.sandbox.adds_work = False

    def sandbox_failed(self) -> None:
        """Records that the trial pod gets no network. The pod may stay, so the trial has not ended."""
        if self.sandbox_was != "outdated":
            self._pods_needed = 1
        elif self._has_hoped:
            self._pods_needed = min(_MOST_PODS_OWED, 2 * self._pods_needed)
        self._pods_owed, self._has_hoped = self._pods_needed, False
        self.probes.tried(self._began_at)
        self.sandbox_was, self._was_unavailable = "outdated", False

    def sandbox_worked(self, at_first_try: bool, now: float) -> bool:
        """Records that the trial pod got a network, and returns whether that clears the node."""
        self._was_unavailable = False
        was_at_fault = self.sandbox_was == "outdated"
        if was_at_fault:
            self._pods_owed = self._pods_owed - 1 if at_first_try else self._pods_needed
            self._has_hoped = self._follows_at_once = bool(self._pods_owed)
            if self._pods_owed:
                return False
        self.sandbox_was = "works"
        self.adds.cleared(now, is_the_pods_fault=at_first_try and not was_at_fault)
        return True

    def excuse(self, now: float) -> None:
        """Records that trial pods on healthy nodes fail as this node's did."""
        if self.failing_pods:
            self._excused_at = self._excused_at or now

    @property
    def is_excused(self) -> bool:
        """Whether trial pods fail alike on healthy nodes, and that failure is not held against this node."""
        return self._excused_at is not None and not self.is_cut_off

    def measured(self, fails: Checks, works: Checks, is_new_pod: bool, now: float) -> None:
        """Takes the checks that fail for the trial pod alone, and those that work for it."""
        if not self.is_cut_off:
            self.failing_pods, self._checks_owed = 0, set()
        if self._excused_at is not None and self._began_at > self._excused_at:
            self._excused_at = None
        self.failing_pods = max(1, self.failing_pods + is_new_pod) if fails else 0
        self._checks_owed = self._checks_owed - set(works) | set(fails)
        self.new_pod_fails, self._measured_at = fails or ("outdated" if self._checks_owed else ()), now
        is_worth_a_turn = self.circumstances.is_gated or self.circumstances.fleet_size <= SMALL_FLEET
        self._follows_at_once = self.failing_pods == 1 or (bool(fails) and is_worth_a_turn)

    def another_pod_started(self, now: float) -> None:
        if self.sandbox_was == "outdated":
            self._repaired_at = now
        elif self.sandbox:
            self.sandbox.start_over()
            self.sandbox.adds_work = True
        # If no trial pod can be run, another pod's getting a network is the only possible evidence of a
        # repair.
        if self._was_unavailable:
            was_at_fault = self.sandbox_was == "outdated"
            self.sandbox_was = "works" if was_at_fault else self.sandbox_was
            self.adds.cleared(now, is_the_pods_fault=not was_at_fault)

    def ended(self, now: float, was_unavailable: bool = False) -> None:
        self.sandbox, self.is_requested, self._was_unavailable = None, False, was_unavailable
        self.probes.tried(self.pod_made_after)
        self._ends = [*self._ends[-_BUSY_TRIALS:], now]
