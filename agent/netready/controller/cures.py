"""Opens gated nodes for a pod that the network needs, so that netready's taints never block their own cure.

    a cure has waited, and only our taints keep it off a node     open one such node; for a DaemonSet, each
    the cure is bound, or no longer waits                         close the node
    the node has not taken it in 30 s                             close the node, and open another
    the node failed to take that workload in the last 10 minutes  leave it closed
    the node served that workload in the last 30 s                leave it closed

The controller only writes netready/open-for, and the agent softens its own taints. Closed openings stay in
the annotation for those ten minutes, so a restarted controller knows what has been tried.
"""

import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from netready import names
from netready.controller.fleet import Fleet
from netready.controller.plan import Decision, FleetPlan
from netready.model import Json
from netready.policy.node import (
    LONGEST_OPENING,
    Opening,
    annotation_of,
    encode_openings,
    is_ready,
    openings_on,
    taints_of,
)
from netready.policy.taints import gating_keys, startup_keys_on
from netready.report import scheduling

# A node's taints stay soft for this many seconds. The scheduler's longest back-off is 10 s, so it tries the
# waiting pod at least twice in that time.
OPEN_FOR = 30
REST = 600
# A node that took a workload's pod can be opened for that workload again after this many seconds, because a
# rollout may soon replace the pod.
REST_AFTER_SUCCESS = 30
# Softening a node's taints lets any waiting pod land there. So a node first gets a few seconds to recover by
# itself, and longer while it is starting.
PATIENCE, PATIENCE_AT_START = 5.0, 30.0
# Within ten minutes, at most 10 nodes are opened for one workload that is not a DaemonSet, and one node is
# opened for at most 8 workloads.
MOST_NODES, MOST_OPENINGS = 10, 8
# A node's taints stay soft for this long at most while the scheduler preempts pods there to make room for the
# network's pod.
_LONGEST_PREEMPTION = 120.0


class _Gated(NamedTuple):
    node: Json
    # `keys` has the taints that the agent would turn into PreferNoSchedule if the node were opened.
    keys: set[str]
    patience: float


class _Need(NamedTuple):
    """The gated nodes on which a workload's waiting pods could run, each with the name of such a pod."""

    nodes: dict[str, str]
    wants_each: bool = False
    nominated: frozenset[str] = frozenset()


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    recorded = {
        name: openings_on(node)
        for name, node in fleet.nodes.items()
        if annotation_of(node, names.OPEN_FOR_ANNOTATION)
    }
    gated = dict(_gated_nodes(fleet)) if fleet.waiting_cures or fleet.cure_daemon_sets else {}
    needs = _needs_of_pods(fleet, gated) | _needs_of_daemon_sets(fleet, gated)
    openings = {name: list(_reviewed(plan, name, found, needs)) for name, found in recorded.items()}
    for cure, need in sorted(needs.items()):
        for name in _nodes_to_open(plan, cure, need, gated, openings):
            others = [opening for opening in openings.get(name, ()) if opening.cure != cure]
            openings[name] = [*others, Opening(int(fleet.now.wall) + OPEN_FOR, cure)]
            message = (
                f"only netready's taints keep {need.nodes[name]} off, so they are soft until it is bound"
            )
            plan.edits[name].decisions.append(Decision("OpenedForCure", message))
    for name, found in openings.items():
        for opening in found:
            plan.look_again_in(opening.until + (0 if opening.is_open else REST) - fleet.now.wall)
            if opening.has_served:
                plan.look_again_in(opening.until + REST_AFTER_SUCCESS - fleet.now.wall)
        value = encode_openings(found)
        if (value or "") != annotation_of(fleet.nodes[name], names.OPEN_FOR_ANNOTATION):
            plan.edits[name].annotations[names.OPEN_FOR_ANNOTATION] = value


def _gated_nodes(fleet: Fleet) -> Iterator[tuple[str, _Gated]]:
    for name, node in fleet.nodes.items():
        if not taints_of(node):
            continue
        settings = fleet.settings_for(node)
        keys = gating_keys(node, settings)
        if keys and not (fleet.has_older_agent(node) or node["metadata"].get("deletionTimestamp")):
            is_starting = startup_keys_on(node, settings) and is_ready(node)
            yield name, _Gated(node, keys, PATIENCE_AT_START if is_starting else PATIENCE)


def _only_we_keep_off(spec: Json, gated: _Gated) -> bool:
    """Whether our taints alone keep the pod off. A taint that an opening has softened counts as hard."""
    node = gated.node
    if all(scheduling.tolerates(spec, taint | {"effect": "NoSchedule"}) for taint in _ours(gated)):
        return False
    is_cordoned = node["spec"].get("unschedulable") and not scheduling.tolerates_no_schedule(
        spec, "node.kubernetes.io/unschedulable"
    )
    others = [taint for taint in scheduling.untolerated(spec, node) if taint not in _ours(gated)]
    return not (is_cordoned or others or scheduling.unmet_labels(spec, node))


def _ours(gated: _Gated) -> list[Json]:
    taints = taints_of(gated.node)
    return [taint for taint in taints if taint["key"] in gated.keys and taint["effect"] != "NoExecute"]


def _needs_of_pods(fleet: Fleet, gated: Mapping[str, _Gated]) -> dict[str, _Need]:
    """Groups the waiting pods by owner, so that a pod that is created again and again counts only once."""
    needs: dict[str, _Need] = {}
    seen: list[tuple[str, Json, str]] = []
    for pod in fleet.waiting_cures:
        owner = scheduling.controller_of(pod) or {"kind": "Pod", "name": pod["metadata"]["name"]}
        cure = f"{owner['kind']} {pod['metadata']['namespace']}/{owner['name']}"
        nominated = pod["status"].get("nominatedNodeName", "")
        # A pod is skipped if the scheduler is already making room for it on an untainted node, or if an
        # identical replica has been handled.
        if (nominated and nominated not in gated) or (cure, pod["spec"], nominated) in seen:
            continue
        seen.append((cure, pod["spec"], nominated))
        need = needs.get(cure, _Need({}))
        for name, found in gated.items():
            if _only_we_keep_off(pod["spec"], found):
                need.nodes.setdefault(name, f"pod {scheduling.full_name(pod)}")
        needs[cure] = need._replace(nominated=need.nominated | {nominated})
    return needs


def _needs_of_daemon_sets(fleet: Fleet, gated: Mapping[str, _Gated]) -> dict[str, _Need]:
    """Finds the tainted nodes that lack a network DaemonSet's pod.

    A DaemonSet creates no pod for a node whose taints it does not tolerate, so no pod is seen to wait.
    """
    needs = {}
    for daemon_set, has_pod in fleet.cure_daemon_sets:
        cure, spec = f"DaemonSet {scheduling.full_name(daemon_set)}", scheduling.pod_spec(daemon_set)
        spec = scheduling.as_a_daemon(spec)
        lacking = [name for name in gated if name not in has_pod and _only_we_keep_off(spec, gated[name])]
        needs[cure] = _Need(dict.fromkeys(lacking, f"the pod of {cure}"), wants_each=True)
    return needs


def _reviewed(
    plan: FleetPlan, name: str, openings: list[Opening], needs: Mapping[str, _Need]
) -> Iterator[Opening]:
    """Yields a node's openings, closing those that are over and dropping those that ended ten minutes ago."""
    now = plan.fleet.now.wall
    for opening in openings:
        if not now - REST < opening.until <= now + LONGEST_OPENING:
            continue
        need = needs.get(opening.cure, _Need({}))
        if not opening.is_open:
            yield opening
        elif name not in need.nodes or now >= opening.until:
            outcome = "was not bound here in time" if name in need.nodes else "no longer waits for this node"
            message = f"{opening.cure} {outcome}, so the node is no longer open for it"
            plan.edits[name].decisions.append(Decision("ClosedAfterCure", message, name in need.nodes))
            closed_at = min(opening.until, int(now))
            yield Opening(closed_at, opening.cure, is_open=False, has_served=name not in need.nodes)
        elif name in need.nominated and not plan.has_lasted(
            ("preempting", opening.cure, name), _LONGEST_PREEMPTION
        ):
            is_due = now >= opening.until - OPEN_FOR / 2
            yield (kept := Opening(int(now) + OPEN_FOR, opening.cure) if is_due else opening)
            plan.look_again_in(kept.until - OPEN_FOR / 2 - now)
        else:
            yield opening


def _nodes_to_open(
    plan: FleetPlan,
    cure: str,
    need: _Need,
    gated: Mapping[str, _Gated],
    openings: Mapping[str, list[Opening]],
) -> list[str]:
    tried = {
        name: one
        for name, found in openings.items()
        for one in found
        if one.cure == cure and not (one.has_served and plan.fleet.now.wall >= one.until + REST_AFTER_SUCCESS)
    }
    untried = [
        name
        for name in need.nodes
        if plan.has_lasted(("kept off", cure, name, gated[name].patience), gated[name].patience)
        if name not in tried and sum(one.cure != cure for one in openings.get(name, ())) < MOST_OPENINGS
    ]
    if need.wants_each:
        return untried
    if len(tried) >= MOST_NODES or any(opening.is_open for opening in tried.values()):
        return []
    open_for = Counter(name for name, found in openings.items() for opening in found if opening.is_open)
    # The order in which nodes are tried changes every ten minutes, so that in a large cluster every node gets
    # its turn.
    turn = int(plan.fleet.now.wall // REST)

    def rank(name: str) -> tuple[bool, bool, int]:
        """A node that is open already comes first. One that is not Ready, or is cut off, comes last."""
        node, keys, _ = gated[name]
        is_cut_off = plan.fleet.settings_for(node).taints.keys.host in keys or not is_ready(node)
        return not open_for[name], is_cut_off, zlib.crc32(f"{turn} {name}".encode())

    return sorted(untried, key=rank)[:1]
