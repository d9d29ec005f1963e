import hashlib
import struct

import pytest

from netready.proof.pod import wire
from netready.proof.pod.wire import Flag, Packet

RELEASED_HEADER = struct.Struct("!4sBH8sII")
REPLY = Packet(Flag.REPLY, 1450, b"12345678", 7, 9, wire.packed("10.244.1.2"))


def test_the_released_canary_reads_our_header():
    assert RELEASED_HEADER.unpack_from(REPLY.encode()) == (b"nrc1", 1, 1450, b"12345678", 7, 9)


@pytest.mark.parametrize("size", [RELEASED_HEADER.size, wire.SMALL, 1400])
def test_a_reply_of_the_released_canary_says_nothing_new(size):
    data = RELEASED_HEADER.pack(b"nrc1", 1, 1450, b"12345678", 7, 9).ljust(size, b"\0")
    assert wire.decode(data) == Packet(Flag.REPLY, 1450, b"12345678", 7, 9)


def test_a_reply_is_as_long_as_any_request():
    sizes = range(wire.SHORTEST, wire.SMALL + 2)
    assert [len(REPLY.encode(size)) for size in sizes] == list(sizes)
    assert wire.decode(REPLY.encode()) == REPLY


def test_the_signature_is_keyed_blake2b_and_covers_every_byte():
    data = REPLY.encode(key="key")
    assert data[-8:] == hashlib.blake2b(data[:-8], digest_size=8, key=b"key").digest()
    assert wire.is_signed(data, "key")
    assert not wire.is_signed(data, "other")
    assert not wire.is_signed(data[:-1], "key")
    for at in range(len(data)):
        assert not wire.is_signed(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], "key")
