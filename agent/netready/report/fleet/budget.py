"""The size of the budget, and who holds its slots."""

from collections.abc import Sequence

from netready import names
from netready.kube.leases import holder_of
from netready.model import Json
from netready.report.fleet.summary import NodeSummary
from netready.util.text import listed

_NOTES = {"alive": "", "dead": " (dead: not Ready for 5 minutes)", "gone": " (dead: its Node is gone)"}


def holders(slots: list[Json], summaries: Sequence[NodeSummary]) -> list[Json]:
    """The dead ones first. A waiting node may take their slots over."""
    by_name = {one.name: one for one in summaries}
    found = []
    for lease in slots:
        node = by_name.get(holder_of(lease))
        if not node or node.uid != lease["metadata"]["labels"][names.SLOT_HOLDER_LABEL]:
            state = "gone"
        else:
            state = "dead" if node.dead else "alive"
        found.append({"node": holder_of(lease), "slot": lease["metadata"]["name"], "state": state})
    return sorted(found, key=lambda one: (one["state"] == "alive", one["node"]))


def in_words(found: list[Json], most: int = 10) -> str:
    return listed((f"{one['node'] or 'nobody'}{_NOTES[one['state']]}" for one in found), most)
