"""Answers other canaries."""

import contextlib
import socket
import time

from netready.canary import wire
from netready.canary.wire import Flag, Packet
from netready.host.canary import path_name

_MOST_PER_SECOND = 500
_MTU_OPTION = {socket.AF_INET: (socket.SOL_IP, 14), socket.AF_INET6: (socket.IPPROTO_IPV6, 24)}


def connected(address: str, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
    try:
        connection.connect((address, port))
    except OSError:
        connection.close()
        raise
    return connection


def path_mtu(connection: socket.socket) -> int:
    return min(65535, connection.getsockopt(*_MTU_OPTION[connection.family]))


class Echo:
    """It cannot amplify: a reply is as long as its request and is never answered, and the rate is capped."""

    def __init__(self, port: int) -> None:
        self.heard_at: dict[str, float] = {}
        self.succeeded_at: dict[str, float] = {}
        try:
            self._socket = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
            self._socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        except OSError:
            self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("", port))

    def serve(self) -> None:
        second, count = 0, 0
        while True:
            with contextlib.suppress(OSError):
                data, sender = self._socket.recvfrom(65535)
                now = time.monotonic()
                second, count = int(now), count + 1 if second == int(now) else 1
                if count > _MOST_PER_SECOND:
                    time.sleep(second + 1 - now)
                elif (request := wire.decode(data)) and Flag.REPLY not in request.flags:
                    self._socket.sendto(
                        self._reply(request, sender[0].removeprefix("::ffff:"), now).encode(len(data)), sender
                    )

    def _reply(self, request: Packet, address: str, now: float) -> Packet:
        if Flag.ANSWERED in request.flags:
            self.heard_at[path_name(6 if ":" in address else 4, Flag.LARGE in request.flags)] = now
        with connected(address, 9) as back:
            mtu = path_mtu(back)
        ages = [
            min(wire.NEVER, max(0, int((now - self.succeeded_at[name]) * 1000)))
            if name in self.succeeded_at
            else wire.NEVER
            for name in ("service", "dns")
        ]
        return Packet(Flag.REPLY, mtu, request.nonce, ages[0], ages[1], wire.packed(address))
