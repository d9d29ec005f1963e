"""Tracks the failing probes that a trial pod can check, and records what a trial has confirmed or overruled.

A failure that the canary has found is confirmed if the trial pod fails the same check, and overruled if it
passes that check. Any other failure is overruled by a trial pod that was created after the failure began, and
that did what the probe said a pod could not do. Each such probe names one of these levels:

    sandbox   the pod got an address of the probe's family
    pod       its node also reached it, and it reached most of the peers that it tried
    peers     it also reached the peers in question, with full-size packets and from its own address

One peer's own trouble must not decide, so it is enough that no majority of the peers is left in doubt. A
failure stays overruled until the probe reports something else, or a later trial or the canary bears it out.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import cast

from netready.model import NO_EVIDENCE, Family, Findings, Grade, Outcome, family_of, has_digest
from netready.names import Condition
from netready.proof.reports import Overruled
from netready.proof.surveys import Check, Survey

_BY_PACKETS = ("canary/", "trial/")
_MOST_OVERRULED = 16
# The same warning starts no second trial within this many seconds.
_WARNING_COOLDOWN = 600.0


@dataclass
class Episode:
    """A period in which a probe keeps reporting the same failure or warning."""

    outcome: Outcome
    since: float
    trials: int = 0


class ProbesOnTrial:
    def __init__(self, overruled: Collection[Overruled] = ()) -> None:
        self.overruled = {entry.probe: entry for entry in overruled}
        self.confirmed: set[str] = set()
        self.failing: dict[str, Episode] = {}
        # A canary whose failure has been overruled goes on failing, and so cannot show a real fault that
        # comes later. For those probes, fresh trial pods are started from time to time.
        self.blind: dict[str, Episode] = {}
        # `repaired_at` is when a failing probe last recovered, which may mean that the node was repaired.
        self.repaired_at = -math.inf
        self._unrepaired: set[str] = set()
        self._warnings: dict[str, Episode] = {}
        self._warnings_tried_at: dict[str, float] = {}
        self._findings = Findings()
        self._counted: float | None = None

    def review(self, findings: Findings, now: float) -> None:
        self._findings = findings
        passing = {
            outcome.name for outcome in self._core() if outcome.result.grade in (Grade.PASS, Grade.WARN)
        }
        if self._unrepaired & passing - self.overruled.keys():
            self.repaired_at = now
        judged = [outcome for outcome in self._core() if not outcome.name.startswith("trial/")]
        failures = {outcome.name for outcome in judged if outcome.result.grade is Grade.FAIL}
        self._unrepaired = self._unrepaired - passing | failures
        self.overruled = {name: entry for name, entry in self.overruled.items() if self._still_holds(entry)}
        for outcome in judged:
            # Earlier releases identified an overruled failure by a checksum of its message, which names only
            # the first few peers. The current digest covers all of them, and replaces that checksum so that
            # the failure counts again if another peer is lost.
            entry, result = self.overruled.get(outcome.name), outcome.result
            if entry and result.overruled_at and result.subject is not None:
                self.overruled[outcome.name] = Overruled(entry.probe, result.digest, entry.time)
        failing = (
            outcome
            for outcome in judged
            if outcome.result.grade is Grade.FAIL
            and outcome.overruled_by != "nothing"
            and outcome.name not in self.overruled
        )
        self.failing = {
            outcome.name: _continued(self.failing.get(outcome.name), outcome, now) for outcome in failing
        }
        self.confirmed &= self.failing.keys()
        self.blind = {
            outcome.name: self.blind.get(outcome.name) or Episode(outcome, now, trials=1)
            for outcome in judged
            if outcome.result.check and outcome.name in self.overruled
        }
        self._warnings = {
            outcome.name: self._warnings.get(outcome.name) or Episode(outcome, now)
            for outcome in judged
            if outcome.doubts
        }
        self._warnings_tried_at = {
            k: at for k, at in self._warnings_tried_at.items() if now < at + _WARNING_COOLDOWN
        }

    def untried_warnings(self) -> Iterator[tuple[str, float]]:
        """Yields each warning that may be a fault, and the time from which it calls for a trial."""
        for name, episode in self._warnings.items():
            if not episode.trials:
                tried_at = self._warnings_tried_at.get(name, -math.inf)
                yield name, max(episode.since, tried_at + _WARNING_COOLDOWN)

    def tried(self, began_at: float) -> None:
        """Counts a trial against the failures and warnings that it tested. A repeated call does nothing."""
        if began_at == self._counted:
            return
        self._counted = began_at
        for name, episode in (*self.failing.items(), *self.blind.items(), *self._warnings.items()):
            episode.trials += episode.since <= began_at or name in self.confirmed
        self._warnings_tried_at |= {
            name: began_at for name, episode in self._warnings.items() if episode.trials == 1
        }

    def weigh(self, found: Survey, began_at: float, time: str) -> None:
        """Confirms or overrules failing probes by the results of a trial pod created after `began_at`."""
        families = self._findings.families
        has_peers = len({path.peer for path in found.paths}) > 1
        for outcome in self._core():
            if outcome.name.startswith("trial/"):
                continue
            if outcome.result.check:
                if _passes_its_check(found, outcome) is False:
                    self.overruled.pop(outcome.name, None)
                    self.confirmed.add(outcome.name)
            # A trial with fewer than two peers is too weak to undo what an earlier trial overruled.
            elif (has_peers or outcome.overruled_by == "sandbox") and not _clears(found, outcome, families):
                self.overruled.pop(outcome.name, None)
        for name, episode in self.failing.items():
            outcome = episode.outcome
            is_cleared = episode.since <= began_at and _clears(found, outcome, families)
            if is_cleared and not self._contradicted(outcome) and len(self.overruled) < _MOST_OVERRULED:
                self.overruled[name] = Overruled(name, outcome.result.digest, time)

    def _core(self) -> list[Outcome]:
        core = set(Condition)
        return [outcome for outcome in self._findings.outcomes if outcome.condition in core]

    def _still_holds(self, overruled: Overruled) -> bool:
        outcome = next(
            (outcome for outcome in self._findings.outcomes if outcome.name == overruled.probe), None
        )
        if outcome is None:
            return self._findings.may_be_unloaded(overruled.probe)
        result = outcome.result
        is_same = bool(result.overruled_at) or (
            result.grade is Grade.FAIL and has_digest(result, overruled.finding)
        )
        undecided = result.grade is Grade.UNKNOWN or result.reason == NO_EVIDENCE
        return (is_same or undecided) and not self._contradicted(outcome)

    def _contradicted(self, outcome: Outcome) -> bool:
        """Whether the canary or a trial pod has run into the kind of failure that this probe predicts."""
        if outcome.name.startswith(_BY_PACKETS):
            return False
        by_packets = [
            other
            for other in self._core()
            if other.name.startswith(_BY_PACKETS) and not other.result.overruled_at
        ]
        if outcome.overruled_by == "sandbox":
            by_packets = [other for other in by_packets if other.condition != Condition.CONNECTIVITY]
        named = _peers_named(outcome)
        lost = {
            name
            for other in by_packets
            if other.family == outcome.family
            for name in _peers_named(other) & named
        }
        if len(lost) > 1 and len(lost) * 2 > _sample_size(outcome, named):
            return True
        return any(other.result.grade is Grade.FAIL and not other.result.unconfirmed for other in by_packets)


def _continued(episode: Episode | None, outcome: Outcome, now: float) -> Episode:
    if not episode or episode.outcome.result.digest != outcome.result.digest:
        return Episode(outcome, now)
    return Episode(outcome, episode.since, episode.trials)


def _peers_named(outcome: Outcome) -> set[str]:
    return set(outcome.result.peers.lost)


def _sample_size(outcome: Outcome, in_question: Collection[str]) -> int:
    return len(outcome.result.peers.judged or in_question)


def _passes_its_check(found: Survey, outcome: Outcome) -> bool | None:
    """Says how the trial pod fared with the check that the canary fails, or None if it could not tell."""
    check = cast(Check, outcome.result.check)
    if found.works("from-node") is False:
        return False
    if check == "out":
        return found.works(check, outcome.family, _peers_named(outcome)) if found.paths else True
    if check == "in" and found.works("out", outcome.family) is False:
        return False
    # The checks "in" and "new-service" need help from the peers or the canary, so a missing result proves
    # nothing. Any other check is missing only if it does not apply.
    return found.works(check) if check in ("in", "new-service", *found.checks) else True


def _clears(found: Survey, outcome: Outcome, families: Collection[Family]) -> bool:
    if outcome.result.check:
        return _passes_its_check(found, outcome) is True
    needed = {outcome.family} if outcome.family else set(families)
    if not needed <= set(map(family_of, found.addresses)):
        return False
    if outcome.overruled_by == "sandbox":
        return True
    if outcome.overruled_by == "pod":
        return bool(found.works("from-node")) and found.works("out") is not False
    for family in needed:
        paths = found.paths_in(family)
        in_question = _peers_named(outcome) or {path.peer for path in paths}
        in_doubt = in_question - {path.peer for path in paths if path.state == "ok" and path.same_source}
        if in_doubt == in_question or len(in_doubt) * 2 > _sample_size(outcome, in_question):
            return False
    return True
