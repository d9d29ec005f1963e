"""Groups the nodes of a fleet by what is the matter with them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from netready.model import Json
from netready.report import node_summary, reasons
from netready.report.node_summary import NodeSummary


def not_ready(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _by_reason(
        (one.reason, one.name, one.message, remedy_on(one, one.reason))
        for one in summaries
        if one.state not in ("ready", "not covered")
    )


def suspects(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _by_reason(
        (fault.reason, one.name, fault.message, remedy_on(one, fault.reason))
        for one in summaries
        if one.only_suspect
        for fault in one.faults
    )


def warnings(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _by_reason(
        (note.reason, one.name, note.message, note.remedy) for one in summaries for note in one.warnings
    )


def without_proof(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _by_reason(
        (gap.reason, one.name, gap.message, reasons.remedy_for(gap.reason))
        for one in summaries
        for gap in one.gaps
    )


def remedy_on(node: NodeSummary, reason: str) -> str:
    """The agent's own, which names the node's links and files. Failing that, the one for any node."""
    note = node.note_for(reason)
    return note.remedy if note and note.remedy else reasons.remedy_for(reason)


def overruled(summaries: Sequence[NodeSummary]) -> list[Json]:
    found = (
        (each["probe"], one.name, node_summary.describe_overruled(each), node_summary.OVERRULED_REMEDY)
        for one in summaries
        for each in one.overruled
    )
    return _grouped("probe", found)


def _by_reason(entries: Iterable[tuple[str, str, str, str]]) -> list[Json]:
    return _grouped("reason", entries)


def _grouped(by: str, entries: Iterable[tuple[str, str, str, str]]) -> list[Json]:
    """Takes each as its key, node, message and remedy. The largest group is first, with its first node's."""
    grouped: dict[str, dict[str, Json]] = defaultdict(dict)
    for key, node, message, remedy in entries:
        grouped[key].setdefault(node, {"example": message, "remedy": remedy})
    return [
        {by: key, "nodes": list(said), **next(iter(said.values()))}
        for key, said in sorted(grouped.items(), key=lambda item: -len(item[1]))
    ]
