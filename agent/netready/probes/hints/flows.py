"""The packets that pod traffic needs, as the node's firewall would see them."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any, Literal

from msgspec import Struct

from netready.cni.setup import CniSetup
from netready.host import process
from netready.host.facts import Hop, Route
from netready.host.view import AgentHost
from netready.model import Family
from netready.probes.context import address_in

# Stands for any port of a pod's.
_SOME_PORT = 28080
_ROUTES_TO_SEE, _MOST_LINKS = 16, 64


@dataclass(frozen=True)
class Flow:
    """The first of a connection. None is for what is not known, and a link that it lacks is empty."""

    what: str
    hook: Literal["input", "forward", "output"]
    family: Family
    source: str | None
    destination: str | None
    arrives_on: str | None
    leaves_by: str | None
    protocol: str = "tcp"
    port: int = _SOME_PORT
    # The node's pod range, for a packet to or from it.
    pods: str = ""


def is_within(address: str | None, cidr: str) -> bool | None:
    """None if that cannot be told."""
    with contextlib.suppress(ValueError):
        return ip_address(address or "") in ip_network(cidr, strict=False)
    return None


def needed(host: AgentHost, cni: CniSetup) -> Iterator[Flow]:
    """To and from the pods of one other node, and the tunnel's own packets."""
    for family in cni.families:
        own = next((one.sample for one in cni.ranges(family)), None)
        pods = next((str(one.subnet) for one in cni.ranges(family)), "")
        for route in [*_routes_to_peers(host, cni, family)][:1]:
            other, hop = address_in(route.prefix), route.live_hops[0]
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


def _routes_to_peers(host: AgentHost, cni: CniSetup, family: Family) -> Iterator[Route]:
    """Found in the tables, as `check` often runs with no cluster: a route like the node's own range."""
    subnets = [one.subnet for one in cni.ranges(family)]
    cidrs = {cidr for peer in host.peers() or () for cidr in peer.pod_cidrs}
    names = [name for name in host.link_names() if not name.startswith(("veth", "cali", "lxc"))]
    for name in names[:_MOST_LINKS]:
        for route in host.routes_out(name, family, _ROUTES_TO_SEE):
            network = ip_network(route.prefix)
            # The cluster's range is not known. It is seldom more than 256 times a node's.
            alike = any(
                route.length == one.prefixlen > 8 and network.supernet(8).overlaps(one) for one in subnets
            )
            in_tunnel = name.startswith(("flannel", "vxlan.calico", "vxlan-v6.calico", "tunl0"))
            if any(hop.gateway for hop in route.live_hops) and (alike or in_tunnel or route.prefix in cidrs):
                yield route


def _of_tunnel(host: AgentHost, hop: Hop) -> Iterator[Flow]:
    link, entry = host.link(hop.link), hop.gateway and host.neighbour(hop.gateway, hop.link)
    remote = host.fdb(entry.mac, hop.link) if entry and link and link.port else None
    if link and remote:
        family: Family = ip_address(remote).version
        uplink = next((one.link for one in host.route(remote).live_hops), None)
        what, local = f"{link.name}'s packets", link.local or None
        yield Flow(
            f"{what} to UDP port {link.port}", "input", family, remote, local, uplink, "", "udp", link.port
        )
        yield Flow(f"{what} to other nodes", "output", family, local, remote, "", uplink, "udp", link.port)


# MERGED: A hint, and how the tools that give one are run.


_SECONDS = 3


class Hint(Struct, frozen=True):
    kind: Literal["firewall", "tc", "ipsec"]
    message: str
    # The rule, filter or policy, in its tool's words.
    rule: str
    remedy: str


def output(tool: str, *arguments: str) -> str | None:
    """None if the tool is not installed, fails or takes too long."""
    path = shutil.which(tool, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    return process.output([path, *arguments], _SECONDS) if path else None


def json_output(tool: str, *arguments: str) -> Any:
    try:
        return json.loads(output(tool, "-j", *arguments) or "null")
    except ValueError:
        return None
