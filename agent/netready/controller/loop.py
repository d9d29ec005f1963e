"""Wiring and lifetime of `netready controller`: watch, plan, write, and again after each change."""

import asyncio
import errno
import logging
import signal
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from aiohttp import web

from netready.controller import duties
from netready.controller.election import Election
from netready.controller.watches import Watches
from netready.controller.writer import Writer
from netready.kube.client import Api
from netready.kube.credentials import Credentials
from netready.kube.events import Events
from netready.policy.damping import Now
from netready.profiles.reloading import ConfigFile
from netready.util.errors import UserError
from netready.util.pacing import Wakeup
from netready.util.server import serve
from netready.version import __version__

log = logging.getLogger(__name__)

# The config file is read again this often, in seconds.
_CONFIG_PERIOD = 5.0
# After a pass the controller rests for this many times as long, so that a busy cluster cannot fill a core.
_REST_FACTOR = 3
_STALLED_AFTER = 180.0


@dataclass(frozen=True)
class ControllerOptions:
    identity: str
    listen: tuple[str, int]


class Controller:
    def __init__(self, options: ControllerOptions, config: ConfigFile, api: Api) -> None:
        self.election = Election(api, options.identity)
        self._options = options
        self._config = config
        self._api = api
        api.configured = config.settings.cluster.configured_server

    async def run(self) -> None:
        """In a cluster of one node both replicas share it, and the second waits for the first one's port."""
        is_waiting = False
        while True:
            try:
                return await self._serve()
            except UserError as error:
                if getattr(error.__cause__, "errno", None) != errno.EADDRINUSE:
                    raise
                if not is_waiting:
                    log.info("%s; standing by until it is free", error)
                is_waiting = True
            await asyncio.sleep(1)

    async def _serve(self) -> None:
        async with serve([web.get("/healthz", self._healthz)], *self._options.listen):
            try:
                await self.election.run(self._lead)
            finally:
                await self.election.resign()

    async def _healthz(self, _: web.Request) -> web.Response:
        stalled = time.monotonic() > self.election.tried_at + _STALLED_AFTER
        return web.Response(
            text="the election has stalled\n" if stalled else "ok\n", status=503 if stalled else 200
        )

    async def _lead(self) -> None:
        changed = Wakeup()
        watches, events = Watches(self._api, changed.set), Events(self._api, jitter=lambda: 0)
        writer = Writer(self._api, watches.nodes, events)
        async with asyncio.TaskGroup() as group:
            for loop in (*(mirror.run for mirror in watches.all), writer.run, events.run):
                group.create_task(loop())
            group.create_task(self._follow_config(changed))
            await self._keep_planning(watches, writer, changed)

    async def _keep_planning(self, watches: Watches, writer: Writer, changed: Wakeup) -> None:
        waits: Mapping[Hashable, float] = {}
        while True:
            if not watches.in_sync or self._config.missing:
                # What happened meanwhile is unknown, so every wait starts again.
                waits = {}
                writer.submit(None)
                await changed.wait(None)
                continue
            began = time.monotonic()
            plan = duties.decide(
                watches.fleet(Now(began, self._api.server_time()), self._config.whole, waits)
            )
            waits = plan.waits
            writer.submit(plan)
            await asyncio.sleep((time.monotonic() - began) * _REST_FACTOR)
            await changed.wait(min(plan.due - time.monotonic(), 3600))

    async def _follow_config(self, changed: Wakeup) -> None:
        while True:
            await asyncio.sleep(_CONFIG_PERIOD)
            if self._config.reread():
                self._api.configured = self._config.settings.cluster.configured_server
                changed.set()


async def run(options: ControllerOptions, config: ConfigFile, credentials: Credentials) -> int:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        await credentials.load()
        async with Api(credentials) as api:
            log.info("netready controller %s as %s", __version__, options.identity)
            await Controller(options, config, api).run()
    except asyncio.CancelledError:
        log.info("stopping")
    return 0
