"""The program of a canary and of a trial pod: it answers other nodes' pods, and measures for its agent."""

import contextlib
import os
import re
import socket
import threading
import time
from collections.abc import Callable
from itertools import zip_longest

import msgspec

from netready.model import family_of
from netready.proof.pod import wire
from netready.proof.pod.dial import run_dials
from netready.proof.pod.orders import LONGEST_LINE, Orders
from netready.proof.pod.sockets import READABLE, Conversation, Conversations, listen_everywhere
from netready.proof.surveys import caller_name

# These limits keep callers that never finish from using up the pod's sockets.
_MOST_CALLERS, _LONGEST_CALL = 400, 5.0
_MOST_HEARD = 64
_NODE_NAME = re.compile("[-.a-z0-9]+")


class PodServer:
    def __init__(self, uid: str, peer_port: int, agent_port: int) -> None:
        self._uid = uid
        self._exchanges = listen_everywhere(peer_port, socket.SOCK_STREAM)
        self._echoes = listen_everywhere(peer_port, socket.SOCK_DGRAM)
        self._orders = listen_everywhere(agent_port, socket.SOCK_STREAM)
        self._conversations = Conversations()
        self._heard_at: dict[str, float] = {}
        self._echoed_at: dict[str, float] = {}

    def run(self) -> None:
        conversations = self._conversations
        conversations.start(self._exchanges, self._accept(self._exchanges, self._answer_exchange))
        conversations.start(self._orders, self._accept(self._orders, self._take_orders))
        conversations.start(self._echoes, self._answer_echoes())
        conversations.run()

    def _accept(
        self, listener: socket.socket, converse: Callable[[socket.socket], Conversation]
    ) -> Conversation:
        while True:
            yield READABLE
            with contextlib.suppress(OSError):
                connection = listener.accept()[0]
                if len(self._conversations) >= _MOST_CALLERS:
                    self._conversations.end_soonest()
                self._conversations.start(connection, converse(connection), _LONGEST_CALL)

    def _answer_echoes(self) -> Conversation:
        while True:
            yield READABLE
            with contextlib.suppress(OSError):
                data, sender = self._echoes.recvfrom(len(wire.PING))
                if data == wire.PING:
                    _note(self._echoed_at, sender[0].removeprefix("::ffff:"))
                    self._echoes.sendto(wire.PONG, sender)

    def _answer_exchange(self, connection: socket.socket) -> Conversation:
        node = yield from wire.read(connection)
        source = connection.getpeername()[0].removeprefix("::ffff:")
        wire.send(connection, source, full_size=False)
        wire.send(connection, source, full_size=True)
        # Only a valid node name is recorded, because JSON escapes in arbitrary text could make the pod's
        # reply too long for its agent to read.
        if _NODE_NAME.fullmatch(node):
            _note(self._heard_at, caller_name(node, family_of(source)))
        # The caller closes first, with a reset, which takes fewer packets.
        yield READABLE

    def _take_orders(self, connection: socket.socket) -> Conversation:
        line = b""
        while not line.endswith(b"\n"):
            yield READABLE
            piece = connection.recv(LONGEST_LINE - len(line))
            if not piece:
                return
            line += piece
        try:
            orders = msgspec.json.decode(line, type=Orders)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return
        if _is_same(orders.uid, self._uid):
            # The measuring has a thread of its own, so that the peers are answered meanwhile.
            threading.Thread(target=self._measure, args=(orders, connection.dup()), daemon=True).start()

    def _measure(self, orders: Orders, agent: socket.socket) -> None:
        with agent, contextlib.suppress(OSError):
            answers = run_dials(orders.dials, orders.timeout, orders.node)
            heard, echoed = _ages(self._heard_at), _ages(self._echoed_at)
            answers = msgspec.structs.replace(
                answers, heard=heard, echoed=echoed, kubernetes=_kubernetes_service()
            )
            agent.settimeout(_LONGEST_CALL)
            agent.sendall(msgspec.json.encode(answers) + b"\n")


def _note(times: dict[str, float], caller: str) -> None:
    """Records the time of a call, and forgets the oldest caller if there are too many."""
    times.pop(caller, None)
    if len(times) >= _MOST_HEARD:
        del times[next(iter(times))]
    times[caller] = time.monotonic()


def _ages(times: dict[str, float]) -> dict[str, float]:
    return {caller: round(time.monotonic() - at, 2) for caller, at in times.copy().items()}


def _is_same(given: str, secret: str) -> bool:
    """Compares in constant time. hmac.compare_digest would load OpenSSL, which costs memory."""
    return sum(one != other for one, other in zip_longest(given, secret)) == 0


def _kubernetes_service() -> tuple[str, int] | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "")
    return (host, int(port)) if host and port.isdecimal() and int(port) <= 65535 else None
