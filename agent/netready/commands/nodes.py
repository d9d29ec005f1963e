"""Implements the command `netready nodes`, with its flags."""

import asyncio
import contextlib
import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator

from msgspec import Struct, field, to_builtins

from netready.commands.shared import cluster, controllers, flags, fleet
from netready.commands.shared.output import live_screen, no_answer, say, show
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError
from netready.kube.objects import Metadata, WatchedObject
from netready.kube.watch import Informer
from netready.model import Json
from netready.policy.taints import scope_taints
from netready.profiles.settings import Settings
from netready.report import causes, terminal
from netready.report.node_summary import AGENT_UNREACHABLE, JUDGED, STATES, NodeSummary
from netready.report.terminal import BLANK, Line
from netready.util.errors import UserError
from netready.util.pacing import Wakeup
from netready.util.text import listed, plural
from netready.util.timetext import parse_timestamp, span

DESCRIPTION = (
    "It groups the nodes by the cause of their fault or warning, gives each cause's remedy, and shows how "
    "much of the budget is in use. To ask agents that are in a dry run, it needs the same rights as "
    "`status`. In the JSON, `slotHolders` is null if you may not list Leases, and `orphans` is null if you "
    "may not list DaemonSets and pods. `notInstalled` is true if the agents have no DaemonSet and no node "
    "has a verdict."
)

# --watch redraws this often even without an event, since a heartbeat that grows old sends no event, and
# neither does an agent in a dry run.
_REDRAW_AT_LEAST_EVERY = 10.0
# A large fleet is slow to sum up, so the pause between two redraws grows with the time that a redraw took.
_MIN_PAUSE, _PAUSE_PER_SECOND_OF_WORK = 1.0, 4
# Each refresh opens a port-forward to every agent in a dry run, so --watch asks at most this many agents a
# second, on average.
_DRY_RUNS_ASKED_PER_SECOND = 5
_ROWS = 30
_NOT_INSTALLED = "netready is not installed: its agents have no DaemonSet, and no node has a verdict."
_TONES = {"ready": "good", "not ready": "bad", "not covered": "quiet"}
_SECTIONS = (
    ("causes", "{reason} ", "bad"),
    ("suspects", "Suspect: {reason} ", "unsure"),
    ("warnings", "Warning: {reason} ", "unsure"),
    ("overruled", "Overruled: {probe} ", "unsure"),
    ("proofUnavailable", "No proof: {reason} ", "unsure"),
)
# A remedy in these sections can name one node's interfaces and files, so its heading names that node.
_PROBE_SECTIONS = ("causes", "suspects", "warnings")
_WIDE_HEADINGS = ("NAME", "FOR", "TAINTS", "WARNINGS", "LAST FAULT", "BLIPS", "VERSION", "CONFIG", "MESSAGE")


class _NodeMetadata(Metadata, frozen=True):
    name: str = ""
    annotations: dict[str, str] = field(default_factory=dict)


class _ListedStatus(Struct, frozen=True):
    conditions: tuple[Json, ...] = ()


class _TrimmedNode(WatchedObject, frozen=True):
    """A Node without its images and managed fields, which make up most of its size."""

    metadata: _NodeMetadata
    spec: Json = field(default_factory=dict)
    status: _ListedStatus = _ListedStatus()


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    flags.add_selector(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=str.lower,
        choices=("text", "wide", "json"),
        default="text",
        help="default: text; wide adds each node's warnings, last fault, failures too short to count, "
        "and its agent's version and config",
    )
    parser.add_argument(
        "--all", action="store_true", help="list every node, not just the 30 that most need attention"
    )
    parser.add_argument("-w", "--watch", action="store_true", help="keep it up to date")
    parser.add_argument(
        "--fail",
        action="store_true",
        help="exit 1 if there is no node, or if any is not ready, is tainted or suspect, or would be "
        "with taints on; also in a dry run, and while taints are off and a canary has not tested "
        "its node yet; warnings pass",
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
    if arguments.fail and (complaint := _why_it_fails(summaries)):
        say(complaint)
        return 1
    return 0


async def _watch(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments)
    with live_screen(arguments.output) as screen:
        async for nodes in _watched_nodes(api):
            try:
                if nodes is None:
                    raise ApiError(0, "the API server does not answer")
                document, _ = await _read(api, arguments, settings, nodes)
                screen.draw(document, _lines(document, arguments))
                if dry := document["dryRun"]:
                    await asyncio.sleep(dry["nodes"] / _DRY_RUNS_ASKED_PER_SECOND)
            except ApiError as error:
                if not cluster.is_transient(error):
                    raise
                screen.draw({"error": str(error)}, no_answer(error))
    return 0


async def _watched_nodes(api: Api) -> AsyncIterator[AsyncIterator[Json] | None]:
    """Yields all the Nodes whenever some have changed, or None while the API server is unavailable."""
    changed = Wakeup()
    informer = Informer(api, NODES, {}, _TrimmedNode, changed.set, per_page=cluster.PAGE)
    task = asyncio.create_task(informer.run())

    async def each() -> AsyncIterator[Json]:
        for node in informer.objects:
            yield to_builtins(node)

    try:
        while True:
            await changed.wait(_REDRAW_AT_LEAST_EVERY)
            if task.done():
                # The watch ends only by a bug of ours, which must not leave a stale screen.
                task.result()
            if informer.refusal:
                raise UserError(informer.refusal)
            started = time.monotonic()
            yield each() if informer.in_sync else None
            await asyncio.sleep(max(_MIN_PAUSE, (time.monotonic() - started) * _PAUSE_PER_SECOND_OF_WORK))
    finally:
        task.cancel()


async def _read(
    api: Api, arguments: Namespace, settings: Settings, nodes: AsyncIterator[Json] | None = None
) -> tuple[Json, list[NodeSummary]]:
    """Returns the document to show, and the selected nodes that are meant to have an agent."""
    selected = set(await cluster.node_names(api, arguments.selector)) if arguments.selector else None
    found = await fleet.read(api, settings, nodes=nodes, ask=selected)
    summaries = [summary for summary in found.summaries if selected is None or summary.name in selected]
    orphans = found.orphans and [
        orphan for orphan in found.orphans if selected is None or orphan["node"] in selected
    ]
    document = _document(summaries, _budget(found, settings), found.holders, orphans)
    recorded = (fault for summary in found.summaries for fault in summary.shared_faults)
    document["clusterFaults"] = [{"check": fault.check, "message": fault.message} for fault in recorded]
    document["notInstalled"] = found.is_absent
    document["controller"] = await controllers.presence(api)
    covered = [summary for summary in summaries if summary.state != "not covered"]
    return document, [
        summary
        for summary in covered
        if summary.name not in found.left_out or summary.taints or summary.state in JUDGED
    ]


def _flaw(summary: NodeSummary) -> str:
    """Says why a node makes `netready nodes --fail` exit with 1, or returns "" if the node is fine."""
    flaws = {
        summary.state: summary.state != "ready",
        "tainted": summary.taints,
        "suspect": summary.suspect_taint,
        "would be tainted": summary.withheld_taints,
        "would be suspect": summary.would_be_suspect,
    }
    return next((flaw for flaw, applies in flaws.items() if applies), "")


def _why_it_fails(summaries: list[NodeSummary]) -> str:
    if not summaries:
        return "there is no node to judge"
    unfit: dict[str, list[str]] = defaultdict(list)
    for summary in summaries:
        if flaw := _flaw(summary):
            unfit[flaw].append(summary.name)
    if unfit:
        groups = "; ".join(f"{listed(nodes)} ({flaw})" for flaw, nodes in unfit.items())
        return f"the check fails on {sum(map(len, unfit.values()))} of {len(summaries)} nodes: {groups}"
    if dry := [summary.name for summary in summaries if summary.is_dry_run]:
        return f"{len(dry)} of {len(summaries)} are in a dry run, which tests no real pod: {listed(dry)}"
    if untested := [summary.name for summary in summaries if summary.awaits_packets]:
        return f"{len(untested)} of {len(summaries)} are not tested by packets yet: {listed(untested)}"
    return ""


def _budget(found: fleet.FleetSummary, settings: Settings) -> Json:
    counted = {taint.key for taint in scope_taints(settings)}
    return {
        "size": found.budget_size,
        "slotsInUse": None if found.holders is None else len(found.holders),
        "tainted": sum(not counted.isdisjoint(summary.taints) for summary in found.summaries),
        "heldBack": sum(summary.held_back for summary in found.summaries),
    }


def _document(
    summaries: list[NodeSummary], use: Json, holders: list[Json] | None, orphans: list[Json] | None
) -> Json:
    summaries = sorted(
        summaries,
        key=lambda summary: (
            STATES.index(summary.state),
            not summary.taints,
            not summary.suspect_taint,
            not summary.warnings,
            summary.name,
        ),
    )
    return {
        "schemaVersion": 1,
        "counts": {state: sum(summary.state == state for summary in summaries) for state in STATES},
        "budget": use,
        "slotHolders": holders,
        "dryRun": _dry_run_totals(summaries),
        "taintsOff": _taints_off_totals(summaries),
        "agents": _agents(summaries),
        "causes": causes.not_ready(summaries),
        "suspects": causes.suspects(summaries),
        "warnings": causes.warnings(summaries),
        "overruled": causes.overruled(summaries),
        "proofUnavailable": causes.without_proof(summaries),
        "orphans": orphans,
        "nodes": [summary.as_json() for summary in summaries],
    }


def _dry_run_totals(summaries: list[NodeSummary]) -> Json | None:
    if not (dry := [summary for summary in summaries if summary.is_dry_run]):
        return None
    return {
        "nodes": len(dry),
        "wouldBeTainted": [summary.name for summary in dry if summary.would_taint],
        "notAsked": [summary.name for summary in dry if summary.reason == AGENT_UNREACHABLE.code],
    }


def _taints_off_totals(summaries: list[NodeSummary]) -> Json | None:
    if not (off := [summary for summary in summaries if summary.turned_off is not None]):
        return None
    return {
        "nodes": len(off),
        "wouldBeTainted": [summary.name for summary in off if summary.turned_off],
        "wouldBeSuspect": [summary.name for summary in off if summary.would_be_suspect],
        "notProved": [summary.name for summary in off if not (summary.is_proved or summary.turned_off)],
    }


def _agents(summaries: list[NodeSummary]) -> list[Json]:
    """Groups the running agents by their version and config file, with the largest group first."""
    groups: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for summary in summaries:
        if summary.version or summary.proof:
            groups[summary.version, summary.config.digest if summary.config else None].append(summary.name)
    return [
        {"version": version, "config": digest, "nodes": nodes}
        for (version, digest), nodes in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


def _would_be_tainted(tainted: list[str], judged: int, budget_size: int) -> str:
    text = f"{len(tainted) or 'none'} of {judged} would be tainted" + f": {listed(tainted)}" * bool(tainted)
    return text + f"; the budget would allow {budget_size}" * (len(tainted) > budget_size)


def _on_some(count: int, covered: int) -> str:
    return f"on {count} of {covered} nodes" * (count < covered)


def _describe_dry_run(found: Json, covered: int, budget_size: int) -> str:
    not_asked = len(found["notAsked"])
    text = _would_be_tainted(found["wouldBeTainted"], found["nodes"] - not_asked, budget_size)
    text += f"; {not_asked} more could not be asked" * bool(not_asked)
    text = f"no real pod was tested; by the probes of the host alone, {text}"
    return f"{some}, where {text}" if (some := _on_some(found["nodes"], covered)) else text


def _describe_taints_off(found: Json, covered: int, budget_size: int) -> str:
    text = f"off {some}; among those, " if (some := _on_some(found["nodes"], covered)) else "off; "
    text += _would_be_tainted(found["wouldBeTainted"], found["nodes"], budget_size)
    for key, words in (("wouldBeSuspect", "would be suspect"), ("notProved", "not tested by packets")):
        text += f"; {len(found[key])} {words}: {listed(found[key])}" * bool(found[key])
    return text


def _describe_agents(groups: list[Json]) -> Iterator[Line]:
    for index, group in enumerate(groups):
        text = f"{len(group['nodes'])} on {group['version'] or 'an earlier version'}"
        text += f", config {group['config'] or 'not reported'}" + f": {listed(group['nodes'])}" * (index > 0)
        yield Line(0, "        " if index else "Agents  ", "plain", text)


def _lines(overview: Json, arguments: Namespace) -> list[Line]:
    nodes, wide = overview["nodes"], arguments.output == "wide"
    shown = nodes if arguments.all or wide else nodes[:_ROWS]
    rows = _wide_rows(shown, time.time()) if wide else _rows(shown, time.time())
    lines = [*_totals(overview), *_findings(overview), BLANK, *rows]
    if len(shown) < len(nodes):
        lines.append(Line(0, "", "plain", f"and {len(nodes) - len(shown)} more; --all lists them"))
    return terminal.safe(lines)


def _totals(overview: Json) -> Iterator[Line]:
    nodes, use = overview["nodes"], overview["budget"]
    if overview["notInstalled"]:
        yield Line(0, "", "plain", _NOT_INSTALLED)
    counts = ", ".join(f"{count} {state}" for state, count in overview["counts"].items() if count)
    if steered := sum(node["suspect"] for node in nodes):
        counts += f"; pods are steered away from {steered}"
    yield Line(0, "Nodes   ", "plain", f"{len(nodes)}: {counts}" if nodes else "none")
    covered = len(nodes) - overview["counts"]["not covered"]
    if dry := overview["dryRun"]:
        tone = "bad" if dry["wouldBeTainted"] else "plain"
        yield Line(0, "Dry run ", tone, _describe_dry_run(dry, covered, use["size"]))
    if off := overview["taintsOff"]:
        tone = "bad" if off["wouldBeTainted"] else "plain"
        yield Line(0, "Taints  ", tone, _describe_taints_off(off, covered, use["size"]))
    yield from _describe_agents(overview["agents"])
    in_use = "" if use["slotsInUse"] is None else f"{use['slotsInUse']} of {use['size']} slots in use, "
    text = f"{in_use}{use['tainted']} tainted, {use['heldBack']} held back"
    if not overview["notInstalled"]:
        yield Line(0, "Budget  ", "bad" if use["heldBack"] else "plain", text)
    if overview["slotHolders"]:
        yield Line(0, "Slots   ", "plain", fleet.describe_holders(overview["slotHolders"]))
    for fault in overview["clusterFaults"]:
        yield Line(0, "Cluster ", "bad", fault["message"])
    if overview["controller"] == "absent":
        yield Line(0, "Absent  ", "bad", f"The controller {controllers.ABSENT}.")
        yield Line(8, "Remedy: ", "remedy", controllers.REMEDY)


def _findings(overview: Json) -> Iterator[Line]:
    for section, heading, tone in () if overview["notInstalled"] else _SECTIONS:
        for cause in overview[section]:
            where = f"on {len(cause['nodes'])}: {listed(cause['nodes'])}"
            yield BLANK
            yield Line(0, heading.format(**cause), tone, where)
            yield Line(2, "", "plain", cause["example"])
            if cause["remedy"]:
                whose = f" for {cause['nodes'][0]}" * (len(cause["nodes"]) > 1 and section in _PROBE_SECTIONS)
                yield Line(2, f"Remedy{whose}: ", "remedy", cause["remedy"])
    if orphans := overview["orphans"]:
        first = orphans[0]
        yield BLANK
        yield Line(0, "Orphaned ", "bad", f"{len(orphans)}: {listed(orphan['node'] for orphan in orphans)}")
        yield Line(2, "", "plain", f"{first['node']} {first['message']}")
        yield Line(2, "Remedy: ", "remedy", first["remedy"] + ", and so for the others" * (len(orphans) > 1))


def _age(time: str | None, now: float) -> str:
    return span(now - moment) if (moment := parse_timestamp(time)) else ""


def _last_fault(node: Json, now: float) -> str:
    last = next((note for note in node["history"] if note["lasted"]), None)
    return f"{last['reason']} {_age(last['until'], now)} ago" if last else ""


def _taint_remarks(node: Json) -> list[str]:
    return [
        *node["taints"],
        *(f"would get {key}" for key in node["wouldTaint"] or ()),
        *[f"open for {node['openFor']}"] * bool(node["openFor"]),
        *["held back"] * node["heldBack"],
        *["suspect"] * node["suspect"],
        *[f"override until {node['overrideUntil']}"] * bool(node["overrideUntil"]),
    ]


def _row(node: Json, text: str) -> Line:
    return Line(0, f"{node['state']:<13}", _TONES.get(node["state"], "unsure"), text)


def _rows(nodes: list[Json], now: float) -> Iterator[Line]:
    width = max((len(node["name"]) for node in nodes), default=0)
    for node in nodes:
        notes = _taint_remarks(node)
        if node["state"] in ("not ready", "unknown"):
            notes.insert(0, node["reason"] + f" for {_age(node['since'], now)}" * bool(node["since"]))
        if node["trial"] and node["trial"]["phase"] in ("waiting", "running"):
            notes.append(f"trial {node['trial']['phase']}")
        notes += [f"network {name} down" for name in node["networksDown"]]
        if count := len(node["warnings"]):
            notes.append(f"{count} {plural('warning', count)}")
        yield _row(node, f"{node['name']:<{width}}  {', '.join(notes)}")


def _wide_rows(nodes: list[Json], now: float) -> Iterator[Line]:
    table = [_WIDE_HEADINGS, *(_wide_cells(node, now) for node in nodes)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    heading, *rows = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)
    yield Line(0, f"{'STATE':<13}", "quiet", heading)
    yield from map(_row, nodes, rows)


def _wide_cells(node: Json, now: float) -> tuple[str, ...]:
    cells = (
        node["name"],
        _age(node["since"], now),
        ",".join(_taint_remarks(node)),
        ",".join(dict.fromkeys(note["reason"] for note in node["warnings"])),
        _last_fault(node, now),
        str(sum(note["times"] for note in node["history"] if not note["lasted"])),
        node["version"] or "",
        "+".join((node["config"]["digest"], *node["config"]["pools"])) if node["config"] else "",
        node["message"] if node["state"] != "ready" else "",
    )
    return tuple(cell or "-" for cell in cells)
