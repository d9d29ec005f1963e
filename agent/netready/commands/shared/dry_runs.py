"""Asks the agents that are in a dry run, since they write nothing to the cluster."""

import asyncio
from collections.abc import Collection

from netready.commands.shared import local_agent, remote_agent
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.model import Json
from netready.profiles.settings import Settings
from netready.report.fleet import agents, dry_run
from netready.report.fleet.summary import NodeSummary, summary_of
from netready.util.errors import UserError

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
        name: pod for name, pod in pods.items() if not agents.writes(pod) and (only is None or name in only)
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


def seen(node: Json, found: Reports, settings: Settings, now: float) -> tuple[Json, NodeSummary]:
    """The Node as it would be without the dry run, and its summary."""
    report = found.get(node["metadata"]["name"])
    if report is None:
        return node, summary_of(node, settings, now)
    if isinstance(report, str):
        return node, dry_run.unreachable(node, report, settings, now)
    return dry_run.as_if_written(node, report, now), dry_run.summary(node, report, settings, now)
