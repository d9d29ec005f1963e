"""Would a packet for a peer's pod be sent to that peer, and is the tunnel that it needs in place?"""

import contextlib
from dataclasses import replace
from functools import partial
from typing import Annotated

from msgspec import Meta

from netready.host.memory import Subject
from netready.model import Grade, Node, Reason, Result, parse_range, passed, restart_pod, skipped
from netready.probes import remedies
from netready.probes.context import Context, address_in, if_recorded
from netready.probes.kind import Kind
from netready.probes.node import links
from netready.probes.routing.peer_losses import (
    PEER_ROUTES_MISSING,
    PEERS_UNAVAILABLE,
    Judged,
    Loss,
    by_majority,
)
from netready.probes.routing.peer_paths import (
    PeerRoutesProbe,
    gateways_to,
    judge_route,
    leads_straight_to,
    other_backend,
)
from netready.probes.routing.routes import ELSEWHERE
from netready.profiles import flaws
from netready.profiles.template import MissingFact
from netready.profiles.values import Section, Text, check_link
from netready.util.text import listed

# This many of an interface's routes are read, which is enough to get past those that DHCP and the interface's
# own addresses add.
_ROUTES_TO_SEE = 16
_FLANNEL_ADDRESS = {4: "public-ip", 6: "public-ipv6"}
TUNNEL_UNUSED = Reason(
    "TunnelUnused",
    "Warning: the tunnel is missing or down, but most peers are routed without it.",
    "Before a node joins from another subnet, see why the CNI cannot set {link:the tunnel} up. "
    "Its kernel module may be missing.",
    only_a_risk=True,
)
PUBLISHED_ADDRESS_STALE = Reason(
    "PublishedAddressStale",
    "Warning: peers are told to send to an address on the node's subnet that the node does not hold.",
    "Correct or remove the Node's annotation {annotation:flannel.alpha.coreos.com/public-ip-overwrite}.",
)


def routes_of_any_kind(context: Context) -> Result:
    """With the bridge or ptp plugin: sampled peers' pod ranges are routed to those peers, or to a router."""
    if context.main and not context.cni.routed_by_reference_plugin:
        return skipped(f"netready does not know which routes {context.main.plugin.type} needs to other nodes")
    cidrs = [parse_range(cidr) for cidr in context.of_family(context.node.pod_cidrs)]
    ranges = context.cni.ranges(context.family)
    if not any(
        ip_range.subnet.overlaps(cidr) and ip_range.subnet.prefixlen >= cidr.prefixlen
        for ip_range in ranges
        for cidr in cidrs
    ):
        return skipped("pod addresses do not come from the node's pod CIDR")
    return peer_routes(context, PeerRoutesProbe(router=True))


def peer_routes(context: Context, probe: PeerRoutesProbe) -> Result:
    peers = context.host.peers() if context.node else None
    if peers is None:
        return PEERS_UNAVAILABLE.unknown("the other Nodes have not been read from the API server")
    if probe.to == "any":
        return _any_route(context, probe)
    return by_majority(context, partial(_judge_each, probe=probe))


def _judge_each(context: Context, probe: PeerRoutesProbe) -> Judged:
    judged: Judged = {}
    peers = (*(context.host.peers() or ()), *context.serving_peers())
    counted = context.counted_peers()
    for peer in context.serving_peers():
        try:
            if not context.expand(probe.needs or "yes", peer):
                continue
            loss = other_backend(context, probe, peer) or judge_route(context, probe, peer, peers)
        except (MissingFact, ValueError):
            # A peer is left out if the pod CIDR or CNI annotations on its Node are still missing, or are
            # malformed.
            continue
        if not loss:
            context.remember_routed(peer)
        if not loss or (peer in counted and not _has_died(context, peer, loss)):
            judged[peer.name] = loss
    return (
        _without_expected_losses(context, probe, judged, peers)
        if probe.optional or probe.on_link_only
        else judged
    )


def _has_died(context: Context, peer: Node, loss: Loss) -> bool:
    """Whether a route is gone because the peer has died. BGP withdraws it before the Node turns NotReady."""
    return loss.reason.code == PEER_ROUTES_MISSING.code and context.is_silent(peer)


def _without_expected_losses(
    context: Context, probe: PeerRoutesProbe, judged: Judged, peers: tuple[Node, ...]
) -> Judged:
    """Drops, or turns into warnings, the missing peer routes that this CNI may lack on a healthy node too."""
    remote = {peer.name for peer in peers if peer.name in judged and "" not in gateways_to(context, peer)}
    if probe.on_link_only:
        judged = {name: loss for name, loss in judged.items() if not (loss and name in remote)}
    if not probe.optional:
        return judged

    # A CNI may add routes for peers on the node's own subnet and none for the rest, so the agent remembers
    # for each of the two groups whether it has ever seen routes.
    for kind, names in (("remote", remote & judged.keys()), ("on-link", judged.keys() - remote)):
        routes = f"IPv{context.family} routes to {kind} peers at {probe.to}"
        losses = {name: loss for name in names if (loss := judged[name])}
        if len(losses) * 2 < len(names):
            context.host.remember(Subject.PEER_ROUTES, routes)
        elif not context.host.has_seen_working(Subject.PEER_ROUTES, routes):
            judged |= {name: replace(loss, certain=False) for name, loss in losses.items()}
    return judged


def _any_route(context: Context, probe: PeerRoutesProbe) -> Result:
    host, links = context.host, set()
    for peer in context.counted_peers():
        with contextlib.suppress(MissingFact):
            if context.expand(probe.needs or "yes", peer):
                routes = [host.route(ip) for ip in context.of_family(peer.addresses)]
                links |= {hop.link for route in routes for hop in route.live_hops if not hop.gateway}
    if not links:
        return passed("no peer is on the same subnet as this node, so no direct route is expected")
    general = {"", *(hop.gateway for hop in host.route(ELSEWHERE[context.family]).hops)}
    for link in sorted(links):
        for route in host.routes_out(link, context.family, _ROUTES_TO_SEE):
            if any(hop.gateway not in general for hop in route.hops):
                return passed(f"{link} has routes through other nodes on its subnet", route=str(route))
    message = f"no route on {listed(sorted(links))} leads to another node, so its pods may not be reachable"
    remedy = "See to the CNI's routing sessions, at both ends. If routers carry pod traffic, all is well."
    return PEER_ROUTES_MISSING.with_remedy(remedy).warned(message, links=sorted(links))


class PeerTunnelProbe(Section, frozen=True):
    """The tunnel is up. If it is not, but at least half of the sampled peers' pods are routed straight to
    those peers, that only warns.
    """

    link: Annotated[Text, Meta(description="The tunnel's name, or a pattern.")]
    to: Annotated[Text, Meta(description="A peer's pod range.")] = "${peer.podCIDR}"
    via: Annotated[
        Text | None, Meta(description="An address that a peer advertises, besides those of its Node.")
    ] = None

    def __post_init__(self) -> None:
        check_link("link", self.link)

    def flaw(self) -> str:
        return flaws.of_link("link", self.link)


def peer_tunnel(context: Context, probe: PeerTunnelProbe) -> Result:
    result = links.link(context, links.LinkProbe(probe.link))
    if result.grade is not Grade.FAIL or if_recorded(lambda: _is_needed(context, probe), True):
        return result
    message = f"{result.message}, but most peers do not need it"
    return TUNNEL_UNUSED.about(link=context.expand(probe.link)).warned(message, **result.evidence)


def _is_needed(context: Context, probe: PeerTunnelProbe) -> bool:
    if context.host.peers() is None:
        return True
    direct = []
    for peer in context.counted_peers():
        # A peer is left out if the pod CIDR or CNI annotations on its Node are still missing, or are
        # malformed.
        with contextlib.suppress(MissingFact, ValueError):
            direct.append(_is_direct(context, probe, peer))
    return sum(direct) * 2 < len(direct)


def _is_direct(context: Context, probe: PeerTunnelProbe, peer: Node) -> bool:
    route = context.host.route(address_in(context.expand(probe.to, peer)))
    return leads_straight_to(context, route, peer, probe.via) and not any(
        map(route.leaves_by, context.links(probe.link))
    )


def flannel_address(context: Context) -> Result:
    """Warns if flannel tells peers an address on the node's subnet that the node does not hold.

    An address on another subnet passes, because NAT may translate it to the node's. For one on the same
    subnet peers ask by ARP, and get no answer.
    """
    ip = context.expand(f"${{node.annotations[flannel.alpha.coreos.com/{_FLANNEL_ADDRESS[context.family]}]}}")
    if context.host.holders(ip) or all(hop.gateway for hop in context.host.route(ip).live_hops):
        return passed(f"flannel tells other nodes to reach this one at {ip}")
    key = f"flannel.alpha.coreos.com/{_FLANNEL_ADDRESS[context.family]}-overwrite"
    reason = PUBLISHED_ADDRESS_STALE.about(annotation=key).then(
        remedies.drop_annotation(context, key), restart_pod("Then restart {pod}.")
    )
    return reason.warned(f"peers send to {ip}, which is on no link of this node", address=ip)


KINDS = [
    Kind("peer_routes", PeerRoutesProbe, peer_routes, per_peer=True, flaw=PeerRoutesProbe.flaw),
    Kind(
        "peer_tunnel",
        PeerTunnelProbe,
        peer_tunnel,
        targets=("link",),
        per_peer=True,
        flaw=PeerTunnelProbe.flaw,
    ),
]
BUILTINS = {"peer-routes": routes_of_any_kind, "flannel-address": flannel_address}
