"""netready nodes"""

import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

from netready.cli.common import cluster
from netready.cli.common.output import show
from netready.config.settings import Settings
from netready.kube.client import NODES, Api
from netready.model import Json
from netready.policy.taint_table import scope_taints
from netready.report import reasons, terminal
from netready.report.fleet.summary import STATES, NodeSummary, summary_of
from netready.report.terminal import BLANK, Line
from netready.util.text import listed

_ROWS = 30
_TONES = {"ready": "good", "not ready": "bad", "not covered": "quiet"}


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _nodes)


async def _nodes(api: Api, arguments: Namespace) -> int:
    settings, now = await cluster.agent_settings(api, arguments), time.time()
    summaries = [summary_of(node, settings, now) async for node in cluster.items(api, NODES)]
    summaries.sort(key=lambda one: (STATES.index(one.state), not one.taints, one.name))
    slots = await cluster.slots(api)
    document = {
        "schemaVersion": 1,
        "counts": {state: sum(one.state == state for one in summaries) for state in STATES},
        "budget": _budget(summaries, slots, settings),
        "causes": _causes(summaries),
        "nodes": [one.as_json() for one in summaries],
    }
    show(document, terminal.safe(_lines(document, summaries, arguments.all)), arguments.output)
    return 0


def _budget(summaries: list[NodeSummary], slots: list[Json] | None, settings: Settings) -> Json:
    counted = {taint.key for taint in scope_taints(settings)}
    return {
        "size": settings.taints.slots(len(summaries)),
        "slotsInUse": None if slots is None else len(slots),
        "tainted": sum(not counted.isdisjoint(one.taints) for one in summaries),
        "heldBack": sum(one.held_back for one in summaries),
    }


def _causes(summaries: list[NodeSummary]) -> list[Json]:
    grouped = defaultdict(list)
    for one in summaries:
        if one.state not in ("ready", "not covered"):
            grouped[one.reason].append(one)
    return [
        {
            "reason": reason,
            "nodes": [one.name for one in group],
            "example": group[0].message,
            "remedy": reasons.remedy_for(reason),
        }
        for reason, group in sorted(grouped.items(), key=lambda item: -len(item[1]))
    ]


def _lines(document: Json, summaries: list[NodeSummary], everything: bool) -> Iterator[Line]:
    counts = ", ".join(f"{count} {state}" for state, count in document["counts"].items() if count)
    yield Line(0, "Nodes   ", "plain", f"{len(summaries)}: {counts}" if summaries else "none")
    budget = document["budget"]
    in_use = (
        "" if budget["slotsInUse"] is None else f"{budget['slotsInUse']} of {budget['size']} slots in use, "
    )
    text = f"{in_use}{budget['tainted']} tainted, {budget['heldBack']} held back"
    yield Line(0, "Budget  ", "bad" if budget["heldBack"] else "plain", text)
    for cause in document["causes"]:
        yield BLANK
        yield Line(0, f"{cause['reason']} ", "bad", f"on {len(cause['nodes'])}: {listed(cause['nodes'])}")
        yield Line(2, "", "plain", cause["example"])
        yield Line(2, "Remedy: ", "plain", cause["remedy"])
    shown = summaries if everything else summaries[:_ROWS]
    width = max((len(one.name) for one in shown), default=0)
    yield BLANK
    for one in shown:
        notes = [one.reason if one.state in ("not ready", "unknown") else "", *one.taints]
        if one.held_back:
            notes.append("held back")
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
