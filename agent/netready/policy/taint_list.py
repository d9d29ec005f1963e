"""Works our taints into the Node's list, and keeps the annotations of records.py in step with them."""

from collections.abc import Collection

from netready import names
from netready.model import Json
from netready.policy import records
from netready.policy.conditions import Judgement
from netready.policy.node import is_ours, keys_of, ours_in, taints_of
from netready.policy.records import Cause
from netready.profiles.settings import Settings
from netready.util.text import printable

_LONGEST_MESSAGE = 300


def with_only(
    node: Json, wanted: dict[str, str], named: Collection[str], spared: Collection[str]
) -> list[Json]:
    """`wanted` gives each key's effect. Other writers' taints, and the `spared` keys, stay in place."""
    missing, taints = dict(wanted), []
    for taint in taints_of(node):
        key = taint["key"]
        if key in spared or not is_ours(key, named):
            taints.append(taint)
        elif key in missing and taint.get("effect") == missing[key] and not taint.get("value"):
            taints.append(taint)
            del missing[key]
    return taints + [{"key": key, "effect": effect} for key, effect in missing.items()]


def record_edits(
    node: Json, taints: list[Json], has_ours: bool, judgement: Judgement, settings: Settings
) -> dict[str, str | None]:
    """The annotations to write with `taints`. None removes one."""
    configured = settings.taints.keys.by_scope() | {"suspect": settings.taints.keys.suspect}
    renamed = {
        scope: key
        for keys in (configured, records.renamed_on(node))
        for scope, key in keys.items()
        if key in keys_of(taints)
    }
    causes = _causes(node, judgement, taints != taints_of(node)) if has_ours else []
    wanted = {
        names.FAULTS_ANNOTATION: records.encode_causes(causes),
        names.RENAMED_ANNOTATION: records.encode_renamed(renamed),
    }
    had = ours_in(node, "annotations")
    return {name: value for name, value in wanted.items() if had.get(name) != value}


def _causes(node: Json, judgement: Judgement, taints_change: bool) -> list[Cause]:
    """A probe stays listed for a minute after it has passed, so that its flapping causes no writes."""
    current = [
        Cause(one.probe, one.condition, one.reason, printable(one.message, _LONGEST_MESSAGE))
        for one in judgement.causes
    ]
    recorded = [] if taints_change and current else records.causes_on(node)
    recent = {probe for track in judgement.tracks.values() for probe in (*track.faults, *track.ended)}
    kept = [cause for cause in recorded if cause.probe in recent]
    known = {cause.probe for cause in kept}
    return kept + [cause for cause in current if cause.probe not in known] or recorded
