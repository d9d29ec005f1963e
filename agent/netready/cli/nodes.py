"""netready nodes"""

from argparse import Namespace
from collections.abc import Iterator

from netready.cli.common import cluster, fleet
from netready.cli.common.output import show
from netready.config.settings import Settings
from netready.kube.client import Api
from netready.model import Json
from netready.policy.taint_table import scope_taints
from netready.report import terminal
from netready.report.fleet import budget, causes
from netready.report.fleet.summary import STATES, NodeSummary
from netready.report.terminal import BLANK, Line
from netready.util.text import listed

_ROWS = 30
_TONES = {"ready": "good", "not ready": "bad", "not covered": "quiet"}
_SECTIONS = (
    ("causes", "{reason} ", "bad"),
    ("suspects", "Suspect: {reason} ", "unsure"),
    ("overruled", "Overruled: {probe} ", "unsure"),
    ("proofUnavailable", "No proof: {reason} ", "unsure"),
)


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _nodes)


async def _nodes(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments)
    found = await fleet.read(api, settings)
    summaries = sorted(
        found.summaries,
        key=lambda one: (STATES.index(one.state), not one.taints, not one.suspect_taint, one.name),
    )
    document = {
        "schemaVersion": 1,
        "counts": {state: sum(one.state == state for one in summaries) for state in STATES},
        "budget": _budget(found, settings),
        "slotHolders": found.holders,
        "causes": causes.not_ready(summaries),
        "suspects": causes.suspects(summaries),
        "overruled": causes.overruled(summaries),
        "proofUnavailable": causes.without_proof(summaries),
        "orphans": found.orphans,
        "nodes": [one.as_json() for one in summaries],
    }
    lines = (*_totals(document), *_findings(document), *_rows(summaries, arguments.all))
    show(document, terminal.safe(lines), arguments.output)
    return 0


def _budget(found: fleet.Fleet, settings: Settings) -> Json:
    counted = {taint.key for taint in scope_taints(settings)}
    return {
        "size": found.budget_size,
        "slotsInUse": None if found.holders is None else len(found.holders),
        "tainted": sum(not counted.isdisjoint(one.taints) for one in found.summaries),
        "heldBack": sum(one.held_back for one in found.summaries),
    }


def _totals(document: Json) -> Iterator[Line]:
    nodes, use = document["nodes"], document["budget"]
    counts = ", ".join(f"{count} {state}" for state, count in document["counts"].items() if count)
    if steered := sum(one["suspect"] for one in nodes):
        counts += f"; pods are steered away from {steered}"
    yield Line(0, "Nodes   ", "plain", f"{len(nodes)}: {counts}" if nodes else "none")
    in_use = "" if use["slotsInUse"] is None else f"{use['slotsInUse']} of {use['size']} slots in use, "
    text = f"{in_use}{use['tainted']} tainted, {use['heldBack']} held back"
    yield Line(0, "Budget  ", "bad" if use["heldBack"] else "plain", text)
    if document["slotHolders"]:
        yield Line(0, "Slots   ", "plain", budget.in_words(document["slotHolders"]))


def _findings(document: Json) -> Iterator[Line]:
    for section, heading, tone in _SECTIONS:
        for cause in document[section]:
            where = f"on {len(cause['nodes'])}: {listed(cause['nodes'])}"
            yield BLANK
            yield Line(0, heading.format(**cause), tone, where)
            yield Line(2, "", "plain", cause["example"])
            yield Line(2, "Remedy: ", "plain", cause["remedy"])
    if orphans := document["orphans"]:
        first = orphans[0]
        yield BLANK
        yield Line(0, "Orphaned ", "bad", f"{len(orphans)}: {listed(one['node'] for one in orphans)}")
        yield Line(2, "", "plain", f"{first['node']} {first['message']}")
        yield Line(2, "Remedy: ", "plain", first["remedy"] + ", and so for the others" * (len(orphans) > 1))


def _rows(summaries: list[NodeSummary], everything: bool) -> Iterator[Line]:
    shown = summaries if everything else summaries[:_ROWS]
    width = max((len(one.name) for one in shown), default=0)
    yield BLANK
    for one in shown:
        notes = [one.reason if one.state in ("not ready", "unknown") else "", *one.taints]
        if one.held_back:
            notes.append("held back")
        if one.suspect_taint:
            notes.append("suspect")
        if one.proof and one.proof.trial and one.proof.trial.phase in ("waiting", "running"):
            notes.append(f"trial {one.proof.trial.phase}")
        if one.override_until:
            notes.append(f"override until {one.override_until}")
        notes += [f"network {name} down" for name in one.networks_down]
        yield Line(
            0,
            f"{one.state:<13}",
            _TONES.get(one.state, "unsure"),
            f"{one.name:<{width}}  {', '.join(filter(None, notes))}",
        )
    if len(shown) < len(summaries):
        yield Line(0, "", "plain", f"and {len(summaries) - len(shown)} more; --all lists them")
