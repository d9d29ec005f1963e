"""Wiring and lifetime of `netready run`."""

import asyncio
import logging
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from netready import names, report
from netready.configfile import ConfigFile
from netready.host import live
from netready.host.machine import Machine
from netready.judge import Judge, StaleMount
from netready.kube.client import Api
from netready.kube.cluster import ClusterFacts
from netready.kube.credentials import Credentials
from netready.kube.publisher import Publisher, Verdicts, now
from netready.kube.watch import NodeWatch
from netready.model import Json
from netready.pacing import Alarm
from netready.policy import gates
from netready.probes.catalog import Catalog
from netready.probes.engine import Engine
from netready.text import timestamp
from netready.version import __version__
from netready.web.server import serve

log = logging.getLogger(__name__)

EXIT_STALE_MOUNT = 75
_STALLED_AFTER = 120.0


@dataclass(frozen=True)
class Options:
    node_name: str
    host_root: str
    probe_dirs: Sequence[str]
    state_dir: Path | None
    listen: tuple[str, int]
    dry_run: bool


class Agent:
    def __init__(self, options: Options, config: ConfigFile, api: Api) -> None:
        self._options = options
        self._config = config
        self._api = api
        self._boot_id = live.boot_id()
        self._node_uid = ""
        self._node_changed, look_again = Alarm(), Alarm()
        self._use_configured_server()
        self.machine = Machine(options.host_root, look_again.ring, watch=True)
        self.engine = Engine(self.machine.memo, config.current, Catalog(options.probe_dirs))
        self.judge = Judge(self.machine, self.engine, config, look_again)
        self.judge.on_verdict = self._submit
        self._cluster = ClusterFacts(api, options.node_name, self.machine.memo, options.state_dir)
        self.machine.source.delegated["reread_peers"] = self._cluster.reread_peers
        self.machine.on_route_change = self._cluster.sampler.hurry
        self._watch = NodeWatch(api, options.node_name, self._node_changed.ring)
        self.publisher = Publisher(
            api, self._watch, self._cluster.sampler, self._boot_id, options.dry_run, self._taint_changed
        )

    async def run(self) -> None:
        loops = (self._watch.run, self._follow_node, self.machine.listen, self.judge.run)
        try:
            async with serve(self, *self._options.listen), asyncio.TaskGroup() as group:
                for loop in (*loops, self._cluster.run, self.publisher.run, self.publisher.events.run):
                    group.create_task(loop())
        finally:
            await self.machine.close()

    def alive(self) -> bool:
        return time.monotonic() - self.judge.looked_at < _STALLED_AFTER

    def status(self) -> Json:
        judgement, node = self.judge.judgement, self._watch.node
        status = report.build(self._options.node_name, self.judge.findings, judgement)
        report.add_times(status, judgement, time.monotonic())
        override = node and gates.override_until(node, now())
        return status | {
            "version": __version__,
            "taints": self._taints(),
            "overrideUntil": timestamp(override) if override else None,
            "publishing": self._publishing(),
            "transitions": list(self.judge.transitions),
        }

    async def _follow_node(self) -> None:
        await self._cluster.gather()
        while True:
            node = self._watch.node
            if node and node["metadata"]["uid"] != self._node_uid:
                # A first verdict on a Node is not given for want of facts that are a request away.
                await self._cluster.gather()
                if node := self._watch.node:
                    self._node_uid = node["metadata"]["uid"]
                    self.judge.resume(node, self._boot_id)
            if node:
                self._cluster.set_node(node)
            self.publisher.wake()
            await self._node_changed.wait(None)

    def _submit(self) -> None:
        self._use_configured_server()
        config, judge = self._config, self.judge
        self.publisher.submit(
            Verdicts(
                self._node_uid, judge.judgement, config.settings, judge.findings.problems, config.missing
            )
        )

    def _use_configured_server(self) -> None:
        server = self._config.settings.cluster.api_server
        self._api.configured = None if server == "auto" else server.rstrip("/")

    def _taint_changed(self, key: str, change: str) -> None:
        self.judge.record("taint", key, change)

    def _taints(self) -> list[Json]:
        """Ours and the start-up ones: those on the Node, and those that are wanted and are not."""
        settings, node, decided = self._config.settings.taints, self._watch.node, self.publisher.gates
        named = (*settings.keys.by_scope().values(), *settings.startup_keys)
        states = {t["key"]: "present" for t in gates.taints_of(node or {}) if gates.is_ours(t["key"], named)}
        states |= dict.fromkeys(decided.held_back if decided else (), "held back")
        states |= self.publisher.rehearsed
        taints: dict[str, Json] = {key: {"key": key, "state": state} for key, state in states.items()}
        steady = time.monotonic()
        for scope, key in settings.keys.by_scope().items() if settings.enabled else ():
            tracks = [
                track for name in names.SCOPES[scope] if (track := self.judge.judgement.tracks.get(name))
            ]
            unwell = [track for track in tracks if track.status in ("False", "Unknown")]
            falling = [track.due for track in tracks if track.leaning == "False" and track.due]
            if key in states and unwell and all(track.leaning == "True" for track in unwell):
                taints[key]["liftsInSeconds"] = round(
                    max(0, *((track.due or 0) - steady for track in unwell)), 1
                )
            elif key not in states and falling:
                taints[key] = {
                    "key": key,
                    "state": "pending",
                    "addsInSeconds": round(max(0, min(falling) - steady), 1),
                }
        return list(taints.values())

    def _publishing(self) -> Json:
        error = self.publisher.error or self._watch.error
        if not error and self._watch.tried and not self._watch.node:
            error = f"the Node {self._options.node_name} does not exist"
        state = "retrying" if error else "ok" if self.publisher.gates else "connecting"
        written_at, budget = self.publisher.written_at, self.publisher.budget
        return {
            "state": "dry-run" if self._options.dry_run else state,
            "error": error or None,
            "server": self._api.server,
            "lastWrite": timestamp(written_at) if written_at else None,
            "budgetSlot": budget.slot if budget else None,
        }


async def run(options: Options, config: ConfigFile, credentials: Credentials) -> int:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    code = 0
    try:
        await credentials.load()
        async with Api(credentials) as api:
            agent = Agent(options, config, api)
            log.info("netready %s on %s%s", __version__, options.node_name, ", dry run" * options.dry_run)
            try:
                await agent.run()
            except* StaleMount as stale:
                log.warning("%s; exiting, so that the kubelet mounts it afresh", stale.exceptions[0])
                code = EXIT_STALE_MOUNT
    except asyncio.CancelledError:
        log.info("stopping; conditions and taints stay as they are")
    return code
