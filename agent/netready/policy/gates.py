"""Puts the policy's parts together: the conditions and the Node in, its taints and labels out.

override.py    may switch all of our taints off
joining.py     keeps them off a new node that is still NotReady
startup.py     lifts start-up taints. While one is on, no taint for a fault is added
taints.py      adds, keeps or lifts the taint for each fault
budget.py      may hold that taint back
steering.py    adds the soft taint where there is no hard one
networks.py    decides the taints and labels of secondary networks
labels.py      follows the taints with a label
mirror.py      follows them with NetworkUnavailable, on request
"""

from msgspec import Struct, field

from netready.model import Json
from netready.names import Condition
from netready.policy import budget, labels, mirror, networks, records, startup, steering, taint_list, taints
from netready.policy.budget import Slot
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.node import ours_in, taints_of
from netready.policy.override import override_until
from netready.policy.taint_table import scope_taints
from netready.policy.taints import Health, Move
from netready.profiles.settings import Settings


class Gates(Struct, frozen=True):
    """What the Node should look like."""

    # The whole list, with other writers' taints, and with the start-up taints in `lift_startup` still in it.
    taints: list[Json]
    lift_startup: tuple[str, ...]
    startup_timed_out: bool
    labels: dict[str, str]
    # When the clock alone will change the decision, on the steady clock.
    due: float | None
    # Whether pods are to be kept off for a fault of the pod network. None to leave things as they are.
    closed: bool | None = None
    wants_slot: bool = False
    held_back: tuple[str, ...] = ()
    # The annotations to write in the same patch as the taints. None removes one.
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
    """`frozen` is for when the operator's settings are not known: only start-up taints may then change.

    `may_add_soft` is False while the cluster's admission control denies the soft taint.
    """
    override = override_until(node, now)
    start = startup.decide(node, judgement, settings, bool(override), now)
    deadlines = [*start.deadlines, override and now.steady + override - now.wall]
    due = min((at for at in deadlines if at and at > now.steady), default=None)
    if frozen:
        return Gates(taints_of(node), start.lift, start.timed_out, ours_in(node, "labels"), due)

    exempt = bool(override) or judgement.awaits_kubelet
    tainting = settings.taints.enabled and not exempt
    moves = (
        _wanted_moves(node, judgement, settings, bool(start.present) and not start.hands_over)
        if tainting
        else {}
    )
    # The start-up taint is handed over only once the budget has answered.
    starting = bool(start.present) and not (start.hands_over and (slot is not Slot.UNSURE or not moves))
    hard = [key for key, move in moves.items() if slot in budget.TAINTED_WITH[move]]
    wanted = dict.fromkeys(
        hard + (networks.taints(node, judgement, settings) if tainting else []), "NoSchedule"
    )
    if tainting and steering.is_wanted(node, judgement, settings, starting or bool(hard), may_add_soft):
        wanted[settings.taints.keys.suspect] = "PreferNoSchedule"

    untainted_fault = not (exempt or starting) and mirror.replaces_taints(node, judgement, settings)
    # NetworkUnavailable=True keeps pods off like a taint, so it needs a slot too.
    mirror_wants_slot = untainted_fault and settings.mirror_network_unavailable
    closed: bool | None = None
    if hard or (untainted_fault and (slot is Slot.HELD or not mirror_wants_slot)):
        closed = True
    elif override or _is_open(node, judgement, settings, slot, starting):
        closed = False

    former = records.renamed_on(node).values()
    spared = settings.taints.all_startup_keys if starting else ()
    listed = taint_list.with_only(node, wanted, {*settings.taints.named_keys, *former}, spared)
    refused = [key for key in moves if key not in hard]
    return Gates(
        taints=listed,
        lift_startup=start.lift,
        startup_timed_out=start.timed_out,
        labels=labels.decide(node, judgement, settings, closed, starting),
        due=due,
        closed=closed,
        wants_slot=bool(moves) or mirror_wants_slot,
        held_back=_held_back(node, judgement, settings, refused) if tainting and not starting else (),
        records=taint_list.record_edits(node, listed, bool(wanted), judgement, settings),
    )


def _is_open(node: Json, judgement: Judgement, settings: Settings, slot: Slot, starting: bool) -> bool:
    """For a node with no hard taint: whether to give it the label, and clear NetworkUnavailable."""
    if starting:
        return judgement.fit
    if judgement.ready:
        return True
    was_closed = budget.uses_budget(node, settings)
    # Its fault is over, and only unrelated probes are unknown.
    repaired = taints.health_of(tuple(Condition), judgement) is Health.HEALTHY
    return (was_closed and slot is Slot.REFUSED) or (repaired and (was_closed or startup.was_ready(node)))


def _held_back(node: Json, judgement: Judgement, settings: Settings, refused: list[str]) -> tuple[str, ...]:
    """A node that was held back stays so while its probe flaps, or each flap would cause writes."""
    if refused or not budget.is_held_back(node):
        return tuple(refused)
    health = {
        taint.key: taints.health_of(taint.conditions, judgement)
        for taint in scope_taints(settings)
        if not taint.is_on(node)
    }
    return tuple(key for key in health if health[key] is Health.RECOVERING)


def _wanted_moves(node: Json, judgement: Judgement, settings: Settings, starting: bool) -> dict[str, Move]:
    """By key, for the taints that the Node should carry if the budget allows."""
    moves = {taint.key: taints.move_for(taint, node, judgement) for taint in scope_taints(settings)}
    # A start-up taint keeps pods off already, and takes no slot.
    unwanted = (Move.NOTHING, Move.LIFT, Move.ADD) if starting else (Move.NOTHING, Move.LIFT)
    return {key: move for key, move in moves.items() if move not in unwanted}
