"""The UDP echo between canaries.

A packet is a fixed set of fields, a signature, and then zeros up to the size under test. Canaries of two
releases talk to each other during a rolling upgrade, so the layout must stay as it is.

A request and its reply are both signed with the key of the side that answers. That key is published on the
canary's Node, so a pod that may not read Nodes can pass neither for a canary nor for one of its peers.
"""

import socket
import struct

# This is hashlib.blake2b. The canary runs on every node, and saves 6 MiB by not loading OpenSSL, which
# hashlib, hmac and http.client all import.
from _blake2 import blake2b
from enum import IntFlag
from typing import NamedTuple

_MAGIC = b"nrc1"
_FIELDS = struct.Struct("!4sBH8sII16sIIII")
_SIGNATURE_SIZE = 8
SMALL = _FIELDS.size + _SIGNATURE_SIZE
NEVER = 0xFFFFFFFF


class Flag(IntFlag):
    REPLY = 1
    LARGE = 2
    # The sender's previous packet of this size was answered, so the path works both ways. A trial pod never
    # sets this flag.
    ANSWERED = 4
    # The sender asks the receiving canary to run all its tests now.
    LOOK = 8
    # The sender tells the receiving agent that it cannot reach that agent's canary.
    TROUBLED = 16
    # The replying canary's packets are masqueraded on their way to other nodes.
    MASQUERADED = 32
    # The Service that the replying canary tests has an endpoint on that canary's own node.
    LOCAL_SERVICE = 64
    # A canary tells its own agent that its last report still holds. The agent repeats the flag in its reply
    # if it needs no new report.
    NO_NEWS = 128


class Packet(NamedTuple):
    """A request uses only the flags and the nonce. An age is the milliseconds since the last success."""

    flags: Flag
    # This is the largest packet that the replying side accepts.
    mtu: int
    nonce: bytes
    # This field is unused. It stays so that the later fields keep their offsets in the packet.
    reserved: int = NEVER
    dns_age: int = NEVER
    # The request came from this address, which is in the form that packed() returns.
    source: bytes = bytes(16)
    # A tag is a hash of the target, so that canaries compare results only for the same target.
    service_tag: int = 0
    service_age: int = 0
    external_tag: int = 0
    external_age: int = 0

    def encode(self, key: str, size: int = SMALL) -> bytes:
        fields = _FIELDS.pack(_MAGIC, *self)
        return (fields + _signature(fields, key)).ljust(size, b"\0")


def decode(data: bytes) -> Packet | None:
    if len(data) < SMALL or not data.startswith(_MAGIC):
        return None
    _, flags, *rest = _FIELDS.unpack_from(data)
    return Packet(Flag(flags), *rest)


def is_signed(data: bytes, key: str) -> bool:
    given, right = data[_FIELDS.size : SMALL], _signature(data[: _FIELDS.size], key)
    # Both signatures are signed again, so that the comparison's duration reveals nothing of the right value.
    return bool(key) and _signature(given, key) == _signature(right, key)


def _signature(data: bytes, key: str) -> bytes:
    return blake2b(data, digest_size=_SIGNATURE_SIZE, key=key.encode()).digest()


def key_of(pod_uid: str) -> str:
    """Derives a signing key that survives a restart of the container and does not reveal the uid."""
    return blake2b(pod_uid.encode(), digest_size=12).hexdigest()


def tag_of(target: str) -> int:
    return int.from_bytes(blake2b(target.encode(), digest_size=4).digest()) or 1


def packed(address: str) -> bytes:
    as_ipv6 = address.partition("%")[0] if ":" in address else f"::ffff:{address}"
    return socket.inet_pton(socket.AF_INET6, as_ipv6)
