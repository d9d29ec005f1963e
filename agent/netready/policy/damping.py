"""Decides when a condition changes. It does so only after steady evidence, and the two directions differ.

    to False     A probe has failed for failAfter with no pass between, or for its own failAfter. The wait is
                 6 times as long if the probe checks that a daemon is alive. A probe that runs a command or
                 makes a request must then fail once more. A probe that a trial may still overrule waits for
                 that trial, for 60 s at most. An unconfirmed failure counts as no verdict, unless that probe
                 has already turned the condition False.
    to Unknown   No verdict could be had for failAfter. Failures in between do not restart the wait.
    to True      Every probe has passed for recoverAfter, which each recent fall doubles, up to 8 times.
    at once      The first verdict on a Node or after a reboot is not damped. Nor is a change between True and
                 absent, or a change to True on a new node that has never been open to pods. On a node that
                 has only just turned Ready, though, a first failure is Unknown until it has lasted.

A probe that is still waiting for its first answer is no evidence either way. A condition that nothing has
tested is absent.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from netready.model import NO_EVIDENCE, NO_POD_YET, PENDING, Findings, Grade, Outcome, Status, Verdict
from netready.profiles.settings import Timing
from netready.util.text import listed

# ANY_PROBE stands in for a probe's name when an earlier agent left a taint with no record of its cause.
ANY_PROBE = "*"

LIVENESS_FACTOR = 6
MOST_FLAP_FACTOR = 8
FLAP_WINDOW = 600.0
# A condition's message is reworded at most this often. A vendor's message may change at every run, and each
# change is a write to the API server.
REWORD_AFTER = 30.0
_ENDED_LATELY = 60.0

HEALTHY = Verdict("True", "ProbesPassed", "no probe finds a fault")
_STATUS_OF: dict[Grade, Status] = {Grade.FAIL: "False", Grade.UNKNOWN: "Unknown"}
_WAITING = Verdict("Unknown", PENDING, "waiting for a first answer")


class Fault(Struct, frozen=True):
    """Follows one probe from its first failure until it passes.

    the probe fails                         a fault begins, or goes on
    it is unknown, or has no evidence       the fault stays, but that time does not count as failing
    its profile or plugin has not loaded    the fault is paused in the same way
    it passes, warns, is skipped or gone    the fault ends
    """

    reason: str = ""
    message: str = ""
    # `failing_since` is the start of the probe's current run of failures. It is None while the probe gives no
    # verdict.
    failing_since: float | None = None
    # The probe had already failed for this many seconds before `failing_since`.
    failed_for: float = 0.0
    # A fault that is not confirmed makes the node suspect, and cannot turn its condition False.
    confirmed: bool = True

    def reaches(self, seconds: float) -> float:
        """Returns the time at which the probe will have failed for `seconds` in all, if it keeps failing."""
        assert self.failing_since is not None
        return self.failing_since + seconds - self.failed_for


def _advance_faults(
    track: "Track", outcomes: Sequence[Outcome], findings: Findings, now: float
) -> dict[str, Fault]:
    before, faults = track.faults, {}
    has_fallen = track.at_fault or track.status == "False"
    for outcome in outcomes:
        result, old = outcome.result, before.get(outcome.name, Fault(confirmed=False))
        if result.grade is Grade.FAIL:
            since = now if old.failing_since is None else old.failing_since
            confirmed = not result.unconfirmed or (old.confirmed and has_fallen)
            faults[outcome.name] = Fault(result.reason, result.message, since, old.failed_for, confirmed)
    undecided = {
        o.name for o in outcomes if o.result.grade is Grade.UNKNOWN or o.result.reason == NO_EVIDENCE
    }
    gone = before.keys() - {ANY_PROBE, *(outcome.name for outcome in outcomes)}
    undecided.update(filter(findings.may_be_unloaded, gone))
    if undecided and not faults:
        undecided.add(ANY_PROBE)
    return faults | {name: _paused(old, now) for name, old in before.items() if name in undecided}


def _paused(fault: Fault, now: float) -> Fault:
    if fault.failing_since is None:
        return fault
    return replace(fault, failing_since=None, failed_for=fault.failed_for + now - fault.failing_since)


class Now(NamedTuple):
    # Delays run on the monotonic clock, so that a step of the wall clock neither hurries nor holds them.
    steady: float
    wall: float


class Track(Struct, frozen=True):
    """The state of one condition: what is published, and what it is about to become."""

    # The verdict is None while no probe tests the condition.
    verdict: Verdict | None = None
    changed_at: float = 0.0
    # A condition's first verdict takes effect without damping.
    first: bool = False
    # While the probes give a status other than the published one, `leaning` has that status, and
    # `leaning_since` the time at which it began.
    leaning: str = ""
    leaning_since: float = 0.0
    # `faults` has an entry for each probe that has failed and has not passed since.
    faults: dict[str, Fault] = field(default_factory=dict)
    # `ended` has the time of each probe's recovery in the last minute. Those probes stay in netready/faults,
    # so that flapping causes no writes.
    ended: dict[str, float] = field(default_factory=dict)
    # `clear_since` is when the last of the condition's failing probes recovered.
    clear_since: float = -math.inf
    # A condition is at fault from when it turns False until its probes have passed for recoverAfter, even if
    # it is Unknown by then. Its taint stays for that long.
    at_fault: bool = False
    # `reruns` has the probes whose last failing run is too old to turn the condition False. Each must fail
    # again in a run that begins after the given time.
    reruns: dict[str, float] = field(default_factory=dict)
    # `falls` has the recent times at which the condition turned False. Each repeat lengthens the wait to turn
    # True.
    falls: tuple[float, ...] = ()
    # The time of the last change of message is kept, to limit how often the Node is written for wording
    # alone.
    worded_at: float = -REWORD_AFTER
    # `due` is when the condition will next change if the probes' results stay the same.
    due: float | None = None

    @property
    def status(self) -> Status | None:
        return self.verdict.status if self.verdict else None

    @property
    def failing(self) -> bool:
        """Whether a probe fails now, in a way that can gate the node."""
        return any(fault.failing_since is not None and fault.confirmed for fault in self.faults.values())

    @property
    def suspect(self) -> bool:
        """Whether a probe fails now, confirmed or not."""
        return any(fault.failing_since is not None for fault in self.faults.values())


def recent(times: tuple[float, ...], now: Now) -> tuple[float, ...]:
    return tuple(time for time in times[-4:] if now.steady - time < FLAP_WINDOW)


def recovery_wait(falls: tuple[float, ...], timing: Timing) -> float:
    return timing.recover_after * min(MOST_FLAP_FACTOR, 2.0 ** max(0, len(falls) - 1))


def linger_until(ends_at: float | None, onsets: tuple[float, ...], timing: Timing, now: Now) -> float | None:
    """Returns the time until which a suspicion or a note stays after its cause has gone, or None if that time
    has passed.

    `ends_at` is the previous call's result, and is None when the cause has only just gone.
    """
    if ends_at is None:
        ends_at = now.steady + recovery_wait(onsets, timing)
    return ends_at if now.steady < ends_at else None


def advance(
    track: Track,
    outcomes: Sequence[Outcome],
    findings: Findings,
    timing: Timing,
    now: Now,
    settling: bool = False,
) -> Track:
    """Returns the condition's next state, given the probes' latest outcomes.

    Set `settling` for a new node that has only just turned Ready.
    """
    open_faults = _advance_faults(track, outcomes, findings, now.steady)
    outcomes = [
        replace(outcome, result=replace(outcome.result, grade=Grade.UNKNOWN))
        if outcome.result.grade is Grade.FAIL and not open_faults[outcome.name].confirmed
        else outcome
        for outcome in outcomes
    ]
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
    """Returns the undamped verdict. A failure outranks an unknown result, which outranks the rest."""
    # The published reason stays while its probe fails, so that another probe's flapping causes no writes.
    published = track.verdict.reason if track.verdict and track.status == "False" else ""
    in_order = sorted(outcomes, key=lambda outcome: (not outcome.pending, outcome.result.reason != published))
    for grade, status in _STATUS_OF.items():
        for outcome in in_order:
            if outcome.result.grade is grade:
                return Verdict(status, outcome.result.reason, outcome.result.message)
    if track.faults:
        probes = listed(name for name in track.faults if name != ANY_PROBE) or "a probe"
        return Verdict("Unknown", NO_EVIDENCE, f"{probes} failed, and cannot be checked now")
    tested = any(outcome.result.vouches and outcome.result.grade is not Grade.SKIPPED for outcome in outcomes)
    return HEALTHY if tested else None


def _damped(
    track: Track, outcomes: Sequence[Outcome], findings: Findings, timing: Timing, now: Now, settling: bool
) -> Track:
    seen = _evidence(track, outcomes)
    if seen == _WAITING or (seen and seen.reason == NO_POD_YET and track.status != "False"):
        return replace(settle(track, seen, now), first=True) if track.first else replace(track, leaning="")
    if track.first and settling and seen and seen.status == "False":
        # The kubelet turns Ready as soon as the CNI's config exists, but the CNI's daemon and routes may
        # follow seconds later. A first failure therefore has to last before it counts.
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
        # The probe that failed has recovered, and only some other probe is unknown, so the condition waits as
        # long as for a recovery.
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
    """Sets `at_fault` when the condition turns False, and clears it once the recovery has lasted."""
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


class Suspicion(Struct, frozen=True):
    """A node is suspect from the moment a probe fails, until recoverAfter after the last such probe passes.

    Each return within ten minutes doubles that wait, so a flapping probe soon stops causing writes.
    """

    active: bool = False
    # `ends_at` is when the suspicion will end. It is set only once every probe has passed again.
    ends_at: float | None = None
    # `onsets` has the recent times at which the node became suspect. Each repeat makes the suspicion last
    # longer.
    onsets: tuple[float, ...] = ()


def advance_suspicion(before: Suspicion, has_faults: bool, timing: Timing, now: Now) -> Suspicion:
    onsets = recent(before.onsets, now)
    if has_faults:
        return Suspicion(True, None, onsets if before.active else (*onsets, now.steady))
    if not before.active:
        return before
    ends_at = linger_until(before.ends_at, onsets, timing, now)
    return Suspicion(ends_at is not None, ends_at, onsets)
