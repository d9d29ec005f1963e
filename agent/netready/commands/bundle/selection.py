"""Reads the Nodes once, and picks those that a bundle looks into."""

import time
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from netready.commands.bundle import scrub
from netready.commands.bundle.archive import Archive
from netready.commands.bundle.collect import MOST_OBJECTS
from netready.commands.shared import cluster, dry_runs, remote_agent
from netready.kube.client import NODES, Api
from netready.model import Json
from netready.profiles.settings import Settings
from netready.report import scheduling
from netready.report.node_summary import STATES, NodeSummary
from netready.util.errors import UserError

_NODES_FILE = "cluster/nodes.json"


@dataclass
class NodeSelection:
    # `namespaces` are the namespaces in which agents run.
    namespaces: list[str]
    summaries: list[NodeSummary] = field(default_factory=list)
    # `chosen` and `passed_over` map a node's name to the reason for collecting it. The nodes that were passed
    # over did not fit in --max-nodes.
    chosen: dict[str, str] = field(default_factory=dict)
    passed_over: dict[str, str] = field(default_factory=dict)


async def select_nodes(api: Api, archive: Archive, arguments: Namespace) -> NodeSelection:
    settings = await archive.attempt("the agents' settings", partial(cluster.agent_settings, api, arguments))
    pods = await archive.attempt("the agents' pods", partial(remote_agent.all_agent_pods, api)) or []
    selection = NodeSelection(
        sorted({pod["metadata"]["namespace"] for pod in pods} or set(cluster.trusted_namespaces(api)))
    )
    wanted: list[str] | None = arguments.nodes or None
    if arguments.selector:
        wanted = await archive.require(partial(cluster.node_names, api, arguments.selector))
        if not wanted:
            raise UserError(f"no Node matches {arguments.selector}")
    reports = None
    if not all(map(scheduling.agent_writes, pods)):
        reports = await archive.attempt(
            "the dry run's verdicts", partial(dry_runs.reports, api, wanted), share=0.4
        )
    read = partial(_read_nodes, api, archive, selection, settings or Settings(), reports or {})
    if nodes := await archive.attempt(_NODES_FILE, read, share=0.5):
        archive.add(_NODES_FILE, nodes)
    if arguments.nodes:
        known = {summary.name for summary in selection.summaries}
        if nodes is not None and (unknown := [name for name in arguments.nodes if name not in known]):
            raise UserError(f"there is no Node named {unknown[0]}")
        selection.chosen = dict.fromkeys(arguments.nodes, "named")
    else:
        _choose(selection, pods, wanted, arguments.max_nodes)
    return selection


async def _read_nodes(
    api: Api, archive: Archive, selection: NodeSelection, settings: Settings, reports: dry_runs.Reports
) -> list[Json]:
    kept: list[Json] = []
    async for node in cluster.items(api, NODES):
        selection.summaries.append(dry_runs.node_and_summary(node, reports, settings, time.time())[1])
        if len(kept) < MOST_OBJECTS:
            kept.append(scrub.kubernetes_object(node))
        else:
            archive.shortened[_NODES_FILE] = f"only the first {MOST_OBJECTS}; fleet.json sums all of them up"
    return kept


def _choose(selection: NodeSelection, pods: list[Json], selected: list[str] | None, most: int) -> None:
    summaries = sorted(
        selection.summaries,
        key=lambda summary: (STATES.index(summary.state), not summary.taints, summary.name),
    )
    troubles = {summary.name: why for summary in summaries if (why := _trouble(summary))}
    placed = {pod["spec"]["nodeName"]: pod for pod in pods if pod["spec"].get("nodeName")}
    for name, pod in placed.items():
        if any(container.get("restartCount") for container in pod["status"].get("containerStatuses") or ()):
            troubles.setdefault(name, "its agent has restarted")
    # The faults are interleaved, or a hundred nodes with the same fault would leave no room for a rarer
    # fault.
    ranked = _interleaved(troubles)
    if selected is not None:
        only = dict.fromkeys(selected, "selected")
        ranked = {name: why for name, why in ranked.items() if name in only}
        ranked |= {name: why for name, why in only.items() if name not in ranked}
    elif not summaries:
        ranked |= {name: "it has an agent" for name in placed if name not in ranked}
    healthy = next(
        (summary.name for summary in summaries if summary.state == "ready" and summary.name not in troubles),
        None,
    )
    names = list(ranked)
    if selected is None and healthy and most > min(1, len(names)):
        ranked[healthy] = "healthy, for comparison"
        names.insert(most - 1, healthy)
    selection.chosen = {name: ranked[name] for name in names[:most]}
    selection.passed_over = {name: ranked[name] for name in names[most:]}


def _interleaved(troubles: dict[str, str]) -> dict[str, str]:
    """Puts the first node of each kind of trouble first, then the second node of each kind, and so on."""
    seen: Counter[str] = Counter()
    places = {}
    for name, why in troubles.items():
        seen[why] += 1
        places[name] = seen[why]
    return {name: troubles[name] for name in sorted(places, key=places.__getitem__)}


def _trouble(summary: NodeSummary) -> str:
    if summary.state not in ("ready", "not covered"):
        return f"{summary.state}: {summary.reason}"
    signs = {
        "tainted": summary.taints or summary.would_taint,
        "suspect": summary.suspect_taint,
        "overridden": summary.override_until,
        "a network is down": summary.networks_down,
        "a probe is overruled": summary.overruled,
        f"warning: {summary.warnings[0].reason}" if summary.warnings else "": summary.warnings,
        "a past fault": summary.past,
    }
    return next((sign for sign, found in signs.items() if found), "")
