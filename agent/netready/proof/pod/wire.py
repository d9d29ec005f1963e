"""What two netready pods say to each other.

An exchange is one TCP connection. The caller sends its node's name, padded to a full-size segment. The other
pod sends the address that it saw in a small segment, and then the same padded to full size. The small segment
tells a pod that is slow to answer from a path that loses large packets.

An echo is one UDP datagram, and an answer of the same length, so it amplifies no attack.
"""

import socket
import struct
from collections.abc import Generator

from netready.proof.pod.sockets import receive

PING, PONG = b"netready2?", b"netready2!"
_MAGIC = b"nr2"
_HEADER = struct.Struct("!3sH")
# A message of the longest size still fits into a new socket's send buffer, and fills a jumbo frame.
_LONGEST = 16000


def send(connection: socket.socket, text: str, full_size: bool) -> None:
    segment = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) if full_size else 0
    body = text.encode().ljust(min(segment, _LONGEST) - _HEADER.size)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(_HEADER.pack(_MAGIC, len(body)) + body)


def read(connection: socket.socket) -> Generator[int, None, str]:
    magic, size = _HEADER.unpack((yield from receive(connection, _HEADER.size)))
    if magic != _MAGIC or size > _LONGEST:
        raise ConnectionAbortedError
    return (yield from receive(connection, size)).rstrip()[:253].decode("ascii", "ignore")
