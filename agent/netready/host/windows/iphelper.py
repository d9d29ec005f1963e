"""Reads links, addresses and routes from the IP Helper API. The structures are those of netioapi.h.

psutil is not used for these, because it has no routes, cannot tell a link that is disabled from one that is
unplugged, and does not say whether an address is a duplicate.
"""

import ctypes
import socket
from ctypes import POINTER, Structure, byref, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, c_wchar
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, TypeVar

from netready.host.facts import LOCAL_TABLE, READ_FAILED, Address, Hop, Link, Route, Unreadable

Row = TypeVar("Row", bound=Structure)

_api = ctypes.WinDLL("iphlpapi")
_ERROR_NOT_FOUND = 1168
_ADMIN_UP = 1
# These values of IF_OPER_STATUS mean down, not present and lower layer down. In any other state, a link may
# pass packets.
_NO_CARRIER = (2, 6, 7)
_DAD_DUPLICATE = 2
_IS_FILTER = 0x2
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


class _SocketAddress(Structure):
    """Mirrors the union SOCKADDR_INET. For an IPv6 address, the field `ipv4` holds the flow label."""

    _fields_ = (
        ("family", c_uint16),
        ("port", c_uint16),
        ("ipv4", c_uint8 * 4),
        ("ipv6", c_uint8 * 16),
        ("scope", c_uint32),
    )

    @property
    def ip(self) -> IPv4Address | IPv6Address:
        return ip_address(bytes(self.ipv6 if self.family == socket.AF_INET6 else self.ipv4))


class _LinkRow(Structure):
    """Mirrors MIB_IF_ROW2, in which Windows describes one network interface."""

    _fields_ = (
        ("luid", c_uint64),
        ("index", c_uint32),
        ("guid", c_uint32 * 4),
        ("alias", c_wchar * 257),
        ("description", c_wchar * 257),
        ("mac_length", c_uint32),
        ("mac", c_uint8 * 32),
        ("permanent_mac", c_uint8 * 32),
        ("mtu", c_uint32),
        ("types", c_uint32 * 6),
        ("flags", c_uint8),
        ("operational_state", c_uint32),
        ("admin_state", c_uint32),
        ("media_state", c_uint32),
        ("network_guid", c_uint32 * 4),
        ("connection_type", c_uint32),
        ("speeds_and_counters", c_uint64 * 20),
    )


class _AddressRow(Structure):
    """Mirrors MIB_UNICASTIPADDRESS_ROW, in which Windows describes one IP address of an interface."""

    _fields_ = (
        ("address", _SocketAddress),
        ("luid", c_uint64),
        ("index", c_uint32),
        ("origins_and_lifetimes", c_uint32 * 4),
        ("length", c_uint8),
        ("skip_as_source", c_uint8),
        ("dad_state", c_uint32),
        ("scope", c_uint32),
        ("created", c_uint64),
    )


class _RouteRow(Structure):
    """Mirrors MIB_IPFORWARD_ROW2, in which Windows describes one route."""

    _fields_ = (
        ("luid", c_uint64),
        ("index", c_uint32),
        ("destination", _SocketAddress),
        ("length", c_uint8),
        ("next_hop", _SocketAddress),
        ("site_length", c_uint8),
        ("lifetimes", c_uint32 * 2),
        ("metric", c_uint32),
        ("protocol", c_uint32),
        ("flags", c_uint8 * 4),
        ("age", c_uint32),
        ("origin", c_uint32),
    )


def _rows(get_table: Any, row: type[Row], *arguments: int) -> list[Row]:
    """Returns a copy of the rows of an IP Helper table, which start 8 bytes in, after the count of rows."""
    table = c_void_p()
    if (code := get_table(*arguments, byref(table))) == _ERROR_NOT_FOUND:
        return []
    if code or not table.value:
        raise ctypes.WinError(code)
    try:
        count = ctypes.cast(table, POINTER(c_uint32))[0]
        return list(
            (row * count).from_buffer_copy(ctypes.string_at(table.value + 8, count * ctypes.sizeof(row)))
        )
    finally:
        _api.FreeMibTable(table)


def links() -> dict[int, Link]:
    """Returns the links by their ids (LUIDs), without the filter drivers that Windows also lists as links."""
    return {
        row.luid: Link(
            row.alias,
            up=row.admin_state == _ADMIN_UP,
            carrier=row.operational_state not in _NO_CARRIER,
            mtu=row.mtu,
            mac=bytes(row.mac[: row.mac_length]).hex(":"),
        )
        for row in _rows(_api.GetIfTable2, _LinkRow)
        if not row.flags & _IS_FILTER
    }


def addresses() -> list[Address]:
    rows, known = _rows(_api.GetUnicastIpAddressTable, _AddressRow, socket.AF_UNSPEC), links()
    return [
        Address(known[row.luid].name, f"{row.address.ip}/{row.length}", row.dad_state != _DAD_DUPLICATE)
        for row in rows
        if row.luid in known
    ]


def holders(ip: str) -> tuple[Address, ...]:
    wanted = ip_address(ip)
    return tuple(address for address in addresses() if ip_address(address.ip) == wanted)


def route(to: str) -> Route:
    """Returns the route that Windows would use for an address, by searching its routing table.

    GetBestRoute2 would do this, but Wine lacks it, so it could not be tested.
    """
    target = ip_address(to)
    if held := holders(to):
        return Route("local", f"{target}/{target.max_prefixlen}", LOCAL_TABLE, (Hop(held[0].link),), 0)
    rows, known = _rows(_api.GetIpForwardTable2, _RouteRow, _FAMILIES[target.version]), links()
    # Even a broken node has the loopback's routes. An empty table therefore means that the routes cannot be
    # read, and must not count as a missing route.
    if not rows:
        raise Unreadable(READ_FAILED, f"the system lists no IPv{target.version} routes at all")
    covering = []
    for row in rows:
        prefix = ip_network((row.destination.ip, row.length), strict=False)
        if target in prefix and (link := known.get(row.luid)):
            gateway = "" if row.next_hop.ip.is_unspecified else str(row.next_hop.ip)
            hop = Hop(link.name, gateway, link.up and link.carrier)
            covering.append(Route("unicast", str(prefix), hops=(hop,), metric=row.metric))
    # Unlike Linux, Windows passes over the routes of a link that is not connected.
    return min(
        covering,
        key=lambda found: (not found.usable, -found.length, found.metric),
        default=Route("unreachable"),
    )
