"""Reads what `nodes`, `explain` and `preflight` need to know of the whole fleet."""

import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from dataclasses import dataclass, replace

from netready import names
from netready.commands.shared import cluster, dry_runs, remote_agent
from netready.kube.client import NODES, Api
from netready.kube.fleet_size import desired_agents
from netready.kube.leases import holder_of
from netready.model import Json
from netready.policy.budget import slot_count
from netready.profiles.settings import Settings
from netready.report import scheduling
from netready.report.node_summary import AGENT_STARTING, JUDGED, NodeSummary, with_an_agent_due
from netready.util.text import listed

_HOLDER_REMARKS = {
    "alive": "",
    "dead": " (dead: not Ready for 5 minutes)",
    "gone": " (dead: its Node is gone)",
}


@dataclass(frozen=True)
class FleetSummary:
    summaries: list[NodeSummary]
    budget_size: int
    # `holders` is None if the user may not list Leases, and `orphans` if the user may not list DaemonSets or
    # pods.
    holders: list[Json] | None
    orphans: list[Json] | None
    # `left_out` names the nodes that the agents' DaemonSets do not select.
    left_out: set[str]
    # `may_have_daemon_set` is False only if a cluster-wide list found no DaemonSet of agents.
    may_have_daemon_set: bool

    @property
    def is_absent(self) -> bool:
        """Whether netready is not installed. Agents may run without a DaemonSet, but then leave verdicts."""
        has_verdict = any(summary.state not in ("no agent", "not covered") for summary in self.summaries)
        return not (self.may_have_daemon_set or has_verdict)


async def read(
    api: Api,
    settings: Settings,
    visit: Callable[[Json], None] = lambda _: None,
    nodes: AsyncIterator[Json] | None = None,
    ask: Collection[str] | None = None,
) -> FleetSummary:
    """Reads every Node, and returns a summary of each and the state of the taint budget.

    The Nodes are too large to keep, so a caller that needs more of them passes `visit`, which is called with
    each Node. An agent in a dry run publishes nothing, and must be asked through a port-forward. `ask` limits
    that to the named nodes, and None means all nodes.
    """
    daemon_sets, slots, now = await _daemon_sets(api), await cluster.slots(api), time.time()
    may_be_dry = daemon_sets is None or any(map(_may_have_dry_runs, daemon_sets))
    reports = await dry_runs.reports(api, ask) if may_be_dry else {}
    slot_holders = {holder_of(lease) for lease in slots or ()}
    summaries, orphans, left_out = [], [], set()
    async for stored in nodes or cluster.items(api, NODES):
        node, summary = dry_runs.node_and_summary(stored, reports, settings, now)
        visit(node)
        has_a_pod = any(scheduling.puts_a_pod_on(daemon_set, node) for daemon_set in daemon_sets or ())
        summaries.append(with_an_agent_due(summary) if has_a_pod else summary)
        if found := _orphan(node, summary, daemon_sets or [], slot_holders):
            orphans.append(found)
        if daemon_sets and not has_a_pod:
            left_out.add(summary.name)
    return FleetSummary(
        await _with_starting_agents(api, summaries, left_out, ask),
        slot_count(settings.taints, _agent_count(api, daemon_sets or []) or len(summaries)),
        None if slots is None else _holders(slots, summaries),
        None if daemon_sets is None else await _with_no_pod(api, orphans),
        left_out,
        daemon_sets != [],
    )


def _may_have_dry_runs(daemon_set: Json) -> bool:
    """Whether any pod of the agents' DaemonSet may be in a dry run.

    During a rollout that is always possible, because older pods may differ from the template.
    """
    status = daemon_set.get("status") or {}
    is_seen = status.get("observedGeneration") == daemon_set["metadata"].get("generation")
    is_rolled_out = status.get("updatedNumberScheduled", 0) >= status.get("currentNumberScheduled", 0)
    return not (is_seen and is_rolled_out and scheduling.agent_writes(daemon_set))


async def _with_starting_agents(
    api: Api, summaries: list[NodeSummary], left_out: set[str], only: Collection[str] | None
) -> list[NodeSummary]:
    """Looks for the agent's pod on each node that should have a verdict, and has none."""
    lacking = {summary.name for summary in summaries if summary.state == "no agent"} - left_out
    pods = {}
    if lacking if only is None else lacking.intersection(only):
        with cluster.ignoring(403):
            pods = await remote_agent.agent_pods(api)
    return [with_its_pod(summary, pods.get(summary.name)) for summary in summaries]


def with_its_pod(summary: NodeSummary, agent_pod: Json | None) -> NodeSummary:
    """Changes the state "no agent" to "unknown" if the agent's pod runs but has published nothing yet."""
    summary = with_an_agent_due(summary) if agent_pod else summary
    containers = scheduling.container_statuses(agent_pod or {})
    is_waiting = any("waiting" in container.get("state", ()) for container in containers)
    if summary.state != "no agent" or not agent_pod or is_waiting:
        return summary
    message = f"its agent runs in {scheduling.full_name(agent_pod)}, and has published no verdict yet"
    return replace(summary, state="unknown", reason=AGENT_STARTING.code, message=message)


async def _daemon_sets(api: Api) -> list[Json] | None:
    if (found := await cluster.if_allowed(api, cluster.DAEMON_SETS, cluster.AGENTS)) is not None:
        return found
    # An empty list from one namespace becomes None (not known), since the agents may be in another namespace.
    path = f"/apis/apps/v1/namespaces/{api.credentials.namespace}/daemonsets"
    return await cluster.if_allowed(api, path, cluster.AGENTS) or None


def _agent_count(api: Api, daemon_sets: list[Json]) -> int:
    """Counts the agents of a single namespace, as each agent does when it works out the budget."""
    present = [daemon_set["metadata"]["namespace"] for daemon_set in daemon_sets]
    chosen = next(
        (namespace for namespace in (*cluster.trusted_namespaces(api), *present) if namespace in present),
        None,
    )
    return desired_agents(
        daemon_set for daemon_set in daemon_sets if daemon_set["metadata"]["namespace"] == chosen
    )


async def _with_no_pod(api: Api, orphans: list[Json]) -> list[Json] | None:
    if not orphans:
        return []
    with cluster.ignoring(403):
        served = {
            pod["spec"].get("nodeName")
            async for pod in cluster.items(api, cluster.PODS, cluster.AGENTS)
            if scheduling.is_writing_agent(pod, time.time())
        }
        return [orphan for orphan in orphans if orphan["node"] not in served]
    return None


def _orphan(node: Json, summary: NodeSummary, daemon_sets: list[Json], slot_holders: set[str]) -> Json | None:
    """Describes a node that has a netready taint or a budget slot, but no agent to remove it.

    This goes by the DaemonSets alone. _with_no_pod() then drops the nodes on which an agent's pod still runs.
    """
    keys = [*summary.taints, *filter(None, [summary.suspect_taint])]
    kept = [f"the taint {key}" for key in keys] + ["a slot of the budget"] * (summary.name in slot_holders)
    if not kept or any(scheduling.puts_a_writing_agent_on(daemon_set, node) for daemon_set in daemon_sets):
        return None
    # With no DaemonSet the agents may run outside the cluster, so a fresh heartbeat counts as an agent.
    if not daemon_sets and summary.state in JUDGED:
        return None
    return {
        "node": summary.name,
        "message": f"keeps {' and '.join(kept)}, but no agent that writes runs there",
        "remedy": f"netready cleanup node/{summary.name}",
    }


def _holders(slots: list[Json], summaries: Sequence[NodeSummary]) -> list[Json]:
    """Lists who holds each slot. Dead nodes come first, because a waiting node may take their slots over."""
    by_name = {summary.name: summary for summary in summaries}
    found = []
    for lease in slots:
        node = by_name.get(holder_of(lease))
        if not node or node.uid != lease["metadata"]["labels"][names.SLOT_HOLDER_LABEL]:
            state = "gone"
        else:
            state = "dead" if node.dead else "alive"
        found.append({"node": holder_of(lease), "slot": lease["metadata"]["name"], "state": state})
    return sorted(found, key=lambda holder: (holder["state"] == "alive", holder["node"]))


def describe_holders(found: list[Json]) -> str:
    return listed((f"{holder['node'] or 'nobody'}{_HOLDER_REMARKS[holder['state']]}" for holder in found), 10)
