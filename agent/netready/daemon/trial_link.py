"""Joins the trials to the rest of the agent, and starts them afresh for each Node."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import msgspec
from aiohttp import web

from netready.canary.protocol import TRIAL_ROUTE, UID_HEADER, Orders
from netready.daemon.stuck_pods import StuckPods
from netready.daemon.trials import Surroundings, Trials
from netready.host import reads
from netready.host.adds import Add
from netready.host.machine import Machine
from netready.model import Findings, Json
from netready.util.pacing import Alarm


class TrialLink:
    def __init__(self, around: Surroundings, machine: Machine, node_name: str, watch_pods: bool) -> None:
        self._around = around
        self._trials: Trials | None = None
        self._replaced = Alarm()
        self.loops: list[Callable[[], Coroutine[Any, Any, None]]] = [self._run, around.pods.follower.run]
        if around.options:
            around.cache.put(reads.HAS_TRIALS.key(), True)
            self.loops.append(machine.watch_adds(self._notice_add).run)
        if around.options and watch_pods:
            self.loops.append(StuckPods(around.api, node_name, self._notice_stuck_pod).run)

    def routes(self) -> list[web.RouteDef]:
        return [web.get(TRIAL_ROUTE, self._give_orders)]

    def set_node(self, node: Json) -> None:
        if self._trials and self._trials.node["metadata"]["uid"] == node["metadata"]["uid"]:
            self._trials.node = node
            self._trials.publish()
            self._around.alarm.ring()
        else:
            self._trials = Trials(self._around, node)
            self._replaced.ring()

    def review(self, findings: Findings) -> Findings:
        return self._trials.review(findings) if self._trials else findings

    def status(self) -> Json:
        trials = self._trials
        overruled = trials.state.probes.overruled.values() if trials else ()
        return {
            "trial": msgspec.structs.asdict(trials.trial) if trials and trials.trial else None,
            "overruled": [{"probe": one.probe, "time": one.time} for one in overruled],
        }

    async def _run(self) -> None:
        await self._replaced.wait(None)
        while self._trials:
            async with asyncio.TaskGroup() as group:
                running = group.create_task(self._trials.run())
                await self._replaced.wait(None)
                running.cancel()

    def _notice_add(self, add: Add) -> None:
        if self._trials:
            self._trials.notice_add(add)

    def _notice_stuck_pod(self) -> None:
        if self._trials:
            self._trials.state.hint = "a pod is waiting for its network"
            self._around.alarm.ring()

    async def _give_orders(self, request: web.Request) -> web.Response:
        targets = self._trials.orders_for(request.headers.get(UID_HEADER, "")) if self._trials else None
        if targets is None:
            return web.Response(status=403, text="not this node's trial pod\n")
        return web.Response(body=msgspec.json.encode(Orders(targets)), content_type="application/json")
