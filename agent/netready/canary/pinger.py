"""Sends small and full-size packets to a rotating few of the peers' canaries."""

import contextlib
import os
import selectors
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from netready.canary import wire
from netready.canary.echo import connected, path_mtu
from netready.canary.wire import Flag, Packet
from netready.host.canary import Reach, State, Target

MISSES_TO_LOSE = 4
_PEERS_A_ROUND = 3
HEADERS = {socket.AF_INET: 28, socket.AF_INET6: 48}
# IP_MTU_DISCOVER and IPV6_MTU_DISCOVER, with "do": never fragment, and heed what routers say, as TCP does.
DONT_FRAGMENT = {socket.AF_INET: (socket.SOL_IP, 10, 2), socket.AF_INET6: (socket.IPPROTO_IPV6, 23, 2)}


@dataclass
class Streak:
    """How many times in a row a check has failed."""

    has_worked: bool = False
    misses: int = 0

    def record(self, worked: bool) -> None:
        self.has_worked |= worked
        self.misses = 0 if worked else self.misses + 1

    @property
    def state(self) -> State:
        return "lost" if self.misses >= MISSES_TO_LOSE else "ok" if self.has_worked else "trying"

    @property
    def in_doubt(self) -> bool:
        return 0 < self.misses < MISSES_TO_LOSE


@dataclass
class Peer:
    small: Streak = field(default_factory=Streak)
    large: Streak = field(default_factory=Streak)
    tried_at: float = float("-inf")
    round_trip: float | None = None
    mtu: int = 0
    # When it last reached the Service, and DNS, on our clock.
    succeeded_at: dict[str, float] = field(default_factory=dict)


class Pinger:
    def __init__(self, port: int, patience: float) -> None:
        self.peers: dict[Target, Peer] = {}
        self._port = port
        self._patience = patience

    def aim(self, targets: Sequence[Target]) -> None:
        self.peers = {target: self.peers.get(target) or Peer() for target in targets}

    @property
    def in_doubt(self) -> bool:
        return any(
            peer.small.in_doubt or peer.large.in_doubt or peer.small.state == "trying"
            for peer in self.peers.values()
        )

    @property
    def reaches(self) -> tuple[Reach, ...]:
        return tuple(Reach(target, peer.small.state, peer.large.state) for target, peer in self.peers.items())

    def round(self, everyone: bool) -> None:
        """Pings a few peers, or all of them after a miss, to learn which side is at fault."""
        troubled = everyone or any(
            p.small.misses or p.large.misses or not p.small.has_worked for p in self.peers.values()
        )
        names = list(
            dict.fromkeys(target.name for target in sorted(self.peers, key=lambda t: self.peers[t].tried_at))
        )
        chosen = [target for target in self.peers if troubled or target.name in names[:_PEERS_A_ROUND]]
        answered = self._exchange(chosen, large=False)
        for target in chosen:
            self.peers[target].tried_at = time.monotonic()
            self.peers[target].small.record(target in answered)
        # A large packet says something only where a small one gets through.
        answered_large = self._exchange(answered, large=True)
        for target in answered:
            self.peers[target].large.record(target in answered_large)

    def _exchange(self, targets: Sequence[Target], large: bool) -> list[Target]:
        answered = []
        with contextlib.ExitStack() as stack:
            waiting = stack.enter_context(selectors.DefaultSelector())
            for target in targets:
                with contextlib.suppress(OSError):
                    connection = stack.enter_context(connected(target.address, self._port))
                    waiting.register(
                        connection, selectors.EVENT_READ, (target, *self._send(connection, target, large))
                    )
            deadline = time.monotonic() + self._patience
            while waiting.get_map() and (events := waiting.select(max(0, deadline - time.monotonic()))):
                for key, _ in events:
                    waiting.unregister(key.fileobj)
                    target, nonce, sent_at = key.data
                    with contextlib.suppress(OSError):
                        reply = wire.decode(os.read(key.fd, 65535))
                        if reply and reply.nonce == nonce and Flag.REPLY in reply.flags:
                            answered.append(target)
                            if not large:
                                self._learn(self.peers[target], reply, sent_at)
        return answered

    def _send(self, connection: socket.socket, target: Target, large: bool) -> tuple[bytes, float]:
        peer, nonce = self.peers[target], os.urandom(8)
        streak = peer.large if large else peer.small
        flags = Flag.LARGE if large else Flag(0)
        if streak.has_worked and not streak.misses:
            flags |= Flag.ANSWERED
        # Nodes may differ in MTU and still be fine, as TCP takes the smaller.
        size = min(path_mtu(connection), peer.mtu) - HEADERS[connection.family] if large else wire.SMALL
        connection.setblocking(False)
        connection.setsockopt(*DONT_FRAGMENT[connection.family])
        sent_at = time.monotonic()
        connection.send(Packet(flags, 0, nonce).encode(size))
        return nonce, sent_at

    @staticmethod
    def _learn(peer: Peer, reply: Packet, sent_at: float) -> None:
        peer.round_trip, peer.mtu = (time.monotonic() - sent_at) * 1000, reply.mtu
        ages = {"service": reply.service_age, "dns": reply.dns_age}
        peer.succeeded_at = {name: sent_at - age / 1000 for name, age in ages.items() if age != wire.NEVER}
