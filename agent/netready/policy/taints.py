"""When the taint for a fault is added, kept and lifted.

damping.py has already decided when its conditions change. This file decides what that means for the
taint, from two things: what the conditions say, and whether the Node carries the taint now.
budget.py can then still hold a taint back.
"""

from collections.abc import Set
from enum import Enum, auto

from netready.config.settings import Settings
from netready.model import Json
from netready.policy.conditions import Judgement
from netready.policy.node import is_ours, taints_of
from netready.policy.taint_table import FaultTaint


class Health(Enum):
    """What the conditions of one taint say, taken together."""

    # One is False, and its probe still fails.
    FAILING = auto()
    # One is False, but only until its damping ends.
    RECOVERING = auto()
    UNKNOWN = auto()
    HEALTHY = auto()


class Move(Enum):
    NOTHING = auto()
    ADD = auto()
    KEEP = auto()
    # Keep it even if the budget has shrunk: with no verdict, nothing may change.
    FREEZE = auto()
    LIFT = auto()


ABSENT, PRESENT = False, True
TRANSITIONS = {
    (ABSENT, Health.FAILING): Move.ADD,
    # A write can come late, as after an API outage. It must not taint for a fault that has gone.
    (ABSENT, Health.RECOVERING): Move.NOTHING,
    (ABSENT, Health.UNKNOWN): Move.NOTHING,
    (ABSENT, Health.HEALTHY): Move.NOTHING,
    (PRESENT, Health.FAILING): Move.KEEP,
    (PRESENT, Health.RECOVERING): Move.KEEP,
    (PRESENT, Health.UNKNOWN): Move.FREEZE,
    (PRESENT, Health.HEALTHY): Move.LIFT,
}
WANTED = (Move.ADD, Move.KEEP, Move.FREEZE)


def health_of(conditions: tuple[str, ...], judgement: Judgement) -> Health:
    statuses = {judgement.status(condition) for condition in conditions}
    if judgement.fails(*conditions):
        return Health.FAILING
    if "False" in statuses:
        return Health.RECOVERING
    return Health.UNKNOWN if "Unknown" in statuses else Health.HEALTHY


def move_for(taint: FaultTaint, present: Set[str], judgement: Judgement) -> Move:
    return TRANSITIONS[taint.is_among(present), health_of(taint.conditions, judgement)]


def with_only(node: Json, wanted: list[str], settings: Settings) -> list[Json]:
    """The Node's taints, with ours replaced by `wanted`. Start-up taints and other writers' stay in place."""
    renamed, startup = settings.taints.keys.by_scope().values(), settings.taints.all_startup_keys
    missing = dict.fromkeys(wanted)
    taints = []
    for taint in taints_of(node):
        key = taint["key"]
        if key in startup or not is_ours(key, renamed):
            taints.append(taint)
        elif key in missing and taint.get("effect") == "NoSchedule" and not taint.get("value"):
            taints.append(taint)
            del missing[key]
    return taints + [{"key": key, "effect": "NoSchedule"} for key in missing]
