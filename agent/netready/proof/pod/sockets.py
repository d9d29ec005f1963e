"""Carries on many short conversations over sockets at once, each until its deadline.

A conversation is a generator that yields the event for which it waits. asyncio would do the same, but it
loads OpenSSL, and so costs 6 MiB on every node.
"""

import contextlib
import math
import selectors
import socket
import time
from collections.abc import Generator

READABLE, WRITABLE = selectors.EVENT_READ, selectors.EVENT_WRITE
Conversation = Generator[int, None, None]


class Conversations:
    def __init__(self) -> None:
        # `stalled` is the longest time, in seconds, for which the process was kept from running.
        self.stalled = 0.0
        self._selector = selectors.PollSelector()
        self._open: dict[socket.socket, tuple[Conversation, float]] = {}

    def __len__(self) -> int:
        return len(self._open)

    def start(self, connection: socket.socket, conversation: Conversation, seconds: float = math.inf) -> None:
        connection.setblocking(False)
        self._open[connection] = conversation, time.monotonic() + seconds
        self._selector.register(connection, READABLE)
        self._resume(connection)

    def run(self) -> None:
        """Returns once every conversation has ended or has run out of time."""
        while self._open:
            began = time.monotonic()
            wait = max(0, min(3600, *(deadline - began for _, deadline in self._open.values())))
            ready = self._selector.select(wait)
            polled_at = time.monotonic()
            self.stalled = max(self.stalled, polled_at - began - wait)
            for key, _ in ready:
                if isinstance(key.fileobj, socket.socket) and key.fileobj in self._open:
                    self._resume(key.fileobj)
            for connection, (_, deadline) in list(self._open.items()):
                if deadline <= polled_at:
                    self._end(connection)

    def end_soonest(self) -> None:
        """Makes room by ending the conversation that is nearest to its deadline."""
        self._end(min(self._open, key=lambda connection: self._open[connection][1]))

    def _resume(self, connection: socket.socket) -> None:
        began = time.monotonic()
        with contextlib.suppress(StopIteration, OSError):
            self._selector.modify(connection, next(self._open[connection][0]))
            self.stalled = max(self.stalled, time.monotonic() - began)
            return
        self._end(connection)

    def _end(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        with connection, contextlib.suppress(OSError):
            self._open.pop(connection)[0].close()


def receive(connection: socket.socket, size: int) -> Generator[int, None, bytes]:
    data = b""
    while len(data) < size:
        yield READABLE
        if not (piece := connection.recv(size - len(data))):
            raise ConnectionAbortedError
        data += piece
    return data


def listen_everywhere(port: int, kind: socket.SocketKind) -> socket.socket:
    """Listens in both families, or in IPv4 alone on a kernel without IPv6."""
    listener = socket.socket(socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET, kind)
    if listener.family == socket.AF_INET6:
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    if kind == socket.SOCK_STREAM:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("", port))
    if kind == socket.SOCK_STREAM:
        listener.listen(socket.SOMAXCONN)
    return listener
