"""Decodes the kernel's netlink answers with pyroute2.

Each kernel event makes the agent repeat its netlink requests, and most answers stay the same. Decoding is
nearly all of their cost, so it is cached by the answer's bytes. A link can be renamed, so its name is always
looked up anew.
"""

import errno
import socket
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from pyroute2.netlink.rtnl.fibmsg import fibmsg
from pyroute2.netlink.rtnl.ifaddrmsg import ifaddrmsg
from pyroute2.netlink.rtnl.ifinfmsg import ifinfmsg
from pyroute2.netlink.rtnl.ndmsg import ndmsg
from pyroute2.netlink.rtnl.rtmsg import rtmsg

from netready.host.facts import Address, Hop, Link, Route, Rule

_IFF_UP, _IFF_NOARP, _IFF_LOWER_UP = 0x1, 0x80, 0x10000
_IFA_F_DADFAILED = 0x8
_RTNH_F_DEAD_OR_LINKDOWN = 0x1 | 0x10
_FR_ACT_TO_TBL, _FIB_RULE_INVERT = 1, 0x2
_NO_SUPPRESSION = 0xFFFFFFFF
_PLAIN_RULE_ATTRS = {"FRA_TABLE", "FRA_PRIORITY", "FRA_PROTOCOL", "FRA_SRC", "FRA_DST"}
_IFLA_ADDRESS, _IFLA_MTU, _IFLA_LINKINFO, _IFLA_INFO_KIND, _IFLA_INFO_DATA = 1, 4, 18, 1, 2
_NDA_DST, _NDA_LLADDR = 1, 2
# The top two bits of a netlink attribute's type are flags, which this mask removes.
_TYPE_MASK = 0x3FFF
# The attributes of each kind of message begin after a header of this many bytes.
_LINK_HEADER, _NEIGHBOUR_HEADER = 32, 28
_ROUTE_KINDS: dict[int, Any] = {1: "unicast", 2: "local", 6: "blackhole", 7: "unreachable", 8: "prohibit"}


class NeighbourRecord(NamedTuple):
    """Holds an entry of the neighbour table, or of a VXLAN link's forwarding database."""

    ip: str
    mac: str
    state: int


def _decode(codec: Any, data: bytes) -> Any:
    message = codec(data)
    message.decode()
    return message


def link_name(index: int) -> str:
    try:
        return socket.if_indextoname(index)
    except OSError as error:
        if error.errno in (errno.ENODEV, errno.ENXIO):
            return f"if{index}"
        raise


def link(name: str, data: bytes) -> Link:
    """Decodes a link without its counters, which change all the time and would defeat the cache."""
    payloads = _split(data[_LINK_HEADER:])
    if info := _split(payloads.get(_IFLA_LINKINFO, b"")):
        # IFLA_INFO_DATA is kept only for a VXLAN link. A bridge's holds timers, which would defeat the cache.
        wanted = [_IFLA_INFO_DATA] if info.get(_IFLA_INFO_KIND) == b"vxlan\0" else []
        payloads[_IFLA_LINKINFO] = _join(info, [_IFLA_INFO_KIND, *wanted])
    kept = _join(payloads, (_IFLA_ADDRESS, _IFLA_MTU, _IFLA_LINKINFO))
    return _link(name, _with_length(data[:_LINK_HEADER] + kept))


def entry(data: bytes) -> NeighbourRecord:
    """Decodes a neighbour or FDB entry without its timers, whose changes would defeat the cache."""
    kept = _join(_split(data[_NEIGHBOUR_HEADER:]), (_NDA_DST, _NDA_LLADDR))
    return _entry(_with_length(data[:_NEIGHBOUR_HEADER] + kept))


def _with_length(message: bytes) -> bytes:
    return struct.pack("I", len(message)) + message[4:]


@lru_cache(maxsize=32)
def _link(name: str, data: bytes) -> Link:
    message = _decode(ifinfmsg, data)
    kind = message.get_nested("IFLA_LINKINFO", "IFLA_INFO_KIND") or ""
    port, local, vni = 0, "", 0
    if kind == "vxlan":
        vxlan = message.get_nested("IFLA_LINKINFO", "IFLA_INFO_DATA")
        port, vni = vxlan.get_attr("IFLA_VXLAN_PORT"), vxlan.get_attr("IFLA_VXLAN_ID") or 0
        local = vxlan.get_attr("IFLA_VXLAN_LOCAL") or vxlan.get_attr("IFLA_VXLAN_LOCAL6") or ""
    return Link(
        name=name,
        up=bool(message["flags"] & _IFF_UP),
        carrier=bool(message["flags"] & _IFF_LOWER_UP),
        kind=kind,
        mtu=message.get_attr("IFLA_MTU"),
        mac=message.get_attr("IFLA_ADDRESS") or "",
        port=port,
        local=local,
        vni=vni,
        arp=not message["flags"] & _IFF_NOARP,
    )


@lru_cache(maxsize=64)
def _entry(data: bytes) -> NeighbourRecord:
    message = _decode(ndmsg, data)
    return NeighbourRecord(
        message.get_attr("NDA_DST") or "", message.get_attr("NDA_LLADDR") or "", message["state"]
    )


def address(data: bytes) -> Address:
    message = _decode(ifaddrmsg, data)
    ip = message.get_attr("IFA_LOCAL") or message.get_attr("IFA_ADDRESS")
    usable = not message["flags"] & _IFA_F_DADFAILED
    return Address(link_name(message["index"]), f"{ip}/{message['prefixlen']}", usable)


def route(data: bytes) -> Route:
    route, indexed_hops = _route_by_index(data)
    hops = tuple(Hop(link_name(index), gateway, alive) for index, gateway, alive in indexed_hops)
    return Route(route.kind, route.prefix, route.table, hops, route.metric)


@lru_cache(maxsize=64)
def _route_by_index(data: bytes) -> tuple[Route, list[tuple[int, str, bool]]]:
    """Returns the route without its hops, and each hop as its link's index, its gateway and its state."""
    message = _decode(rtmsg, data)
    nexthops = [(nexthop, nexthop["oif"]) for nexthop in message.get_attr("RTA_MULTIPATH") or ()]
    if index := message.get_attr("RTA_OIF"):
        nexthops = [(message, index)]
    hops = [
        (
            index,
            nexthop.get_attr("RTA_GATEWAY") or (nexthop.get_attr("RTA_VIA") or {}).get("addr") or "",
            not nexthop["flags"] & _RTNH_F_DEAD_OR_LINKDOWN,
        )
        for nexthop, index in nexthops
    ]
    network = message.get_attr("RTA_DST") or ("::" if message["family"] == socket.AF_INET6 else "0.0.0.0")
    kind = _ROUTE_KINDS.get(message["type"], "other")
    metric = message.get_attr("RTA_PRIORITY") or 0
    return Route(kind, f"{network}/{message['dst_len']}", message.get_attr("RTA_TABLE"), (), metric), hops


# The cache of decoded `ip rule` entries is large, because a node can have two rules for each pod.
@lru_cache(maxsize=1024)
def rule(data: bytes) -> Rule:
    message = _decode(fibmsg, data)
    source, destination = message.get_attr("FRA_SRC"), message.get_attr("FRA_DST")
    selectors = {attr[0] for attr in message["attrs"]} - _PLAIN_RULE_ATTRS
    if message.get_attr("FRA_SUPPRESS_PREFIXLEN") == _NO_SUPPRESSION:
        selectors.discard("FRA_SUPPRESS_PREFIXLEN")
    return Rule(
        priority=message.get_attr("FRA_PRIORITY") or 0,
        table=message.get_attr("FRA_TABLE") if message["action"] == _FR_ACT_TO_TBL else 0,
        source=f"{source}/{message['src_len']}" if source else "",
        destination=f"{destination}/{message['dst_len']}" if destination else "",
        mark=message.get_attr("FRA_FWMARK") or 0,
        narrowed=bool(selectors or message["tos"] or message["flags"] & _FIB_RULE_INVERT),
    )


def _split(data: bytes) -> dict[int, bytes]:
    """Splits a message's attributes into their payloads by type, without the cost of decoding them."""
    found, offset = {}, 0
    while offset + 4 <= len(data):
        length, kind = struct.unpack_from("HH", data, offset)
        found[kind & _TYPE_MASK] = data[offset + 4 : offset + length]
        offset += max(4, (length + 3) & ~3)
    return found


def _join(payloads: dict[int, bytes], kinds: Iterable[int]) -> bytes:
    """Packs the netlink attributes whose types are in `kinds` into bytes, as the kernel would send them."""
    kept = ((kind, payloads[kind]) for kind in kinds if kind in payloads)
    return b"".join(
        struct.pack("HH", 4 + len(data), kind) + data + bytes(-len(data) % 4) for kind, data in kept
    )
