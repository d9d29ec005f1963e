"""When the NoSchedule taint for a fault is added, kept and lifted.

damping.py has already decided when its conditions change. This file decides what that means for the
taint, from two things: what the conditions say, and whether the Node carries the taint now.
budget.py can then still hold a taint back.
"""

from enum import Enum, auto

from netready.model import Json
from netready.policy.conditions import Judgement
from netready.policy.taint_table import FaultTaint


class Health(Enum):
    """What the conditions of one taint say, taken together. The first that fits counts."""

    # One is False, and its probe still fails.
    FAILING = auto()
    # One is False, but only until its damping ends.
    RECOVERING = auto()
    # A probe fails, but has not for long enough to turn its condition False.
    SUSPECT = auto()
    # A probe that turned one False has not been seen to pass, or the agent has only just started.
    UNKNOWN = auto()
    # Nothing fails, and all that did has passed. Other probes may be unknown.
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
    # steering.py covers this with the soft taint.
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
