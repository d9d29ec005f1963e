"""Parses and validates the ranges of the host-local IPAM plugin, by that plugin's own rules."""

import posixpath
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from itertools import combinations
from typing import Any

from netready.cni import gojson
from netready.cni.chain import Call
from netready.cni.gojson import Invalid

IPAddress = IPv4Address | IPv6Address
IPNetwork = IPv4Network | IPv6Network

_RANGE = {"subnet": str, "rangeStart": str, "rangeEnd": str, "gateway": str}
_SHAPE = _RANGE | {"ranges": [[_RANGE]], "routes": [{"dst": str, "gw": str}], "dataDir": str}
# host-local gives out addresses in order, so pods only ever use the start of a huge IPv6 range. Sample
# addresses are therefore taken from this many at the start.
_MOST_EVER_GIVEN = 2**16


@dataclass(frozen=True)
class Range:
    subnet: IPNetwork
    first: int
    last: int
    gateway: IPAddress

    def holds(self, address: IPAddress) -> bool:
        """Says whether host-local could give this address to a pod."""
        in_range = address.version == self.subnet.version and self.first <= int(address) <= self.last
        return in_range and address != self.gateway

    @property
    def size(self) -> int:
        return self.last - self.first + 1 - (self.first <= int(self.gateway) <= self.last)

    @property
    def sample(self) -> str:
        """Returns an address that a pod could be given."""
        number = self.last if self.last != int(self.gateway) else self.first
        return str(type(self.gateway)(number))

    def spread(self, parts: int) -> list[str]:
        """Splits the range into `parts` equal parts, and returns the middle address of each."""
        span = min(self.last - self.first + 1, _MOST_EVER_GIVEN)
        numbers = {self.first + span * (2 * part + 1) // (2 * parts) for part in range(parts)}
        return [str(type(self.gateway)(number)) for number in sorted(numbers - {int(self.gateway)})]


# host-local gives a pod one address from each set of ranges, such as one set for IPv4 and one for IPv6.
RangeSet = tuple[Range, ...]


def lease_directory(call: Call) -> str:
    return posixpath.join(
        str(call.plugin.get("ipam", "dataDir") or "/var/lib/cni/networks"), call.network.name
    )


def range_sets(call: Call, pod_cidrs: tuple[str, ...]) -> tuple[RangeSet, ...] | None:
    """Returns host-local's sets of ranges, or raises Invalid if host-local would refuse them.

    It returns None if the runtime, flannel or Calico fills in a range that the agent does not know.
    """
    ipam = call.plugin.get("ipam")
    gojson.check_types(ipam, _SHAPE, "ipam")
    for route in gojson.get(ipam, "routes") or ():
        gojson.cidr("ipam.routes", gojson.get(route or {}, "dst") or "0.0.0.0/0")
    written = ([[ipam]] if gojson.get(ipam, "subnet") else []) + (gojson.get(ipam, "ranges") or [])
    if not written:
        if call.caller == "flannel" or call.plugin.get("capabilities", "ipRanges"):
            return None
        raise Invalid("host-local has no subnet or ranges")
    sets = []
    for entries in written:
        if not entries:
            raise Invalid("a set in ipam.ranges is empty")
        ranges = [_range(entry or {}, call, pod_cidrs) for entry in entries]
        sets.append(tuple(filter(None, ranges)))
        if None in ranges:
            return None
        if len({member.subnet.version for member in sets[-1]}) > 1:
            raise Invalid("a set in ipam.ranges mixes IPv4 and IPv6")
    for earlier, later in combinations([member for ranges in sets for member in ranges][:200], 2):
        if (
            earlier.subnet.version == later.subnet.version
            and earlier.first <= later.last
            and later.first <= earlier.last
        ):
            raise Invalid(f"the ranges in {earlier.subnet} and {later.subnet} overlap")
    return tuple(sets)


def _range(entry: dict[str, Any], call: Call, pod_cidrs: tuple[str, ...]) -> Range | None:
    text = gojson.get(entry, "subnet") or ""
    if call.plugin.type == "calico" and text.lower() in ("usepodcidr", "usepodcidripv6"):
        matching = [cidr for cidr in pod_cidrs if (":" in cidr) == text.lower().endswith("6")]
        if not matching:
            return None
        text = matching[0]
    subnet = gojson.cidr("subnet", text)
    if subnet.prefixlen > subnet.max_prefixlen - 2:
        raise Invalid(f"the subnet {text} is too small to allocate from")
    if ip_address(text.partition("/")[0]) != subnet.network_address:
        raise Invalid(f"the subnet {text} has host bits set; its network address is {subnet.network_address}")
    first = _address(entry, "rangeStart") or subnet[1]
    last = _address(entry, "rangeEnd") or subnet[-2 if subnet.version == 4 else -1]
    for bound in (first, last):
        if bound not in subnet:
            raise Invalid(f"{bound} is outside the subnet {text}")
    if int(first) > int(last):
        raise Invalid(f"rangeStart {first} comes after rangeEnd {last}")
    return Range(subnet, int(first), int(last), _address(entry, "gateway") or subnet[1])


def _address(entry: dict[str, Any], key: str) -> IPAddress | None:
    text = gojson.get(entry, key)
    try:
        return ip_address(text) if text else None
    except ValueError:
        raise Invalid(f"{key} holds {text[:60]!r}, which is not an address") from None
