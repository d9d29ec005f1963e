"""Implements the command `netready open`, with its flags."""

import asyncio
import contextlib
import secrets
import threading
import time
import webbrowser
from argparse import ArgumentParser, Namespace

from aiohttp import web

from netready.commands.shared import cluster, flags, progress, remote_agent
from netready.commands.shared.output import say
from netready.kube.client import Api
from netready.report.page import page_and_policy
from netready.util.errors import UserError, cause_of

DESCRIPTION = (
    "It serves the page on 127.0.0.1, under a random path, until Ctrl-C. The browser is started with "
    "another path, which works once. It needs the same rights as `status`."
)

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
# The browser has this many seconds to start and to use its one-time address.
_ONE_TIME_URL_TTL = 120.0


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_kubectl_flags(parser)
    parser.add_argument("node", type=flags.node_name, metavar="node/NAME")
    parser.add_argument(
        "--port", type=flags.port_number, default=0, help="on 127.0.0.1 (default: any free one)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def main(arguments: Namespace) -> int:
    with contextlib.suppress(KeyboardInterrupt):
        cluster.run(arguments, _open)
    return 0


async def _open(api: Api, arguments: Namespace) -> int:
    # This server acts with the user's rights. The secret path keeps other users and web pages out.
    path = f"/{secrets.token_urlsafe(16)}/"
    # Other users can read the browser's command line, so the browser gets a second path that works only once.
    ticket = f"/{secrets.token_urlsafe(16)}"
    async with contextlib.AsyncExitStack() as stack:
        connection = await stack.enter_async_context(
            contextlib.aclosing(remote_agent.AgentConnection(api, arguments.node))
        )
        await connection.status()
        progress.end()
        app = _app(connection, path)
        if not arguments.no_browser:
            app.add_routes([_redirect_once(ticket, path)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, "127.0.0.1", arguments.port).start()
        except OSError as error:
            cause = cause_of(error)
            raise UserError(f"cannot listen on port {arguments.port}: {cause}") from error
        server = f"http://127.0.0.1:{runner.addresses[0][1]}"
        print(server + path, flush=True)
        say(f"showing {arguments.node} until Ctrl-C")
        if not arguments.no_browser:
            # With some browsers, webbrowser.open() blocks until the window is closed, so it gets a thread.
            threading.Thread(target=webbrowser.open, args=[server + ticket], daemon=True).start()
        await asyncio.Event().wait()
    return 0


def _redirect_once(ticket: str, path: str) -> web.RouteDef:
    valid_until = time.monotonic() + _ONE_TIME_URL_TTL

    async def redirect(_: web.Request) -> web.Response:
        nonlocal valid_until
        if time.monotonic() >= valid_until:
            said = "This address works only once, and not for long. Use the one that netready printed.\n"
            return web.Response(status=410, text=said, headers=_HEADERS)
        valid_until = 0.0
        return web.Response(status=303, headers=_HEADERS | {"Location": path})

    return web.get(ticket, redirect, allow_head=False)


def _app(connection: remote_agent.AgentConnection, path: str) -> web.Application:
    """Builds the local web server for the status page.

    Only the JSON comes from the node, and not the page, so no node can run a script in the browser.
    """
    last_error = ""

    async def page(_: web.Request) -> web.Response:
        html, policy = page_and_policy()
        return web.Response(
            text=html, content_type="text/html", headers=_HEADERS | {"Content-Security-Policy": policy}
        )

    async def status(_: web.Request) -> web.Response:
        nonlocal last_error
        try:
            report, last_error = await connection.status(), ""
        except UserError as error:
            if last_error != (last_error := str(error)):
                say(last_error)
            return web.Response(status=502, text=last_error, headers=_HEADERS)
        return web.json_response(report, headers=_HEADERS)

    app = web.Application()
    app.add_routes([web.get(path, page), web.get(f"{path}status", status)])
    return app
