"""Makes the tries of many dials at once, and reads their losses and times from the kernel's counters."""

import contextlib
import errno
import os
import socket
import struct
import threading
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from netready.model import is_address
from netready.proof.pod import wire
from netready.proof.pod.orders import Dial, Dialled, Replies
from netready.proof.pod.sockets import WRITABLE, Conversation, Conversations, receive

_MOST_LOOKUPS = 4
# A failed handshake has lost either its SYN or its SYN-ACK, so on average it has sent one and a half
# segments.
_SEGMENTS_PER_FAILED_HANDSHAKE = 1.5
# Closing with a reset leaves no socket in TIME_WAIT, and frees the conntrack entries on the path sooner.
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
# The format skips all of the kernel's struct tcp_info except the fields of TcpInfo.
_TCP_INFO = struct.Struct("=5xB10xI4xI40xI12xI12xI")
_HAS_TIMESTAMPS, _TIMESTAMP_BYTES = 1, 12
_HEADER_BYTES = {socket.AF_INET: 40, socket.AF_INET6: 60}

# The kernel lowers the MSS that it advertises once it has learnt a path's MTU. So the largest MSS seen is
# kept, as the measure of what the pod's own link allows.
_largest_offer = dict.fromkeys(_HEADER_BYTES, 0)


class TcpInfo(NamedTuple):
    options: int
    segment_size: int
    unacknowledged: int
    round_trip_microseconds: int
    offered_segment_size: int
    retransmissions: int


def _tcp_info(connection: socket.socket) -> TcpInfo:
    raw = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    return TcpInfo(*_TCP_INFO.unpack(raw))


@dataclass
class Tries:
    """Makes the tries of one dial, and adds them up."""

    dial: Dial
    node: str
    tries: int = 0
    connected: int = 0
    refused: int = 0
    unanswered: int = 0
    segments: float = 0
    lost: int = 0
    small_mtu: int = 0
    same_source: bool | None = None
    addresses: tuple[str, ...] = ()
    # Each completed try adds its round-trip time, in milliseconds.
    round_trips: list[float] = field(default_factory=list)

    def result(self) -> Dialled:
        trips = sorted(self.round_trips)
        return Dialled(
            tries=self.tries,
            connected=self.connected,
            refused=self.refused,
            completed=len(trips),
            unanswered=self.unanswered,
            segments=round(self.segments),
            lost=self.lost,
            round_trip=round(trips[len(trips) // 2], 3) if trips else None,
            small_mtu=self.small_mtu,
            same_source=self.same_source,
            addresses=self.addresses,
        )

    def connect(self, connection: socket.socket) -> Conversation:
        # On a client, TCP_DEFER_ACCEPT holds back the handshake's last ACK, and a reset goes in its place.
        # The server's program then never sees the connection, and logs no failed TLS handshake.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)
        yield from self._handshake(connection)
        self.round_trips.append(_tcp_info(connection).round_trip_microseconds / 1000)

    def exchange(self, connection: socket.socket) -> Conversation:
        earlier = yield from self._handshake(connection)
        wire.send(connection, self.node, full_size=True)
        source = None
        try:
            source = yield from wire.read(connection)
            yield from wire.read(connection)
        finally:
            info = _tcp_info(connection)
            resent = info.retransmissions - earlier
            # The last transmission of an unacknowledged segment may still be on its way, so it counts as
            # neither delivered nor lost.
            self.segments += resent + (not info.unacknowledged)
            self.lost += resent
            self.unanswered += source is None and not info.unacknowledged
        self.round_trips.append(info.round_trip_microseconds / 1000)
        self.same_source = source == connection.getsockname()[0]
        self._note_segment_size(info, connection.family)

    def _handshake(self, connection: socket.socket) -> Generator[int, None, int]:
        """Returns how often the handshake had to be repeated."""
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        error = connection.connect_ex((self.dial.host, self.dial.port))
        try:
            if error == errno.EINPROGRESS:
                yield WRITABLE
                error = connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        finally:
            is_answered = error in (0, errno.ECONNREFUSED)
            failures = max(_tcp_info(connection).retransmissions, int(not is_answered))
            self.segments += failures * _SEGMENTS_PER_FAILED_HANDSHAKE + 2 * is_answered
            self.lost += failures
        self.connected += not error
        self.refused += error == errno.ECONNREFUSED
        if error:
            raise OSError(error, os.strerror(error))
        return failures

    def _note_segment_size(self, info: TcpInfo, family: socket.AddressFamily) -> None:
        _largest_offer[family] = max(_largest_offer[family], info.offered_segment_size)
        if info.segment_size < _largest_offer[family]:
            timestamps = _TIMESTAMP_BYTES if info.options & _HAS_TIMESTAMPS else 0
            self.small_mtu = info.segment_size + _HEADER_BYTES[family] + timestamps

    def echo(self, connection: socket.socket) -> Conversation:
        began = time.monotonic()
        connection.connect((self.dial.host, self.dial.port))
        connection.send(wire.PING)
        if (yield from receive(connection, len(wire.PONG))) == wire.PONG:
            self.round_trips.append((time.monotonic() - began) * 1000)

    def look_up(self) -> None:
        """Resolves the name as an application would, with the search path of the pod's resolv.conf."""
        began = time.monotonic()
        with contextlib.suppress(OSError, UnicodeError):
            found = socket.getaddrinfo(self.dial.host, None, type=socket.SOCK_STREAM)
            self.addresses = tuple(dict.fromkeys(str(entry[4][0]) for entry in found))[:8]
            self.round_trips.append((time.monotonic() - began) * 1000)


def run_dials(dials: Sequence[Dial], timeout: float, node: str) -> Replies:
    """Blocks until every try has ended, which is for `timeout` at most."""
    conversations, all_tries = Conversations(), [Tries(dial, node) for dial in dials]
    lookups = [thread for tries in all_tries if tries.dial.kind == "lookup" for thread in _look_up(tries)]
    ends_at = time.monotonic() + timeout
    for tries in all_tries:
        if tries.dial.kind != "lookup" and is_address(tries.dial.host):
            _start(tries, conversations, timeout)
    conversations.run()
    for thread in lookups:
        thread.join(max(0, ends_at - time.monotonic()))
    return Replies(tuple(tries.result() for tries in all_tries), stalled=round(conversations.stalled, 3))


def _start(tries: Tries, conversations: Conversations, timeout: float) -> None:
    dial = tries.dial
    kinds: dict[str, tuple[int, Callable[[socket.socket], Conversation]]] = {
        "exchange": (socket.SOCK_STREAM, tries.exchange),
        "connect": (socket.SOCK_STREAM, tries.connect),
        "echo": (socket.SOCK_DGRAM, tries.echo),
    }
    kind, converse = kinds[dial.kind]
    # A try for which this process can get no socket says nothing of the network, and is not counted.
    with contextlib.suppress(OSError):
        for _ in range(dial.tries):
            connection = socket.socket(socket.AF_INET6 if ":" in dial.host else socket.AF_INET, kind)
            tries.tries += 1
            conversations.start(connection, converse(connection), timeout)


def _look_up(tries: Tries) -> list[threading.Thread]:
    """Gives each lookup a thread, because the C library's resolver blocks and cannot be cancelled."""
    tries.tries = min(tries.dial.tries, _MOST_LOOKUPS) if _has_nameserver() else 0
    threads = [threading.Thread(target=tries.look_up, daemon=True) for _ in range(tries.tries)]
    for thread in threads:
        thread.start()
    return threads


def _has_nameserver() -> bool:
    with contextlib.suppress(OSError), open("/etc/resolv.conf", errors="replace") as file:
        return any(words[:1] == ["nameserver"] and len(words) > 1 for words in map(str.split, file))
    return False
