"""Puts into words which legs to a lost peer fail, and which tunnel they share."""

import contextlib

from netready.host.canary import Reach
from netready.host.facts import Link, Unreadable
from netready.probes.context import Context
from netready.util.commands import quoted

_TUNNELS = ("vxlan", "geneve", "wireguard", "ipip")
# Cilium and Open vSwitch route to a link of their own, and hand packets on to a tunnel named like this.
_SWITCHES, _HIDDEN_TUNNELS = (
    ("veth", "openvswitch"),
    ("cilium_vxlan", "cilium_geneve", "genev_sys_", "vxlan_sys_"),
)


def describe(context: Context, peer: Reach) -> str:
    """The end of a message."""
    # Its report has come by the first of these.
    legs: dict[str, bool | None] = {"pod to own node": True, "pod to pod": False}
    if found := peer.legs:
        legs["pod to the peer's node"] = found.node_knock or found.to_node
        legs["node to the peer's pod"] = found.from_node
        legs["node to node"] = found.between_nodes
    failing, working = (", ".join(leg for leg in legs if legs[leg] is wanted) for wanted in (False, True))
    text = f"; with {peer.target.name}, failing: {failing}; working: {working}"
    with contextlib.suppress(Unreadable):
        if tunnel := _tunnel(context, peer.target.address):
            text += f"; the overlay is {tunnel.kind} on {tunnel.name}{_carried_by(tunnel)}"
    return text


def tunnel_in_words(context: Context, peer: Reach, large: bool) -> str:
    """The end of a remedy. Empty if no tunnel leads to that peer."""
    with contextlib.suppress(Unreadable):
        if tunnel := _tunnel(context, peer.target.address):
            detail = f", with MTU {tunnel.mtu}" if large else _carried_by(tunnel)
            return f"The tunnel is {quoted(tunnel.name)}{detail}."
    return ""


def _tunnel(context: Context, address: str) -> Link | None:
    host = context.host
    links = [host.link(hop.link) for hop in host.route(address).hops]
    if any(link and link.kind in _SWITCHES for link in links):
        links += [host.link(name) for prefix in _HIDDEN_TUNNELS for name in host.link_names(prefix)]
    return next((link for link in links if link and link.kind in _TUNNELS), None)


def _carried_by(tunnel: Link) -> str:
    if port := tunnel.port or tunnel.name.partition("_sys_")[2]:
        return f", UDP port {quoted(port)}"
    return ", IP protocol 4" if tunnel.kind == "ipip" else ""
