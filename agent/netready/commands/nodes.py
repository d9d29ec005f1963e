"""netready nodes"""

import asyncio
import contextlib
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Iterator

from netready.commands.shared import cluster, dry_runs, flags, fleet, watching
from netready.commands.shared.output import show
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.model import Json
from netready.policy.taint_table import scope_taints
from netready.profiles.settings import Settings
from netready.report import causes, terminal
from netready.report.node_summary import JUDGED, STATES, NodeSummary
from netready.report.terminal import BLANK, Line
from netready.util.errors import UserError
from netready.util.text import listed, plural
from netready.util.timetext import parse_timestamp, span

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
    document = _document(summaries, _budget(found, settings), found.holders, orphans)
    covered = [one for one in summaries if one.state != "not covered"]
    return document, [
        one for one in covered if one.name not in found.left_out or one.taints or one.state in JUDGED
    ]


def _lines(document: Json, arguments: Namespace) -> list[Line]:
    return terminal.safe(_overview_lines(document, arguments.all, arguments.output == "wide", time.time()))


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


# MERGED: The fleet at a glance, as a document and as lines.


_ROWS = 30
_TONES = {"ready": "good", "not ready": "bad", "not covered": "quiet"}
_SECTIONS = (
    ("causes", "{reason} ", "bad"),
    ("suspects", "Suspect: {reason} ", "unsure"),
    ("warnings", "Warning: {reason} ", "unsure"),
    ("overruled", "Overruled: {probe} ", "unsure"),
    ("proofUnavailable", "No proof: {reason} ", "unsure"),
)
# Their remedies can name one node's own links and files.
_OF_PROBES = ("causes", "suspects", "warnings")
_WIDE_HEADINGS = ("NAME", "FOR", "TAINTS", "WARNINGS", "LAST FAULT", "BLIPS", "MESSAGE")


def _document(
    summaries: list[NodeSummary], use: Json, holders: list[Json] | None, orphans: list[Json] | None
) -> Json:
    summaries = sorted(
        summaries,
        key=lambda one: (
            STATES.index(one.state),
            not one.taints,
            not one.suspect_taint,
            not one.warnings,
            one.name,
        ),
    )
    return {
        "schemaVersion": 1,
        "counts": {state: sum(one.state == state for one in summaries) for state in STATES},
        "budget": use,
        "slotHolders": holders,
        "dryRun": dry_runs.totals(summaries),
        "causes": causes.not_ready(summaries),
        "suspects": causes.suspects(summaries),
        "warnings": causes.warnings(summaries),
        "overruled": causes.overruled(summaries),
        "proofUnavailable": causes.without_proof(summaries),
        "orphans": orphans,
        "nodes": [one.as_json() for one in summaries],
    }


def _overview_lines(overview: Json, everything: bool, wide: bool, now: float) -> Iterator[Line]:
    yield from _totals(overview)
    yield from _findings(overview)
    yield BLANK
    nodes = overview["nodes"]
    shown = nodes if everything or wide else nodes[:_ROWS]
    yield from _wide_rows(shown, now) if wide else _rows(shown, now)
    if len(shown) < len(nodes):
        yield Line(0, "", "plain", f"and {len(nodes) - len(shown)} more; --all lists them")


def _totals(overview: Json) -> Iterator[Line]:
    nodes, use = overview["nodes"], overview["budget"]
    counts = ", ".join(f"{count} {state}" for state, count in overview["counts"].items() if count)
    if steered := sum(one["suspect"] for one in nodes):
        counts += f"; pods are steered away from {steered}"
    yield Line(0, "Nodes   ", "plain", f"{len(nodes)}: {counts}" if nodes else "none")
    if dry := overview["dryRun"]:
        yield Line(
            0,
            "Dry run ",
            "bad" if dry["wouldBeTainted"] else "plain",
            dry_runs.describe_totals(dry, use["size"]),
        )
    in_use = "" if use["slotsInUse"] is None else f"{use['slotsInUse']} of {use['size']} slots in use, "
    text = f"{in_use}{use['tainted']} tainted, {use['heldBack']} held back"
    yield Line(0, "Budget  ", "bad" if use["heldBack"] else "plain", text)
    if overview["slotHolders"]:
        yield Line(0, "Slots   ", "plain", fleet.describe_holders(overview["slotHolders"]))


def _findings(overview: Json) -> Iterator[Line]:
    for section, heading, tone in _SECTIONS:
        for cause in overview[section]:
            where = f"on {len(cause['nodes'])}: {listed(cause['nodes'])}"
            yield BLANK
            yield Line(0, heading.format(**cause), tone, where)
            yield Line(2, "", "plain", cause["example"])
            if cause["remedy"]:
                whose = f" for {cause['nodes'][0]}" * (len(cause["nodes"]) > 1 and section in _OF_PROBES)
                yield Line(2, f"Remedy{whose}: ", "plain", cause["remedy"])
    if orphans := overview["orphans"]:
        first = orphans[0]
        yield BLANK
        yield Line(0, "Orphaned ", "bad", f"{len(orphans)}: {listed(one['node'] for one in orphans)}")
        yield Line(2, "", "plain", f"{first['node']} {first['message']}")
        yield Line(2, "Remedy: ", "plain", first["remedy"] + ", and so for the others" * (len(orphans) > 1))


def _age(time: str | None, now: float) -> str:
    return span(now - moment) if (moment := parse_timestamp(time)) else ""


def _last_fault(node: Json, now: float) -> str:
    last = next((note for note in node["history"] if note["lasted"]), None)
    return f"{last['reason']} {_age(last['until'], now)} ago" if last else ""


def _gates(node: Json) -> list[str]:
    return [
        *node["taints"],
        *(f"would get {key}" for key in node["wouldTaint"] or ()),
        *["held back"] * node["heldBack"],
        *["suspect"] * node["suspect"],
        *[f"override until {node['overrideUntil']}"] * bool(node["overrideUntil"]),
    ]


def _row(node: Json, text: str) -> Line:
    return Line(0, f"{node['state']:<13}", _TONES.get(node["state"], "unsure"), text)


def _rows(nodes: list[Json], now: float) -> Iterator[Line]:
    width = max((len(one["name"]) for one in nodes), default=0)
    for one in nodes:
        notes = _gates(one)
        if one["state"] in ("not ready", "unknown"):
            notes.insert(0, one["reason"] + f" for {_age(one['since'], now)}" * bool(one["since"]))
        if one["trial"] and one["trial"]["phase"] in ("waiting", "running"):
            notes.append(f"trial {one['trial']['phase']}")
        notes += [f"network {name} down" for name in one["networksDown"]]
        if count := len(one["warnings"]):
            notes.append(f"{count} {plural('warning', count)}")
        yield _row(one, f"{one['name']:<{width}}  {', '.join(notes)}")


def _wide_rows(nodes: list[Json], now: float) -> Iterator[Line]:
    table = [_WIDE_HEADINGS, *(_wide_cells(one, now) for one in nodes)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    heading, *rows = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
    yield Line(0, f"{'STATE':<13}", "quiet", heading)
    yield from map(_row, nodes, rows)


def _wide_cells(node: Json, now: float) -> tuple[str, ...]:
    cells = (
        node["name"],
        _age(node["since"], now),
        ",".join(_gates(node)),
        ",".join(dict.fromkeys(note["reason"] for note in node["warnings"])),
        _last_fault(node, now),
        str(sum(note["times"] for note in node["history"] if not note["lasted"])),
        node["message"] if node["state"] != "ready" else "",
    )
    return tuple(cell or "-" for cell in cells)
