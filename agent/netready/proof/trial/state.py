"""All that one Node's trials have shown, and when it wants the next.

    wanted for                                   how long after the last one ended
    a request, a first pod, a new failure        20 s, so that waiting pods get a freed address first
    a pod that got no network                    20 s; once such failures are excused, a minute or more
    a failed trial whose pod is gone             20 s the first time, then a minute or more
    a warning that may be a fault                20 s, once for each spell of it
    a failure that the last trial did not clear  a minute, doubling up to 15
    the operator's interval                      that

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
_REST, _LONG_REST, _LONGEST_REST = 20.0, 60.0, 900.0
_MANY, _LATELY = 5, 600.0
# Most warnings about a peer that has just joined are over by then.
_DOUBT_SETTLES = 5.0
# Repeated trials come further apart in a large fleet, so that its turns are not all spent on them.
_NODES_A_SECOND = 8
_CUT_OFF_OUTDATED_AFTER = 150.0
_GIVE_UP_AFTER = 300.0


class Want(NamedTuple):
    due: float
    cause: str
    # Whether a taint hangs on it. Other trials leave half of the fleet's turns free.
    urgent: bool


@dataclass
class Circumstances:
    """What the trials depend on, as of now."""

    node_ready: bool = False
    is_gated: bool = False
    fleet_size: int = 1
    # Whether there is a peer's canary to try, and whether the agent is so new that one may yet show up.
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
        """`overruled` and `open_faults` are what the last agent left on the Node."""
        self.circumstances = Circumstances()
        self.probes = ProbesOnTrial(overruled)
        self.adds = FailedAdds()
        self.owes_an_answer = False
        # A cause for one trial, with no suspicion.
        self.hint = ""
        # The sandbox of the trial pod, while there is one.
        self.sandbox: Sandbox | None = None
        self.sandbox_was: Literal["untried", "works", "outdated"] = (
            "outdated" if names.SANDBOX_PROBE in open_faults else "untried"
        )
        self._cut_off: TrialResult | Literal["outdated"] | None = (
            "outdated" if names.NEW_POD_PROBE in open_faults else None
        )
        self._cut_off_at = -math.inf
        self.is_cut_off = bool(self._cut_off)
        # How many trials in a row have been cut off.
        self._cut_offs = 0
        # Whether it was this agent, and not the last, that saw the sandbox fail.
        self._saw_it_fail = False
        self._unavailable_since: float | None = None
        self._interval, self._first_due = interval, first_due
        self._ends: list[float] = []

    def review(self, findings: Findings, now: float) -> None:
        self.probes.review(findings, now)
        if self.sandbox:
            failing = (one for one in findings.outcomes if one.result.grade is Grade.FAIL)
            waits = [one.fail_after or 0.0 for one in failing if one.liveness]
            self.sandbox.daemon_was_away |= bool(waits)
            self.sandbox.daemon_needs = max([self.sandbox.daemon_needs, *waits])
        new_pod = next((one.result for one in findings.outcomes if one.name == names.NEW_POD_PROBE), None)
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
        # Our own pod's first failure steers pods away even while those of others are excused.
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
        """For Findings.delays."""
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
        """For Findings.ran_at, so that a trial's failure ripens only if it is seen again."""
        failing_at = self.sandbox.failing_at if self.sandbox else -math.inf
        # The first pod that is cut off never counts as the repeat, however long the wait for it.
        cut_off_at = self._cut_off_at if self._cut_offs > 1 else -math.inf
        return {names.SANDBOX_PROBE: failing_at, names.NEW_POD_PROBE: cut_off_at}

    def want(self, now: float) -> Want | None:
        """The most pressing of those that are due, or else the next to come."""
        wants = self._wants(now) if self.circumstances.node_ready else ()
        return min(wants, key=lambda one: (max(one.due, now), not one.urgent), default=None)

    def _wants(self, now: float) -> Iterator[Want]:
        circumstances, ended_at = self.circumstances, max(self._ends, default=-math.inf)
        is_busy = sum(now < at + _LATELY for at in self._ends) >= _MANY
        soon = ended_at + (_LONG_REST if is_busy else _REST)
        later = ended_at + min(_LATELY, max(_LONG_REST, circumstances.fleet_size / _NODES_A_SECOND))
        is_suspect = self.adds.is_suspect(now)
        was_unavailable = self._unavailable_since is not None
        sandbox_is_new = not (self._saw_it_fail or was_unavailable)
        cut_off_is_new = self._cut_offs <= 1 and not was_unavailable
        failed = "the last trial failed"
        causes = [
            (self.owes_an_answer, Want(ended_at + _REST, ASKED_FOR, True)),
            (circumstances.needs_first_pod, Want(soon, "the node is starting", True)),
            (self.adds.untried, Want(soon if is_suspect else later, "a pod got no network", is_suspect)),
            (self.sandbox_was == "outdated", Want(soon if sandbox_is_new else later, failed, sandbox_is_new)),
            (self.is_cut_off, Want(soon if cut_off_is_new else later, failed, cut_off_is_new)),
            (self.is_cut_off and circumstances.is_gated, Want(ended_at + _LONG_REST, failed, True)),
            (bool(self.hint), Want(later, self.hint, False)),
        ]
        yield from (want for applies, want in causes if applies)
        for name, episode in self.probes.failing.items():
            if circumstances.has_targets or episode.outcome.overruled_by != "peers":
                rest = min(_LONGEST_REST, _LONG_REST * 2 ** min(episode.trials - 1, 10))
                yield Want(ended_at + rest if episode.trials else soon, f"{name} fails", not episode.trials)
        for name, since in self.probes.untried_doubts():
            yield Want(max(soon, since + _DOUBT_SETTLES), f"{name} warns", False)
        if self._interval:
            yield Want(max(self._first_due, ended_at + self._interval), "the interval has passed", False)

    def began(self, sandbox: Sandbox) -> None:
        self.sandbox, self.hint = sandbox, ""

    def add_failed(self, what: str, now: float) -> None:
        self.adds.failed(what, now)
        if self.sandbox:
            self.sandbox.adds_work = False

    def sandbox_failed(self, began_at: float) -> None:
        """The trial pod gets no network. It may stay, so this is not the end of the trial."""
        self.sandbox_was, self._unavailable_since, self._saw_it_fail = "outdated", None, True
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
        """An old failure is kept for a while. After that inference decides alone."""
        self._unavailable_since = self._unavailable_since or now
        if may_forget and now >= self._unavailable_since + _GIVE_UP_AFTER:
            self.sandbox_was, self._cut_off = "untried", None
        self.probes.tried(began_at)

    def ended(self, now: float) -> None:
        self.sandbox, self.owes_an_answer = None, False
        self.adds.tried(now)
        self._ends = [*self._ends[-_MANY:], now]


# MERGED: What follows when some pod on the node gets no network. It may be that pod's own fault.
#
#     a pod fails                                           suspect, and a trial is wanted
#     a trial ends, or none has for two minutes             excused
#     excused, and another pod fails                        a trial is wanted, but the node is not suspect
#     no pod has failed for ten minutes                     clear
#
# So a tenant who makes bad pods all day costs the node one short spell of suspicion.


_LONGEST_SUSPICION = 120.0
_REMEMBERED_FOR = 600.0


class FailedAdds:
    def __init__(self) -> None:
        self._what = ""
        self._failed_at = self._tried_at = self._suspect_until = -math.inf

    def failed(self, what: str, now: float) -> None:
        if not self.message(now):
            self._suspect_until = now + _LONGEST_SUSPICION
        self._what, self._failed_at = what, now

    def tried(self, now: float) -> None:
        """A trial has ended. Its own pod's failures were seen here too, and call for no other."""
        self._tried_at, self._suspect_until = now, -math.inf

    @property
    def untried(self) -> bool:
        return self._failed_at > self._tried_at

    def is_suspect(self, now: float) -> bool:
        return now < self._suspect_until

    def message(self, now: float) -> str:
        return self._what if now < self._failed_at + _REMEMBERED_FOR else ""


# MERGED: Puts a trial pod's result into words.


ASKED_FOR = "asked for"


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
