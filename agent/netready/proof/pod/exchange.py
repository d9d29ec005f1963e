"""Sends many echoes and TCP handshakes at once, waits for their answers together, and counts misses."""

import contextlib
import errno
import os
import selectors
import socket
import struct
import time
from collections.abc import Iterable

from msgspec import Struct

from netready.proof.pod import wire
from netready.proof.pod.wire import Flag, Packet
from netready.proof.reports import State

# Port 9 is the "discard" port. Nothing listens there, and firewall rules for netready's ports do not cover
# it.
CLOSED_PORT = 9
MISSES_TO_LOSE = 4

_NO_FLAGS = Flag(0)
_HEADERS = {socket.AF_INET: 28, socket.AF_INET6: 48}
_MTU = {socket.AF_INET: (socket.SOL_IP, 14), socket.AF_INET6: (socket.IPPROTO_IPV6, 24)}
# These options are IP_MTU_DISCOVER and IPV6_MTU_DISCOVER, set to "do". The socket then behaves as TCP does:
# it never fragments, and it obeys the path MTU that routers report.
_DONT_FRAGMENT = {socket.AF_INET: (socket.SOL_IP, 10, 2), socket.AF_INET6: (socket.IPPROTO_IPV6, 23, 2)}
# These options are IP_RECVERR and IPV6_RECVERR, which keep ICMP errors in the socket's error queue.
_KEEP_ICMP = {socket.AF_INET: (socket.SOL_IP, 11, 1), socket.AF_INET6: (socket.IPPROTO_IPV6, 25, 1)}


def socket_for(address: str, kind: int = socket.SOCK_DGRAM) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind | socket.SOCK_NONBLOCK)


def path_mtu(connection: socket.socket) -> int:
    return min(65535, connection.getsockopt(*_MTU[connection.family]))


class Attempt:
    kind = socket.SOCK_DGRAM
    ready_on = selectors.EVENT_READ

    def __init__(self, address: str, port: int) -> None:
        self.address = address
        self.port = port
        # The round trip is in milliseconds, and stays None if no answer comes.
        self.round_trip: float | None = None

    @property
    def answered(self) -> bool:
        return self.round_trip is not None

    def begin(self, connection: socket.socket) -> None:
        raise NotImplementedError

    def finish(self, connection: socket.socket) -> bool:
        """Returns True if the answer has come and False to go on waiting. Raises OSError to give up."""
        raise NotImplementedError


class Ping(Attempt):
    def __init__(self, address: str, port: int, key: str, flags: Flag = _NO_FLAGS, mtu: int = 0) -> None:
        super().__init__(address, port)
        self.key = key
        self.flags = flags
        # A large echo is limited to the MTU of the other end. Two ends may differ in MTU and still be
        # healthy, because TCP uses the smaller.
        self.mtu = mtu
        self.reply: Packet | None = None
        # This becomes true if the other end saw this end's own address as the source.
        self.same_source = False
        self._nonce = os.urandom(8)

    def begin(self, connection: socket.socket) -> None:
        connection.connect((self.address, self.port))
        connection.setsockopt(*_DONT_FRAGMENT[connection.family])
        size = max(wire.SMALL, min(path_mtu(connection), self.mtu) - _HEADERS[connection.family])
        connection.send(Packet(self.flags, 0, self._nonce).encode(self.key, size))

    def finish(self, connection: socket.socket) -> bool:
        reply = wire.decode(data := connection.recv(65535))
        if not reply or reply.nonce != self._nonce or Flag.REPLY not in reply.flags:
            return False
        # Another pod may have been given the address of a canary that is gone.
        if not wire.is_signed(data, self.key):
            return False
        self.reply, self.same_source = reply, reply.source == wire.packed(connection.getsockname()[0])
        return True


class Handshake(Attempt):
    """Sends a SYN, and a reset in place of the last ACK, so the server's program never sees a connection."""

    kind = socket.SOCK_STREAM
    ready_on = selectors.EVENT_WRITE

    def begin(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_TCP, socket.TCP_DEFER_ACCEPT, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.setsockopt(*_KEEP_ICMP[connection.family])
        with contextlib.suppress(BlockingIOError):
            connection.connect((self.address, self.port))

    def finish(self, connection: socket.socket) -> bool:
        if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        return True


class TcpProbe(Handshake):
    """Tests only whether the other end's kernel answers, so a refused connection counts as a success."""

    def finish(self, connection: socket.socket) -> bool:
        try:
            return super().finish(connection)
        except ConnectionRefusedError:
            # A firewall's "port unreachable" gives the same error, but leaves its ICMP message behind.
            try:
                connection.recvmsg(1, 0, socket.MSG_ERRQUEUE)
            except BlockingIOError:
                return True
            raise OSError(errno.EHOSTUNREACH, "rejected on the way") from None


def exchange(attempts: Iterable[Attempt], timeout: float) -> None:
    with contextlib.ExitStack() as stack:
        waiting = stack.enter_context(selectors.PollSelector())
        for attempt in attempts:
            with contextlib.suppress(OSError):
                connection = stack.enter_context(socket_for(attempt.address, attempt.kind))
                sent_at = time.monotonic()
                attempt.begin(connection)
                waiting.register(connection, attempt.ready_on, (attempt, connection, sent_at))
        deadline = time.monotonic() + timeout
        while waiting.get_map():
            left = deadline - time.monotonic()
            for key, _ in waiting.select(max(0, left)):
                if _is_over(*key.data):
                    waiting.unregister(key.fileobj)
                    key.data[1].close()
            if left <= 0:
                return


def _is_over(attempt: Attempt, connection: socket.socket, sent_at: float) -> bool:
    try:
        if attempt.finish(connection):
            attempt.round_trip = (time.monotonic() - sent_at) * 1000
    except OSError:
        return True
    return attempt.answered


class Streak(Struct):
    """Counts a check's misses in a row, so that one lost packet does not change the check's state."""

    has_worked: bool = False
    misses: int = 0

    def record(self, worked: bool) -> None:
        self.has_worked |= worked
        self.misses = 0 if worked else self.misses + 1

    @property
    def state(self) -> State:
        return "lost" if self.misses >= MISSES_TO_LOSE else "ok" if self.has_worked else "trying"

    @property
    def working(self) -> bool:
        return self.has_worked and not self.misses

    @property
    def in_doubt(self) -> bool:
        return not self.working and self.state != "lost"
