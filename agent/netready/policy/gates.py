"""Combines the policy's rules: the conditions and the Node go in, and the Node's taints and labels come out.

The rules apply in this order:

1. The operator's override switches all of our taints off. A new node that is still NotReady gets none either.
2. While a start-up taint is on the Node, no taint for a fault is added.
3. taints.py adds, keeps or lifts the taint for each fault, and budget.py may hold that taint back.
4. The soft taint is added only where there is no hard taint.
5. The label, and on request NetworkUnavailable, follow the taints.
6. While the controller has opened the node for a cure, each hard taint is PreferNoSchedule. It keeps its key,
   so the node keeps its slot and stays gated in every other respect.

The taints and labels of secondary networks need no slot in the budget.
"""

from collections.abc import Set

from msgspec import Struct, field

from netready import names
from netready.model import Json
from netready.names import Condition
from netready.policy import budget, mirror
from netready.policy.budget import Slot
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.node import (
    opening_on,
    openings_on,
    ours_in,
    override_until,
    renamed_on,
    taints_of,
    was_ready,
)
from netready.policy.taints import (
    WANTED,
    Health,
    Move,
    decide_startup,
    gating_keys,
    health_of,
    merge_taints,
    move_for,
    network_taints,
    record_edits,
    scope_taints,
    wants_soft_taint,
    with_effect,
)
from netready.profiles.settings import Settings


class Gates(Struct, frozen=True):
    """What the Node should look like."""

    # `taints` is the Node's whole list. It includes other writers' taints, and still has the start-up taints
    # that `lift_startup` names.
    taints: list[Json]
    lift_startup: tuple[str, ...]
    startup_timed_out: bool
    labels: dict[str, str]
    # `due` is when the taints may change with no new result, as when an override ends. It is on the monotonic
    # clock.
    due: float | None
    # `closed` says whether a fault of the pod network is to keep pods off the node. None means that this is
    # undecided.
    closed: bool | None = None
    wants_slot: bool = False
    held_back: tuple[str, ...] = ()
    # The annotations that record why the taints are there go in the same patch as the taints. A value of None
    # removes the annotation.
    records: dict[str, str | None] = field(default_factory=dict)


def decide(
    node: Json,
    judgement: Judgement,
    settings: Settings,
    slot: Slot,
    now: Now,
    frozen: bool = False,
    may_add_soft: bool = True,
) -> Gates:
    """Decides the Node's taints and labels.

    Set `frozen` when the operator's settings are not known. Only start-up taints may then change.
    `may_add_soft` is False while the cluster's admission control denies the soft taint.
    """
    override = override_until(node, now)
    start = decide_startup(node, judgement, settings, bool(override), now)
    opening = opening_on(node, now) if may_add_soft else None
    effect = "PreferNoSchedule" if opening else "NoSchedule"
    # A start-up taint keeps the effect that its writer gave it, unless the controller has lately opened the
    # node for a network pod.
    opened = gating_keys(node, settings) if openings_on(node) else set()
    deadlines = [
        *start.deadlines,
        opening and now.steady + opening.until - now.wall,
        override and now.steady + override - now.wall,
    ]
    due = min((at for at in deadlines if at and at > now.steady), default=None)
    if frozen:
        kept = with_effect(taints_of(node), opened, effect)
        return Gates(kept, start.lift, start.timed_out, ours_in(node, "labels"), due)

    exempt = bool(override) or judgement.awaits_kubelet
    tainting = settings.taints.enabled and not exempt
    stays_closed = bool(start.present) and not start.hands_over
    moves = _wanted_moves(node, judgement, settings, stays_closed) if tainting else {}
    # The start-up taint is replaced by the taints for a fault only once it is known whether the budget allows
    # them.
    starting = bool(start.present) and not (start.hands_over and (slot is not Slot.UNSURE or not moves))
    hard = [key for key, move in moves.items() if slot in budget.TAINTED_WITH[move]]
    networks = _network_taint_keys(node, judgement, settings) if tainting else []
    wanted = dict.fromkeys(hard + networks, effect)
    if tainting and wants_soft_taint(node, judgement, settings, starting or bool(hard), may_add_soft):
        wanted[settings.taints.keys.suspect] = "PreferNoSchedule"

    untainted_fault = not (exempt or starting) and mirror.replaces_taints(node, judgement, settings)
    # NetworkUnavailable=True keeps pods off like a taint, so it needs a slot too.
    mirror_wants_slot = untainted_fault and settings.mirror_network_unavailable
    closed: bool | None = None
    if hard or (untainted_fault and (slot is Slot.HELD or not mirror_wants_slot)):
        closed = True
    elif override or _is_open(node, judgement, settings, slot, starting):
        closed = False

    former = renamed_on(node).values()
    spared = settings.taints.all_startup_keys if starting else ()
    listed = merge_taints(node, wanted, {*settings.taints.named_keys, *former}, spared)
    listed = with_effect(listed, opened.intersection(spared), effect)
    refused = [key for key in moves if key not in hard]
    return Gates(
        taints=listed,
        lift_startup=start.lift,
        startup_timed_out=start.timed_out,
        labels=_labels(node, judgement, settings, closed, starting),
        due=due,
        closed=closed,
        wants_slot=bool(moves) or mirror_wants_slot,
        held_back=_held_back(node, judgement, settings, refused) if tainting and not starting else (),
        records=record_edits(node, listed, bool(wanted), judgement, settings),
    )


def _is_open(node: Json, judgement: Judgement, settings: Settings, slot: Slot, starting: bool) -> bool:
    """Whether a node with no hard taint should get the label, and have NetworkUnavailable cleared."""
    if starting:
        return judgement.fit
    if judgement.ready:
        return True
    was_closed = budget.uses_budget(node, settings)
    # A node counts as repaired once its fault is over, even if unrelated probes are unknown.
    repaired = health_of(tuple(Condition), judgement) is Health.HEALTHY
    return (was_closed and slot is Slot.REFUSED) or (repaired and (was_closed or was_ready(node)))


def _held_back(node: Json, judgement: Judgement, settings: Settings, refused: list[str]) -> tuple[str, ...]:
    """Returns the keys of the taints that the budget keeps off the node.

    A key stays among them while its probe flaps, so that flapping causes no writes.
    """
    if refused or not budget.Readiness.of(node).held_back:
        return tuple(refused)
    absent = (taint for taint in scope_taints(settings) if not taint.is_on(node))
    return tuple(taint.key for taint in absent if health_of(taint.conditions, judgement) is Health.RECOVERING)


def _wanted_moves(node: Json, judgement: Judgement, settings: Settings, starting: bool) -> dict[str, Move]:
    """Returns the move for each taint that the Node should carry if the budget allows, by the taint's key."""
    moves = {taint.key: move_for(taint, node, judgement) for taint in scope_taints(settings)}
    # No taint for a fault is added under a start-up taint, which keeps pods off already and takes no slot in
    # the budget.
    wanted = (Move.KEEP, Move.FREEZE) if starting else WANTED
    return {key: move for key, move in moves.items() if move in wanted}


def _labels(
    node: Json, judgement: Judgement, settings: Settings, closed: bool | None, starting: bool
) -> dict[str, str]:
    """Returns all of our labels that the Node should have. netready/pod-network=ready follows the taints:

        a fault keeps pods off the node                  remove
        the node is ready, or overridden                 set
        undecided, and broken under a start-up taint     remove
        undecided otherwise                              leave as it is

    A new Node may come with our labels, and an autoscaler replaces a Node that loses them. No label is
    therefore removed while the node is NotReady, nor for a failure that has not lasted since it turned Ready.
    """
    had = ours_in(node, "labels").keys()
    if closed is None:
        is_broken = judgement.ready is False or (judgement.failing and not judgement.joining)
        is_open = names.POD_NETWORK_LABEL in had and not (
            starting and is_broken and not judgement.awaits_kubelet
        )
    else:
        is_open = not closed
    keys = [names.POD_NETWORK_LABEL] if is_open else []
    return dict.fromkeys(keys + _network_labels(had, judgement, settings), names.LABEL_READY)


def _network_labels(had: Set[str], judgement: Judgement, settings: Settings) -> list[str]:
    """Returns the labels of the secondary networks that are usable.

    A label is set when the network's condition is True, and removed when the condition is False and a probe
    still fails. In between, and on a new node that is still NotReady, the label stays as it is.
    """

    def is_labelled(key: str) -> bool:
        has_failed = judgement.fails(key) and not judgement.awaits_kubelet
        undecided = judgement.status(key) in ("False", "Unknown") and not has_failed
        return judgement.status(key) == "True" or (undecided and key in had)

    return [network.key for network in settings.networks if is_labelled(network.key)]


def _network_taint_keys(node: Json, judgement: Judgement, settings: Settings) -> list[str]:
    return [taint.key for taint in network_taints(settings) if move_for(taint, node, judgement) in WANTED]
