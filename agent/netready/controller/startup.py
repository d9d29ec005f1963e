"""Puts the start-up taint on a node while it is not Ready, so that it comes back closed until it is checked.

    the kubelet says NotReady                      add the taint
    the node has been Unknown for a moment         add the taint
    most nodes went Unknown together               add none to those, and take it off the first of them
    the node is Ready                              leave it to the agent
    no agent follows an opening, or its end        soften the taint, or harden it again

The agent lifts the taint only while the node is Ready, and this duty adds it only while it is not, so the two
cannot undo each other's work.
"""

from bisect import bisect_left, bisect_right

from netready import names
from netready.controller.fleet import Fleet
from netready.controller.plan import Decision, FleetPlan
from netready.model import Json, condition_of
from netready.policy.damping import Now
from netready.policy.node import (
    annotation_of,
    is_not_ready,
    opening_on,
    openings_on,
    override_until,
    ready_changed_at,
    taints_of,
    was_ready,
)

# Kubernetes marks silent nodes Unknown one by one. The taint waits this many seconds, so that an outage of a
# small cluster's control plane is not taken for the failure of its first node.
PATIENCE = 1.0
# After an outage of the control plane the kubelets report back one by one. A node that is still Unknown gets
# this many seconds before it is tainted.
PATIENCE_AFTER_OUTAGE = 30.0
# Nodes that turn Unknown within this many seconds of each other are taken to share one cause.
TOGETHER = 60.0
# The start-up taint waits this many seconds after an override ends, because an agent whose clock is behind
# still obeys the override and would lift the taint again.
CLOCK_SKEW = 30.0
# A working agent softens or hardens its taints well within this many seconds of a change to
# netready/open-for. After that the controller does it.
TIME_TO_FOLLOW = 5.0


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    down = [node for node in fleet.nodes.values() if is_not_ready(node)]
    cut_off = _unknown_together(down, len(fleet.nodes))
    for node in down:
        name = node["metadata"]["name"]
        if not _may_gate(plan, node):
            continue
        effects = _effects_on(fleet, node)
        in_outage = ("unknown together", name)
        if name in cut_off or (_is_unknown(node) and in_outage in fleet.waits):
            plan.waits[in_outage] = fleet.waits.get(in_outage, fleet.now.steady)
        if name in cut_off:
            _take_back(plan, node, effects)
        elif effects:
            _close_after_opening(plan, node, effects)
        elif not _is_unknown(node) or plan.has_lasted(
            ("unknown", name), PATIENCE_AFTER_OUTAGE if in_outage in plan.waits else PATIENCE
        ):
            message = f"added {fleet.startup_key} while the node is not Ready; its agent lifts it"
            _write(plan, node, _effect_on(plan, node), Decision("StartupTaintAdded", message, False))
    for node in fleet.nodes.values():
        if annotation_of(node, names.OPEN_FOR_ANNOTATION) and _may_gate(plan, node):
            _stand_in_for_agent(plan, node)


def _effects_on(fleet: Fleet, node: Json) -> set[str]:
    return {taint["effect"] for taint in taints_of(node) if taint["key"] == fleet.startup_key}


def _is_unknown(node: Json) -> bool:
    return condition_of(node, "Ready").get("status") == "Unknown"


def _unknown_together(down: list[Json], fleet_size: int) -> set[str]:
    """Returns the nodes that turned Unknown along with most others, which points to the control plane.

    Nodes that were Unknown well before count on neither side, so machines that are switched off hide nothing.
    """
    since = {node["metadata"]["name"]: ready_changed_at(node) or 0 for node in down if _is_unknown(node)}
    times = sorted(since.values())

    def is_with_most(at: float) -> bool:
        earlier = bisect_left(times, at - TOGETHER)
        together = bisect_right(times, at + TOGETHER) - earlier
        return together > max(1, (fleet_size - earlier) / 2)

    return {name for name, at in since.items() if is_with_most(at)}


def _may_gate(plan: FleetPlan, node: Json) -> bool:
    fleet = plan.fleet
    taints = fleet.settings_for(node).taints
    if not (taints.enabled and fleet.startup_key in taints.all_startup_keys):
        return False
    if _may_be_in_flight(node) or node["metadata"].get("deletionTimestamp"):
        return False
    if until := override_until(node, Now(fleet.now.steady, fleet.now.wall - CLOCK_SKEW)):
        plan.look_again_in(until + CLOCK_SKEW - fleet.now.wall)
        return False
    # The start-up taint is added only if the agent's DaemonSet tolerates it, or no agent could start to lift
    # it.
    gated = [*taints_of(node), {"key": fleet.startup_key, "effect": "NoSchedule"}]
    return fleet.agent_will_run_on(node | {"spec": {"taints": gated}})


def _may_be_in_flight(node: Json) -> bool:
    """Whether an autoscaler may be counting on this node for waiting pods.

    It would take a taint that it does not expect for permanent, and launch a second node. No key is known to
    both Karpenter and cluster-autoscaler, and a new Node need not show that either has launched it.
    """
    labels = node["metadata"].get("labels") or {}
    is_initializing = "karpenter.sh/nodepool" in labels and labels.get("karpenter.sh/initialized") != "true"
    return is_initializing or not was_ready(node)


def _effect_on(plan: FleetPlan, node: Json) -> str:
    """Returns the start-up taint's effect, which is soft while the node is open for a network pod."""
    edit = plan.edits.get(node["metadata"]["name"])
    if edit and names.OPEN_FOR_ANNOTATION in edit.annotations:
        planned = edit.annotations[names.OPEN_FOR_ANNOTATION] or ""
        node = {"metadata": {"annotations": {names.OPEN_FOR_ANNOTATION: planned}}}
    return "PreferNoSchedule" if opening_on(node, plan.fleet.now) else "NoSchedule"


def _close_after_opening(plan: FleetPlan, node: Json, effects: set[str]) -> None:
    """Hardens the start-up taint once an opening is over, as the agent of a NotReady node may be down."""
    if effects == {"PreferNoSchedule"} and openings_on(node) and _effect_on(plan, node) == "NoSchedule":
        plan.edit(node).taints[plan.fleet.startup_key] = "NoSchedule"


def _stand_in_for_agent(plan: FleetPlan, node: Json) -> None:
    """Softens or hardens the start-up taint as netready/open-for asks, if no agent has done so.

    The taint is hardened on a Ready node too, because the pod that was let in may have made the node Ready.
    """
    fleet, name = plan.fleet, node["metadata"]["name"]
    effects, wanted = _effects_on(fleet, node), _effect_on(plan, node)
    is_open, was_soft = wanted == "PreferNoSchedule", ("softened", name)
    if is_open and (effects == {wanted} or was_soft in fleet.waits):
        # The taint is softened only once for each opening. If it turns hard again, a live agent disagrees, as
        # one with a wrong clock does, and the controller must not fight it.
        plan.has_lasted(was_soft, 0)
        return
    # A Ready node's start-up taint is not the controller's to soften, and times out if no agent answers.
    is_behind = (
        (effects == {"NoSchedule"} and is_not_ready(node)) if is_open else effects == {"PreferNoSchedule"}
    )
    if is_behind and plan.has_lasted(("not followed", name, wanted), TIME_TO_FOLLOW):
        plan.edit(node).taints.setdefault(fleet.startup_key, wanted)


def _take_back(plan: FleetPlan, node: Json, effects: set[str]) -> None:
    """Lifts the start-up taint from a node that turns out to be part of a control-plane outage.

    The first nodes of an outage look like single failures. One whose network was not known to work keeps the
    taint.
    """
    worked = condition_of(node, names.POD_NETWORK_READY).get("status") == "True"
    if effects and worked and "NoExecute" not in effects:
        message = f"lifted {plan.fleet.startup_key}, as most nodes turned Unknown together"
        _write(plan, node, None, Decision("StartupTaintWithdrawn", message))


def _write(plan: FleetPlan, node: Json, effect: str | None, decision: Decision) -> None:
    plan.edit(node).taints[plan.fleet.startup_key] = effect
    plan.edit(node).decisions.append(decision)
