"""The agent's part in the canary's tests: it answers the peers' canaries, and tests paths from the host."""

import asyncio
import logging
import math
import socket
import time
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from netready.proof.pod.echo import BLANK, Echo, Request
from netready.proof.pod.exchange import CLOSED_PORT, Attempt, Ping, TcpProbe, exchange, socket_for
from netready.proof.pod.wire import Flag, Packet
from netready.proof.reports import Reach, Target

log = logging.getLogger(__name__)

_IP_FREEBIND = 15
_TRIES, _TIMEOUT = 2, 0.4
_MOST_ARRIVALS = 256


class NodeEcho:
    def __init__(self, port: int, on_arrival: Callable[[], None], on_no_news: Callable[[str], bool]) -> None:
        """`on_no_news` is called with the address of a canary that has sent a heartbeat.

        It returns False if that canary must send a whole report.
        """
        self.port = port
        self.echo = Echo("", self._on_request)
        self._on_arrival = on_arrival
        self._on_no_news = on_no_news
        self._listeners: dict[str, socket.socket] = {}
        self._refused: set[str] = set()
        # When a peer's canary cannot reach our canary, it sends echoes to this node instead. This maps their
        # source address and size to the time at which the last such echo arrived.
        self._arrived_at: dict[tuple[str, bool], float] = {}

    @property
    def addresses(self) -> tuple[str, ...]:
        return tuple(sorted(self._listeners))

    def arrived(self, source: str, large: bool, within: float) -> bool:
        return time.monotonic() - self._arrived_at.get((source, large), -math.inf) < within

    def listen_on(self, addresses: Collection[str]) -> None:
        """Listens on exactly these addresses. If the port is busy, the next call tries again."""
        for address in self._listeners.keys() - addresses:
            asyncio.get_running_loop().remove_reader(self._listeners[address])
            self._listeners.pop(address).close()
        for address in set(addresses) - self._listeners.keys():
            try:
                self._listeners[address] = _bound(address, self.port)
            except OSError as error:
                if address not in self._refused:
                    log.warning(
                        "cannot answer echoes on %s UDP port %d: %s", address, self.port, error.strerror
                    )
                self._refused.add(address)
            else:
                self._watch(self._listeners[address])

    def _watch(self, listener: socket.socket) -> None:
        if listener in self._listeners.values():
            asyncio.get_running_loop().add_reader(listener, self._answer, listener)

    def _answer(self, listener: socket.socket) -> None:
        if rest := self.echo.answer(listener):
            asyncio.get_running_loop().remove_reader(listener)
            asyncio.get_running_loop().call_later(rest, self._watch, listener)

    def _on_request(self, request: Request) -> Packet:
        if request.signed and Flag.TROUBLED in request.flags:
            if len(self._arrived_at) >= _MOST_ARRIVALS:
                self._arrived_at.clear()
            self._arrived_at[request.source, Flag.LARGE in request.flags] = time.monotonic()
            self._on_arrival()
        if request.signed and Flag.NO_NEWS in request.flags and self._on_no_news(request.source):
            return BLANK._replace(flags=Flag.NO_NEWS)
        return BLANK


def _bound(address: str, port: int) -> socket.socket:
    listener = socket_for(address)
    try:
        # IP_FREEBIND lets the socket bind while the node has temporarily lost its address.
        listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)
        listener.bind((address, port))
    except OSError:
        listener.close()
        raise
    return listener


async def with_node_hops(peers: Sequence[Reach], ordered: Collection[Target], port: int) -> tuple[Reach, ...]:
    """Tests unreachable peers from the node itself, and returns `peers` with those results added.

    Only the targets in `ordered` are tested, so a canary's report cannot send the agent to other addresses.
    """
    pings: dict[Target, Attempt] = {}
    tcp_probes: dict[Target, Attempt] = {}
    for peer in peers:
        if peer.legs and (target := peer.target) in ordered:
            pings[target] = Ping(
                target.address, port, target.key, mtu=peer.legs.mtu if peer.loses_large else 0
            )
            if target.node and not peer.loses_large:
                tcp_probes[target] = TcpProbe(target.node, CLOSED_PORT)
    for _ in range(_TRIES):
        if unanswered := [sent for sent in (*pings.values(), *tcp_probes.values()) if not sent.answered]:
            await asyncio.to_thread(exchange, unanswered, _TIMEOUT)

    def completed(peer: Reach) -> Reach:
        from_node, between_nodes = (
            tried[peer.target].answered if peer.target in tried else None for tried in (pings, tcp_probes)
        )
        return replace(
            peer, legs=peer.legs and replace(peer.legs, from_node=from_node, between_nodes=between_nodes)
        )

    return tuple(map(completed, peers))
