"""Reads what `nodes`, `explain` and `preflight` need to know of the whole fleet."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from netready import names
from netready.cli.common import cluster
from netready.config.settings import Settings
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError
from netready.kube.fleet import desired_agents
from netready.model import Json
from netready.report.fleet import agents, budget
from netready.report.fleet.orphans import orphan
from netready.report.fleet.summary import NodeSummary, summary_of


@dataclass(frozen=True)
class Fleet:
    summaries: list[NodeSummary]
    budget_size: int
    # Each of these is None if the user may not list what it takes.
    holders: list[Json] | None
    orphans: list[Json] | None


async def read(api: Api, settings: Settings, visit: Callable[[Json], None] = lambda _: None) -> Fleet:
    """`visit` sees each Node, as they are too large to keep."""
    daemon_sets, slots, now = await _daemon_sets(api), await cluster.slots(api), time.time()
    slot_holders = {budget.holder_of(lease) for lease in slots or ()}
    summaries, orphans = [], []
    async for node in cluster.items(api, NODES):
        visit(node)
        summaries.append(summary_of(node, settings, now))
        if found := orphan(node, summaries[-1], daemon_sets or [], slot_holders):
            orphans.append(found)
    return Fleet(
        summaries,
        settings.taints.slots(_agent_count(api, daemon_sets or []) or len(summaries)),
        None if slots is None else budget.holders(slots, summaries),
        None if daemon_sets is None else await _with_no_pod(api, orphans),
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
            if agents.is_active(pod, time.time()) and agents.writes(pod)
        }
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    return [one for one in orphans if one["node"] not in served]
