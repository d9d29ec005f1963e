"""Wiring and lifetime of `netready run`."""

import asyncio
import contextlib
import logging
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from netready import report, statusview
from netready.canarylink import CanaryLink
from netready.configfile import ConfigFile
from netready.host import live
from netready.host.machine import Machine
from netready.judge import Judge, StaleMount
from netready.kube.client import Api
from netready.kube.cluster import ClusterFacts
from netready.kube.credentials import Credentials
from netready.kube.publisher import Publisher
from netready.kube.watch import NodeWatch
from netready.kube.writer import Verdicts, now
from netready.model import Json
from netready.pacing import Alarm
from netready.policy import gates
from netready.probes.catalog import Catalog
from netready.probes.engine import Engine
from netready.timetext import timestamp
from netready.version import __version__
from netready.web import routes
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
    metrics_listen: tuple[str, int] | None
    canary_listen: tuple[str, int] | None
    dry_run: bool


class Agent:
    def __init__(self, options: Options, config: ConfigFile, api: Api) -> None:
        self._options = options
        self._config = config
        self._api = api
        self._boot_id = live.boot_id()
        self._node_uid = ""
        self._node_changed, look_again = Alarm(), Alarm()
        api.configured = config.settings.cluster.configured_server
        self.machine = Machine(options.host_root, look_again.ring, watch=True)
        self.engine = Engine(self.machine.memo, config.current, Catalog(options.probe_dirs))
        self.judge = Judge(self.machine, self.engine, config, look_again)
        self.judge.on_verdict = self._submit
        self._cluster = ClusterFacts(api, options.node_name, self.machine.memo, options.state_dir)
        self.machine.source.delegated |= self._cluster.reads
        self.machine.on_route_change = self._cluster.sampler.hurry
        self._watch = NodeWatch(api, options.node_name, self._node_changed.ring)
        self.publisher = Publisher(
            api, self._watch, self._cluster.sampler, self._boot_id, options.dry_run, self._taint_changed
        )
        self._canary = None
        if options.canary_listen:
            self._canary = CanaryLink(
                api, options.node_name, self._cluster.sampler, self.machine.memo, self.publisher.testify
            )
        else:
            self.publisher.testify("")

    async def run(self) -> None:
        options = self._options
        loops = [self._watch.run, self._follow_node, self.machine.listen, self.judge.run, self._cluster.run]
        loops += [self.publisher.run, self.publisher.events.run]
        listeners = [serve(routes.local(self), *options.listen)]
        if options.metrics_listen:
            listeners.append(serve(routes.metrics_only(self), *options.metrics_listen, await_address=True))
        if self._canary and options.canary_listen:
            listeners.append(serve(self._canary.routes(), *options.canary_listen, await_address=True))
            loops.append(self._canary.run)
        try:
            async with contextlib.AsyncExitStack() as stack:
                for listener in listeners:
                    await stack.enter_async_context(listener)
                async with asyncio.TaskGroup() as group:
                    for loop in loops:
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
            "taints": statusview.taints(node, judgement, self._config.settings, self.publisher),
            "overrideUntil": timestamp(override) if override else None,
            "publishing": statusview.publishing(
                self.publisher, self._watch, self._api.server, self._options.dry_run
            ),
            "canary": self._canary.targets() if self._canary else [],
            "transitions": list(self.judge.transitions),
        }

    def counters(self) -> Json:
        taints = self._config.settings.taints
        return {
            "taintKeys": [*taints.keys.by_scope().values(), *taints.all_startup_keys],
            "probeSeconds": self.engine.durations(),
            "timeToReady": self.judge.time_to_ready,
            "budgetHolds": self.publisher.holds,
            "apiErrors": self._api.errors,
            "transitions": self.judge.counts,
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
        self._api.configured = self._config.settings.cluster.configured_server
        self._cluster.sampler.longest_stagger = self._config.settings.timing.fail_after
        config, judge = self._config, self.judge
        self.publisher.submit(
            Verdicts(
                self._node_uid, judge.judgement, config.settings, judge.findings.problems, config.missing
            )
        )

    def _taint_changed(self, key: str, change: str) -> None:
        self.judge.record("taint", key, change)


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
