"""Decides which taints the fleet budget allows. The slots themselves are Leases, which kube/ claims."""

from enum import Enum, auto
from typing import Self

from msgspec import Struct

from netready.model import Json, condition_of
from netready.names import FREE_SLOT_ANNOTATION, POD_NETWORK_READY, SLOT_PREFIX
from netready.policy import mirror
from netready.policy.node import annotation_of
from netready.policy.taints import Move, scope_taints
from netready.profiles.settings import Settings, TaintSettings
from netready.util.timetext import parse_timestamp

DEAD_AFTER = 300
# A Node has no field for being held back, so the message of its PodNetworkReady ends with these words. Only
# Readiness writes and reads them, and they must not change, because earlier agents have stored them.
_HELD_BACK = "; not tainted: held back by the fleet budget"


class Slot(Enum):
    """Whether this node holds one of the budget's Leases."""

    HELD = auto()
    REFUSED = auto()
    # The agent has not asked for a slot, or the API server did not answer. Like an Unknown condition, this
    # state adds no taint and lifts none.
    UNSURE = auto()


# A taint is added only while the node holds a slot in the budget. One that is already on stays unless a slot
# is refused, and a frozen one stays even then.
TAINTED_WITH = {
    Move.ADD: {Slot.HELD},
    Move.KEEP: {Slot.HELD, Slot.UNSURE},
    Move.FREEZE: {Slot.HELD, Slot.UNSURE, Slot.REFUSED},
}


def slot_count(taints: TaintSettings, node_count: int) -> int:
    """Returns the number of slots, which is how many nodes may have a hard taint at once."""
    if taints.budget_share is None:
        return int(taints.budget)
    return max(2, int(node_count * taints.budget_share / 100))


def slot_name(index: int) -> str:
    return f"{SLOT_PREFIX}{index}"


def offered_slot(node: Json) -> int | None:
    """Returns the slot that the controller saw free. A node that has such an offer skips its random waits."""
    offer = annotation_of(node, FREE_SLOT_ANNOTATION)
    return int(offer) if offer.isdecimal() and len(offer) < 10 else None


def uses_budget(node: Json, settings: Settings) -> bool:
    """Whether the Node has a hard taint for its pod network, or our NetworkUnavailable. Both need a slot."""
    return mirror.is_closed(node) or any(taint.is_on(node) for taint in scope_taints(settings))


class Readiness(Struct, frozen=True):
    """The message of PodNetworkReady, and whether the budget keeps a taint off the node."""

    message: str
    held_back: bool

    @classmethod
    def of(cls, node: Json) -> Self:
        stored = condition_of(node, POD_NETWORK_READY).get("message", "")
        return cls(stored.removesuffix(_HELD_BACK), stored.endswith(_HELD_BACK))

    def encode(self) -> str:
        return self.message + _HELD_BACK if self.held_back else self.message


def is_dead(node: Json, now: float) -> bool:
    """Whether the node has been NotReady for so long that another node may take its slot."""
    ready = condition_of(node, "Ready")
    since = parse_timestamp(ready.get("lastTransitionTime") or node["metadata"].get("creationTimestamp"))
    return ready.get("status") != "True" and since is not None and now >= since + DEAD_AFTER
