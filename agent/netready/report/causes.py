"""Groups the nodes of a fleet by what is the matter with them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from netready.model import Json
from netready.report import node_summary, reasons
from netready.report.node_summary import NodeSummary


def not_ready(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _grouped(
        "reason",
        (
            (summary.reason, summary.name, summary.message, remedy_on(summary, summary.reason))
            for summary in summaries
            if summary.state not in ("ready", "not covered")
        ),
    )


def suspects(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _grouped(
        "reason",
        (
            (fault.reason, summary.name, fault.message, remedy_on(summary, fault.reason))
            for summary in summaries
            if summary.only_suspect
            for fault in summary.faults
        ),
    )


def warnings(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _grouped(
        "reason",
        (
            (note.reason, summary.name, note.message, note.remedy)
            for summary in summaries
            for note in summary.warnings
        ),
    )


def without_proof(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _grouped(
        "reason",
        (
            (gap.reason, summary.name, gap.message, reasons.remedy_for(gap.reason))
            for summary in summaries
            for gap in summary.gaps
        ),
    )


def remedy_on(node: NodeSummary, reason: str) -> str:
    """Returns the remedy for a reason code on a node.

    The remedy that the node's agent published is preferred to the general text for that code, because the
    agent's remedy names the node's own interfaces and files.
    """
    note = node.note_for(reason)
    return note.remedy if note and note.remedy else reasons.remedy_for(reason)


def overruled(summaries: Sequence[NodeSummary]) -> list[Json]:
    found = (
        (entry["probe"], summary.name, node_summary.describe_overruled(entry), node_summary.OVERRULED_REMEDY)
        for summary in summaries
        for entry in summary.overruled
    )
    return _grouped("probe", found)


def _grouped(by: str, entries: Iterable[tuple[str, str, str, str]]) -> list[Json]:
    """Groups entries of (key, node, message, remedy) by key, with the largest group first.

    Each group shows the message and the remedy of its first node.
    """
    grouped: dict[str, dict[str, Json]] = defaultdict(dict)
    for key, node, message, remedy in entries:
        grouped[key].setdefault(node, {"example": message, "remedy": remedy})
    return [
        {by: key, "nodes": list(by_node), **next(iter(by_node.values()))}
        for key, by_node in sorted(grouped.items(), key=lambda item: -len(item[1]))
    ]
