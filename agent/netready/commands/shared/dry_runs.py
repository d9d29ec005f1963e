"""Asks the agents that are in a dry run, since they write nothing to the cluster."""

import asyncio
from collections.abc import Collection
from dataclasses import replace

import msgspec

from netready import names
from netready.commands.shared import local_agent, remote_agent
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.model import Grade, Json
from netready.policy import note_annotation
from netready.policy.joining import is_not_ready
from netready.policy.notes import Note, as_text
from netready.policy.taint_table import scope_taints
from netready.profiles.settings import Settings
from netready.report import causes, scheduling
from netready.report.node_summary import AGENT_UNREACHABLE, NodeSummary, summary_of
from netready.util.errors import UserError
from netready.util.text import listed, plural
from netready.util.timetext import timestamp

_AT_ONCE = 20
# By node: its agent's report, or why there is none.
Reports = dict[str, Json | str]


async def reports(api: Api, only: Collection[str] | None = None) -> Reports:
    """Empty if the user may not list the agents' pods."""
    try:
        pods = await remote_agent.agent_pods(api)
    except ApiError as error:
        if error.status != 403:
            raise
        return {}
    asked = {
        name: pod
        for name, pod in pods.items()
        if not scheduling.agent_writes(pod) and (only is None or name in only)
    }
    turns = asyncio.Semaphore(_AT_ONCE)

    async def ask(pod: Json) -> Json | str:
        async with turns:
            try:
                return _without_passes(await remote_agent.fetch(api, pod, "/status"))
            except UserError as error:
                return str(error)
            except local_agent.NOT_AN_AGENT:
                return "its answer is not a netready report"

    return dict(zip(asked, await asyncio.gather(*map(ask, asked.values())), strict=True))


def _without_passes(report: Json) -> Json:
    """Those are most of a report, and a fleet's are all in memory at once."""
    return report | {"probes": [one for one in report["probes"] if one["result"] not in ("pass", "skipped")]}


def node_and_summary(node: Json, found: Reports, settings: Settings, now: float) -> tuple[Json, NodeSummary]:
    """The Node as it would be without the dry run, and its summary."""
    report = found.get(node["metadata"]["name"])
    if report is None:
        return node, summary_of(node, settings, now)
    if isinstance(report, str):
        return node, _unreachable(node, report, settings, now)
    return _as_if_written(node, report, now), _summary_from_report(node, report, settings, now)


# MERGED: Sums up a node whose agent is in a dry run, from that agent's own report.


def _as_if_written(node: Json, report: Json, now: float) -> Json:
    """The Node with the conditions and notes that the agent would have given it."""
    kept = [one for one in node["status"].get("conditions") or () if not one["type"].startswith(names.PREFIX)]
    conditions = [
        one | {"lastHeartbeatTime": timestamp(now), "lastTransitionTime": one["since"]}
        for one in report["conditions"]
    ]
    current = [
        Note(
            probe=one["name"],
            condition=one["condition"],
            result=Grade(one["result"]),
            reason=one["reason"],
            message=one["message"],
            since=one.get("since", ""),
            remedy=one["remedy"],
            evidence=as_text(one["evidence"]),
        )
        for one in report["probes"]
        if one["result"] not in (Grade.PASS, Grade.SKIPPED)
    ]
    past = msgspec.convert(report.get("history", ()), tuple[Note, ...])
    findings = note_annotation.encode(note_annotation.Published(tuple(current), past)) or "{}"
    annotations = (node["metadata"].get("annotations") or {}) | {names.FINDINGS_ANNOTATION: findings}
    return node | {
        "metadata": node["metadata"] | {"annotations": annotations},
        "status": node["status"] | {"conditions": kept + conditions},
    }


def _summary_from_report(node: Json, report: Json, settings: Settings, now: float) -> NodeSummary:
    # By the conditions too, for a pool whose taints are still off. A NotReady node may be a new one.
    conditions = () if is_not_ready(node) else report["conditions"]
    failing = {one["type"] for one in conditions if one["status"] == "False"}
    added = [one.key for one in scope_taints(settings) if failing.intersection(one.conditions)]
    added += [one["key"] for one in report["taints"] if one["state"] == "would be added"]
    hard = tuple(key for key in dict.fromkeys(added) if key != settings.taints.keys.suspect)
    # A dry run has no trials, and says nothing of its canary.
    return replace(summary_of(_as_if_written(node, report, now), settings, now), would_taint=hard, proof=None)


def _unreachable(node: Json, error: str, settings: Settings, now: float) -> NodeSummary:
    return replace(
        summary_of(node, settings, now),
        state="unknown",
        reason=AGENT_UNREACHABLE.code,
        message=f"its agent is in a dry run, and could not be asked: {error}",
        would_taint=(),
        proof=None,
    )


def totals(summaries: list[NodeSummary]) -> Json | None:
    if not (dry := [one for one in summaries if one.would_taint is not None]):
        return None
    return {
        "nodes": len(dry),
        "wouldBeTainted": [one.name for one in dry if one.would_taint],
        "notAsked": [one.name for one in dry if one.reason == AGENT_UNREACHABLE.code],
    }


def describe_totals(found: Json, budget_size: int) -> str:
    tainted, not_asked = found["wouldBeTainted"], found["notAsked"]
    text = f"{len(tainted) or 'none'} of {found['nodes'] - len(not_asked)} would be tainted"
    if tainted:
        text += f": {listed(tainted)}"
    if len(tainted) > budget_size:
        text += f"; the budget would allow {budget_size}"
    return text + f"; {len(not_asked)} more could not be asked" * bool(not_asked)


def objections(summaries: list[NodeSummary]) -> list[Json]:
    """For `preflight`: one for each cause."""
    dry = [one for one in summaries if one.would_taint or one.reason == AGENT_UNREACHABLE.code]
    # Their agents publish conditions, and have taints turned off.
    untainted = [
        one
        for one in summaries
        if one.state == "not ready"
        and not (one.would_taint or one.taints or one.held_back or one.override_until)
    ]
    return [
        {
            "severity": severity,
            "subject": f"{plural('Node', len(group['nodes']))} {listed(group['nodes'])}",
            "message": (
                f"cannot be judged: {group['example']}"
                if group["reason"] == AGENT_UNREACHABLE.code
                else f"would be tainted ({group['reason']}): {group['example']}"
            ),
            "remedy": group["remedy"],
            "nodes": group["nodes"],
        }
        for severity, affected in (("problem", dry), ("warning", untainted))
        for group in causes.not_ready(affected)
    ]
