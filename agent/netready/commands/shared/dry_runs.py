"""Asks the agents that are in a dry run, since they write nothing to the cluster."""

import asyncio
import contextlib
from collections.abc import Collection
from dataclasses import replace

import msgspec

from netready import names
from netready.commands.shared import cluster, local_agent, remote_agent
from netready.kube.client import Api
from netready.model import ConfigInUse, Grade, Json
from netready.policy.notes import Note, Published, as_text, encode_notes
from netready.profiles.settings import Settings
from netready.report import scheduling
from netready.report.document import is_report
from netready.report.node_summary import AGENT_UNREACHABLE, NodeSummary, summary_of, taints_called_for
from netready.util.errors import UserError
from netready.util.timetext import timestamp

_AT_ONCE = 20
# Reports maps a node's name to its agent's report, or to an error message if the agent could not be asked.
Reports = dict[str, Json | str]


async def reports(api: Api, only: Collection[str] | None = None) -> Reports:
    """Asks the agents that are in a dry run. The result is empty if the user may not list their pods."""
    pods = {}
    if only is None or only:
        with cluster.ignoring(403):
            pods = await remote_agent.agent_pods(api, next(iter(only)) if only and len(only) == 1 else None)
    asked = {
        name: pod
        for name, pod in pods.items()
        if not scheduling.agent_writes(pod) and (only is None or name in only)
    }
    limit = asyncio.Semaphore(_AT_ONCE)

    async def ask(pod: Json) -> Json | str:
        try:
            async with limit:
                answer = await remote_agent.fetch(api, pod, "/status")
        except UserError as error:
            return str(error)
        with contextlib.suppress(*local_agent.NOT_AN_AGENT):
            if is_report(answer):
                return _without_passes(answer)
        return "its answer is not a netready report"

    return dict(zip(asked, await asyncio.gather(*map(ask, asked.values())), strict=True))


def _without_passes(report: Json) -> Json:
    """Returns a report without its passing and skipped probes, to save memory.

    Passing probes make up most of a report, and the reports of a whole fleet are in memory at once.
    """
    return report | {
        "probes": [probe for probe in report["probes"] if probe["result"] not in ("pass", "skipped")]
    }


def node_and_summary(node: Json, found: Reports, settings: Settings, now: float) -> tuple[Json, NodeSummary]:
    """Returns the Node with the conditions that a dry run would write, and a summary with its taints."""
    report = found.get(node["metadata"]["name"])
    if report is None:
        return node, summary_of(node, settings, now)
    if isinstance(report, str):
        return node, _unreachable(node, report, settings, now)
    node = _as_if_written(node, report, now)
    summary = summary_of(node, settings, now)
    return node, replace(
        summary,
        message="no probe of the host fails" if summary.state == "ready" else summary.message,
        would_taint=_would_taint(node, report, settings),
        turned_off=None,
        # An agent in a dry run starts no trials, and publishes nothing about its canary.
        proof=None,
        is_proved=False,
        version=report.get("version"),
        config=msgspec.convert(report.get("config"), ConfigInUse | None),
    )


def _as_if_written(node: Json, report: Json, now: float) -> Json:
    """Returns the Node with the conditions and notes that the agent would have given it."""
    kept = [
        condition
        for condition in node["status"].get("conditions") or ()
        if not condition["type"].startswith(names.PREFIX)
    ]
    conditions = [
        condition | {"lastHeartbeatTime": timestamp(now), "lastTransitionTime": condition["since"]}
        for condition in report["conditions"]
    ]
    current = [
        Note(
            probe=probe["name"],
            condition=probe["condition"],
            result=Grade(probe["result"]),
            reason=probe["reason"],
            message=probe["message"],
            since=probe.get("since", ""),
            remedy=probe["remedy"],
            evidence=as_text(probe["evidence"]),
        )
        for probe in report["probes"]
        if probe["result"] not in (Grade.PASS, Grade.SKIPPED)
    ]
    past = msgspec.convert(report.get("history", ()), tuple[Note, ...])
    findings = encode_notes(Published(tuple(current), past)) or "{}"
    annotations = (node["metadata"].get("annotations") or {}) | {names.FINDINGS_ANNOTATION: findings}
    return node | {
        "metadata": node["metadata"] | {"annotations": annotations},
        "status": node["status"] | {"conditions": kept + conditions},
    }


def _would_taint(node: Json, report: Json, settings: Settings) -> tuple[str, ...]:
    # An agent whose taints are turned off reports none, so the taints are also derived from the conditions.
    added = list(taints_called_for(node, settings))
    added += [taint["key"] for taint in report["taints"] if taint["state"] == "would be added"]
    return tuple(key for key in dict.fromkeys(added) if key != settings.taints.keys.suspect)


def _unreachable(node: Json, error: str, settings: Settings, now: float) -> NodeSummary:
    return replace(
        summary_of(node, settings, now),
        state="unknown",
        reason=AGENT_UNREACHABLE.code,
        message=f"its agent is in a dry run, and could not be asked: {error}",
        would_taint=(),
        turned_off=None,
        proof=None,
    )
