import hashlib

from netready.proof.pod import wire
from netready.proof.pod.wire import Flag, Packet

REPLY = Packet(Flag.REPLY, 1450, b"12345678", wire.NEVER, 9, wire.packed("10.244.1.2"), 1, 2, 3, 4)
# The canary of the last release sends these bytes for REPLY with the key "key".
RELEASED = bytes.fromhex(
    "6e7263310105aa3132333435363738ffffffff00000009000000000000000000"
    "00ffff0af40102000000010000000200000003000000046e476c54a15d74e0"
)


def test_we_speak_the_format_of_the_last_release():
    assert REPLY.encode("key") == RELEASED
    assert wire.decode(RELEASED) == REPLY


def test_a_packet_with_no_room_for_a_signature_is_ignored():
    assert not any(wire.decode(RELEASED[:size]) for size in range(len(RELEASED)))


def test_a_reply_is_as_long_as_any_request():
    sizes = [wire.SMALL, wire.SMALL + 1, 1400]
    assert [len(REPLY.encode("key", size)) for size in sizes] == sizes


def test_the_signature_is_keyed_blake2b_and_covers_every_byte():
    data = REPLY.encode(key="key")
    assert data[-8:] == hashlib.blake2b(data[:-8], digest_size=8, key=b"key").digest()
    assert wire.is_signed(data, "key")
    assert not wire.is_signed(data, "other")
    assert not wire.is_signed(data[:-1], "key")
    for at in range(len(data)):
        assert not wire.is_signed(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], "key")
