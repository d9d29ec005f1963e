"""A kernel cannot be made to interrupt a dump on cue, so these tests script its answers."""

import struct

import pytest

from netready.host.facts import Unreadable
from netready.host.linux.netlink import Netlink

DONE, NEW_RULE, MULTI, INTERRUPTED = 3, 32, 0x2, 0x10


def rule(table, flags=MULTI):
    body = struct.pack("8BI", 2, 0, 0, 0, table, 0, 0, 1, 0) + struct.pack("HHI", 8, 15, table)
    return struct.pack("IHHII", 16 + len(body), NEW_RULE, flags, 0, 0) + body


END = struct.pack("IHHIIi", 20, DONE, MULTI, 0, 0, 0)


class Kernel:
    def __init__(self, *dumps):
        self.dumps = list(dumps)
        self.unread = []

    def send(self, _request):
        assert not self.unread, "a new dump was asked for before the last was drained"
        self.unread = list(self.dumps.pop(0))

    def recv(self, _size):
        return self.unread.pop(0)


def netlink(monkeypatch, *dumps):
    monkeypatch.setattr("netready.host.linux.netlink._open", lambda: Kernel(*dumps))
    return Netlink()


def test_an_interrupted_dump_is_drained_and_made_again(monkeypatch):
    torn, whole = [rule(255), rule(7, MULTI | INTERRUPTED), END], [rule(255) + rule(254), END]
    assert [rule.table for rule in netlink(monkeypatch, torn, whole).rules(4)] == [255, 254]


def test_tables_that_never_hold_still_are_unreadable_rather_than_empty(monkeypatch):
    with pytest.raises(Unreadable):
        netlink(monkeypatch, *[[rule(7, MULTI | INTERRUPTED), END]] * 5).rules(4)
