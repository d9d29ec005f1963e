"""Answers echoes, for the canary and for the agent."""

import contextlib
import socket
import time
from collections.abc import Callable
from typing import NamedTuple

from netready.proof.pod import wire
from netready.proof.pod.exchange import path_mtu, socket_for
from netready.proof.pod.wire import Flag, Packet

_MOST_PER_SECOND = 500
BLANK = Packet(Flag(0), 0, b"")


class Request(NamedTuple):
    flags: Flag
    source: str
    signed: bool


class Echo:
    """An echo server that is useless for amplification attacks.

    A reply is as long as its request, a reply is never answered, and the rate of replies is capped.
    """

    def __init__(self, key: str, on_request: Callable[[Request], Packet]) -> None:
        """`on_request` returns the packet to reply with. The server fills in the MTU, nonce and source."""
        self.key = key
        self._on_request = on_request
        self._second = self._count = 0

    def answer(self, listener: socket.socket) -> float:
        """Handles one packet, and returns how many seconds the caller must pause to keep within the rate."""
        now = time.monotonic()
        self._second, self._count = int(now), self._count + 1 if self._second == int(now) else 1
        with contextlib.suppress(OSError):
            data, sender = listener.recvfrom(65535)
            if (request := wire.decode(data)) and Flag.REPLY not in request.flags:
                source = sender[0].removeprefix("::ffff:")
                answer = self._on_request(Request(request.flags, source, wire.is_signed(data, self.key)))
                reply = answer._replace(
                    flags=answer.flags | Flag.REPLY,
                    mtu=_mtu_to(source),
                    nonce=request.nonce,
                    source=wire.packed(source),
                )
                listener.sendto(reply.encode(self.key, len(data)), sender)
        return max(0, self._second + 1 - time.monotonic()) if self._count >= _MOST_PER_SECOND else 0


def _mtu_to(address: str) -> int:
    with socket_for(address) as back:
        back.connect((address, 9))
        return path_mtu(back)


def listen_everywhere(port: int) -> socket.socket:
    try:
        listener = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    except OSError:
        listener = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    listener.bind(("", port))
    return listener
