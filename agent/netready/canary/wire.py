"""The UDP echo between canaries."""

import struct
from enum import IntFlag
from typing import NamedTuple

_MAGIC = b"nrc1"
_HEADER = struct.Struct("!4sBH8sII")
NEVER = 0xFFFFFFFF


class Flag(IntFlag):
    REPLY = 1
    LARGE = 2
    # The sender's last such packet was answered, so the path works both ways.
    ANSWERED = 4


class Packet(NamedTuple):
    flags: Flag
    # In a reply: the largest packet that its sender can take.
    mtu: int
    nonce: bytes
    # In a reply: the milliseconds since its sender last reached the Service, and DNS.
    service_age: int = NEVER
    dns_age: int = NEVER

    def encode(self, size: int = 0) -> bytes:
        return _HEADER.pack(_MAGIC, *self).ljust(size, b"\0")


def decode(data: bytes) -> Packet | None:
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        return None
    _, flags, *rest = _HEADER.unpack_from(data)
    return Packet(Flag(flags), *rest)
