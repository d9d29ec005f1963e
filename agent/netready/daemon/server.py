"""Listens for HTTP without letting any client, however slow or numerous, get in the agent's way."""

import asyncio
import contextlib
import logging
import os
import re
import resource
import socket
from collections.abc import AsyncIterator, Callable, Iterable

from aiohttp import web

from netready.util.errors import UserError

_MOST_CONNECTIONS = 200
# With all three listeners full, most of the descriptors are still the agent's.
_SHARE_OF_OPEN_FILES = 0.1
# Connections that wait in the kernel cost no descriptor.
_BACKLOG = 1024
_PAUSE_AFTER_ERROR = 0.1
_IP_FREEBIND = 15
# One whole request, from a client that will send no other.
_PROBE = re.compile(rb"GET /healthz HTTP/1\.1\r\n(?=(?:.+\n)*Connection: close\r\n)(?:[^\r\n]+\r\n)+\r\n")
_HEALTHY = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: 3\r\n"
    b"Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\nConnection: close\r\n\r\nok\n"
)
_SILENT = logging.getLogger("netready.web.clients")
_SILENT.disabled = True


@contextlib.asynccontextmanager
async def serve(
    routes: Iterable[web.RouteDef],
    host: str,
    port: int,
    await_address: bool = False,
    is_healthy: Callable[[], bool] = lambda: False,
) -> AsyncIterator[None]:
    """With `await_address` it listens even while the node lacks the address: that is a fault to report.

    While `is_healthy` says so, GET /healthz is answered without the routes.
    """
    app = web.Application(client_max_size=64 * 1024)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=0.2, keepalive_timeout=30)
    await runner.setup()
    assert runner.server
    try:
        with _bound(host, port, await_address) as listener:
            accepting = asyncio.create_task(_accept(listener, runner.server, is_healthy))
            try:
                yield
            finally:
                accepting.cancel()
                await asyncio.wait([accepting])
    finally:
        await runner.cleanup()


async def _accept(listener: socket.socket, handlers: web.Server, is_healthy: Callable[[], bool]) -> None:
    """One at a time: asyncio's own server takes a whole burst before any of it can be counted."""
    loop, most = asyncio.get_running_loop(), _most_connections()
    clients: list[tuple[socket.socket, asyncio.Transport]] = []
    while True:
        try:
            connection, _ = await loop.sock_accept(listener)
            if is_healthy() and _answer_probe(connection):
                # sock_accept() does not yield while clients are waiting.
                await asyncio.sleep(0)
                continue
            transport, _ = await loop.connect_accepted_socket(handlers, connection)
        except OSError:
            await asyncio.sleep(_PAUSE_AFTER_ERROR)
            continue
        # By the socket, since a transport that is closing stays open for a client that does not read.
        clients = [client for client in (*clients, (connection, transport)) if client[0].fileno() >= 0]
        if len(clients) > most:
            # The oldest makes room, so that a probe of the kubelet's always gets in.
            clients.pop(0)[1].abort()


def _answer_probe(connection: socket.socket) -> bool:
    """The kubelet asks every few seconds. Through aiohttp, that was the largest cost of an idle agent."""
    with contextlib.suppress(OSError):
        request = connection.recv(1024, socket.MSG_PEEK)
        if _PROBE.fullmatch(request):
            with connection, contextlib.suppress(OSError):
                connection.recv(len(request))
                connection.send(_HEALTHY)
            return True
    return False


def _most_connections() -> int:
    """For one listener, so that a flood on one cannot push out the clients of another."""
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(_MOST_CONNECTIONS, int(open_files * _SHARE_OF_OPEN_FILES))


def _bound(host: str, port: int, await_address: bool) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, await_address)
        # A connection is handed over with its request, in one wake-up, or after a second without.
        listener.setsockopt(socket.SOL_TCP, socket.TCP_DEFER_ACCEPT, 1)
        listener.bind((host, port))
        listener.listen(_BACKLOG)
        listener.setblocking(False)
    except OSError as error:
        listener.close()
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(f"cannot listen on {host} port {port}: {str(cause).lower()}") from error
    return listener
