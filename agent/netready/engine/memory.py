"""Stores in a Node annotation what the agent has seen working, and reads that back after a restart."""

import contextlib
from collections.abc import Collection, Mapping

import msgspec
from msgspec import Struct

from netready import names
from netready.host.memory import LASTING, UNSTORED, Memory, Subject
from netready.model import Json, Verdict
from netready.names import Condition

_MOST_STORED = 64
# A probe reports these reasons only for a thing that it has seen working before. If the Node carries one of
# them when the agent starts, the thing must once have worked, even if the annotation that records this is
# missing or dates from an earlier boot.
_IMPLIED_BY = {
    Subject.CONFIG_DIR: (Condition.CNI_CONFIG, {"ConfigRemoved"}),
    Subject.BINARIES: (Condition.CNI_CONFIG, {"BinaryMissing"}),
    Subject.STATUS: (
        Condition.CNI_PLUGIN,
        {"PluginNotAvailable", "PluginConnectivityLimited", "PluginStatusFailed"},
    ),
    Subject.PEER_ROUTES: (
        Condition.ROUTES,
        {"PeerRoutesMissing", "PeerEntriesWrong", "PeerAddressShared", "PeersNotOnLink"},
    ),
}


class _Stored(Struct):
    # The fingerprint identifies the boot and the agent's mounts. If either has changed, what worked before
    # proves nothing.
    fingerprint: str
    seen: list[tuple[Subject, str]]


def to_annotation(memory: Memory, fingerprint: str) -> str:
    """Encodes what the agent has seen working as a Node annotation. It returns "" if there is nothing."""
    stored = _Stored(
        fingerprint, sorted(entry for entry in memory.seen if entry[0] not in UNSTORED)[:_MOST_STORED]
    )
    return msgspec.json.encode(stored).decode() if stored.seen else ""


def from_node(node: Json, published: Mapping[str, Verdict], fingerprint: str) -> Memory:
    text = (node["metadata"].get("annotations") or {}).get(names.MEMORY_ANNOTATION, "")
    with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        stored = msgspec.json.decode(text, type=_Stored)
        is_current = stored.fingerprint == fingerprint
        seen = frozenset(entry for entry in stored.seen if is_current or entry[0] in LASTING)
        return Memory(seen, implied_by(published))
    return Memory(inherited=implied_by(published))


def implied_by(published: Mapping[str, Verdict]) -> frozenset[Subject]:
    return frozenset(
        subject
        for subject, (condition, reasons) in _IMPLIED_BY.items()
        if (verdict := published.get(condition)) and verdict.status == "False" and verdict.reason in reasons
    )


def from_old_snapshot(remembered: Collection[str], published: Mapping[str, Verdict]) -> Memory:
    """Reads what the agent had seen working from a snapshot of the first 0.1.0.

    Those snapshots store one string for each thing, where newer ones store its kind and its name. A failure
    among the published conditions also shows that the failing thing once worked.
    """
    seen = frozenset(_parse_old_name(text) for text in remembered if text != "binaries")
    unnamed = {Subject.BINARIES} if "binaries" in remembered else set()
    return Memory(seen, implied_by(published) | unnamed)


def _parse_old_name(text: str) -> tuple[Subject, str]:
    if text.startswith("STATUS "):
        return Subject.STATUS, text.removeprefix("STATUS ")
    return (Subject.CONFIG_DIR if text.startswith("/") else Subject.PEER_ROUTES), text
