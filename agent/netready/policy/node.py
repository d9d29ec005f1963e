"""Finds netready's own entries in a Node object."""

from collections.abc import Iterable

from netready import names
from netready.model import Json, condition_of
from netready.policy.records import renamed_on


def taints_of(node: Json) -> list[Json]:
    return node.get("spec", {}).get("taints") or []


def keys_of(taints: list[Json]) -> set[str]:
    return {taint["key"] for taint in taints}


def is_ours(key: str, renamed: Iterable[str]) -> bool:
    return key.startswith(names.PREFIX) or key in renamed


def our_taints(node: Json, named_keys: Iterable[str]) -> list[Json]:
    """Those with our prefix, with a key from the settings, or with a key that the settings once had."""
    known = {*named_keys, *renamed_on(node).values()}
    return [taint for taint in taints_of(node) if is_ours(taint["key"], known)]


def is_in_trouble(node: Json) -> bool:
    """Whether it has our soft taint, or its agent says that it is broken. A dead Node's word is old."""
    if condition_of(node, "Ready").get("status") != "True":
        return False
    is_suspect = any(taint.get("effect") == "PreferNoSchedule" for taint in our_taints(node, ()))
    return is_suspect or condition_of(node, names.POD_NETWORK_READY).get("status") == "False"


def ours_in(node: Json, section: str) -> dict[str, str]:
    """Our labels or annotations."""
    entries = node["metadata"].get(section) or {}
    return {key: value for key, value in entries.items() if key.startswith(names.PREFIX)}


def our_conditions(node: Json) -> dict[str, Json]:
    listed = node.get("status", {}).get("conditions") or ()
    return {one["type"]: one for one in listed if one.get("type", "").startswith(names.PREFIX)}
