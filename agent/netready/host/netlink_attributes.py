"""Picks attributes out of a netlink message, to spare pyroute2 the decoding of the rest."""

import struct
from collections.abc import Iterable

# The other two bits are flags.
_TYPE = 0x3FFF


def split(data: bytes) -> dict[int, bytes]:
    """The payload of each attribute, by its type."""
    found, offset = {}, 0
    while offset + 4 <= len(data):
        length, kind = struct.unpack_from("HH", data, offset)
        found[kind & _TYPE] = data[offset + 4 : offset + length]
        offset += max(4, (length + 3) & ~3)
    return found


def join(payloads: dict[int, bytes], kinds: Iterable[int]) -> bytes:
    """Those attributes, as the kernel would have sent them."""
    kept = ((kind, payloads[kind]) for kind in kinds if kind in payloads)
    return b"".join(struct.pack("HH", 4 + len(one), kind) + one + bytes(-len(one) % 4) for kind, one in kept)
