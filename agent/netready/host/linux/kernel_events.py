"""Listens for netlink notifications, and tells the read cache which kinds of read to repeat."""

import asyncio
import errno
import socket
import struct
from collections import deque
from collections.abc import Callable, Hashable, Iterable

from netready.host.linux.netlink import SOL_NETLINK
from netready.util.pacing import Bucket, Wakeup

LINKS = "links"
ADDRESSES = "addresses"
ROUTES = "routes"
RULES = "rules"
SYSCTLS = "sysctls"
NEIGHBOURS = "neighbours"
# The kernel sends no route event for the IPv4 routes that go with a link or an address, so a route is looked
# up again after any of these events.
ROUTING = (LINKS, ADDRESSES, ROUTES, RULES)

_NETLINK_ADD_MEMBERSHIP = 1
# These are the RTNLGRP_* groups for links and neighbours; then for the addresses, routes, rules and netconf
# of IPv4 and of IPv6; and for nexthops.
_GROUPS = (1, 3, 5, 9, 7, 11, 8, 19, 24, 25, 32)
# The keys are the RTM_NEW* message types. Each RTM_DEL* type differs from its NEW type in the lowest bit.
_TOPICS = {16: LINKS, 20: ADDRESSES, 24: ROUTES, 28: NEIGHBOURS, 32: RULES, 80: SYSCTLS, 104: ROUTES}
_BATCH = 64
_MOST_DRAINED = 100_000
_OVERFLOW_PAUSE = 0.05
# Only the start of an event is read, because its type and a neighbour's link index are all that is used.
_START_OF_EVENT = 64
# Each new pod causes a dozen events. After a first burst, events are read in batches at this steady rate.
_READS_AT_ONCE, _READS_PER_SECOND = 40, 20


def neighbours_of(link_index: int) -> Hashable:
    return (NEIGHBOURS, link_index)


class KernelEvents:
    def __init__(self, notice: Callable[[Iterable[Hashable]], None]) -> None:
        self._notice = notice
        self._reads = Bucket(_READS_AT_ONCE, _READS_PER_SECOND)
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._socket.setblocking(False)
        self._socket.bind((0, 0))
        for group in _GROUPS:
            try:
                self._socket.setsockopt(SOL_NETLINK, _NETLINK_ADD_MEMBERSHIP, group)
            except OSError as error:
                if error.errno != errno.EINVAL:  # EINVAL means that this kernel lacks the group.
                    raise

    async def run(self) -> None:
        loop, readable = asyncio.get_running_loop(), Wakeup()
        with self._socket:
            while True:
                loop.add_reader(self._socket.fileno(), readable.set)
                try:
                    await readable.wait(None)
                finally:
                    loop.remove_reader(self._socket.fileno())
                await asyncio.sleep(self._pass_on())

    def _pass_on(self) -> float:
        """Tells the cache of the waiting events, and returns the seconds to pause before reading more."""
        if (events := self._take()) is None:
            # Events were lost, or are too many to look at singly, so every netlink read is repeated.
            self._notice(_TOPICS.values())
            return _OVERFLOW_PAUSE
        self._notice(set(map(_topic, events)))
        return self._reads.spend()

    def _take(self) -> deque[bytes] | None:
        """Reads the start of each waiting event. Returns None if there are too many, or some were lost.

        The queue is emptied even then, because only after that does the kernel report another overflow.
        """
        events: deque[bytes] = deque(maxlen=_BATCH)
        lost = False
        for _ in range(_MOST_DRAINED):
            try:
                events.append(self._socket.recv(_START_OF_EVENT))
            except BlockingIOError:
                break
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise
                lost = True
        return None if lost or len(events) == _BATCH else events


def _topic(header: bytes) -> Hashable:
    (kind,) = struct.unpack_from("H", header, 4)
    topic = _TOPICS.get(kind & ~1)
    return neighbours_of(struct.unpack_from("i", header, 20)[0]) if topic == NEIGHBOURS else topic
