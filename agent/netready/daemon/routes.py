"""Defines the agent's HTTP routes. The manual's table of routes is made from the handlers' docstrings."""

import json
from ipaddress import ip_address
from typing import Protocol

from aiohttp import web

from netready.model import Json
from netready.names import Condition

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class StatusSource(Protocol):
    def stalled(self) -> str: ...
    def status(self) -> Json: ...
    def counters(self) -> Json: ...
    def proof(self) -> Json: ...
    def snapshot(self) -> str: ...


def local(agent: StatusSource) -> list[web.RouteDef]:
    async def healthz(_: web.Request) -> web.Response:
        """200 while the agent makes progress, whatever the state of the network or the API server.

        503 once probing has stalled for two minutes, or publishing for three minutes plus `failAfter`.
        """
        loop = agent.stalled()
        return _text(f"{loop} has stalled\n", 503) if loop else _text("ok\n")

    async def readyz(_: web.Request) -> web.Response:
        """200 if PodNetworkReady is True, else 503 with the reasons."""
        status = agent.status()
        if status["ready"]:
            return _text("ok\n")
        unmet = [
            condition
            for condition in status["conditions"]
            if condition["status"] != "True" and condition["type"] in set(Condition)
        ]
        lines = ["{type} is {status} ({reason}): {message}\n".format_map(condition) for condition in unmet]
        return _text("".join(lines) or "no verdict yet\n", 503)

    async def status(_: web.Request) -> web.Response:
        """The JSON of `netready check`, plus the taints, publishing, canary, trial, pools and history."""
        return web.json_response(text=json.dumps(agent.status()) + "\n", headers=_HEADERS)

    async def proof(_: web.Request) -> web.Response:
        """What the canary and the trials have seen, for `check` and `snapshot`."""
        return web.json_response(agent.proof(), headers=_HEADERS)

    async def snapshot(request: web.Request) -> web.Response:
        """A snapshot of what the agent has read. It is served only on the loopback."""
        # A snapshot reveals far more than /status, so other hosts may not fetch it. A port-forward still
        # works, because it arrives on the loopback.
        if not ip_address((request.remote or "0.0.0.0").removeprefix("::ffff:")).is_loopback:
            return _text("a snapshot is only for the node itself, or a port-forward\n", 403)
        return web.json_response(text=agent.snapshot() + "\n", headers=_HEADERS)

    async def index(request: web.Request) -> web.Response:
        """The report: a page for a browser, and text otherwise."""
        # Only people ask for this route, so most agents never load its views.
        from netready.report import terminal
        from netready.report.page import page_and_policy

        if "text/html" not in request.headers.get("Accept", ""):
            return _text(terminal.plain(terminal.lines(agent.status())))
        page, policy = page_and_policy()
        return web.Response(
            text=page, content_type="text/html", headers=_HEADERS | {"Content-Security-Policy": policy}
        )

    routes = {"/": index, "/healthz": healthz, "/readyz": readyz, "/status": status, "/proof": proof}
    routes["/snapshot"] = snapshot
    return [*(web.get(path, handler) for path, handler in routes.items()), *metrics_only(agent)]


def metrics_only(agent: StatusSource) -> list[web.RouteDef]:
    async def metrics(_: web.Request) -> web.Response:
        """Prometheus metrics."""
        # The import is deferred, so that an agent that is never scraped does not load prometheus_client.
        from netready.report.metrics import CONTENT_TYPE, render

        return web.Response(
            body=render(agent.status(), agent.counters()), headers={"Content-Type": CONTENT_TYPE}
        )

    return [web.get("/metrics", metrics)]


def _text(text: str, status: int = 200) -> web.Response:
    return web.Response(text=text, status=status, headers=_HEADERS)
