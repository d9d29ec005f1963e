"""When does a condition change? Only after steady evidence, and the two directions differ.

    to False     a probe has failed for failAfter with no pass between (6 times as long if it checks that a
                 daemon is alive), or for its own failAfter. A probe that runs a command or makes a
                 request must then fail once more.
                 One that a trial may still overrule waits for that, 60 s at most
    to Unknown   no verdict could be had for failAfter. Failures by turns with that do not restart the wait
    to True      all has passed for recoverAfter, doubled by each recent fall up to 8 times
    at once      the first verdict on a Node or after a reboot, True to absent and back,
                 and to True on a new node that has never been open to pods. But on a node that has only
                 just turned Ready, a first failure is Unknown until it has lasted like any other

A probe that is still waiting for its first answer is no evidence either way. A condition that nothing has
tested is absent.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from netready.model import NO_EVIDENCE, NO_POD_YET, PENDING, Findings, Grade, Outcome, Status, Verdict
from netready.policy import faults
from netready.policy.faults import Fault
from netready.profiles.settings import Timing
from netready.util.text import listed

LIVENESS_FACTOR = 6
MOST_FLAP_FACTOR = 8
FLAP_WINDOW = 600.0
# A vendor's message may change at every run. Each change is a write to the API server.
REWORD_AFTER = 30.0
_ENDED_LATELY = 60.0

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
    # By probe: those that have failed and not passed since.
    faults: dict[str, Fault] = field(default_factory=dict)
    # By probe, for the faults of the last minute: when it ended.
    ended: dict[str, float] = field(default_factory=dict)
    # When the last open fault ended.
    clear_since: float = -math.inf
    # From when it turns False until its faults have been over for recoverAfter, even if it is Unknown then.
    at_fault: bool = False
    # By probe: it must fail in a run that begins after this time, before the condition turns False.
    reruns: dict[str, float] = field(default_factory=dict)
    # The recent times at which it turned False. Repeats lengthen the wait to turn True.
    falls: tuple[float, ...] = ()
    # When its message last changed.
    worded_at: float = -REWORD_AFTER
    # When it will change if the evidence holds.
    due: float | None = None

    @property
    def status(self) -> Status | None:
        return self.verdict.status if self.verdict else None

    @property
    def failing(self) -> bool:
        """Whether a probe fails now."""
        return any(fault.failing_since is not None for fault in self.faults.values())


def recent(times: tuple[float, ...], now: Now) -> tuple[float, ...]:
    return tuple(time for time in times[-4:] if now.steady - time < FLAP_WINDOW)


def recovery_wait(falls: tuple[float, ...], timing: Timing) -> float:
    return timing.recover_after * min(MOST_FLAP_FACTOR, 2.0 ** max(0, len(falls) - 1))


def advance(
    track: Track,
    outcomes: Sequence[Outcome],
    findings: Findings,
    timing: Timing,
    now: Now,
    settling: bool = False,
) -> Track:
    """`settling` is for a new node that has only just turned Ready."""
    open_faults = faults.advance(track.faults, outcomes, findings, now.steady)
    ended = {name: at for name, at in track.ended.items() if now.steady - at < _ENDED_LATELY}
    ended |= dict.fromkeys(track.faults.keys() - open_faults.keys(), now.steady)
    clear_since = now.steady if track.faults and not open_faults else track.clear_since
    track = replace(
        track,
        faults=open_faults,
        ended=ended,
        clear_since=clear_since,
        falls=recent(track.falls, now),
        reruns={},
        due=None,
    )
    return _with_blame(_damped(track, outcomes, findings, timing, now, settling), timing, now)


def _evidence(track: Track, outcomes: Sequence[Outcome]) -> Verdict | None:
    """What the outcomes say right now. Fail beats unknown, which beats the rest."""
    # The published reason stays while its probe fails, so that another probe's flapping causes no writes.
    published = track.verdict.reason if track.verdict and track.status == "False" else ""
    in_order = sorted(outcomes, key=lambda outcome: (not outcome.pending, outcome.result.reason != published))
    for grade, status in _STATUS_OF.items():
        for outcome in in_order:
            if outcome.result.grade is grade:
                return Verdict(status, outcome.result.reason, outcome.result.message)
    if track.faults:
        probes = listed(name for name in track.faults if name != faults.ANY_PROBE) or "a probe"
        return Verdict("Unknown", NO_EVIDENCE, f"{probes} failed, and cannot be checked now")
    tested = any(one.result.vouches and one.result.grade is not Grade.SKIPPED for one in outcomes)
    return HEALTHY if tested else None


def _damped(
    track: Track, outcomes: Sequence[Outcome], findings: Findings, timing: Timing, now: Now, settling: bool
) -> Track:
    seen = _evidence(track, outcomes)
    if seen == _WAITING or (seen and seen.reason == NO_POD_YET and track.status != "False"):
        return replace(settle(track, seen, now), first=True) if track.first else replace(track, leaning="")
    if track.first and settling and seen and seen.status == "False":
        # The CNI's config makes the kubelet Ready, and its daemon and routes may be seconds behind.
        falling = _falling(track, seen, outcomes, findings, timing, now)
        if not falling.first:
            return falling
        waiting = Verdict("Unknown", seen.reason, f"the node has just turned Ready, and {seen.message}")
        held = settle(track, waiting, now)
        return replace(held, first=True, leaning="False", due=falling.due, reruns=falling.reruns)
    if track.first and seen and (due := _first_fall_due(track, outcomes, findings)) > now.steady:
        # A first verdict is not damped, but it does wait for the trial that may overrule it.
        waiting = Verdict("Unknown", seen.reason, f"waiting for a trial pod, as {seen.message}")
        return replace(settle(track, waiting, now), first=True, due=due)
    status = seen.status if seen else None
    if track.first or status == track.status or {status, track.status} == {"True", None}:
        return settle(track, seen, now)

    leaning = status or "True"
    goes_on = track.leaning == leaning or {track.leaning, leaning} == {"False", "Unknown"}
    track = replace(track, leaning=leaning, leaning_since=track.leaning_since if goes_on else now.steady)
    if status == "False":
        return _falling(track, seen, outcomes, findings, timing, now)
    if status != "Unknown":
        due = track.leaning_since + recovery_wait(track.falls, timing)
    elif track.status == "False" and not track.faults:
        # What failed has recovered. It is some other probe that cannot tell.
        due = track.clear_since + recovery_wait(track.falls, timing)
    else:
        due = track.leaning_since + timing.fail_after
    return settle(track, seen, now) if now.steady >= due else replace(track, due=due)


def _first_fall_due(track: Track, outcomes: Sequence[Outcome], findings: Findings) -> float:
    failing = (outcome.name for outcome in outcomes if outcome.result.grade is Grade.FAIL)
    return min(
        (track.faults[name].reaches(findings.delays.get(name, 0)) for name in failing), default=-math.inf
    )


def _falling(
    track: Track,
    seen: Verdict | None,
    outcomes: Sequence[Outcome],
    findings: Findings,
    timing: Timing,
    now: Now,
) -> Track:
    deadlines, reruns = [], {}
    for outcome in outcomes:
        if outcome.result.grade is not Grade.FAIL:
            continue
        usual = timing.fail_after * (LIVENESS_FACTOR if outcome.liveness else 1)
        wait = usual if outcome.fail_after is None else outcome.fail_after
        deadline = track.faults[outcome.name].reaches(wait + findings.delays.get(outcome.name, 0))
        if now.steady < deadline:
            deadlines.append(deadline)
        elif wait and findings.ran_at.get(outcome.name, math.inf) < deadline:
            reruns[outcome.name] = deadline
        else:
            return settle(track, seen, now)
    return replace(track, due=min(deadlines, default=None), reruns=reruns)


def _with_blame(track: Track, timing: Timing, now: Now) -> Track:
    """Keeps `at_fault` up to date."""
    if track.status == "False":
        return replace(track, at_fault=True)
    if not track.at_fault or track.faults:
        return track
    ends_at = track.clear_since + recovery_wait(track.falls, timing)
    if track.status != "Unknown" or now.steady >= ends_at:
        return replace(track, at_fault=False)
    return replace(track, due=min(ends_at, track.due or math.inf))


def settle(track: Track, verdict: Verdict | None, now: Now) -> Track:
    track, old = replace(track, first=False, leaning="", due=None), track.verdict
    if verdict == old:
        return track
    if verdict and old and verdict.status == old.status:
        if verdict.reason == old.reason and now.steady < track.worded_at + REWORD_AFTER:
            return replace(track, due=track.worded_at + REWORD_AFTER)
        return replace(track, verdict=verdict, worded_at=now.steady)
    falls = (*track.falls, now.steady) if verdict and verdict.status == "False" else track.falls
    return replace(track, verdict=verdict, changed_at=now.wall, falls=falls)
