"""Puts the policy's parts together: the conditions and the Node in, its taints and labels out.

override.py    may switch all of our taints off
startup.py     lifts start-up taints. While one is on, no taint for a fault is added
taints.py      adds, keeps or lifts the taint for each fault
budget.py      may hold that taint back
networks.py    does the same for secondary networks
labels.py      follows the taints with a label
mirror.py      follows them with NetworkUnavailable, on request
"""

from msgspec import Struct

from netready.config.settings import Settings
from netready.model import Json
from netready.policy import budget, labels, mirror, networks, startup, taints
from netready.policy.budget import Slot
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.node import keys_of, ours_in, taints_of
from netready.policy.override import override_until
from netready.policy.taint_table import scope_taints
from netready.policy.taints import Move


class Gates(Struct, frozen=True):
    """What the Node should look like."""

    # The whole list, with other writers' taints, and with the start-up taints that it has now.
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


def decide(
    node: Json, judgement: Judgement, settings: Settings, slot: Slot, now: Now, frozen: bool = False
) -> Gates:
    """`frozen` is for when the operator's settings are not known: only start-up taints may then change."""
    override = override_until(node, now)
    start = startup.decide(node, judgement, settings, bool(override), now)
    deadlines = [start.times_out_at, override and now.steady + override - now.wall]
    due = min((at for at in deadlines if at and at > now.steady), default=None)
    if frozen:
        return Gates(taints_of(node), start.lift, start.timed_out, ours_in(node, "labels"), due)

    starting, tainting = bool(start.present), settings.taints.enabled and not override
    moves = _wanted_moves(node, judgement, settings, starting) if tainting else {}
    tainted = [key for key, move in moves.items() if slot in budget.TAINTED_WITH[move]]
    down = networks.taints(keys_of(taints_of(node)), judgement, settings) if tainting else []
    untainted_fault = not (override or starting) and mirror.replaces_taints(node, judgement, settings)
    # The mirror keeps pods off as a taint does, so it needs a slot as a taint does.
    mirror_wants_slot = untainted_fault and settings.mirror_network_unavailable

    closed: bool | None = None
    if override or judgement.ready:
        closed = False
    elif tainted or (untainted_fault and (slot is Slot.HELD or not mirror_wants_slot)):
        closed = True
    elif slot is Slot.REFUSED and not starting and budget.uses_budget(node, settings):
        # It has lost its slot to a smaller budget. The mirror and the label open with the taint.
        closed = False

    return Gates(
        taints=taints.with_only(node, tainted + down, settings),
        lift_startup=start.lift,
        startup_timed_out=start.timed_out,
        labels=labels.decide(node, judgement, settings, closed, starting),
        due=due,
        closed=closed,
        wants_slot=bool(moves) or mirror_wants_slot,
        held_back=() if starting else tuple(key for key in moves if key not in tainted),
    )


def _wanted_moves(node: Json, judgement: Judgement, settings: Settings, starting: bool) -> dict[str, Move]:
    """By key, for the taints that the Node should carry if the budget allows."""
    present = keys_of(taints_of(node))
    moves = {taint.key: taints.move_for(taint, present, judgement) for taint in scope_taints(settings)}
    # A start-up taint keeps pods off already, and takes no slot.
    wanted = (Move.KEEP, Move.FREEZE) if starting else taints.WANTED
    return {key: move for key, move in moves.items() if move in wanted}
