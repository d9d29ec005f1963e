"""The routes."""

import contextlib
import json
import os
from collections.abc import AsyncIterator
from typing import Protocol

from aiohttp import web

from netready.model import Json, UserError
from netready.names import Condition


class Observed(Protocol):
    def alive(self) -> bool: ...
    def status(self) -> Json: ...


@contextlib.asynccontextmanager
async def serve(agent: Observed, host: str, port: int) -> AsyncIterator[None]:
    async def healthz(_: web.Request) -> web.Response:
        return (
            web.Response(text="ok\n")
            if agent.alive()
            else web.Response(status=503, text="probing has stalled\n")
        )

    async def readyz(_: web.Request) -> web.Response:
        status = agent.status()
        if status["ready"]:
            return web.Response(text="ok\n")
        unmet = [
            one for one in status["conditions"] if one["status"] != "True" and one["type"] in set(Condition)
        ]
        lines = [f"{one['type']} is {one['status']} ({one['reason']}): {one['message']}\n" for one in unmet]
        return web.Response(status=503, text="".join(lines) or "no verdict yet\n")

    async def status(_: web.Request) -> web.Response:
        return web.json_response(text=json.dumps(agent.status(), indent=1) + "\n")

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/status", status)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            cause = (
                os.strerror(error.errno).lower() if (error.errno or 0) > 0 and error.errno else error.strerror
            )
            raise UserError(f"cannot listen on {host} port {port}: {cause}") from error
        yield
    finally:
        await runner.cleanup()
