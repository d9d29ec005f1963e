"""When does a condition change? Only after steady evidence, and the two directions differ.

    to False     a probe has failed for failAfter; one of a daemon's liveness, for 6 times that
    to Unknown   no verdict could be had for failAfter
    to True      all has passed for recoverAfter, doubled by each recent fall up to 8 times
    at once      the first verdict on a Node or after a reboot, and True to absent and back

A probe that is still waiting for its first answer is no evidence either way.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from netready.config.settings import Timing
from netready.model import PENDING, Grade, Outcome, Status, Verdict

LIVENESS_FACTOR = 6
MOST_FLAP_FACTOR = 8
FLAP_WINDOW = 600.0
# A vendor's message may change at every run. Each change is a write to the API server.
REWORD_AFTER = 30.0

HEALTHY = Verdict("True", "ProbesPassed", "no probe finds a fault")
_STATUS_OF: dict[Grade, Status] = {Grade.FAIL: "False", Grade.UNKNOWN: "Unknown"}
_WAITING = Verdict("Unknown", PENDING, "waiting for a first answer")


class Now(NamedTuple):
    # Delays run on the steady clock, so that a step of the wall clock neither hurries nor holds them.
    steady: float
    wall: float


class Track(Struct, frozen=True):
    """The state of one condition: what is published, and what it is about to become."""

    # None while it is not judged.
    verdict: Verdict | None = None
    changed_at: float = 0.0
    # Whether the next verdict is the first, which is not damped.
    first: bool = False
    # The status that the probes give now, if it differs from the verdict's, and since when.
    leaning: str = ""
    leaning_since: float = 0.0
    # By the name of each probe that fails now.
    failing_since: dict[str, float] = field(default_factory=dict)
    # When it lately turned False.
    falls: tuple[float, ...] = ()
    # When its message last changed.
    worded_at: float = -REWORD_AFTER
    # When it will change if the evidence holds.
    due: float | None = None

    @property
    def status(self) -> Status | None:
        return self.verdict.status if self.verdict else None


def evidence(outcomes: Sequence[Outcome]) -> Verdict | None:
    """What the outcomes say right now. Fail beats unknown, which beats the rest."""
    for grade, status in _STATUS_OF.items():
        for outcome in sorted(outcomes, key=lambda outcome: not outcome.pending):
            if outcome.result.grade is grade:
                return Verdict(status, outcome.result.reason, outcome.result.message)
    return HEALTHY if any(outcome.result.grade is not Grade.SKIPPED for outcome in outcomes) else None


def advance(track: Track, outcomes: Sequence[Outcome], timing: Timing, now: Now) -> Track:
    failing = [outcome for outcome in outcomes if outcome.result.grade is Grade.FAIL]
    since = {outcome.name: track.failing_since.get(outcome.name, now.steady) for outcome in failing}
    falls = tuple(fall for fall in track.falls if now.steady - fall < FLAP_WINDOW)
    track = replace(track, failing_since=since, falls=falls, due=None)
    seen = evidence(outcomes)
    if seen == _WAITING:
        return replace(settle(track, seen, now), first=True) if track.first else replace(track, leaning="")
    status = seen.status if seen else None
    if track.first or status == track.status or {status, track.status} == {"True", None}:
        return settle(track, seen, now)

    leaning = status or "True"
    leaning_since = track.leaning_since if track.leaning == leaning else now.steady
    if failing:
        ripe_at = {
            o.name: since[o.name] + timing.fail_after * (LIVENESS_FACTOR if o.liveness else 1)
            for o in failing
        }
        due = min(ripe_at.values())
    elif status == "Unknown":
        due = leaning_since + timing.fail_after
    else:
        due = leaning_since + timing.recover_after * min(MOST_FLAP_FACTOR, 2 ** max(0, len(falls) - 1))
    if now.steady >= due:
        return settle(track, seen, now)
    return replace(track, leaning=leaning, leaning_since=leaning_since, due=due)


def settle(track: Track, verdict: Verdict | None, now: Now) -> Track:
    track, old = replace(track, first=False, leaning="", due=None), track.verdict
    if verdict == old:
        return track
    if verdict and old and verdict.status == old.status:
        if verdict.reason == old.reason and now.steady < track.worded_at + REWORD_AFTER:
            return replace(track, due=track.worded_at + REWORD_AFTER)
        return replace(track, verdict=verdict, worded_at=now.steady)
    falls = (*track.falls[-3:], now.steady) if verdict and verdict.status == "False" else track.falls
    return replace(track, verdict=verdict, changed_at=now.wall, falls=falls)
