"""Lists the packets that pod traffic needs, for the firewall, tc and IPsec hints to test.

It also has the Hint type, and runs the tools whose output the hints read.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any, Literal

from msgspec import Struct

from netready.cni.hostlocal import IPNetwork
from netready.cni.setup import CniSetup
from netready.host.facts import Hop, Route
from netready.host.linux import process
from netready.host.view import AgentHost
from netready.model import Family, family_of
from netready.probes.context import address_in

# This arbitrary port stands for any port that a pod may use.
_SOME_PORT = 28080
_ROUTES_TO_SEE, _MOST_LINKS = 16, 64
_TOOL_TIMEOUT = 3
# Docker, Podman and libvirt make these bridges for their own guests.
_NOT_FOR_PODS = ("docker", "br-", "podman", "cni-podman", "virbr")


@dataclass(frozen=True)
class Flow:
    """The first packet of a connection, as the node's firewall would see it.

    A field is None if it is not known. `arrives_on` is "" for a packet that the node sends, and `leaves_by`
    is "" for one that it receives.
    """

    what: str
    hook: Literal["input", "forward", "output"]
    family: Family
    source: str | None
    destination: str | None
    arrives_on: str | None
    leaves_by: str | None
    protocol: str = "tcp"
    port: int = _SOME_PORT
    # `pods` is the node's pod range, for the ACCEPT rule in a remedy. It is empty for a tunnel's packets.
    pods: str = ""


def is_within(address: str | None, cidr: str) -> bool | None:
    """Whether an address lies in a range. Returns None if the address is not known or either is malformed."""
    with contextlib.suppress(ValueError):
        return ip_address(address or "") in ip_network(cidr, strict=False)
    return None


def needed(host: AgentHost, cni: CniSetup, canaries: Sequence[str] = ()) -> Iterator[Flow]:
    """Yields the flows to and from the pods of one other node, and those of the tunnel that carries them.

    `canaries` are the addresses of other nodes' canaries, if the node's agent has given them.
    """
    for family in cni.families:
        ranges = [(ip_range.subnet, ip_range.sample) for ip_range in cni.ranges(family)]
        ranges = ranges or list(_ranges_in_the_kernel(host, family))
        subnet, own = ranges[0] if ranges else (None, None)
        pods = str(subnet) if subnet and subnet.num_addresses > 1 else ""
        routes = _routes_to_peers(host, [subnet for subnet, _ in ranges], family)
        ways = [(address_in(route.prefix), route.live_hops[0]) for route in routes]
        ways += [(ip, hop) for ip in canaries if family_of(ip) == family for hop in host.route(ip).live_hops]
        for other, hop in ways[:1]:
            yield Flow(
                "traffic to other nodes' pods", "forward", family, own, other, cni.bridge, hop.link, pods=pods
            )
            yield Flow(
                "traffic from other nodes' pods",
                "forward",
                family,
                other,
                own,
                hop.link,
                cni.bridge,
                pods=pods,
            )
            yield from _of_tunnel(host, hop)


def _ranges_in_the_kernel(host: AgentHost, family: Family) -> Iterator[tuple[IPNetwork, str]]:
    """Infers the pod subnets from the routes on veths and bridges, for a CNI config that names no range.

    Each subnet comes with one address inside it.
    """
    for name in host.link_names()[:_MOST_LINKS]:
        link = host.link(name)
        if not link or link.kind not in ("veth", "bridge") or name.startswith(_NOT_FOR_PODS):
            continue
        routes = host.routes_out(name, family, _ROUTES_TO_SEE)
        # An interface with a route through a gateway is the node's uplink, and not one for pods.
        if any(hop.gateway for route in routes for hop in route.hops):
            continue
        for subnet in (ip_network(route.prefix) for route in routes):
            if not (subnet.is_link_local or subnet.is_multicast):
                yield subnet, address_in(str(subnet))


def _routes_to_peers(host: AgentHost, subnets: list[IPNetwork], family: Family) -> Iterator[Route]:
    """Finds the routes to other nodes' pods.

    `netready check` often has no API server to ask for the pod CIDRs, so a route also counts if it enters a
    known CNI's tunnel, or its range looks like this node's own pod range.
    """
    cidrs = {cidr for peer in host.peers() or () for cidr in peer.pod_cidrs}
    names = [name for name in host.link_names() if not name.startswith(("veth", "cali", "lxc"))]
    for name in names[:_MOST_LINKS]:
        for route in host.routes_out(name, family, _ROUTES_TO_SEE):
            alike = any(_is_sibling(ip_network(route.prefix), own) for own in subnets)
            in_tunnel = name.startswith(("flannel", "vxlan.calico", "vxlan-v6.calico", "tunl0"))
            if any(hop.gateway for hop in route.live_hops) and (alike or in_tunnel or route.prefix in cidrs):
                yield route


def _is_sibling(other: IPNetwork, own: IPNetwork) -> bool:
    """Guesses whether `other` is another node's pod range: as large as `own`, and close to it.

    The cluster's range is seldom more than 256 times as large as a node's. If `own` is a single pod's
    address, it does not show how large a node's range is, so the sizes need not match.
    """
    is_as_large = other.prefixlen == own.prefixlen or own.num_addresses == 1 < other.num_addresses
    return is_as_large and other.prefixlen > 8 and other.supernet(8).overlaps(own) and not other.overlaps(own)


def _of_tunnel(host: AgentHost, hop: Hop) -> Iterator[Flow]:
    link, entry = host.link(hop.link), hop.gateway and host.neighbour(hop.gateway, hop.link)
    remote = host.fdb(entry.mac, hop.link) if entry and link and link.port else None
    if link and remote:
        family: Family = ip_address(remote).version
        uplink = next((outer.link for outer in host.route(remote).live_hops), None)
        what, local = f"{link.name}'s packets", link.local or None
        yield Flow(
            f"{what} that arrive for UDP port {link.port}",
            "input",
            family,
            remote,
            local,
            uplink,
            "",
            "udp",
            link.port,
        )
        yield Flow(f"{what} to other nodes", "output", family, local, remote, "", uplink, "udp", link.port)


class Hint(Struct, frozen=True):
    kind: Literal["firewall", "tc", "ipsec"]
    message: str
    # `rule` is the firewall rule, tc filter or IPsec policy at fault, as its own tool prints it.
    rule: str
    remedy: str


def output(tool: str, *arguments: str) -> str | None:
    """Runs a tool and returns its output, or None if it is not installed, fails or takes too long."""
    path = shutil.which(tool, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    return process.output([path, *arguments], _TOOL_TIMEOUT) if path else None


def json_output(tool: str, *arguments: str) -> Any:
    try:
        return json.loads(output(tool, "-j", *arguments) or "null")
    except ValueError:
        return None
