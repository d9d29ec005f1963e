"""netready nodes"""

import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

from netready import layout, reasons
from netready.cli import cluster
from netready.cli.output import show
from netready.config import Settings
from netready.fleet.standing import STATES, Standing, standing_of
from netready.kube.client import NODES, Api
from netready.layout import BLANK, Line
from netready.model import Json
from netready.text import listed

_ROWS = 30
_TONES = {"ready": "good", "not ready": "bad", "not covered": "quiet"}


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _nodes)


async def _nodes(api: Api, arguments: Namespace) -> int:
    settings, now = await cluster.agent_settings(api, arguments), time.time()
    standings = [standing_of(node, settings, now) async for node in cluster.items(api, NODES)]
    standings.sort(key=lambda one: (STATES.index(one.state), not one.taints, one.name))
    slots = await cluster.slots(api)
    document = {
        "schemaVersion": 1,
        "counts": {state: sum(one.state == state for one in standings) for state in STATES},
        "budget": _budget(standings, slots, settings),
        "causes": _causes(standings),
        "nodes": [one.as_json() for one in standings],
    }
    show(document, layout.safe(_lines(document, standings, arguments.all)), arguments.output)
    return 0


def _budget(standings: list[Standing], slots: list[Json] | None, settings: Settings) -> Json:
    counted = set(settings.taints.keys.by_scope().values())
    return {
        "size": settings.taints.slots(len(standings)),
        "slotsInUse": None if slots is None else len(slots),
        "tainted": sum(not counted.isdisjoint(one.taints) for one in standings),
        "heldBack": sum(one.held_back for one in standings),
    }


def _causes(standings: list[Standing]) -> list[Json]:
    grouped = defaultdict(list)
    for one in standings:
        if one.state not in ("ready", "not covered"):
            grouped[one.reason].append(one)
    return [
        {
            "reason": reason,
            "nodes": [one.name for one in group],
            "example": group[0].message,
            "remedy": reasons.cure(reason),
        }
        for reason, group in sorted(grouped.items(), key=lambda item: -len(item[1]))
    ]


def _lines(document: Json, standings: list[Standing], everything: bool) -> Iterator[Line]:
    counts = ", ".join(f"{count} {state}" for state, count in document["counts"].items() if count)
    yield Line(0, "Nodes   ", "plain", f"{len(standings)}: {counts}" if standings else "none")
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
    shown = standings if everything else standings[:_ROWS]
    width = max((len(one.name) for one in shown), default=0)
    yield BLANK
    for one in shown:
        notes = [
            one.reason if one.state in ("not ready", "unknown") else "",
            *one.taints,
            "held back" * one.held_back,
        ]
        notes += [f"override until {one.override_until}"] * bool(one.override_until)
        notes += [f"network {name} down" for name in one.networks_down]
        yield Line(
            0,
            f"{one.state:<13}",
            _TONES.get(one.state, "unsure"),
            f"{one.name:<{width}}  {', '.join(filter(None, notes))}",
        )
    if len(shown) < len(standings):
        yield Line(0, "", "plain", f"and {len(standings) - len(shown)} more; --all lists them")
