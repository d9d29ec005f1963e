"""Reads netready's taints, conditions and annotations from a Node, and the operator's override."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec
from msgspec import Struct

from netready import names
from netready.model import Json, condition_of
from netready.policy.damping import Now
from netready.proof.surveys import Blame, parse_annotation
from netready.util.timetext import parse_timestamp, timestamp

T = TypeVar("T")

_MOST_FAULTS = 32
LONGEST_OPENING = 120.0

# An override ends with the year 9999 at the latest. A time zone's offset can name a later time, which Python
# cannot print.
_LAST_TIME = 253402300799.0


def taints_of(node: Json) -> list[Json]:
    return node.get("spec", {}).get("taints") or []


def keys_of(taints: list[Json]) -> set[str]:
    return {taint["key"] for taint in taints}


def is_ours(key: str, renamed: Iterable[str]) -> bool:
    return key.startswith(names.PREFIX) or key in renamed


def our_taints(node: Json, named_keys: Iterable[str]) -> list[Json]:
    """Returns the taints with our prefix, with a key from the settings, or with a key that they once had."""
    known = {*named_keys, *renamed_on(node).values()}
    return [taint for taint in taints_of(node) if is_ours(taint["key"], known)]


def ours_in(node: Json, section: str) -> dict[str, str]:
    """Returns our entries in the Node's "labels" or "annotations"."""
    entries = node["metadata"].get(section) or {}
    return {key: value for key, value in entries.items() if key.startswith(names.PREFIX)}


def has_trial_label(node: Json) -> bool:
    return names.TRIAL_LABEL in ours_in(node, "labels")


def our_conditions(node: Json) -> dict[str, Json]:
    listed = node.get("status", {}).get("conditions") or ()
    return {
        condition["type"]: condition
        for condition in listed
        if condition.get("type", "").startswith(names.PREFIX)
    }


def is_ready(node: Json) -> bool:
    return condition_of(node, "Ready").get("status") == "True"


def is_not_ready(node: Json) -> bool:
    """Whether the Node's Ready condition is False or Unknown. A Node that lacks it does not count."""
    return condition_of(node, "Ready").get("status") in ("False", "Unknown")


def ready_changed_at(node: Json) -> float | None:
    """Returns the wall-clock time at which the Node's Ready condition took its present status."""
    return parse_timestamp(condition_of(node, "Ready").get("lastTransitionTime"))


def was_ready(node: Json) -> bool:
    annotations = ours_in(node, "annotations")
    if names.WAS_READY_ANNOTATION in annotations:
        return annotations[names.WAS_READY_ANNOTATION] != "false"
    # The first agents recorded readiness only in the label. The label alone proves nothing, because an
    # autoscaler's new Node may come with it, so the agent's boot id must be there too.
    return names.BOOT_ID_ANNOTATION in annotations and names.POD_NETWORK_LABEL in ours_in(node, "labels")


class Cause(Struct, frozen=True, omit_defaults=True):
    """An entry of netready/faults: a probe that caused a taint. A restarted agent waits for it to pass."""

    probe: str
    condition: str
    reason: str
    message: str
    # Whether a trial and the controller have confirmed the failure is stored, so that a restart of the agent
    # does not count as a confirmation.
    confirmed: bool = True


def annotation_of(node: Json, name: str) -> str:
    return str((node["metadata"].get("annotations") or {}).get(name, ""))


def decoded_annotation(node: Json, name: str, shape: type[T]) -> T | None:
    """Returns None if the annotation is absent, or if an edit has left it unreadable."""
    return parse_annotation(annotation_of(node, name), shape)


def blame_on(node: Json) -> Blame:
    return decoded_annotation(node, names.BLAME_ANNOTATION, Blame) or Blame()


def causes_on(node: Json) -> list[Cause]:
    return decoded_annotation(node, names.FAULTS_ANNOTATION, list[Cause]) or []


def renamed_on(node: Json) -> dict[str, str]:
    """Returns the renamed taint keys that the agent last wrote, by scope or by "suspect".

    With this record, a taint is still known as ours after the operator has changed `taints.keys`.
    """
    pairs = (entry.partition("=") for entry in annotation_of(node, names.RENAMED_ANNOTATION).split(","))
    return {scope: key for scope, _, key in pairs if key}


def encode_causes(causes: Iterable[Cause]) -> str | None:
    listed = list(causes)[:_MOST_FAULTS]
    return msgspec.json.encode(listed).decode() if listed else None


def encode_renamed(keys: dict[str, str]) -> str | None:
    """Returns "scope=key,...". The format is not JSON because the admission policy has to read it too."""
    entries = [f"{scope}={key}" for scope, key in keys.items() if not key.startswith(names.PREFIX)]
    return ",".join(entries) or None


def override_until(node: Json, now: Now) -> float | None:
    """Returns the wall-clock time at which the operator's override ends, or None if there is none now."""
    until = parse_timestamp(annotation_of(node, names.OVERRIDE_ANNOTATION))
    return min(until, _LAST_TIME) if until and until > now.wall else None


def override_reason(node: Json) -> str:
    """Returns who set the override and why, as in "by alice: waiting for the vendor"."""
    return annotation_of(node, names.OVERRIDE_REASON_ANNOTATION)


class Opening(Struct, frozen=True):
    """An entry of netready/open-for. While it is open, no netready taint keeps pods off the node."""

    until: float
    # `cure` names the waiting pod's owner, or a pod that has none, as "KIND NAMESPACE/NAME".
    cure: str
    is_open: bool = True
    # An opening has served if it was closed because the pod no longer waited, and not because time ran out.
    has_served: bool = False

    def __str__(self) -> str:
        state = "until" if self.is_open else "served" if self.has_served else "closed"
        return f"{self.cure} {state} {timestamp(self.until)}"


def encode_openings(openings: Iterable[Opening]) -> str | None:
    return "; ".join(map(str, openings)) or None


def openings_on(node: Json) -> list[Opening]:
    """Returns the readable entries of netready/open-for, the closed ones included."""
    entries = (entry.rsplit(" ", 2) for entry in annotation_of(node, names.OPEN_FOR_ANNOTATION).split("; "))
    return [
        Opening(until, words[0], words[1] == "until", words[1] == "served")
        for words in entries
        if len(words) == 3 and (until := parse_timestamp(words[2]))
    ]


def opening_on(node: Json, now: Now) -> Opening | None:
    """Returns the controller's request to let a network pod land, or None if there is none now.

    A time too far ahead is ignored, so that a wrong clock or an edit cannot open a node for long.
    """
    current = (
        opening
        for opening in openings_on(node)
        if opening.is_open and now.wall < opening.until <= now.wall + LONGEST_OPENING
    )
    return max(current, key=lambda opening: opening.until, default=None)
