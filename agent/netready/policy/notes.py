"""What the probes have found, now and lately, for the people who see only the Node. No taint depends on it.

a failure        is noted at once, and has lasted once its condition is False
an unknown       has lasted once its condition is Unknown
a warning        has lasted after failAfter
any of these     outlasts its cause by recoverAfter, doubled by each recent return up to 8 times
a failure ends   it joins the past ones. One that never lasted is how flapping shows
"""

import json
import math
from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from netready.model import Findings, Grade, Json, Origin, Outcome
from netready.policy.damping import REWORD_AFTER, Now, Track, recent, recovery_wait
from netready.profiles.settings import Timing
from netready.util.secrets import shareable
from netready.util.text import printable
from netready.util.timetext import timestamp

# Of those that lasted, and again of those that did not, so that flapping pushes no real fault out.
_MOST_PAST = 3
_MOST_EVIDENCE, _LONGEST_EVIDENCE, _LONGEST_PAST_TEXT = 8, 200, 200
# What fails for this long after a reboot, while the CNI starts, is no fault to remember.
_BOOT = 120.0
_LONGEST_REWORDING = 300.0
_PAST_TEXTS = ("probe", "condition", "reason", "message", "since", "until")
_LASTS_WITH = {Grade.FAIL: "False", Grade.UNKNOWN: "Unknown"}


# A probe, and what it says.
Key = tuple[str, Grade]


class Note(Struct, frozen=True, omit_defaults=True):
    probe: str
    condition: str
    result: Grade
    reason: str
    message: str
    since: str
    remedy: str = ""
    evidence: dict[str, str] = field(default_factory=dict)
    lasted: bool = False
    # How often it began, from `since` on.
    times: int = 1
    # For a past one: when it last ended.
    until: str = ""
    profile: Origin | None = None

    @property
    def wording(self) -> tuple[str, str, str, Origin | None]:
        return self.reason, self.message, self.remedy, self.profile


class Open(Struct, frozen=True):
    """A note, with its times on the steady clock."""

    note: Note
    began_at: float
    worded_at: float = -REWORD_AFTER
    rewordings: int = 0
    # Set while it outlasts its cause.
    ends_at: float | None = None
    due: float | None = None


class Notes(Struct, frozen=True):
    open: dict[Key, Open] = field(default_factory=dict)
    # The latest comes first.
    past: tuple[Note, ...] = ()
    # The recent times at which each began.
    onsets: dict[Key, tuple[float, ...]] = field(default_factory=dict)
    # When the agent started, if that followed a reboot.
    booted_at: float = -math.inf

    @property
    def current(self) -> list[Note]:
        """A failure counts at once, since it makes the node suspect."""
        notes = (one.note for one in self.open.values())
        return [note for note in notes if note.lasted or note.result is Grade.FAIL]

    @property
    def warnings(self) -> list[Note]:
        return [note for note in self.current if note.result is Grade.WARN]

    @property
    def due(self) -> float | None:
        return min((one.due for one in self.open.values() if one.due is not None), default=None)


def advance(
    before: Notes, findings: Findings, tracks: Mapping[str, Track], timing: Timing, first: bool, now: Now
) -> Notes:
    opened, ended = {}, []
    onsets = {key: kept for key, times in before.onsets.items() if (kept := recent(times, now))}
    seen = {(one.name, one.result.grade): one for one in findings.outcomes if _is_noteworthy(one)}
    pending = {one.name for one in findings.outcomes if one.pending}
    for key, old in before.open.items():
        probe, grade = key
        is_unresolved = grade is Grade.FAIL and probe in tracks.get(old.note.condition, Track()).faults
        if key in seen or probe in pending or is_unresolved:
            opened[key] = replace(old, due=None)
        elif lingering := _without_its_cause(old, recovery_wait(onsets.get(key, ()), timing), now):
            opened[key] = lingering
        elif grade is Grade.FAIL and not _is_of_the_boot(old, before.booted_at, now):
            ended.append(replace(old.note, until=timestamp(now.wall)))
    for key, outcome in seen.items():
        if key not in opened or opened[key].ends_at is not None:
            onsets[key] = (*onsets.get(key, ()), now.steady)
        track = tracks.get(outcome.condition, Track())
        patience = timing.fail_after if outcome.fail_after is None else outcome.fail_after
        opened[key] = _with_its_cause(opened.get(key), outcome, track, 0 if first else patience, now)
    return Notes(opened, _with_ended(before.past, ended) if ended else before.past, onsets, before.booted_at)


def _is_of_the_boot(one: Open, booted_at: float, now: Now) -> bool:
    return one.began_at >= booted_at and now.steady < booted_at + _BOOT


def _is_noteworthy(outcome: Outcome) -> bool:
    follows_another = outcome.pending or outcome.result.reason == "PrerequisiteFailed"
    return outcome.result.grade not in (Grade.PASS, Grade.SKIPPED) and not follows_another


def _note_of(outcome: Outcome, since: str) -> Note:
    result = outcome.result
    evidence = as_text(result.evidence)
    return Note(
        outcome.name,
        outcome.condition,
        result.grade,
        result.reason,
        result.message,
        since,
        result.remedy,
        evidence,
        profile=outcome.origin,
    )


def as_text(evidence: Json) -> dict[str, str]:
    return {
        printable(key, _LONGEST_EVIDENCE): printable(
            value if isinstance(value, str) else json.dumps(value), _LONGEST_EVIDENCE
        )
        for key, value in list(shareable(evidence).items())[:_MOST_EVIDENCE]
    }


def _with_its_cause(old: Open | None, outcome: Outcome, track: Track, patience: float, now: Now) -> Open:
    one = old or Open(_note_of(outcome, timestamp(now.wall)), now.steady, now.steady)
    if one.ends_at is not None:
        one = replace(one, note=replace(one.note, times=one.note.times + 1), ends_at=None)
    note, result = one.note, outcome.result
    if not note.lasted:
        ripe_at = one.began_at + patience if result.grade is Grade.WARN else None
        lasted = track.status == _LASTS_WITH[result.grade] if ripe_at is None else now.steady >= ripe_at
        return replace(_reworded(one, outcome, lasted, now), due=None if lasted else ripe_at)
    if note.wording == (result.reason, result.message, result.remedy, outcome.origin):
        return replace(one, note=replace(note, evidence=as_text(result.evidence)))
    # Each change is a write. When the condition has just taken these words, there is a write anyway.
    follows = track.verdict is not None and track.verdict.message == result.message != note.message
    due = one.worded_at + min(_LONGEST_REWORDING, REWORD_AFTER * 2 ** min(one.rewordings, 4))
    if follows or now.steady >= due:
        return replace(_reworded(one, outcome, True, now), rewordings=one.rewordings + 1)
    return replace(one, due=due)


def _reworded(one: Open, outcome: Outcome, lasted: bool, now: Now) -> Open:
    note = replace(_note_of(outcome, one.note.since), lasted=lasted, times=one.note.times)
    return one if note == one.note else replace(one, note=note, worded_at=now.steady)


def _without_its_cause(one: Open, wait: float, now: Now) -> Open | None:
    if not one.note.lasted and one.note.result is not Grade.FAIL:
        return None
    if one.ends_at is None:
        one = replace(one, ends_at=now.steady + wait)
    return replace(one, due=one.ends_at) if now.steady < (one.ends_at or 0) else None


def _with_ended(past: tuple[Note, ...], ended: list[Note]) -> tuple[Note, ...]:
    """A probe's blips make one entry."""
    blips = {note.probe: note for note in past if not note.lasted}
    merged = []
    for note in ended:
        earlier = None if note.lasted else blips.pop(note.probe, None)
        merged.append(
            replace(note, since=earlier.since, times=earlier.times + note.times) if earlier else note
        )
    # Of those that end together, the same ones must stay each time, or no count would grow.
    merged.sort(key=lambda note: -note.times)
    return trimmed((*merged, *(note for note in past if note.lasted or note.probe in blips)))


def trimmed(past: tuple[Note, ...]) -> tuple[Note, ...]:
    kept: list[Note] = []
    for note in past:
        if sum(one.lasted == note.lasted for one in kept) < _MOST_PAST:
            texts = {key: printable(getattr(note, key), _LONGEST_PAST_TEXT) for key in _PAST_TEXTS}
            kept.append(replace(note, remedy="", evidence={}, profile=None, **texts))
    return tuple(kept)
