"""The annotation netready/findings, which holds the notes, and when it is worth a write of its own."""

import math

import msgspec
from msgspec import Struct

from netready import names
from netready.model import Grade, Json
from netready.policy.notes import Note, Notes, Open, trimmed

# Every watcher of Nodes receives it, so it has to stay small.
_MOST_BYTES = 8192
_ORDER = (Grade.FAIL, Grade.UNKNOWN, Grade.WARN)


class Published(Struct, frozen=True, omit_defaults=True):
    current: tuple[Note, ...] = ()
    past: tuple[Note, ...] = ()


def published_on(node: Json) -> Published:
    text = (node["metadata"].get("annotations") or {}).get(names.FINDINGS_ANNOTATION, "{}")
    try:
        return msgspec.json.decode(text, type=Published)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return Published()


def to_publish(notes: Notes) -> Published:
    """The gravest come first, and what does not fit is left out."""
    current, size = [], 0
    for note in sorted(notes.current, key=lambda note: _ORDER.index(note.result)):
        if size + (length := len(msgspec.json.encode(note))) <= _MOST_BYTES:
            current.append(note)
            size += length
    return Published(tuple(current), notes.past)


def encode(published: Published) -> str | None:
    return msgspec.json.encode(published).decode() if published != Published() else None


def outline(published: Published) -> object:
    """A change of this is worth a write. Counts, evidence and blips wait for the next write of any kind."""
    return (
        {(note.probe, note.result, note.wording) for note in published.current if note.lasted},
        {(note.probe, note.since) for note in published.past},
    )


def resume(node: Json, booted_at: float = -math.inf) -> Notes:
    published = published_on(node)
    opened = {
        (note.probe, note.result): Open(note, -math.inf)
        for note in published.current
        if note.result in _ORDER
    }
    return Notes(opened, trimmed(published.past), booted_at=booted_at)
