"""From the conditions and the Node to the taints and labels that it should have."""

from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct

from netready import names
from netready.config import Settings
from netready.model import Json
from netready.policy import mirror
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.timetext import parse_timestamp

# The end of the year 9999. An offset can name a later time, which nothing can print.
_LAST_TIME = 253402300799.0


class Slot(Enum):
    """This node's standing in the fleet budget."""

    HELD = auto()
    REFUSED = auto()
    # Not asked, or the API server did not say. Like an Unknown condition, it adds and lifts nothing.
    UNSURE = auto()


class Gates(Struct, frozen=True):
    # The whole list, other writers' included and start-up taints still on it.
    taints: list[Json]
    lift_startup: tuple[str, ...]
    startup_timed_out: bool
    labels: dict[str, str]
    # Whether pods are to be kept off for a fault of the pod network. None to leave things as they are.
    closed: bool | None
    wants_slot: bool
    held_back: tuple[str, ...]
    # When the clock alone will change the decision, on the steady clock.
    due: float | None


def taints_of(node: Json) -> list[Json]:
    return node.get("spec", {}).get("taints") or []


def keys_of(taints: list[Json]) -> set[str]:
    return {taint["key"] for taint in taints}


def startup_keys_on(node: Json, settings: Settings) -> tuple[str, ...]:
    present = keys_of(taints_of(node))
    return tuple(key for key in settings.taints.all_startup_keys if key in present)


def ours_in(node: Json, section: str) -> dict[str, str]:
    """Our labels or annotations."""
    return {
        key: value
        for key, value in (node["metadata"].get(section) or {}).items()
        if key.startswith(names.PREFIX)
    }


def override_until(node: Json, now: Now) -> float | None:
    until = parse_timestamp((node["metadata"].get("annotations") or {}).get(names.OVERRIDE_ANNOTATION))
    return min(until, _LAST_TIME) if until and until > now.wall else None


def is_ours(key: str, renamed: Iterable[str]) -> bool:
    return key.startswith(names.PREFIX) or key in renamed


def uses_budget(node: Json, settings: Settings) -> bool:
    """Whether the Node, as it stands, carries something that a slot must cover."""
    counted = {*settings.taints.keys.by_scope().values(), *(names.PREFIX + scope for scope in names.SCOPES)}
    return mirror.is_closed(node) or any(taint["key"] in counted for taint in taints_of(node))


def decide(
    node: Json, judgement: Judgement, settings: Settings, slot: Slot, now: Now, frozen: bool = False
) -> Gates:
    """`frozen` is for when the operator's settings are not known: only start-up taints may then change."""
    present = keys_of(taints_of(node))
    starting = startup_keys_on(node, settings)
    override = override_until(node, now)
    timeout_at = None
    if starting and judgement.only_unknown_since is not None:
        timeout_at = judgement.only_unknown_since + settings.timing.startup_timeout
    timed_out = timeout_at is not None and now.steady >= timeout_at and not override
    lift_startup = starting if judgement.ready or override or timed_out else ()
    times = [timeout_at, override and now.steady + override - now.wall]
    due = min((at for at in times if at and at > now.steady), default=None)
    if frozen:
        return Gates(taints_of(node), lift_startup, timed_out, ours_in(node, "labels"), None, False, (), due)

    tainting = settings.taints.enabled and not override
    wanted: list[str] = []
    held_back: list[str] = []
    wants_slot = False
    for scope, key in settings.taints.keys.by_scope().items() if tainting else ():
        statuses = {judgement.status(condition) for condition in names.SCOPES[scope]}
        has = not present.isdisjoint((key, names.PREFIX + scope))
        # A write can come late, after an outage or a stagger. By then the fault may have gone.
        if ("False" in statuses and has) or (judgement.fails(*names.SCOPES[scope]) and not starting):
            wants_slot = True
            keep = slot is Slot.HELD or (has and slot is Slot.UNSURE)
            if keep:
                wanted.append(key)
            elif not starting:
                held_back.append(key)
        elif "Unknown" in statuses and has:
            wants_slot = True
            wanted.append(key)

    closed: bool | None = None
    if override or judgement.ready:
        closed = False
    elif wanted:
        closed = True
    elif _closes_without_taints(node, judgement, settings) and not starting:
        # The mirror keeps pods off as a taint does, so it needs a slot as a taint does.
        wants_slot = settings.mirror_network_unavailable
        closed = True if slot is Slot.HELD or not wants_slot else None
    if closed is None and slot is Slot.REFUSED and not starting and uses_budget(node, settings):
        # It has lost its slot to a smaller budget. The mirror and the label go the way of the taint.
        closed = False

    had = ours_in(node, "labels")
    labelled = (
        [names.POD_NETWORK_LABEL]
        if _labelled(closed, had, bool(starting) and judgement.ready is False)
        else []
    )
    for network in settings.networks:
        status, fails = judgement.status(network.key), judgement.fails(network.key)
        undecided = status in ("False", "Unknown") and not fails
        if status == "True" or (undecided and network.key in had):
            labelled.append(network.key)
        if tainting and network.taint and (fails or (undecided and network.key in present)):
            wanted.append(network.key)
    labels = dict.fromkeys(labelled, names.LABEL_READY)
    return Gates(
        _with(node, wanted, settings),
        lift_startup,
        timed_out,
        labels,
        closed,
        wants_slot,
        tuple(held_back),
        due,
    )


def _closes_without_taints(node: Json, judgement: Judgement, settings: Settings) -> bool:
    if settings.taints.enabled or judgement.ready is not False:
        return False
    return mirror.is_closed(node) or judgement.fails(*names.Condition)


def _labelled(closed: bool | None, had: dict[str, str], broken_at_startup: bool) -> bool:
    if closed is None:
        return names.POD_NETWORK_LABEL in had and not broken_at_startup
    return not closed


def _with(node: Json, wanted: list[str], settings: Settings) -> list[Json]:
    """Other writers' taints stay exactly as they are, and in their order."""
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
