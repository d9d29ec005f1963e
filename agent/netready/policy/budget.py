"""Which moves of a taint the fleet budget allows. kube/slots.py claims the slot that this asks for."""

from enum import Enum, auto

from netready.model import Json, condition_of
from netready.names import POD_NETWORK_READY
from netready.policy import mirror
from netready.policy.taint_table import scope_taints
from netready.policy.taints import Move
from netready.profiles.settings import Settings
from netready.util.timetext import parse_timestamp

DEAD_AFTER = 300
# Ends the message of PodNetworkReady on a node that the budget keeps from being tainted.
HELD_BACK = "; not tainted: held back by the fleet budget"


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

    return mirror.is_closed(node) or any(taint.is_on(node) for taint in scope_taints(settings))


def is_held_back(node: Json) -> bool:
    """By what the Node says."""
    return bool(condition_of(node, POD_NETWORK_READY).get("message", "").endswith(HELD_BACK))


def is_dead(node: Json, now: float) -> bool:
    """Whether it has not been Ready for so long that its slot may be taken: it gets no pods anyway."""
    ready = condition_of(node, "Ready")
    since = parse_timestamp(ready.get("lastTransitionTime") or node["metadata"].get("creationTimestamp"))
    return ready.get("status") != "True" and since is not None and now >= since + DEAD_AFTER
