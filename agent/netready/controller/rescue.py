"""Decides from which gated nodes pods may be evicted. report/movable_pods.py says which pods may go.

a node is gated, and its agent says that it is broken          its pods that never got a network
packets have also shown for rescue.after that it is cut off    its running pods too
more than one node, and over 30% of them, are broken           none
"""

from collections.abc import Collection

from netready import names
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan, Rescue
from netready.model import OF_RUNNING_PODS, Json, condition_of, is_windows
from netready.policy.damping import Now
from netready.policy.node import blame_on, is_ready, override_until, taints_of
from netready.policy.taints import gating_keys, is_steered
from netready.profiles.settings import Settings

_MOST_BROKEN = 0.3


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    wanted = fleet.rescue
    if not (wanted.stuck_pods or wanted.running_pods):
        return
    gated = {
        name: node
        for name, node in fleet.nodes.items()
        if is_gated(node, fleet.settings_for(node), fleet.now)
    }
    if not gated or too_many_are_broken(fleet.nodes.values(), fleet.settings):
        return
    healthy = [node for node in fleet.nodes.values() if is_healthy(node, fleet.settings)]
    for name, node in gated.items():
        running = (
            wanted.running_pods and is_cut_off(node) and plan.has_lasted(("cut off", name), wanted.after)
        )
        if healthy and (wanted.stuck_pods or running):
            plan.rescues[name] = Rescue(node, healthy, wanted.stuck_pods, running)


def _verdict(node: Json) -> str:
    return str(condition_of(node, names.POD_NETWORK_READY).get("status", ""))


def is_gated(node: Json, settings: Settings, now: Now) -> bool:
    """Whether a taint keeps pods off a running node, for a fault of its pod network that still stands."""
    if not (taints_of(node) and is_ready(node) and _verdict(node) == "False") or override_until(node, now):
        return False
    keys = {key for key in gating_keys(node, settings) if not key.startswith(names.NETWORK_PREFIX)}
    return any(taint["key"] in keys and taint["effect"] != "PreferNoSchedule" for taint in taints_of(node))


def is_cut_off(node: Json) -> bool:
    """Whether a trial has confirmed that the node's pods lose packets, and the blame still stands."""
    connectivity = condition_of(node, names.Condition.CONNECTIVITY)
    is_charged = any(one.family and not one.trial and one.state != "lossy" for one in blame_on(node).charges)
    return (
        is_charged and connectivity.get("status") == "False" and connectivity.get("reason") in OF_RUNNING_PODS
    )


def is_healthy(node: Json, settings: Settings) -> bool:
    is_open = is_ready(node) and not node["spec"].get("unschedulable") and not is_steered(node, settings)
    return is_open and _verdict(node) == "True"


def too_many_are_broken(nodes: Collection[Json], settings: Settings) -> str:
    """Returns a message if so many nodes are broken that evictions could overload the rest, or else ""."""
    judged = [node for node in nodes if _verdict(node) and is_ready(node)]
    # Healthy Windows nodes can take no Linux pod, so they must not hide how many of the others are broken.
    for group in (judged, [node for node in judged if not is_windows(node["metadata"].get("labels"))]):
        broken = sum(_verdict(node) == "False" or is_steered(node, settings) for node in group)
        if broken > max(1, _MOST_BROKEN * len(group)):
            return f"{broken} of {len(group)} nodes are broken"
    return ""
