"""netready nodes"""

import asyncio
import contextlib
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator

from netready.commands.shared import cluster, flags, fleet, watching
from netready.commands.shared.output import show
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.model import Json
from netready.policy.taint_table import scope_taints
from netready.profiles.settings import Settings
from netready.report import terminal
from netready.report.fleet import overview
from netready.report.fleet.summary import JUDGED, NodeSummary
from netready.report.terminal import Line
from netready.util.errors import UserError
from netready.util.text import listed

DESCRIPTION = (
    "It groups causes and warnings, each with its remedy, and shows the budget in use. A node is stale "
    "once its heartbeat is two periods and a minute old, and orphaned if it has a taint or a slot and no "
    "agent. Agents in a dry run are asked through port-forwards, with the same rights as for `status`. In "
    "the JSON, `slotHolders` and `orphans` are null if you may not list Leases, or DaemonSets and pods."
)

_DRY_RUNS_ASKED_A_SECOND = 5


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    flags.add_selector(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=str.lower,
        choices=("text", "wide", "json"),
        default="text",
        help="default: text; wide adds each node's warnings, last fault and failures too short to count",
    )
    parser.add_argument(
        "--all", action="store_true", help="list every node, not just the 30 that most need attention"
    )
    parser.add_argument("-w", "--watch", action="store_true", help="keep it up to date")
    parser.add_argument(
        "--fail",
        action="store_true",
        help="exit 1 unless there are nodes, and each is ready and untainted, or would be after a dry run; "
        "warnings pass, and the soft taint does not",
    )


def main(arguments: Namespace) -> int:
    if not arguments.watch:
        return cluster.run(arguments, _once)
    if arguments.fail:
        raise UserError("give either --watch or --fail")
    with contextlib.suppress(KeyboardInterrupt):
        cluster.run(arguments, _watch)
    return 0


async def _once(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments)
    document, summaries = await _read(api, arguments, settings)
    show(document, _lines(document, arguments), arguments.output)
    if arguments.fail and (objection := _objection(summaries)):
        print(f"netready: {objection}", file=sys.stderr)
        return 1
    return 0


async def _watch(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments)
    with watching.screen(arguments.output) as draw:
        async for nodes in watching.nodes(api):
            try:
                if nodes is None:
                    raise ApiError(0, "the API server does not answer")
                document, _ = await _read(api, arguments, settings, nodes)
                draw(document, _lines(document, arguments))
                if dry := document["dryRun"]:
                    await asyncio.sleep(dry["nodes"] / _DRY_RUNS_ASKED_A_SECOND)
            except ApiError as error:
                if not cluster.is_passing(error):
                    raise
                draw({"error": str(error)}, terminal.safe([Line(0, "NO ANSWER  ", "bad", str(error))]))
    return 0


async def _read(
    api: Api, arguments: Namespace, settings: Settings, nodes: AsyncIterator[Json] | None = None
) -> tuple[Json, list[NodeSummary]]:
    """The document, and the selected nodes that are meant to have an agent."""
    selected = set(await cluster.node_names(api, arguments.selector)) if arguments.selector else None
    found = await fleet.read(api, settings, nodes=nodes, ask=selected)
    summaries = [one for one in found.summaries if selected is None or one.name in selected]
    orphans = found.orphans and [one for one in found.orphans if selected is None or one["node"] in selected]
    document = overview.document(summaries, _budget(found, settings), found.holders, orphans)
    covered = [one for one in summaries if one.state != "not covered"]
    return document, [
        one for one in covered if one.name not in found.left_out or one.taints or one.state in JUDGED
    ]


def _lines(document: Json, arguments: Namespace) -> list[Line]:
    return terminal.safe(overview.lines(document, arguments.all, arguments.output == "wide", time.time()))


def _objection(summaries: list[NodeSummary]) -> str:
    if not summaries:
        return "there is no node to judge"
    unfit = [
        one.name
        for one in summaries
        if one.state != "ready" or one.taints or one.suspect_taint or one.would_taint
    ]
    return f"{len(unfit)} of {len(summaries)} are not ready and untainted: {listed(unfit)}" if unfit else ""


def _budget(found: fleet.Fleet, settings: Settings) -> Json:
    counted = {taint.key for taint in scope_taints(settings)}
    return {
        "size": found.budget_size,
        "slotsInUse": None if found.holders is None else len(found.holders),
        "tainted": sum(not counted.isdisjoint(one.taints) for one in found.summaries),
        "heldBack": sum(one.held_back for one in found.summaries),
    }
