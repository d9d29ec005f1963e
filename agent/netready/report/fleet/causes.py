"""Groups the nodes of a fleet by what is the matter with them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from netready.model import Json
from netready.report import reasons
from netready.report.fleet import proof
from netready.report.fleet.summary import NodeSummary


def not_ready(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _by_reason(
        (one.reason, one.name, one.message) for one in summaries if one.state not in ("ready", "not covered")
    )


def suspects(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _by_reason(
        (fault.reason, one.name, fault.message)
        for one in summaries
        if one.only_suspect
        for fault in one.faults
    )


def without_proof(summaries: Sequence[NodeSummary]) -> list[Json]:
    return _by_reason((gap.reason, one.name, gap.message) for one in summaries for gap in one.gaps)


def overruled(summaries: Sequence[NodeSummary]) -> list[Json]:
    found = ((each["probe"], one.name, proof.in_words(each)) for one in summaries for each in one.overruled)
    return [{"probe": probe, **group, "remedy": proof.OVERRULED_REMEDY} for probe, group in _grouped(found)]


def _by_reason(faults: Iterable[tuple[str, str, str]]) -> list[Json]:
    return [
        {"reason": reason, **group, "remedy": reasons.remedy_for(reason)}
        for reason, group in _grouped(faults)
    ]


def _grouped(entries: Iterable[tuple[str, str, str]]) -> list[tuple[str, Json]]:
    """Takes each as its key, its node and its message. The largest group comes first."""
    grouped: dict[str, dict[str, str]] = defaultdict(dict)
    for key, node, message in entries:
        grouped[key].setdefault(node, message)
    return [
        (key, {"nodes": list(messages), "example": next(iter(messages.values()))})
        for key, messages in sorted(grouped.items(), key=lambda item: -len(item[1]))
    ]
