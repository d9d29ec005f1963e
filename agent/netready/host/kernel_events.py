"""Turns netlink notifications into topics. An event only causes a new read."""

import asyncio
import errno
import socket
import struct
from collections.abc import Callable, Hashable, Iterable

from netready.host.netlink import SOL_NETLINK

LINKS, ADDRESSES, ROUTES, RULES, SYSCTLS, NEIGHBOURS = (
    "links",
    "addresses",
    "routes",
    "rules",
    "sysctls",
    "neigh",
)
# The kernel drops IPv4 routes in silence when a link, an address or a nexthop goes.
ROUTING = (LINKS, ADDRESSES, ROUTES, RULES)

_NETLINK_ADD_MEMBERSHIP = 1
# RTNLGRP_*: link, neighbour; IPv4 and IPv6 addresses, routes, rules and netconf; nexthop.
_GROUPS = (1, 3, 5, 9, 7, 11, 8, 19, 24, 25, 32)
# By message type, whose NEW and DEL forms differ in the lowest bit.
_TOPICS = {16: LINKS, 20: ADDRESSES, 24: ROUTES, 28: NEIGHBOURS, 32: RULES, 80: SYSCTLS, 104: ROUTES}
_BATCH = 64
_REST = 0.05


def neighbours_of(link_index: int) -> Hashable:
    return (NEIGHBOURS, link_index)


class KernelEvents:
    def __init__(self, notice: Callable[[Iterable[Hashable]], None]) -> None:
        self._notice = notice
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._socket.setblocking(False)
        self._socket.bind((0, 0))
        for group in _GROUPS:
            try:
                self._socket.setsockopt(SOL_NETLINK, _NETLINK_ADD_MEMBERSHIP, group)
            except OSError as error:
                if error.errno != errno.EINVAL:  # a group that this kernel lacks
                    raise

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with self._socket:
            while True:
                topics: set[Hashable] = set()
                try:
                    topics.add(_topic(await loop.sock_recv(self._socket, 32)))
                    for _ in range(_BATCH):
                        topics.add(_topic(self._socket.recv(32)))
                except BlockingIOError:
                    self._notice(topics)
                    await asyncio.sleep(0)
                    continue
                except OSError as error:
                    if error.errno != errno.ENOBUFS:
                        raise
                # Too many events to read one by one. Drop them, and have every topic read again.
                self._discard()
                self._notice(_TOPICS.values())
                await asyncio.sleep(_REST)

    def _discard(self) -> None:
        # The kernel reports an overflow again only once the queue has been emptied.
        for _ in range(100_000):
            try:
                self._socket.recv(1)
            except BlockingIOError:
                return
            except OSError as error:
                if error.errno != errno.ENOBUFS:
                    raise


def _topic(header: bytes) -> Hashable:
    topic = _TOPICS.get(struct.unpack_from("H", header, 4)[0] & ~1)
    return neighbours_of(struct.unpack_from("i", header, 20)[0]) if topic == NEIGHBOURS else topic
