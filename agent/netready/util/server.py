"""Listens for HTTP without letting any client, however slow or numerous, get in the agent's way."""

import asyncio
import contextlib
import errno
import logging
import os
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial

from aiohttp import web

from netready.util.errors import UserError, cause_of

_MOST_CONNECTIONS = 200
# Each HTTP port may use this share of the process's file descriptors, which leaves most for the probes.
_SHARE_OF_OPEN_FILES = 0.1
# The backlog can be long, because a connection that waits in the kernel costs no file descriptor.
_BACKLOG = 1024
_PAUSE_AFTER_ERROR = 0.1
_PAUSE_FOR_ADDRESS = 1.0
_IP_FREEBIND = 15
# aiohttp logs a traceback for each malformed request, with which any client could flood the log.
_SILENT = logging.getLogger("netready.web.clients")
_SILENT.disabled = True


@contextlib.asynccontextmanager
async def serve(
    routes: Iterable[web.RouteDef],
    host: str,
    port: int,
    await_address: bool = False,
) -> AsyncIterator[None]:
    """Serves the routes until the context ends.

    With `await_address` the port is opened even if the node does not have that address. A lost address is a
    fault that the agent has to report, so it must not keep the agent from starting.
    """
    app = web.Application(client_max_size=64 * 1024)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=0.2, keepalive_timeout=30)
    await runner.setup()
    assert runner.server
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
            listen = partial(_listen, listener, host, port, await_address)
            accepting = asyncio.create_task(_accept(listener, runner.server, None if listen() else listen))
            try:
                yield
            finally:
                accepting.cancel()
                await asyncio.wait([accepting])
    finally:
        await runner.cleanup()


async def _accept(listener: socket.socket, handlers: web.Server, listen: Callable[[], bool] | None) -> None:
    """Accepts connections one by one, and limits how many are open.

    asyncio's own server has no limit, so a burst of clients could use up the agent's file descriptors.
    `listen` is given if the socket still waits for its address.
    """
    while listen:
        await asyncio.sleep(_PAUSE_FOR_ADDRESS)
        with contextlib.suppress(UserError):
            listen = None if listen() else listen
    loop, most = asyncio.get_running_loop(), _most_connections()
    clients: list[tuple[socket.socket, asyncio.Transport]] = []
    while True:
        try:
            connection, _ = await loop.sock_accept(listener)
            transport, _ = await loop.connect_accepted_socket(handlers, connection)
        except OSError:
            await asyncio.sleep(_PAUSE_AFTER_ERROR)
            continue
        # A closing transport keeps its socket open while the client does not read, so sockets are counted.
        clients = [client for client in (*clients, (connection, transport)) if client[0].fileno() >= 0]
        if len(clients) > most:
            # The oldest connection is dropped, so that the kubelet's liveness probe always gets in.
            clients.pop(0)[1].abort()


def _most_connections() -> int:
    """Returns how many connections one port may have open, so that a flood on it spares the other ports."""
    if sys.platform == "win32":
        return _MOST_CONNECTIONS
    return min(_MOST_CONNECTIONS, int(os.sysconf("SC_OPEN_MAX") * _SHARE_OF_OPEN_FILES))


def _listen(listener: socket.socket, host: str, port: int, await_address: bool) -> bool:
    """Binds the socket and listens. With `await_address`, it returns False if Windows lacks the address."""
    try:
        # On Windows, SO_REUSEADDR would let a second agent take the port, and IP_FREEBIND and
        # TCP_DEFER_ACCEPT do not exist.
        if sys.platform == "linux":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, await_address)
            # With TCP_DEFER_ACCEPT the kernel holds a new connection until its request arrives, for up to a
            # second. A burst of silent clients then cannot push out a client that has asked something.
            listener.setsockopt(socket.SOL_TCP, socket.TCP_DEFER_ACCEPT, 1)
        listener.bind((host, port))
        listener.listen(_BACKLOG)
        listener.setblocking(False)
    except OSError as error:
        if await_address and error.errno == errno.EADDRNOTAVAIL:
            return False
        raise UserError(f"cannot listen on {host} port {port}: {cause_of(error)}") from error
    return True
