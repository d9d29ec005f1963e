"""Decides when each taint is added, kept and lifted: the taints for faults, the soft taint, start-up taints.

damping.py has already decided when a condition changes. What that means for a fault's taint depends on what
its conditions say, and on whether the Node carries the taint now. budget.py can still hold the taint back.
"""

import math
from collections.abc import Collection
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from netready import names
from netready.model import Json
from netready.names import Condition
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.node import (
    Cause,
    causes_on,
    encode_causes,
    encode_renamed,
    is_not_ready,
    is_ours,
    keys_of,
    ours_in,
    ready_changed_at,
    renamed_on,
    taints_of,
    was_ready,
)
from netready.profiles.settings import Settings
from netready.util.text import printable

_MEANINGS = {
    "host": "the node itself is cut off",
    "cni": "pods cannot be created",
    "datapath": "pods start but cannot talk",
}

_LONGEST_MESSAGE = 300


class FaultTaint(Struct, frozen=True):
    """A NoSchedule taint that the agent adds while one of its conditions is False."""

    key: str
    conditions: tuple[str, ...]
    meaning: str
    # The taint of a secondary network has no scopes.
    scopes: tuple[str, ...] = ()

    def is_on(self, node: Json) -> bool:
        """Whether the Node has this taint, under its current key or its key before a renaming."""
        return _carries(node, self.key, self.scopes)


def is_steered(node: Json, settings: Settings) -> bool:
    """Whether the Node carries the soft taint."""
    return settings.taints.steers and _carries(node, settings.taints.keys.suspect, ("suspect",))


def _carries(node: Json, key: str, scopes: tuple[str, ...]) -> bool:
    renamed = renamed_on(node)
    former_keys = (renamed.get(scope, names.PREFIX + scope) for scope in scopes)
    return not keys_of(taints_of(node)).isdisjoint((key, *former_keys))


def scope_taints(settings: Settings) -> list[FaultTaint]:
    """The taints for a fault of the pod network, which the budget caps. Scopes may share one key."""
    scopes_by_key: dict[str, list[str]] = {}
    for scope, key in settings.taints.keys.by_scope().items():
        scopes_by_key.setdefault(key, []).append(scope)
    return [
        FaultTaint(
            key,
            tuple(condition for scope in scopes for condition in names.SCOPES[scope]),
            " or ".join(_MEANINGS[scope] for scope in scopes),
            tuple(scopes),
        )
        for key, scopes in scopes_by_key.items()
    ]


def network_taints(settings: Settings) -> list[FaultTaint]:
    """Returns a taint for each secondary network whose settings ask for a taint."""
    return [
        FaultTaint(network.key, (network.key,), "a secondary network is down")
        for network in settings.networks
        if network.taint
    ]


def fault_taints(settings: Settings) -> dict[str, FaultTaint]:
    return {taint.key: taint for taint in (*scope_taints(settings), *network_taints(settings))}


class Health(Enum):
    """The combined state of the conditions behind one taint. If several members apply, the first wins."""

    # A condition is False, and its probe still fails.
    FAILING = auto()
    # A condition is False, but only until its damping ends.
    RECOVERING = auto()
    # A probe fails, but has not for long enough to turn its condition False.
    SUSPECT = auto()
    # A probe that turned a condition False has not been seen to pass, or the agent has only just started.
    UNKNOWN = auto()
    # No probe fails, and every probe that failed has since passed. Other probes may be unknown.
    HEALTHY = auto()


class Move(Enum):
    NOTHING = auto()
    ADD = auto()
    KEEP = auto()
    # A frozen taint stays even if the budget has shrunk, because a taint must not change while the probes
    # give no verdict.
    FREEZE = auto()
    LIFT = auto()


ABSENT, PRESENT = False, True
TRANSITIONS = {
    (ABSENT, Health.FAILING): Move.ADD,
    # A write can come late, as after an API outage, and must not add a taint for a fault that has gone.
    (ABSENT, Health.RECOVERING): Move.NOTHING,
    # A node that is only suspect gets the soft taint, and needs no hard taint.
    (ABSENT, Health.SUSPECT): Move.NOTHING,
    (ABSENT, Health.UNKNOWN): Move.NOTHING,
    (ABSENT, Health.HEALTHY): Move.NOTHING,
    (PRESENT, Health.FAILING): Move.KEEP,
    (PRESENT, Health.RECOVERING): Move.KEEP,
    (PRESENT, Health.SUSPECT): Move.KEEP,
    (PRESENT, Health.UNKNOWN): Move.FREEZE,
    (PRESENT, Health.HEALTHY): Move.LIFT,
}
WANTED = (Move.ADD, Move.KEEP, Move.FREEZE)


def health_of(conditions: tuple[str, ...], judgement: Judgement) -> Health:
    tracks = judgement.tracks_of(conditions)
    if judgement.fails(*conditions):
        return Health.FAILING
    if any(track.status == "False" for track in tracks):
        return Health.RECOVERING
    if any(track.failing for track in tracks):
        return Health.SUSPECT
    if any(track.at_fault for track in tracks) or not judgement.answered:
        return Health.UNKNOWN
    return Health.HEALTHY


def move_for(taint: FaultTaint, node: Json, judgement: Judgement) -> Move:
    return TRANSITIONS[taint.is_on(node), health_of(taint.conditions, judgement)]


def wants_soft_taint(
    node: Json, judgement: Judgement, settings: Settings, gated: bool, may_add: bool
) -> bool:
    """Decides on netready/suspect:PreferNoSchedule, which steers pods to other nodes while there are any.

        the Node has a NoSchedule taint for a fault, or a start-up taint     no soft taint
        a probe fails now, or a pod's ADD has failed                         add or keep it
        the node is still suspect, or is held back by the budget             keep it, but do not add it
        otherwise                                                            lift it

    The soft taint needs no slot in the budget. If every node has it, the scheduler acts as if none had.
    """
    if gated or not settings.taints.steers:
        return False
    if not is_steered(node, settings):
        return may_add and judgement.suspect
    at_fault = any(track.at_fault for track in judgement.tracks_of(Condition))
    return judgement.suspicion.active or at_fault or not judgement.answered


class Startup(Struct, frozen=True):
    # `present` has the start-up taints on the Node, and `lift` has those to lift now.
    present: tuple[str, ...] = ()
    lift: tuple[str, ...] = ()
    timed_out: bool = False
    hands_over: bool = False
    # The deadlines are the times, on the monotonic clock, at which timing.startupTimeout runs out.
    deadlines: tuple[float, ...] = ()


def startup_keys_on(node: Json, settings: Settings) -> tuple[str, ...]:
    present = keys_of(taints_of(node))
    return tuple(key for key in settings.taints.all_startup_keys if key in present)


def decide_startup(
    node: Json, judgement: Judgement, settings: Settings, overridden: bool, now: Now
) -> Startup:
    """Decides when to lift a start-up taint, which others put on a new or returning Node.

        the operator overrides                                                   lift
        the node is not Ready                                                    keep
        PodNetworkReady is True, and every probe has answered and passes now     lift
        nothing but Unknown, for timing.startupTimeout                           lift, with a warning
        the node was ready once, and has been unfit for timing.startupTimeout    hand over
        anything else                                                            keep

    The timeout counts only from when the node turned Ready.

    To hand over is to replace the start-up taint with the taints for the fault. The budget does not cap
    start-up taints, so a fault that every node has after a restart would otherwise close the whole cluster.
    """
    present = startup_keys_on(node, settings)
    if is_not_ready(node) and not overridden:
        return Startup(present)
    if not present or judgement.fit or overridden:
        return Startup(present, lift=present)
    # A Ready transition that is dated in the future is ignored, so that a clock that was set back cannot keep
    # the start-up taint on.
    changed_at = ready_changed_at(node)
    ready_at = now.steady - (now.wall - changed_at) if changed_at and changed_at <= now.wall else -math.inf
    deadlines = []
    if judgement.only_unknown_since is not None:
        deadlines.append(max(judgement.only_unknown_since, ready_at) + settings.timing.startup_timeout)
        if now.steady >= deadlines[-1]:
            return Startup(present, lift=present, timed_out=True)
    if judgement.unfit_since is not None and was_ready(node):
        deadlines.append(max(judgement.unfit_since, ready_at) + settings.timing.startup_timeout)
        # The start-up taint is swapped for a fault's taint only while a condition is False and its probe
        # still fails, so that a hard taint is sure to be wanted in its place.
        if now.steady >= deadlines[-1] and judgement.fails(*Condition):
            return Startup(present, hands_over=True)
    return Startup(present, deadlines=tuple(deadlines))


def merge_taints(
    node: Json, wanted: dict[str, str], named: Collection[str], spared: Collection[str]
) -> list[Json]:
    """Returns the Node's taints with ours replaced by `wanted`, which maps each key to its effect.

    Other writers' taints, and the `spared` keys, stay in place.
    """
    missing, taints = dict(wanted), []
    for taint in taints_of(node):
        key = taint["key"]
        if key in spared or not is_ours(key, named):
            taints.append(taint)
        elif key in missing and taint.get("effect") == missing[key] and not taint.get("value"):
            taints.append(taint)
            del missing[key]
    return taints + [{"key": key, "effect": effect} for key, effect in missing.items()]


def gating_keys(node: Json, settings: Settings) -> set[str]:
    """Returns the keys of the Node's taints that are ours and keep pods off unless the node is opened."""
    renamed = (key for scope, key in renamed_on(node).items() if scope != "suspect")
    known = {*settings.taints.all_startup_keys, *fault_taints(settings), *renamed}
    return known & keys_of(taints_of(node))


def with_effect(taints: list[Json], keys: Collection[str], effect: str) -> list[Json]:
    """Gives the taints with these keys that effect. A NoExecute taint is another writer's, and stays."""
    changed: list[Json] = []
    for taint in taints:
        if taint["key"] not in keys or taint["effect"] == "NoExecute":
            changed.append(taint)
        elif not any((kept["key"], kept["effect"]) == (taint["key"], effect) for kept in changed):
            changed.append(taint | {"effect": effect})
    return changed


def record_edits(
    node: Json, taints: list[Json], has_ours: bool, judgement: Judgement, settings: Settings
) -> dict[str, str | None]:
    """Returns the annotations that record why `taints` are there. A value of None removes the annotation."""
    configured = settings.taints.keys.by_scope() | {"suspect": settings.taints.keys.suspect}
    renamed = {
        scope: key
        for keys in (configured, renamed_on(node))
        for scope, key in keys.items()
        if key in keys_of(taints)
    }
    causes = _causes(node, judgement, taints != taints_of(node)) if has_ours else []
    wanted = {
        names.FAULTS_ANNOTATION: encode_causes(causes),
        names.RENAMED_ANNOTATION: encode_renamed(renamed),
    }
    had = ours_in(node, "annotations")
    return {name: value for name, value in wanted.items() if had.get(name) != value}


def _causes(node: Json, judgement: Judgement, taints_change: bool) -> list[Cause]:
    """Returns the causes to record on the Node.

    A probe stays among them for a minute after it passes, so that flapping causes no writes.
    """
    current = [
        replace(cause, message=printable(cause.message, _LONGEST_MESSAGE)) for cause in judgement.causes
    ]
    recorded = [] if taints_change and current else causes_on(node)
    recent = {probe for track in judgement.tracks.values() for probe in (*track.faults, *track.ended)}
    confirmed = {cause.probe for cause in current if cause.confirmed}
    kept = [
        replace(cause, confirmed=cause.confirmed or cause.probe in confirmed)
        for cause in recorded
        if cause.probe in recent
    ]
    known = {cause.probe for cause in kept}
    return kept + [cause for cause in current if cause.probe not in known] or recorded
