"""The fleet at a glance, as a document and as lines."""

from collections.abc import Iterator

from netready.model import Json
from netready.report.fleet import budget, causes, dry_run
from netready.report.fleet.summary import STATES, NodeSummary
from netready.report.terminal import BLANK, Line
from netready.util.text import listed, plural
from netready.util.timetext import parse_timestamp, span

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


def document(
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
        "dryRun": dry_run.totals(summaries),
        "causes": causes.not_ready(summaries),
        "suspects": causes.suspects(summaries),
        "warnings": causes.warnings(summaries),
        "overruled": causes.overruled(summaries),
        "proofUnavailable": causes.without_proof(summaries),
        "orphans": orphans,
        "nodes": [one.as_json() for one in summaries],
    }


def lines(overview: Json, everything: bool, wide: bool, now: float) -> Iterator[Line]:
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
            0, "Dry run ", "bad" if dry["wouldBeTainted"] else "plain", dry_run.in_words(dry, use["size"])
        )
    in_use = "" if use["slotsInUse"] is None else f"{use['slotsInUse']} of {use['size']} slots in use, "
    text = f"{in_use}{use['tainted']} tainted, {use['heldBack']} held back"
    yield Line(0, "Budget  ", "bad" if use["heldBack"] else "plain", text)
    if overview["slotHolders"]:
        yield Line(0, "Slots   ", "plain", budget.in_words(overview["slotHolders"]))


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
