"""Keeps notes of what the probes have found, now and lately, and publishes them in netready/findings.

The notes are for people who see only the Node. No taint depends on them.

    a failure        is noted at once, and has "lasted" once its condition is False
    an unknown       has lasted once its condition is Unknown
    a warning        has lasted after failAfter
    any note         outlasts its cause by recoverAfter, doubled by each recent return up to 8 times
    a past failure   joins the past notes, where failures that never lasted show that a probe flaps
"""

import json
import math
from collections.abc import Mapping

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from netready import names
from netready.model import POD_ADD_FAILING, PREREQUISITE_FAILED, Findings, Grade, Json, Origin, Outcome
from netready.policy.damping import REWORD_AFTER, Now, Track, linger_until, recent
from netready.policy.node import decoded_annotation
from netready.profiles.settings import Timing
from netready.util.secrets import shareable
from netready.util.text import printable
from netready.util.timetext import timestamp

# The history keeps this many failures that turned a condition False, and as many brief ones. They are counted
# apart so that a flapping probe cannot push a real fault out.
_MOST_PAST = 3
_MOST_EVIDENCE, _LONGEST_EVIDENCE, _LONGEST_PAST_TEXT = 8, 200, 200
# A failure that ends within this time of a reboot is left out of the history, because the CNI was still
# starting.
_BOOT = 120.0
_LONGEST_REWORDING = 300.0
_PAST_TEXTS = ("probe", "condition", "reason", "message", "since", "until")
_LASTS_WITH = {Grade.FAIL: "False", Grade.UNKNOWN: "Unknown"}


# A note is identified by its probe's name and its grade.
NoteKey = tuple[str, Grade]

# Every watcher of Nodes receives the annotation netready/findings, so its current notes are limited to this
# many bytes.
_MOST_BYTES = 8192
_GRAVEST_FIRST = (Grade.FAIL, Grade.UNKNOWN, Grade.WARN)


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
    # `times` counts how often the failure or warning has begun, from `since` on.
    times: int = 1
    # `until` is when the failure last ended. Only a note in the history has it.
    until: str = ""
    profile: Origin | None = None

    @property
    def wording(self) -> tuple[str, str, str, Origin | None]:
        return self.reason, self.message, self.remedy, self.profile

    @property
    def is_suspicious(self) -> bool:
        """Whether the finding makes the node suspect."""
        return self.result is Grade.FAIL or self.reason == POD_ADD_FAILING


class OpenNote(Struct, frozen=True):
    """A note, with its times on the monotonic clock."""

    note: Note
    began_at: float
    worded_at: float = -REWORD_AFTER
    rewordings: int = 0
    # A note lingers after its probe has recovered, until `ends_at`, so that flapping causes no writes.
    ends_at: float | None = None
    due: float | None = None
    # The history keeps a failure's words from when its condition turned False. Its last words may be those of
    # a half-finished repair, as when a dead path seems lossy for a moment.
    as_it_lasted: Note | None = None


class Notes(Struct, frozen=True):
    open: dict[NoteKey, OpenNote] = field(default_factory=dict)
    # The past notes are in order, with the latest first.
    past: tuple[Note, ...] = ()
    # The recent times at which each note began are kept, because each repeat makes the note linger longer.
    onsets: dict[NoteKey, tuple[float, ...]] = field(default_factory=dict)
    # `booted_at` is when the agent started after a reboot, or when a new node turned Ready. Failures just
    # after that stay out of the history. After a mere restart it is minus infinity.
    booted_at: float = -math.inf

    @property
    def current(self) -> list[Note]:
        """Returns the notes to publish. What makes the node suspect is published at once."""
        notes = (tracked.note for tracked in self.open.values())
        return [note for note in notes if note.lasted or note.is_suspicious]

    @property
    def warnings(self) -> list[Note]:
        return [note for note in self.current if note.result is Grade.WARN and note.lasted]

    @property
    def due(self) -> float | None:
        return min((tracked.due for tracked in self.open.values() if tracked.due is not None), default=None)


def advance(
    before: Notes, findings: Findings, tracks: Mapping[str, Track], timing: Timing, first: bool, now: Now
) -> Notes:
    opened, ended = {}, []
    onsets = {key: kept for key, times in before.onsets.items() if (kept := recent(times, now))}
    seen = {
        (outcome.name, outcome.result.grade): outcome
        for outcome in findings.outcomes
        if _is_noteworthy(outcome)
    }
    pending = {outcome.name for outcome in findings.outcomes if outcome.pending}
    for key, old in before.open.items():
        probe, grade = key
        is_unresolved = grade is Grade.FAIL and probe in tracks.get(old.note.condition, Track()).faults
        if key in seen or probe in pending or is_unresolved:
            opened[key] = replace(old, due=None)
        elif lingering := _without_its_cause(old, onsets.get(key, ()), timing, now):
            opened[key] = lingering
        elif grade is Grade.FAIL and not _is_of_the_boot(old, before.booted_at, now):
            ended.append(
                replace(old.as_it_lasted or old.note, times=old.note.times, until=timestamp(now.wall))
            )
    for key, outcome in seen.items():
        if key not in opened or opened[key].ends_at is not None:
            onsets[key] = (*onsets.get(key, ()), now.steady)
        track = tracks.get(outcome.condition, Track())
        fail_after = timing.fail_after if outcome.fail_after is None else outcome.fail_after
        opened[key] = _with_its_cause(opened.get(key), outcome, track, 0 if first else fail_after, now)
    return Notes(opened, _with_ended(before.past, ended) if ended else before.past, onsets, before.booted_at)


def _is_of_the_boot(tracked: OpenNote, booted_at: float, now: Now) -> bool:
    return tracked.began_at >= booted_at and now.steady < booted_at + _BOOT


def _is_noteworthy(outcome: Outcome) -> bool:
    follows_another = outcome.pending or outcome.result.reason == PREREQUISITE_FAILED
    return outcome.result.grade not in (Grade.PASS, Grade.SKIPPED) and not follows_another


def _note_of(outcome: Outcome, since: str) -> Note:
    result = outcome.result
    return Note(
        outcome.name,
        outcome.condition,
        result.grade,
        result.reason,
        result.message,
        since,
        result.remedy,
        as_text(result.evidence),
        profile=outcome.origin,
    )


def as_text(evidence: Json) -> dict[str, str]:
    return {
        printable(key, _LONGEST_EVIDENCE): printable(
            value if isinstance(value, str) else json.dumps(value), _LONGEST_EVIDENCE
        )
        for key, value in list(shareable(evidence).items())[:_MOST_EVIDENCE]
    }


def _with_its_cause(
    old: OpenNote | None, outcome: Outcome, track: Track, fail_after: float, now: Now
) -> OpenNote:
    tracked = old or OpenNote(_note_of(outcome, timestamp(now.wall)), now.steady, now.steady)
    if tracked.ends_at is not None:
        tracked = replace(tracked, note=replace(tracked.note, times=tracked.note.times + 1), ends_at=None)
    note, result = tracked.note, outcome.result
    if not note.lasted:
        lasts_at = tracked.began_at + fail_after if result.grade is Grade.WARN else None
        lasted = track.status == _LASTS_WITH[result.grade] if lasts_at is None else now.steady >= lasts_at
        return replace(_reworded(tracked, outcome, lasted, now), due=None if lasted else lasts_at)
    if note.wording == (result.reason, result.message, result.remedy, outcome.origin):
        return replace(tracked, note=replace(note, evidence=as_text(result.evidence)))
    # A note's message is updated only now and then, because each change is a write to the Node. If the
    # condition has just taken the new message, the note follows at once, as the Node is written anyway.
    follows = track.verdict is not None and track.verdict.message == result.message != note.message
    due = tracked.worded_at + min(_LONGEST_REWORDING, REWORD_AFTER * 2 ** min(tracked.rewordings, 4))
    if follows or now.steady >= due:
        return replace(_reworded(tracked, outcome, True, now), rewordings=tracked.rewordings + 1)
    return replace(tracked, due=due)


def _reworded(tracked: OpenNote, outcome: Outcome, lasted: bool, now: Now) -> OpenNote:
    note = replace(_note_of(outcome, tracked.note.since), lasted=lasted, times=tracked.note.times)
    if note == tracked.note:
        return tracked
    as_it_lasted = tracked.as_it_lasted or next((one for one in (tracked.note, note) if one.lasted), None)
    return replace(tracked, note=note, worded_at=now.steady, as_it_lasted=as_it_lasted)


def _without_its_cause(
    tracked: OpenNote, onsets: tuple[float, ...], timing: Timing, now: Now
) -> OpenNote | None:
    if not tracked.note.lasted and tracked.note.result is not Grade.FAIL:
        return None
    ends_at = linger_until(tracked.ends_at, onsets, timing, now)
    return None if ends_at is None else replace(tracked, ends_at=ends_at, due=ends_at)


def _with_ended(past: tuple[Note, ...], ended: list[Note]) -> tuple[Note, ...]:
    """Adds ended notes to the history. The brief failures of one probe are merged into one entry."""
    blips = {note.probe: note for note in past if not note.lasted}
    merged = []
    for note in ended:
        earlier = None if note.lasted else blips.pop(note.probe, None)
        merged.append(
            replace(note, since=earlier.since, times=earlier.times + note.times) if earlier else note
        )
    # When more notes end together than the history holds, the same notes must be kept each time, or no note's
    # count would ever grow.
    merged.sort(key=lambda note: -note.times)
    return trimmed((*merged, *(note for note in past if note.lasted or note.probe in blips)))


def trimmed(past: tuple[Note, ...]) -> tuple[Note, ...]:
    kept: list[Note] = []
    for note in past:
        if sum(other.lasted == note.lasted for other in kept) < _MOST_PAST:
            texts = {key: printable(getattr(note, key), _LONGEST_PAST_TEXT) for key in _PAST_TEXTS}
            kept.append(replace(note, remedy="", evidence={}, profile=None, **texts))
    return tuple(kept)


class Published(Struct, frozen=True, omit_defaults=True):
    """The content of the annotation netready/findings."""

    current: tuple[Note, ...] = ()
    past: tuple[Note, ...] = ()


def published_on(node: Json) -> Published:
    return decoded_annotation(node, names.FINDINGS_ANNOTATION, Published) or Published()


def to_publish(notes: Notes) -> Published:
    """Puts the gravest notes first, and leaves out those that do not fit in the annotation."""
    current, size = [], 0
    for note in sorted(notes.current, key=lambda note: _GRAVEST_FIRST.index(note.result)):
        if size + (length := len(msgspec.json.encode(note))) <= _MOST_BYTES:
            current.append(note)
            size += length
    return Published(tuple(current), notes.past)


def encode_notes(published: Published) -> str | None:
    return msgspec.json.encode(published).decode() if published != Published() else None


def outline(published: Published) -> object:
    """Returns the part of the notes whose change is worth a write of its own.

    Counts, evidence and brief failures wait for the next write of any kind.
    """
    return (
        {(note.probe, note.result, note.wording) for note in published.current if note.lasted},
        {(note.probe, note.since) for note in published.past},
    )


def resume_notes(node: Json, booted_at: float = -math.inf) -> Notes:
    published = published_on(node)
    opened = {
        (note.probe, note.result): OpenNote(note, -math.inf)
        for note in published.current
        if note.result in _GRAVEST_FIRST
    }
    return Notes(opened, trimmed(published.past), booted_at=booted_at)
