"""The UDP echo between canaries.

A packet is a header, then a trailer if it has room for one, then zeros. Release 0.1.0 knows only the header,
and pads its reply with zeros. So in the trailer, zero must always mean "not said".
"""

import socket
import struct
from enum import IntFlag
from typing import NamedTuple

_MAGIC = b"nrc1"
_HEADER = struct.Struct("!4sBH8sII")
_TRAILER = struct.Struct("!16s")
SHORTEST, SMALL = _HEADER.size, _HEADER.size + _TRAILER.size
NEVER = 0xFFFFFFFF


class Flag(IntFlag):
    REPLY = 1
    LARGE = 2
    # The sender's last such packet was answered, so the path works both ways. A trial pod never sets it.
    ANSWERED = 4


class Packet(NamedTuple):
    flags: Flag
    # In a reply: the largest packet that its sender can take.
    mtu: int
    nonce: bytes
    # In a reply: the milliseconds since its sender last reached the Service, and DNS.
    service_age: int = NEVER
    dns_age: int = NEVER
    # In a reply: the address that the request came from, as packed() gives it.
    source: bytes = bytes(16)

    def encode(self, size: int = SMALL) -> bytes:
        """Exactly `size` bytes, or the header alone if that is longer."""
        header = _HEADER.pack(_MAGIC, *self[:5])
        trailer = _TRAILER.pack(*self[5:]) if size >= SMALL else b""
        return (header + trailer).ljust(size, b"\0")


def decode(data: bytes) -> Packet | None:
    if len(data) < SHORTEST or not data.startswith(_MAGIC):
        return None
    _, flags, *rest = _HEADER.unpack_from(data)
    return Packet(Flag(flags), *rest, *(_TRAILER.unpack_from(data, SHORTEST) if len(data) >= SMALL else ()))


def packed(address: str) -> bytes:
    return socket.inet_pton(
        socket.AF_INET6, address.partition("%")[0] if ":" in address else f"::ffff:{address}"
    )
