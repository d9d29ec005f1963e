"""Listens for HTTP without letting any client, however slow or numerous, get in the agent's way."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterable

from aiohttp import web

from netready.util.errors import UserError

# Well below the usual limit on open files, even with every listener full.
_MOST_CONNECTIONS = 200
_IP_FREEBIND = 15
_SILENT = logging.getLogger("netready.web.clients")
_SILENT.disabled = True


@contextlib.asynccontextmanager
async def serve(
    routes: Iterable[web.RouteDef], host: str, port: int, await_address: bool = False
) -> AsyncIterator[None]:
    """With `await_address` it listens even while the node lacks the address: that is a fault to report."""
    app = web.Application(client_max_size=64 * 1024)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=0.2, keepalive_timeout=30)
    await runner.setup()
    handlers = runner.server
    assert handlers

    def accept() -> web.RequestHandler:
        # The oldest make room, so that a probe of the kubelet's always gets in.
        connected = [client.transport for client in handlers.connections if client.transport]
        for transport in connected[:-_MOST_CONNECTIONS]:
            transport.abort()
        return handlers()

    try:
        server = await asyncio.get_running_loop().create_server(
            accept, sock=_bound(host, port, await_address), backlog=128
        )
        with contextlib.closing(server):
            yield
    finally:
        await runner.cleanup()


def _bound(host: str, port: int, await_address: bool) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, await_address)
        listener.bind((host, port))
        listener.listen()
    except OSError as error:
        listener.close()
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(f"cannot listen on {host} port {port}: {str(cause).lower()}") from error
    return listener
