"""Wiring and lifetime of `netready controller`: watch, plan, write, and again after each change."""

import asyncio
import errno
import logging
import time
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from aiohttp import web

from netready.controller import duties
from netready.controller.election import Election
from netready.controller.evictions import Rescuer
from netready.controller.fleet import RescueOptions
from netready.controller.watches import Watches
from netready.controller.writer import WatchBehind, Writer
from netready.kube import pacing
from netready.kube.client import Api
from netready.kube.credentials import Credentials
from netready.kube.events import Events
from netready.policy.damping import Now
from netready.profiles.reloading import ConfigFile
from netready.report import metrics
from netready.util.errors import UserError
from netready.util.pacing import Wakeup
from netready.util.server import serve
from netready.util.signals import cancel_on_signals
from netready.version import __version__

log = logging.getLogger(__name__)

# The config file is read again this often, in seconds.
_CONFIG_PERIOD = 5.0
# After planning, the controller sleeps for this many times as long as the planning took, so that a busy
# cluster cannot fill a core.
_REST_FACTOR = 3
_STALLED_AFTER = 180.0
# A leader whose watches fail for this many seconds hands over, as the other replica may fare better.
_STEPS_DOWN_AFTER = 60.0


@dataclass(frozen=True)
class ControllerOptions:
    identity: str
    listen: tuple[str, int]
    startup_key: str
    rescue: RescueOptions


class Controller:
    def __init__(self, options: ControllerOptions, config: ConfigFile, api: Api) -> None:
        self.election = Election(api, options.identity)
        self._options = options
        self._config = config
        self._api = api
        self._changed = Wakeup()
        self._events = Events(api, jitter=lambda: 0, rate=pacing.CONTROLLER_EVENTS)
        self._decisions: Counter[str] = Counter()
        self._duty_failures: Counter[str] = Counter()
        self._pass_seconds: float | None = None
        # The watches and the writer exist only while this replica leads.
        self._term: tuple[Watches, Writer] | None = None
        api.configured = config.settings.cluster.configured_server

    async def run(self) -> None:
        """Serves and runs for election, once the port is free.

        In a cluster of one node both replicas share the host's network, so one waits for the other's port.
        """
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
        routes = [web.get("/healthz", self._healthz), web.get("/metrics", self._metrics)]
        async with serve(routes, *self._options.listen), asyncio.TaskGroup() as group:
            group.create_task(self._follow_config())
            group.create_task(self._events.run())
            if self._config.missing:
                log.warning("the config cannot be used; this replica stands by until it is mended")
            while self._config.missing:
                await self._changed.wait(None)
            try:
                await self.election.run(self._lead)
            finally:
                await self.election.resign()

    async def _metrics(self, _: web.Request) -> web.Response:
        watches, writer = self._term or (None, None)
        state = metrics.ControllerState(
            leading=self.election.is_leading(),
            in_sync=bool(watches and watches.in_sync),
            pass_seconds=self._pass_seconds,
            backlog=writer.backlog if writer else 0,
            decisions=self._decisions,
            duty_failures=self._duty_failures,
            api_errors=self._api.errors,
        )
        return web.Response(
            body=metrics.render_controller(state), headers={"Content-Type": metrics.CONTENT_TYPE}
        )

    async def _healthz(self, _: web.Request) -> web.Response:
        stalled = time.monotonic() > self.election.tried_at + _STALLED_AFTER
        return web.Response(
            text="the election has stalled\n" if stalled else "ok\n", status=503 if stalled else 200
        )

    async def _lead(self) -> None:
        """Does the duties, and returns if this replica cannot see the cluster."""
        watches = Watches(self._api, self._changed.set)
        writer = Writer(self._api, watches.nodes, self._events, self._decisions, self.election.is_leading)
        rescuer = Rescuer(self._api, self._events, self._decisions, self.election.is_leading)
        self._term = watches, writer
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(part.run()) for part in watches.all]
                tasks += [group.create_task(writer.run()), group.create_task(rescuer.run())]
                await self._keep_planning(watches, writer, rescuer)
                for task in tasks:
                    task.cancel()
        except* WatchBehind:
            log.warning("the watch of the Nodes has fallen behind; stepping down")
        finally:
            self._term = self._pass_seconds = None

    async def _keep_planning(self, watches: Watches, writer: Writer, rescuer: Rescuer) -> None:
        waits: Mapping[Hashable, float] = {}
        while True:
            if not all(mirror.in_sync for mirror in watches.essential):
                # Changes may have been missed while a watch was broken, so every timer of the duties starts
                # again.
                waits = {}
                writer.submit(None)
                rescuer.submit({})
                if not await self._comes_into_sync(watches):
                    log.warning("the watches keep failing; stepping down")
                    return
            began = time.monotonic()
            fleet = watches.fleet(Now(began, self._api.server_time()), self._config.whole, waits)
            fleet = replace(fleet, startup_key=self._options.startup_key, rescue=self._options.rescue)
            plan = duties.decide(fleet, self._duty_failed)
            waits = plan.waits
            writer.submit(plan)
            rescuer.submit(plan.rescues)
            self._pass_seconds = time.monotonic() - began
            await asyncio.sleep(self._pass_seconds * _REST_FACTOR)
            await self._changed.wait(min(plan.due - time.monotonic(), 3600))

    async def _comes_into_sync(self, watches: Watches) -> bool:
        """Waits for the watches. A list that is only slow, as in a large cluster, is given all its time."""
        give_up_at = time.monotonic() + _STEPS_DOWN_AFTER
        while not all(mirror.in_sync for mirror in watches.essential):
            if time.monotonic() > give_up_at and any(mirror.error for mirror in watches.essential):
                return False
            await self._changed.wait(1)
        return True

    def _duty_failed(self, duty: str) -> None:
        if not self._duty_failures[duty]:
            log.exception("the duty %s failed, and is left out of each pass in which it does", duty)
        self._duty_failures[duty] += 1

    async def _follow_config(self) -> None:
        while True:
            await asyncio.sleep(_CONFIG_PERIOD)
            if self._config.reread():
                self._api.configured = self._config.settings.cluster.configured_server
                self._changed.set()


async def run(options: ControllerOptions, config: ConfigFile, credentials: Credentials) -> int:
    cancel_on_signals()
    try:
        await credentials.load()
        async with Api(credentials) as api:
            log.info("netready controller %s as %s", __version__, options.identity)
            await Controller(options, config, api).run()
    except asyncio.CancelledError:
        log.info("stopping")
    return 0
