"""Tracks the failing probes that a trial pod can check, and records the failures that a trial has overruled.

A failure is overruled by a trial pod that was created after the failure began, and that did what the probe
said a pod could not do. Each probe names one of these levels:

    sandbox   the pod got an address of the probe's family
    pod       it also reached its node or a Service, and most of the peers that it tried
    peers     it also reached the peers in question, with full-size packets and from its own address

One peer's own trouble must not decide, so it is enough that no majority of the peers is left in doubt. A
failure stays overruled until the probe reports something else, or a later trial or the canary bears it out.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from netready.model import NO_EVIDENCE, Family, Findings, Grade, Outcome, family_of, has_digest
from netready.names import Condition
from netready.proof.reports import Overruled, TrialResult

_BY_PACKETS = ("canary/", "trial/")
# Packets that are lost only at netready's own port say nothing about the network.
_PORT_CLOSED = "CanaryPortClosed"
_MOST_OVERRULED = 16
# The same warning starts no second trial within this many seconds.
_WARNING_COOLDOWN = 600.0


class TrialEvidence(NamedTuple):
    """What a trial pod that got its network has done."""

    began_at: float
    addresses: Collection[str]
    result: TrialResult
    # This maps each canary address that the pod was told to try to the name of that canary's node.
    peers: Mapping[str, str]


@dataclass
class Episode:
    """A period in which a probe keeps reporting the same failure or warning."""

    outcome: Outcome
    since: float
    trials: int = 0


class ProbesOnTrial:
    def __init__(self, overruled: Collection[Overruled] = ()) -> None:
        self.overruled = {entry.probe: entry for entry in overruled}
        self.failing: dict[str, Episode] = {}
        self._warnings: dict[str, Episode] = {}
        self._warnings_tried_at: dict[str, float] = {}
        self._findings = Findings()

    def review(self, findings: Findings, now: float) -> None:
        self._findings = findings
        inferred = [outcome for outcome in self._core() if not outcome.name.startswith(_BY_PACKETS)]
        self.overruled = {name: entry for name, entry in self.overruled.items() if self._still_holds(entry)}
        for outcome in inferred:
            # Earlier releases stored a checksum of the message, which names only the first few peers. It is
            # replaced by today's digest, so that the loss of another peer ends their overrulings too.
            entry, result = self.overruled.get(outcome.name), outcome.result
            if entry and result.overruled_at and result.subject is not None:
                self.overruled[outcome.name] = Overruled(entry.probe, result.digest, entry.time)
        failing = (
            outcome
            for outcome in inferred
            if outcome.result.grade is Grade.FAIL
            and outcome.overruled_by != "nothing"
            and outcome.name not in self.overruled
        )
        self.failing = {
            outcome.name: _continued(self.failing.get(outcome.name), outcome, now) for outcome in failing
        }
        self._warnings = {
            outcome.name: self._warnings.get(outcome.name) or Episode(outcome, now)
            for outcome in inferred
            if outcome.doubts
        }
        self._warnings_tried_at = {
            k: at for k, at in self._warnings_tried_at.items() if now < at + _WARNING_COOLDOWN
        }

    def untried_warnings(self) -> Iterator[tuple[str, float]]:
        """Yields each warning that may be a fault, and the time from which it calls for a trial."""
        for name, episode in self._warnings.items():
            if not episode.trials:
                yield (
                    name,
                    max(episode.since, self._warnings_tried_at.get(name, -math.inf) + _WARNING_COOLDOWN),
                )

    def tried(self, began_at: float) -> None:
        for episode in (*self.failing.values(), *self._warnings.values()):
            episode.trials += episode.since <= began_at
        self._warnings_tried_at |= {
            name: began_at for name, episode in self._warnings.items() if episode.trials == 1
        }

    def weigh(self, evidence: TrialEvidence, time: str) -> None:
        families = self._findings.families
        port_is_closed = any(other.result.reason == _PORT_CLOSED for other in self._core())
        has_peers = len(set(evidence.peers.values())) > 1 and not port_is_closed
        for outcome in self._core():
            # A trial with fewer than two peers is too weak to undo what an earlier trial overruled.
            could_tell = has_peers or outcome.overruled_by == "sandbox"
            if outcome.name in self.overruled and could_tell and not _clears(evidence, outcome, families):
                del self.overruled[outcome.name]
        for name, episode in self.failing.items():
            outcome = episode.outcome
            is_cleared = episode.since <= evidence.began_at and _clears(evidence, outcome, families)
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
        is_same = bool(result.overruled_at) or has_digest(result, overruled.finding)
        undecided = result.grade is Grade.UNKNOWN or result.reason == NO_EVIDENCE
        return (is_same or undecided) and not self._contradicted(outcome)

    def _contradicted(self, outcome: Outcome) -> bool:
        """Whether the canary or a trial pod has run into the kind of failure that this probe predicts."""
        by_packets = [
            other
            for other in self._core()
            if other.name.startswith(_BY_PACKETS) and other.result.reason != _PORT_CLOSED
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
        return any(other.result.grade is Grade.FAIL for other in by_packets)


def _continued(episode: Episode | None, outcome: Outcome, now: float) -> Episode:
    return (
        episode
        if episode and episode.outcome.result.digest == outcome.result.digest
        else Episode(outcome, now)
    )


def _peers_named(outcome: Outcome) -> set[str]:
    return set(outcome.result.peers.lost)


def _sample_size(outcome: Outcome, in_question: Collection[str]) -> int:
    return len(outcome.result.peers.judged or in_question)


def _clears(evidence: TrialEvidence, outcome: Outcome, families: Collection[Family]) -> bool:
    needed = {outcome.family} if outcome.family else set(families)
    if not needed <= set(map(family_of, evidence.addresses)):
        return False
    if outcome.overruled_by == "sandbox":
        return True
    result = evidence.result
    if outcome.overruled_by == "pod":
        reached = {peer.address for peer in result.peers if peer.small and peer.large}
        return (result.node or result.left_the_node) and len(reached) * 2 >= len(evidence.peers)
    proven = {peer.address for peer in result.peers if peer.small and peer.large and peer.same_source}
    for family in needed:
        tried = {name: address for address, name in evidence.peers.items() if family_of(address) == family}
        in_question = _peers_named(outcome) or set(tried)
        in_doubt = {name for name in in_question if tried.get(name) not in proven}
        if in_doubt == in_question or len(in_doubt) * 2 > _sample_size(outcome, in_question):
            return False
    return True
