"""Reads what `nodes`, `explain` and `preflight` need to know of the whole fleet."""

import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass

from netready import names
from netready.commands.shared import cluster, dry_runs
from netready.kube.client import NODES, Api
from netready.kube.discovery import desired_agents
from netready.kube.errors import ApiError
from netready.kube.leases import holder_of
from netready.model import Json
from netready.profiles.settings import Settings
from netready.report import scheduling
from netready.report.node_summary import JUDGED, NodeSummary
from netready.util.text import listed


@dataclass(frozen=True)
class Fleet:
    summaries: list[NodeSummary]
    budget_size: int
    # Each of these is None if the user may not list what it takes.
    holders: list[Json] | None
    orphans: list[Json] | None
    # The nodes on which the DaemonSet wants no agent.
    left_out: set[str]


async def read(
    api: Api,
    settings: Settings,
    visit: Callable[[Json], None] = lambda _: None,
    nodes: AsyncIterator[Json] | None = None,
    ask: Collection[str] | None = None,
) -> Fleet:
    """`visit` sees each Node, as they are too large to keep. `ask` limits which dry runs are asked."""
    daemon_sets, slots, now = await _daemon_sets(api), await cluster.slots(api), time.time()
    may_be_dry = daemon_sets is None or not all(map(scheduling.agent_writes, daemon_sets))
    reports = await dry_runs.reports(api, ask) if may_be_dry else {}
    slot_holders = {holder_of(lease) for lease in slots or ()}
    summaries, orphans, left_out = [], [], set()
    async for stored in nodes or cluster.items(api, NODES):
        node, summary = dry_runs.node_and_summary(stored, reports, settings, now)
        visit(node)
        summaries.append(summary)
        if found := _orphan(node, summary, daemon_sets or [], slot_holders):
            orphans.append(found)
        if daemon_sets and not any(scheduling.puts_a_pod_on(one, node) for one in daemon_sets):
            left_out.add(summary.name)
    return Fleet(
        summaries,
        settings.taints.slots(_agent_count(api, daemon_sets or []) or len(summaries)),
        None if slots is None else _holders(slots, summaries),
        None if daemon_sets is None else await _with_no_pod(api, orphans),
        left_out,
    )


async def _daemon_sets(api: Api) -> list[Json] | None:
    selector = {"labelSelector": names.AGENT_SELECTOR}
    if (found := await cluster.if_allowed(api, "/apis/apps/v1/daemonsets", selector)) is not None:
        return found
    # Finding none in one namespace says nothing of the others.
    path = f"/apis/apps/v1/namespaces/{api.credentials.namespace}/daemonsets"
    return await cluster.if_allowed(api, path, selector) or None


def _agent_count(api: Api, daemon_sets: list[Json]) -> int:
    """An agent counts those of its own namespace."""
    present = [one["metadata"]["namespace"] for one in daemon_sets]
    chosen = next((one for one in (*cluster.trusted_namespaces(api), *present) if one in present), None)
    return desired_agents(one for one in daemon_sets if one["metadata"]["namespace"] == chosen)


async def _with_no_pod(api: Api, orphans: list[Json]) -> list[Json] | None:
    if not orphans:
        return []
    try:
        served = {
            pod["spec"].get("nodeName")
            async for pod in cluster.items(api, "/api/v1/pods", {"labelSelector": names.AGENT_SELECTOR})
            if scheduling.is_active(pod, time.time()) and scheduling.agent_writes(pod)
        }
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    return [one for one in orphans if one["node"] not in served]


# MERGED: Nodes that carry a taint of ours or hold a slot, and have no agent to give it back.


def _orphan(node: Json, summary: NodeSummary, daemon_sets: list[Json], slot_holders: set[str]) -> Json | None:
    """Going by the DaemonSets alone. A pod that they no longer want may still run there."""
    keys = [*summary.taints, *filter(None, [summary.suspect_taint])]
    kept = [f"the taint {key}" for key in keys] + ["a slot of the budget"] * (summary.name in slot_holders)
    if not kept or any(scheduling.puts_a_writing_agent_on(one, node) for one in daemon_sets):
        return None
    # With no DaemonSet the agents may run outside the cluster, and only a heartbeat tells.
    if not daemon_sets and summary.state in JUDGED:
        return None
    return {
        "node": summary.name,
        "message": f"keeps {' and '.join(kept)}, but no agent that writes runs there",
        "remedy": f"netready cleanup node/{summary.name}",
    }


# MERGED: The size of the budget, and who holds its slots.


_NOTES = {"alive": "", "dead": " (dead: not Ready for 5 minutes)", "gone": " (dead: its Node is gone)"}


def _holders(slots: list[Json], summaries: Sequence[NodeSummary]) -> list[Json]:
    """The dead ones first. A waiting node may take their slots over."""
    by_name = {one.name: one for one in summaries}
    found = []
    for lease in slots:
        node = by_name.get(holder_of(lease))
        if not node or node.uid != lease["metadata"]["labels"][names.SLOT_HOLDER_LABEL]:
            state = "gone"
        else:
            state = "dead" if node.dead else "alive"
        found.append({"node": holder_of(lease), "slot": lease["metadata"]["name"], "state": state})
    return sorted(found, key=lambda one: (one["state"] == "alive", one["node"]))


def describe_holders(found: list[Json], most: int = 10) -> str:
    return listed((f"{one['node'] or 'nobody'}{_NOTES[one['state']]}" for one in found), most)
