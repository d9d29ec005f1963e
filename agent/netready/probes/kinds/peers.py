"""Would a packet for a peer's pod be sent to that peer?"""

import contextlib
from collections import Counter
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network

from netready.host.facts import Hop, Pace, Pending, Route
from netready.model import Node, Result, failed, passed, skipped, unknown, warned
from netready.names import Condition
from netready.probes.context import Context, Done, address_in
from netready.probes.kinds.routing import ELSEWHERE
from netready.probes.pods import pod_source
from netready.profile.kinds import PeerRoutesProbe, Tunnel
from netready.template import MissingFact
from netready.text import listed

# Peers are read again at once, then ever more seldom, so that a fleet-wide fault stays cheap.
_REREAD = Pace(2, 120, 20)
# Enough to get past the few routes that DHCP and the link's own addresses bring.
_ROUTES_TO_SEE = 16
_REMEDIES = {
    "PeerRoutesMissing": "Restart the CNI's pod on this node, which puts the routes back. If they go again, "
    "look for a network manager or a VPN that removes or overrides them.",
    "PeerEntriesWrong": (
        "Restart the CNI's pod on this node, which writes the neighbour and FDB entries again."
    ),
    "PeerAddressShared": (
        "Tell the CNI which interface to use, so that each node advertises an address of its own."
    ),
    "PeersNotOnLink": "Direct routing needs all nodes on one subnet: use a tunnel between subnets.",
}


@dataclass(frozen=True)
class Loss:
    reason: str
    detail: str
    # False for a route that we cannot vouch for, but that may work.
    certain: bool = True


def routes_of_any_kind(context: Context) -> Result:
    """For bridge and ptp under any other name, where a router or the cloud may carry pod traffic."""
    if context.main and not context.site.routed_by_reference_plugin:
        return skipped(f"how {context.main.plugin.type} reaches peers is not known")
    cidrs = [ip_network(cidr, strict=False) for cidr in context.of_family(context.node.pod_cidrs)]
    ranges = context.site.ranges(context.family)
    if not any(
        one.subnet.overlaps(cidr) and one.subnet.prefixlen >= cidr.prefixlen
        for one in ranges
        for cidr in cidrs
    ):
        return skipped("pod addresses do not come from the node's pod CIDR")
    return peer_routes(context, PeerRoutesProbe(router=True))


def confirm(context: Context, names: list[str]) -> None:
    """Peers that look lost may just have been deleted. After this, the sample is newer than the loss."""
    reply = context.host.reread_peers(tuple(sorted(names)), _REREAD)
    if not reply.ok:
        message = f"cannot ask the API server whether {listed(sorted(names))} still exist"
        raise Done(unknown("PeersUnconfirmed", message, peers=sorted(names)))


def peer_routes(context: Context, probe: PeerRoutesProbe) -> Result:
    peers = context.host.peers() if context.node else None
    if peers is None:
        return unknown("PeersUnavailable", "the other Nodes have not been read from the API server")
    if probe.to == "any":
        return _any_route(context, probe, peers)
    judged: dict[str, Loss | None] = {}
    for peer in peers:
        try:
            if peer.ready and context.expand(probe.needs or "yes", peer):
                judged[peer.name] = _judge(context, probe, peer, peers)
        except (MissingFact, ValueError):
            continue  # it does not yet publish what its CNI needs, or publishes nonsense
    if probe.optional or probe.on_link_only:
        judged = _excused(context, probe, judged, peers)
    lost = {name: loss for name, loss in judged.items() if loss}
    if not lost:
        return passed(
            "sampled peers are routed" if judged else "there is no peer to reach yet", sampled=list(judged)
        )
    certain = [name for name, loss in lost.items() if loss.certain]
    failing = len(certain) * 2 > len(judged)
    try:
        confirm(context, list(lost))
    except (Done, Pending):
        # A warning does not wait: until it is given, an earlier failure would stand, and ripen.
        if failing:
            raise
    reason = Counter(loss.reason for loss in lost.values()).most_common(1)[0][0]
    first = next(name for name, loss in lost.items() if loss.reason == reason)
    message = f"pods on {listed(lost)} cannot be reached: {lost[first].detail}"
    if not certain:
        message = f"pods on {listed(lost)} may not be reachable: {lost[first].detail}"
    evidence = {"lost": {name: loss.detail for name, loss in lost.items()}, "sampled": list(judged)}
    return (failed if failing else warned)(reason, message, _REMEDIES[reason], **evidence)


def _is_remote(context: Context, peer: Node) -> bool:
    routes = [context.host.route(ip) for ip in context.of_family(peer.addresses)]
    return all(hop.gateway for route in routes for hop in route.live_hops)


def _excused(
    context: Context, probe: PeerRoutesProbe, judged: dict[str, Loss | None], peers: tuple[Node, ...]
) -> dict[str, Loss | None]:
    """Takes out, or makes uncertain, the losses that a healthy set-up of this CNI could show too."""
    remote = {peer.name for peer in peers if peer.name in judged and _is_remote(context, peer)}
    if probe.on_link_only:
        judged = {name: loss for name, loss in judged.items() if not (loss and name in remote)}
    if not probe.optional:
        return judged
    published = context.host.published(Condition.ROUTES)
    # The Node's condition carries what was seen across a restart.
    if published and published.status == "False" and published.reason in _REMEDIES:
        return judged
    # Routes to one's own rack say nothing of those to other racks, so each kind is learnt apart.
    for kind, names in (("remote", remote & judged.keys()), ("on-link", judged.keys() - remote)):
        subject = f"IPv{context.family} routes to {kind} peers at {probe.to}"
        losses = {name: loss for name in names if (loss := judged[name])}
        if len(losses) * 2 < len(names):
            context.host.remember(subject)
        elif not context.host.remembered(subject):
            judged |= {name: replace(loss, certain=False) for name, loss in losses.items()}
    return judged


def _any_route(context: Context, probe: PeerRoutesProbe, peers: tuple[Node, ...]) -> Result:
    host, links = context.host, set()
    for peer in peers:
        with contextlib.suppress(MissingFact):
            if peer.ready and context.expand(probe.needs or "yes", peer):
                routes = [host.route(ip) for ip in context.of_family(peer.addresses)]
                links |= {hop.link for route in routes for hop in route.live_hops if not hop.gateway}
    if not links:
        return passed("there is no peer on the node's own links")
    general = {"", *(hop.gateway for hop in host.route(ELSEWHERE[context.family]).hops)}
    for link in sorted(links):
        for route in host.routes_out(link, context.family, _ROUTES_TO_SEE):
            if any(hop.gateway not in general for hop in route.hops):
                return passed(f"routes on {link} lead to neighbours", route=str(route))
    message = f"no route on {listed(sorted(links))} leads to another node, so its pods may not be reachable"
    remedy = "See whether the CNI's routing sessions are up. If routers carry pod traffic, all is well."
    return warned("PeerRoutesMissing", message, remedy, links=sorted(links))


def _judge(context: Context, probe: PeerRoutesProbe, peer: Node, peers: tuple[Node, ...]) -> Loss | None:
    to = context.expand(probe.to, peer)
    advertised = [context.expand(probe.via, peer).partition("/")[0]] if probe.via else []
    addresses = {ip_address(text) for text in (*advertised, *peer.addresses)}
    route = context.host.route(address_in(to), *pod_source(context))
    for text in advertised:
        if context.host.holders(text):
            return Loss("PeerAddressShared", f"{peer.name} advertises {text}, which this node holds too")
    losses = []
    for hop in route.live_hops:
        if probe.tunnel and fnmatchcase(hop.link, context.expand(probe.tunnel.link)):
            losses.append(_through_tunnel(context, probe.tunnel, peer, to, hop))
        elif probe.direct and hop.gateway and ip_address(hop.gateway) in addresses:
            losses.append(None)
        else:
            losses.append(_through_other(context, probe, peer, peers, to, route, hop))
    if not losses:
        return Loss("PeerRoutesMissing", f"for {to} the kernel finds {route}")
    # With several hops, one that is right carries some of the traffic; the rest may be routers.
    return None if None in losses else losses[0]


def _through_tunnel(context: Context, tunnel: Tunnel, peer: Node, to: str, hop: Hop) -> Loss | None:
    if tunnel.any_gateway:
        return None
    if not tunnel.mac:
        if hop.gateway and (
            hop.gateway in peer.addresses or ip_address(hop.gateway) in ip_network(to, strict=False)
        ):
            return None
        return Loss("PeerRoutesMissing", f"the route to {to} on {hop.link} does not lead to {peer.name}")
    if not hop.gateway:
        return Loss("PeerRoutesMissing", f"the route to {to} on {hop.link} has no next hop")
    mac = context.expand(tunnel.mac, peer).lower()
    entry = context.host.neighbour(hop.gateway, hop.link)
    if entry is None or entry.mac != mac:
        holds = f"holds {entry.mac}, not {mac}" if entry else "is missing"
        return Loss("PeerEntriesWrong", f"the neighbour entry for {hop.gateway} on {hop.link} {holds}")
    remote, wanted = context.host.fdb(mac, hop.link), context.expand(tunnel.remote or "", peer)
    if not remote or (wanted and ip_address(remote) != ip_address(wanted)):
        leads = f"leads to {remote}, not {wanted}" if remote else "is missing"
        return Loss("PeerEntriesWrong", f"the FDB entry for {mac} on {hop.link} {leads}")
    outer = context.host.route(remote)
    if not outer.usable or outer.leaves_by(hop.link):
        return Loss("PeerRoutesMissing", f"for the tunnel's far end, {remote}, the kernel finds {outer}")
    return None


def _through_other(
    context: Context,
    probe: PeerRoutesProbe,
    peer: Node,
    peers: tuple[Node, ...],
    to: str,
    route: Route,
    hop: Hop,
) -> Loss | None:
    """The route leads neither to the peer nor into its tunnel. Can a router be carrying it?"""
    lost = Loss("PeerRoutesMissing", f"for {to} the kernel finds {route}")
    exact = route.length >= ip_network(to, strict=False).prefixlen
    other_node = any(hop.gateway in other.addresses for other in peers)
    if probe.router:
        return lost if context.is_pod_link(hop.link) or (exact and other_node) else None
    if not probe.direct or not hop.gateway or other_node:
        return lost
    to_peer = [context.host.route(text) for text in context.of_family(peer.addresses)]
    its_gateways = {one.gateway for found in to_peer for one in found.live_hops}
    own = context.of_family(context.node.addresses)
    is_general = not route.length or any(ip_address(ip) in ip_network(route.prefix) for ip in own)
    if is_general:
        # One probe serves flannel's backends, with a tunnel or without. A pattern names one for each peer.
        tunnel = context.expand(probe.tunnel.link) if probe.tunnel else ""
        can_tunnel = "*" in tunnel or (tunnel and context.host.link(tunnel))
        if its_gateways and "" not in its_gateways and not can_tunnel:
            return Loss(
                "PeersNotOnLink", f"{peer.name} is behind a gateway, so no direct route to {to} can be added"
            )
        return lost
    if hop.gateway in its_gateways:
        return None
    # A router's own route for the pod network, or a neighbour known by its link-local address.
    by_link_local = ip_address(hop.gateway).is_link_local
    return Loss(lost.reason, lost.detail, certain=exact and not by_link_local)
