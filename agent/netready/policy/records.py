"""The annotations that go on a Node in the same patch as its taints, and say what those are for.

netready/faults           the probes that caused them. A restarted agent waits for these to pass
netready/renamed-taints   "scope=key,..." for each taint whose key lacks our prefix. With it the
                          taint is still known as ours after `taints.keys` has changed
"""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from netready import names
from netready.model import Json

_MOST_FAULTS = 32


class Cause(Struct, frozen=True):
    """A probe that failed, and what it said then."""

    probe: str
    condition: str
    reason: str
    message: str


def _annotation(node: Json, name: str) -> str:
    return str((node["metadata"].get("annotations") or {}).get(name, ""))


def causes_on(node: Json) -> list[Cause]:
    try:
        return msgspec.json.decode(_annotation(node, names.FAULTS_ANNOTATION), type=list[Cause])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return []


def renamed_on(node: Json) -> dict[str, str]:
    """By scope, or "suspect": the key that the agent used when it last wrote the Node's taints."""
    pairs = (entry.partition("=") for entry in _annotation(node, names.RENAMED_ANNOTATION).split(","))
    return {scope: key for scope, _, key in pairs if key}


def encode_causes(causes: Iterable[Cause]) -> str | None:
    listed = list(causes)[:_MOST_FAULTS]
    return msgspec.json.encode(listed).decode() if listed else None


def encode_renamed(keys: dict[str, str]) -> str | None:
    """Not JSON, since the admission policy reads it too."""
    entries = [f"{scope}={key}" for scope, key in keys.items() if not key.startswith(names.PREFIX)]
    return ",".join(entries) or None
