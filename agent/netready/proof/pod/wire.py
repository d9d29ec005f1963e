"""The UDP echo between canaries.

A packet is a header, then a trailer if it has room for one, then zeros. Release 0.1.0 knows only the header,
and pads its reply with zeros. So in the trailer, zero must always mean "not said".

The trailer ends with a signature. Request and reply both use the key of the side that answers. That key is on
its Node, so a pod that may not read Nodes can pass neither for a canary nor for one of its peers.
"""

import socket
import struct

# This is hashlib.blake2b. To import hashlib would load OpenSSL, for 3.5 MiB.
from _blake2 import blake2b
from enum import IntFlag
from typing import NamedTuple

_MAGIC = b"nrc1"
_HEADER = struct.Struct("!4sBH8sII")
_TRAILER = struct.Struct("!16sIIII")
_SIGNED, _SIGNATURE = _HEADER.size + _TRAILER.size, 8
SHORTEST, SMALL = _HEADER.size, _SIGNED + _SIGNATURE
NEVER = 0xFFFFFFFF


class Flag(IntFlag):
    REPLY = 1
    LARGE = 2
    # The sender's last such packet was answered, so the path works both ways. A trial pod never sets it.
    ANSWERED = 4
    # To a canary: test everything now.
    LOOK = 8
    # To an agent: the sender cannot reach your canary.
    TROUBLED = 16
    # In a reply: other nodes do not see its sender's own address.
    MASQUERADED = 32
    # In a reply: its sender's Service has an endpoint on the same node.
    LOCAL_SERVICE = 64
    # To the canary's own agent: my last report still holds. In its reply: then I need no new one.
    NO_NEWS = 128


class Packet(NamedTuple):
    """All but the flags and the nonce are for replies. An age is the milliseconds since the last success."""

    flags: Flag
    # The largest packet that its sender can take.
    mtu: int
    nonce: bytes
    # Of the Service that --service names. Without that flag, release 0.1.0 tests another one than we do.
    named_service_age: int = NEVER
    dns_age: int = NEVER
    # The address that the request came from, as packed() gives it.
    source: bytes = bytes(16)
    # A tag stands for a target, so that only like is compared with like.
    service_tag: int = 0
    service_age: int = 0
    external_tag: int = 0
    external_age: int = 0

    def encode(self, size: int = SMALL, key: str = "") -> bytes:
        """Exactly `size` bytes, or the header alone if that is longer."""
        data = _HEADER.pack(_MAGIC, *self[:5])
        if size >= SMALL:
            data += _TRAILER.pack(*self[5:])
            data += _signature(data, key) if key else b""
        return data.ljust(size, b"\0")


def decode(data: bytes) -> Packet | None:
    if len(data) < SHORTEST or not data.startswith(_MAGIC):
        return None
    _, flags, *rest = _HEADER.unpack_from(data)
    return Packet(Flag(flags), *rest, *(_TRAILER.unpack_from(data, SHORTEST) if len(data) >= SMALL else ()))


def is_signed(data: bytes, key: str) -> bool:
    given, right = data[_SIGNED:SMALL], _signature(data[:_SIGNED], key)
    # Both are signed once more, so the time that this takes tells nothing about the right one.
    return bool(key) and _signature(given, key) == _signature(right, key)


def _signature(data: bytes, key: str) -> bytes:
    return blake2b(data, digest_size=_SIGNATURE, key=key.encode()).digest()


def key_of(pod_uid: str) -> str:
    """It outlasts a restart of the container, and does not give the uid away."""
    return blake2b(pod_uid.encode(), digest_size=12).hexdigest()


def tag_of(target: str) -> int:
    return int.from_bytes(blake2b(target.encode(), digest_size=4).digest()) or 1


def packed(address: str) -> bytes:
    as_ipv6 = address.partition("%")[0] if ":" in address else f"::ffff:{address}"
    return socket.inet_pton(socket.AF_INET6, as_ipv6)
