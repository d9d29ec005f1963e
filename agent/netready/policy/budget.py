"""Which moves of a taint the fleet budget allows. publish/slots.py claims the slot that this asks for."""

from enum import Enum, auto

from netready.config.settings import Settings
from netready.model import Json
from netready.policy import mirror
from netready.policy.node import keys_of, taints_of
from netready.policy.taint_table import scope_taints
from netready.policy.taints import Move


class Slot(Enum):
    """Whether this node holds one of the budget's Leases."""

    HELD = auto()
    REFUSED = auto()
    # Not asked, or the API server did not say. Like an Unknown condition, it adds and lifts nothing.
    UNSURE = auto()


# For each move, the slot states that allow the taint. In any other it is not added, or is lifted.
TAINTED_WITH = {
    Move.ADD: {Slot.HELD},
    Move.KEEP: {Slot.HELD, Slot.UNSURE},
    Move.FREEZE: {Slot.HELD, Slot.UNSURE, Slot.REFUSED},
}


def uses_budget(node: Json, settings: Settings) -> bool:
    """Whether the Node now carries something that needs a slot."""
    present = keys_of(taints_of(node))
    return mirror.is_closed(node) or any(taint.is_among(present) for taint in scope_taints(settings))
