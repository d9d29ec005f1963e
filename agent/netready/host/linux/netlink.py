"""Asks the kernel about links, addresses, routes, rules and neighbours. pyroute2 encodes the requests.

The kernel answers a routing request before send() returns, so a plain blocking socket is enough. With such
a socket a dump can also be filtered as bytes, so that only the wanted messages are decoded.
"""

import errno
import os
import socket
import struct
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from msgspec.structs import replace
from pyroute2.netlink import NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR
from pyroute2.netlink.rtnl import RTM_GETADDR, RTM_GETLINK, RTM_GETNEIGH, RTM_GETROUTE, RTM_GETRULE
from pyroute2.netlink.rtnl.fibmsg import fibmsg
from pyroute2.netlink.rtnl.ifaddrmsg import ifaddrmsg
from pyroute2.netlink.rtnl.ifinfmsg import ifinfmsg
from pyroute2.netlink.rtnl.ndmsg import ndmsg
from pyroute2.netlink.rtnl.rtmsg import rtmsg
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from netready.host.facts import READ_FAILED, Address, Link, Neighbour, Route, Rule, Unreadable
from netready.host.linux import netlink_decoding
from netready.model import Family, family_of

SOL_NETLINK = 270
_NETLINK_GET_STRICT_CHK = 12
_AF = {4: socket.AF_INET, 6: socket.AF_INET6}
_BITS = {4: 32, 6: 128}
_RTM_F_LOOKUP_TABLE, _RTM_F_FIB_MATCH = 0x1000, 0x2000
_RTN_UNICAST = 1
_NTF_SELF = 0x2
_NUD_PERMANENT = 0x80
_NUD_INCOMPLETE_OR_FAILED = 0x1 | 0x20
_DUMP_TRIES = 5
_ROUTES_OF_A_POD, _PODS_REMEMBERED = 8, 64
_LOOKUP_ERRORS: dict[int, Any] = {
    errno.ENETUNREACH: "unreachable",
    errno.EHOSTUNREACH: "unreachable",
    errno.EAGAIN: "unreachable",
    errno.EOPNOTSUPP: "unreachable",  # The kernel runs without this address family.
    errno.EINVAL: "blackhole",
    errno.EACCES: "prohibit",
}


class _Refused(OSError):
    """The kernel answered a netlink request with an error. Any other OSError comes from the socket itself."""


class _Interrupted(Unreadable):
    """A table changed while the kernel was dumping it, so the dump may have gaps."""


@lru_cache(maxsize=256)
def _request(codec: Any, kind: int, dump: bool, *attrs: tuple[str, object], **fields: int) -> bytes:
    message = codec()
    message.update(fields, attrs=list(attrs))
    message["header"].update(type=kind, flags=NLM_F_REQUEST | (NLM_F_DUMP if dump else 0))
    message.encode()
    return bytes(message.data)


def link_index(name: str) -> int:
    """Returns the index of a link, or 0 if there is no such link."""
    try:
        return socket.if_nametoindex(name)
    except OSError as error:
        if error.errno in (None, errno.ENODEV, errno.ENXIO):
            return 0
        raise


class Netlink:
    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._pod_addresses: dict[tuple[str, Family], str] = {}

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def link(self, name: str) -> Link | None:
        index = link_index(name)
        request = _request(ifinfmsg, RTM_GETLINK, False, index=index)
        found = self._find(request) if index else []
        return netlink_decoding.link(name, found[0]) if found else None

    def port_count(self, bridge: str) -> int:
        return len(self._ports(bridge))

    def ports(self, bridge: str) -> list[str]:
        return [
            netlink_decoding.link_name(struct.unpack_from("i", data, 20)[0]) for data in self._ports(bridge)
        ]

    def _ports(self, bridge: str) -> list[bytes]:
        index = link_index(bridge)
        return self._find(_request(ifinfmsg, RTM_GETLINK, True, ("IFLA_MASTER", index))) if index else []

    def addresses(self, link: str) -> tuple[Address, ...]:
        index = link_index(link)
        found = self._find(_request(ifaddrmsg, RTM_GETADDR, True, index=index)) if index else []
        # Kernels before 4.20 ignore the index in the request, and send the addresses of every link.
        return tuple(
            netlink_decoding.address(data) for data in found if struct.unpack_from("I", data, 20)[0] == index
        )

    def holders(self, ip: str) -> tuple[Address, ...]:
        packed = ip_address(ip).packed
        found = self._find(_request(ifaddrmsg, RTM_GETADDR, True, family=_AF[family_of(ip)]))
        candidates = (netlink_decoding.address(data) for data in found if packed in data)
        return tuple(address for address in candidates if ip_address(address.ip).packed == packed)

    def route(self, to: str, source: str, arriving_on: str) -> Route:
        family = family_of(to)
        attrs: list[tuple[str, object]] = [("RTA_DST", to)]
        fields = {"family": _AF[family], "dst_len": _BITS[family]}
        index = link_index(arriving_on) if arriving_on else 0
        if source and (index or not arriving_on):
            attrs.append(("RTA_SRC", source))
            fields["src_len"] = _BITS[family]
        if index:
            attrs.append(("RTA_IIF", index))

        def look_up(flags: int) -> Route:
            request = _request(rtmsg, RTM_GETROUTE, False, *attrs, flags=flags, **fields)
            return netlink_decoding.route(self._query(request)[0])

        try:
            route = look_up(_RTM_F_FIB_MATCH | (_RTM_F_LOOKUP_TABLE if family == 4 else 0))
            if route.kind == "unicast" and not route.hops:
                # The route uses a nexthop object. Only a lookup without FIB_MATCH says where that leads.
                return replace(route, hops=look_up(0).hops)
        except _Refused as error:
            if error.errno not in _LOOKUP_ERRORS:
                raise
            return Route(_LOOKUP_ERRORS[error.errno])
        return route

    def routes_out(self, link: str, family: Family, most: int) -> tuple[Route, ...]:
        index = link_index(link)
        request = _request(
            rtmsg, RTM_GETROUTE, True, ("RTA_OIF", index), family=_AF[family], type=_RTN_UNICAST
        )
        found = self._find(request, most) if index else []
        return tuple(route for data in found if (route := netlink_decoding.route(data)).leaves_by(link))

    def pod_address(self, link: str, family: Family) -> str:
        """Finds an address that is routed out of a pod's link.

        A search walks every routing table, so the last answer is tried first, with one lookup.
        """

        def is_host_route(route: Route) -> bool:
            return route.leaves_by(link) and route.length == _BITS[family]

        address = self._pod_addresses.pop((link, family), "")
        if not (address and is_host_route(self.route(address, "", ""))):
            found = next(filter(is_host_route, self.routes_out(link, family, _ROUTES_OF_A_POD)), None)
            address = found.prefix.partition("/")[0] if found else ""
        self._pod_addresses[link, family] = address
        if len(self._pod_addresses) > _PODS_REMEMBERED:
            del self._pod_addresses[next(iter(self._pod_addresses))]
        return address

    def rules(self, family: Family) -> tuple[Rule, ...]:
        found = self._find(_request(fibmsg, RTM_GETRULE, True, family=_AF[family]))
        return tuple(netlink_decoding.rule(data) for data in found if data[16] == _AF[family])

    def neighbour(self, ip: str, index: int) -> Neighbour | None:
        # The kernel includes a neighbour's MAC only while the entry is valid, so one without a MAC is
        # skipped.
        entries = (entry for entry in self._neighbours(ip, index) if entry.mac)
        return next((Neighbour(entry.mac, bool(entry.state & _NUD_PERMANENT)) for entry in entries), None)

    def unanswered(self, ip: str, index: int) -> bool:
        return any(entry.state & _NUD_INCOMPLETE_OR_FAILED for entry in self._neighbours(ip, index))

    def _neighbours(self, ip: str, index: int) -> list[netlink_decoding.NeighbourRecord]:
        request = _request(
            ndmsg, RTM_GETNEIGH, False, ("NDA_DST", ip), family=_AF[family_of(ip)], ifindex=index
        )
        return [netlink_decoding.entry(data) for data in self._find(request)]

    def fdb(self, mac: str, index: int) -> str | None:
        fields = {"family": socket.AF_BRIDGE, "ifindex": index, "flags": _NTF_SELF}
        found = self._find(_request(ndmsg, RTM_GETNEIGH, False, ("NDA_LLADDR", mac), **fields))
        return netlink_decoding.entry(found[0]).ip if found else None

    @retry(retry=retry_if_exception_type(_Interrupted), stop=stop_after_attempt(_DUMP_TRIES), reraise=True)
    def _find(self, request: bytes, most: int | None = None) -> list[bytes]:
        try:
            return self._query(request, most)
        except _Refused as error:
            if error.errno in (errno.ENODEV, errno.ENOENT):
                return []
            raise

    def _query(self, request: bytes, most: int | None = None) -> list[bytes]:
        try:
            messages, interrupted = self._exchange(request, most)
        except _Refused:
            raise
        except BaseException:
            # The socket is closed, because half a dump may be left in it and would be taken for the next
            # answer.
            self.close()
            raise
        if interrupted:
            raise _Interrupted(READ_FAILED, "the kernel's tables kept changing while they were read")
        return messages

    def _exchange(self, request: bytes, most: int | None) -> tuple[list[bytes], bool]:
        connection = self._socket = self._socket or _open()
        dumping = struct.unpack_from("H", request, 6)[0] & NLM_F_DUMP
        connection.send(request)
        messages: list[bytes] = []
        interrupted = False
        while True:
            data, offset = connection.recv(65536), 0
            while offset < len(data):
                length, kind, flags = struct.unpack_from("IHH", data, offset)
                interrupted |= bool(flags & NLM_F_DUMP_INTR)
                if kind in (NLMSG_ERROR, NLMSG_DONE):
                    if code := -struct.unpack_from("i", data, offset + 16)[0]:
                        raise _Refused(code, os.strerror(code))
                    return messages, interrupted
                messages.append(data[offset : offset + length])
                offset += (length + 3) & ~3
            if not dumping:
                return messages, False
            if most is not None and len(messages) >= most:
                self.close()
                return messages[:most], interrupted


def _open() -> socket.socket:
    connection = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    connection.settimeout(2)
    try:
        connection.setsockopt(SOL_NETLINK, _NETLINK_GET_STRICT_CHK, 1)
    except OSError as error:
        if error.errno != errno.ENOPROTOOPT:
            raise
    return connection
