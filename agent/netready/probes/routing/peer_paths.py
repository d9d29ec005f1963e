"""Checks the route to one peer's pods for the `peerRoutes` probe: direct, through a tunnel or by a router."""

from dataclasses import replace
from fnmatch import fnmatchcase
from ipaddress import ip_address
from typing import Annotated

from msgspec import Meta

from netready.cni.hostlocal import IPNetwork
from netready.host.facts import MAIN_TABLE, Hop, Route
from netready.model import Node, Reason, family_of, parse_range
from netready.probes import remedies
from netready.probes.context import Context, address_in, if_recorded
from netready.probes.routing.peer_losses import (
    PEER_ADDRESS_SHARED,
    PEER_ENTRIES_WRONG,
    PEER_ROUTES_MISSING,
    PEERS_NOT_ON_LINK,
    PEERS_ON_OTHER_OVERLAY,
    TUNNEL_MISMATCH,
    Loss,
    wrong_fdb_entry,
)
from netready.probes.routing.pod_routes import pod_source, rule_for_pods
from netready.probes.routing.routes import for_dead_link
from netready.profiles import flaws
from netready.profiles.template import MissingFact
from netready.profiles.values import Section, Text, is_pattern
from netready.util.commands import filled

_TUNNEL_KINDS = {
    *("wireguard", "tun", "vxlan", "geneve", "xfrm", "vti", "vti6"),
    *("ipip", "sit", "ip6tnl", "gre", "gretap", "ip6gre"),
}
# A route into another program's tunnel is taken to carry pod traffic only if its prefix is at least this
# long. A VPN that takes a wider range, such as 10.0.0.0/8, is not there for the pods.
_WIDEST_OVERLAY = {4: 9, 6: 17}


class Tunnel(Section, frozen=True):
    """The tunnel that carries pod traffic to a peer."""

    link: Annotated[Text, Meta(description="The tunnel's name, or a pattern.")]
    any_gateway: Annotated[
        bool,
        Meta(
            description="Any route into the tunnel will do. Otherwise its gateway must be the peer's "
            "address, or lie in the peer's range."
        ),
    ] = False
    mac: Annotated[
        Text | None,
        Meta(
            description="The MAC of the peer's end of a VXLAN tunnel, as a fact of the peer. The "
            "neighbour and FDB entries for it are then checked."
        ),
    ] = None
    remote: Annotated[
        Text | None, Meta(description="The address to which the FDB entry for `mac` must lead.")
    ] = None
    vni: Annotated[
        Text | None,
        Meta(
            description="The VXLAN id that the peer listens for, which must be the link's. It is checked "
            "only with `mac`."
        ),
    ] = None


class Backend(Section, frozen=True):
    """How this node and a peer each say that they carry pod traffic."""

    own: Annotated[Text, Meta(description="The fact that names this node's backend.")]
    peer: Annotated[Text, Meta(description="The fact that names a peer's.")]


class PeerRoutesProbe(Section, frozen=True):
    """Packets for the pods of sampled peers are sent to those peers. It fails if most of them are lost, and
    warns for fewer.
    """

    to: Annotated[
        Text,
        Meta(
            description="A peer's pod range. `any` is for ranges that no Node shows: some route must then "
            "lead to a neighbour, or the probe warns."
        ),
    ] = "${peer.podCIDR}"
    needs: Annotated[
        Text | None,
        Meta(
            description="A fact that a peer must have to be judged, such as an annotation that your "
            "daemon writes."
        ),
    ] = None
    via: Annotated[
        Text | None, Meta(description="An address that a peer advertises, besides those of its Node.")
    ] = None
    direct: Annotated[bool, Meta(description="A route whose gateway is the peer counts.")] = True
    router: Annotated[
        bool, Meta(description="A route to any gateway counts, as routers may carry pod traffic.")
    ] = False
    on_link_only: Annotated[bool, Meta(description="Peers behind a gateway need no route.")] = False
    optional: Annotated[
        bool,
        Meta(
            description="Missing routes only warn until such routes have been seen on this node, as the "
            "CNI can be set up to add none."
        ),
    ] = False
    tunnel: Annotated[Tunnel | None, Meta(description="A route into this tunnel counts.")] = None
    backend: Annotated[
        Backend | None, Meta(description="Two facts that must agree, unless the peer is routed directly.")
    ] = None

    def flaw(self) -> str:
        if self.tunnel:
            return flaws.of_link("tunnel.link", self.tunnel.link) or (
                (flaw := flaws.of_mac(self.tunnel.mac)) and f"tunnel.{flaw}"
            )
        if not (self.direct or self.router or self.to == "any"):
            return "direct: false leaves no way to a peer; give tunnel or router"
        return ""


def leads_straight_to(context: Context, route: Route, peer: Node, via: str | None) -> bool:
    addresses = {*peer.addresses, context.address(via, peer)} - {""}
    return any(hop.gateway in addresses for hop in route.live_hops)


def other_backend(context: Context, probe: PeerRoutesProbe, peer: Node) -> Loss | None:
    if not probe.backend:
        return None
    own, theirs = context.expand(probe.backend.own), context.expand(probe.backend.peer, peer)
    if own == theirs:
        return None
    # A direct route to the peer keeps working after the CNI's backend is changed, so differing backends are
    # no fault then.
    route = context.host.route(address_in(context.expand(probe.to, peer)), *pod_source(context))
    if leads_straight_to(context, route, peer, probe.via):
        return None
    return Loss(TUNNEL_MISMATCH, f"{peer.name} uses the backend {theirs}, and this node {own}")


def gateways_to(context: Context, peer: Node) -> set[str]:
    """Returns the gateways of the routes to a peer's node addresses. "" means that the peer is on-link."""
    routes = [context.host.route(ip) for ip in context.of_family(peer.addresses)]
    return {hop.gateway for route in routes for hop in route.live_hops}


def judge_route(context: Context, probe: PeerRoutesProbe, peer: Node, peers: tuple[Node, ...]) -> Loss | None:
    to = context.expand(probe.to, peer)
    advertised = [context.address(probe.via, peer)] if probe.via else []
    addresses = {ip_address(text) for text in (*advertised, *peer.addresses)}
    source, arriving_on = pod_source(context)
    route = context.host.route(address_in(to), source, arriving_on)
    for text in advertised:
        if context.host.holders(text):
            return Loss(
                PEER_ADDRESS_SHARED.about(address=text),
                f"{peer.name} advertises {text}, which this node holds too",
            )
    losses = []
    for hop in route.live_hops:
        if probe.tunnel and fnmatchcase(hop.link, context.expand(probe.tunnel.link)):
            losses.append(_through_tunnel(context, probe.tunnel, peer, to, hop))
        elif probe.direct and hop.gateway and ip_address(hop.gateway) in addresses:
            losses.append(None)
        else:
            losses.append(
                _through_overlay(context, probe, peer, to, route, hop)
                or _through_other(context, probe, peer, peers, to, route, hop)
            )
    if not losses:
        losses = [Loss(_for_leftover(context, route), f"for {to} the kernel finds {route}")]
    # A route with several next hops passes if any of them is right, since the others may be routers.
    loss = None if None in losses else losses[0]
    if loss and not source and (rule := rule_for_pods(context, address_in(to))):
        # The route was looked up for a packet from the node itself. A policy rule may route a pod's packet
        # differently, so the wrong route only warns.
        return Loss(loss.reason, f"{loss.detail}, but pods may go by table {rule.table}", certain=False)
    if loss and loss.certain and loss.reason == PEER_ROUTES_MISSING:
        return if_recorded(lambda: _with_cure(context, probe, peer, to, route, loss), loss)
    return loss


def _for_leftover(context: Context, route: Route) -> Reason:
    reason = for_dead_link(PEER_ROUTES_MISSING, route)
    # If a route's interface has no carrier, the remedy deletes the route only if it has no gateway. One with
    # a gateway is the CNI's or the default route, and is needed once the carrier is back.
    is_leftover = reason != PEER_ROUTES_MISSING and route.length and not route.hops[0].gateway
    return reason.then(remedies.delete_route(context, route)) if is_leftover else reason


def _with_cure(
    context: Context, probe: PeerRoutesProbe, peer: Node, to: str, route: Route, loss: Loss
) -> Loss:
    if route.kind == "unicast" and route.table != MAIN_TABLE:
        words = (
            f"A policy rule sends pod traffic to table {route.table}. Remove it, or put main's routes first."
        )
        return replace(
            loss, reason=loss.reason.with_remedy(words, remedies.prefer_main(context, route.table))
        )
    network = parse_range(to)
    # The remedy has no `ip route` command if a more specific route would still win, or if it is not known
    # which route the CNI would add, as when routers carry pod traffic.
    if route.length > network.prefixlen or probe.router or probe.to != PeerRoutesProbe().to:
        return loss
    return replace(loss, cure=_as_the_cni_routes(context, probe, peer, network))


def _as_the_cni_routes(
    context: Context, probe: PeerRoutesProbe, peer: Node, network: IPNetwork
) -> tuple[str, ...]:
    """Returns the commands that route a peer's pods as the CNI would, or none if that is not known."""
    tunnel = probe.tunnel
    address = context.address(probe.via or "${peer.ip:-}", peer)
    if not address or (tunnel and not (tunnel.mac and tunnel.link.startswith("flannel"))):
        return ()
    if tunnel and (mac := _if_published(context, tunnel.mac, peer).lower()):
        # flannel gives each node's VXLAN interface the first address of the node's pod range.
        link, gateway = context.expand(tunnel.link), str(network[0])
        route = filled("ip route replace {} via {} dev {} onlink", network, gateway, link)
        return remedies.pin_neighbour(gateway, mac, link), remedies.pin_fdb(mac, link, address), route
    on_link = any(not hop.gateway for hop in context.host.route(address).live_hops)
    return (filled("ip route replace {} via {}", network, address),) if probe.direct and on_link else ()


def _if_published(context: Context, fact: str | None, peer: Node) -> str:
    try:
        return context.expand(fact or "", peer)
    except MissingFact:
        return ""


def _through_tunnel(context: Context, tunnel: Tunnel, peer: Node, to: str, hop: Hop) -> Loss | None:
    if tunnel.any_gateway:
        return None
    if not tunnel.mac:
        if hop.gateway and (hop.gateway in peer.addresses or ip_address(hop.gateway) in parse_range(to)):
            return None
        return Loss(PEER_ROUTES_MISSING, f"the route to {to} on {hop.link} does not lead to {peer.name}")
    if not hop.gateway:
        return Loss(PEER_ROUTES_MISSING, f"the route to {to} on {hop.link} has no next hop")
    return _other_vni(context, tunnel, peer, hop.link) or _by_entries(context, tunnel, peer, to, hop)


def _other_vni(context: Context, tunnel: Tunnel, peer: Node, name: str) -> Loss | None:
    theirs = context.expand(tunnel.vni or "", peer)
    link = if_recorded(lambda: context.host.link(name), None) if theirs else None
    if link and link.vni and str(link.vni) != theirs:
        return Loss(
            TUNNEL_MISMATCH, f"{name} sends with VNI {link.vni}, and {peer.name} listens for {theirs}"
        )
    return None


def _by_entries(context: Context, tunnel: Tunnel, peer: Node, to: str, hop: Hop) -> Loss | None:
    mac = context.expand(tunnel.mac or "", peer).lower()
    entry = context.host.neighbour(hop.gateway, hop.link)
    its_own = hop.gateway in peer.addresses or ip_address(hop.gateway) in parse_range(to)
    if entry and entry.mac != mac and not its_own:
        # Kilo sends another site's pods to the tunnel address of the node that leads there.
        return Loss(PEERS_ON_OTHER_OVERLAY, f"the route to {to} leads to another node, {hop.gateway}", False)
    cure: tuple[str, ...] = ()
    if its_own and (far_end := _if_published(context, tunnel.remote, peer)):
        cure = remedies.pin_neighbour(hop.gateway, mac, hop.link), remedies.pin_fdb(mac, hop.link, far_end)
    if entry is None or entry.mac != mac:
        holds = f"holds {entry.mac}, not {mac}" if entry else "is missing"
        return Loss(
            PEER_ENTRIES_WRONG, f"the neighbour entry for {hop.gateway} on {hop.link} {holds}", cure=cure
        )
    remote, wanted = context.host.fdb(mac, hop.link), context.expand(tunnel.remote or "", peer)
    loss = wrong_fdb_entry(mac, hop.link, remote, wanted, cure)
    if loss or not remote:
        return loss
    outer = context.host.route(remote)
    if not outer.usable or outer.leaves_by(hop.link):
        words = filled("Restore the node's own route to {}, in the host's network configuration.", remote)
        return Loss(
            PEER_ROUTES_MISSING.with_remedy(words),
            f"for the tunnel's far end, {remote}, the kernel finds {outer}",
        )
    return None


def _through_overlay(
    context: Context, probe: PeerRoutesProbe, peer: Node, to: str, route: Route, hop: Hop
) -> Loss | None:
    """Returns a warning if the peer's pods are routed into a network that is not the CNI's.

    That network is another program's tunnel, or a second interface that a policy rule selects. Only real
    packets could show whether it leads to the peer.
    """
    if probe.router or context.is_pod_link(hop.link) or route.length < _WIDEST_OVERLAY[family_of(to)]:
        return None
    link = if_recorded(lambda: context.host.link(hop.link), None)
    is_tunnel = link and link.kind in _TUNNEL_KINDS
    if is_tunnel or if_recorded(lambda: _is_a_rules_own_way(context, peer, route, hop), False):
        return Loss(
            PEERS_ON_OTHER_OVERLAY, f"{hop.link}, which is not the CNI's, has the route {route}", False
        )
    return None


def _is_a_rules_own_way(context: Context, peer: Node, route: Route, hop: Hop) -> bool:
    """Whether policy routing sends traffic for a peer's pods out of another interface than for the peer."""
    return route.table != MAIN_TABLE and not any(
        context.host.route(ip).leaves_by(hop.link) for ip in context.of_family(peer.addresses)
    )


def _through_other(
    context: Context,
    probe: PeerRoutesProbe,
    peer: Node,
    peers: tuple[Node, ...],
    to: str,
    route: Route,
    hop: Hop,
) -> Loss | None:
    """Judges a route that leads neither to the peer nor into its tunnel, and so needs a router to work."""
    lost = Loss(PEER_ROUTES_MISSING, f"for {to} the kernel finds {route}")
    exact = route.length >= parse_range(to).prefixlen
    other_node = any(hop.gateway in other.addresses for other in peers)
    if probe.router:
        return lost if context.is_pod_link(hop.link) or (exact and other_node) else None
    if not probe.direct or not hop.gateway:
        return lost
    if other_node:
        # A VPN mesh such as Kilo relays both the peer's pods and the peer itself through one node of the
        # peer's site, so a route through another node may be right.
        relayed = exact and if_recorded(lambda: hop.gateway in gateways_to(context, peer), False)
        return (
            Loss(PEERS_ON_OTHER_OVERLAY, f"the route to {to} is {route}", certain=False) if relayed else lost
        )
    its_gateways = gateways_to(context, peer)
    own = context.of_family(context.node.addresses)
    is_general = not route.length or any(ip_address(ip) in parse_range(route.prefix) for ip in own)
    if is_general:
        # flannel's vxlan and host-gw backends share one probe, so only the tunnel interface's presence shows
        # whether this node can tunnel. A tunnel name with a glob means that each peer gets its own tunnel.
        tunnel = context.expand(probe.tunnel.link) if probe.tunnel else ""
        can_tunnel = is_pattern(tunnel) or (tunnel and context.host.link(tunnel))
        if its_gateways and "" not in its_gateways and not can_tunnel:
            return Loss(
                PEERS_NOT_ON_LINK, f"{peer.name} is behind a gateway, so no direct route to {to} can be added"
            )
        return lost
    if hop.gateway in its_gateways:
        return None
    # The route's gateway is unknown, but may be a router for the pod network, or the peer's link-local
    # address. So the route is certainly wrong only if it is for just this peer's pods, and its gateway is not
    # link-local.
    by_link_local = ip_address(hop.gateway).is_link_local
    return replace(lost, certain=exact and not by_link_local)
