"""Would a packet for a peer's pod be sent to that peer?"""

import contextlib
from collections import Counter
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta

from netready.cni.hostlocal import IPNetwork
from netready.host.facts import MAIN_TABLE, Hop, Pace, Pending, Route
from netready.host.memory import Subject
from netready.model import Node, Reason, Result, family_of, passed, skipped
from netready.probes import cures
from netready.probes.context import Context, Done, address_in, if_recorded
from netready.probes.kind import Kind
from netready.probes.pods import pod_source
from netready.probes.routes import ELSEWHERE, for_dead_link
from netready.profiles import flaws
from netready.profiles.template import MissingFact
from netready.profiles.values import Section, Text, is_pattern
from netready.util.addresses import parse_address, parse_range
from netready.util.commands import filled, joined, quoted
from netready.util.text import listed

# Peers are read again at once, then ever more seldom, so that a fleet-wide fault stays cheap.
_REREAD = Pace(2, 120, 20)
# Enough to get past the few routes that DHCP and the link's own addresses bring.
_ROUTES_TO_SEE = 16
# A smaller sample than this holds every peer.
_FULL_SAMPLE = 8
_MOST_BY_HAND = 4
_TUNNEL_KINDS = {
    *("wireguard", "tun", "vxlan", "geneve", "xfrm", "vti", "vti6"),
    *("ipip", "sit", "ip6tnl", "gre", "gretap", "ip6gre"),
}
# By family. A VPN that takes a range this wide, such as 10.0.0.0/8, is not there for the pods.
_WIDEST_OVERLAY = {4: 9, 6: 17}
_SEE_PEERS = "Most peers are routed, so look at {peers} first: is the node up, and its CNI running?"

PEER_ROUTES_MISSING = Reason(
    "PeerRoutesMissing",
    "Packets for most sampled peers' pods are not sent to those peers. A warning for fewer. Peers do not "
    "count while they are virtual, down or leaving, or for two minutes after they join. Routes that come by "
    "BGP only warn until the agent has seen some. So before you move to default-only peering, put "
    "calico/ipip-routes or kube-router/peer-routes in probes.warnOnly.",
    "See that those peers are up and their CNI is running. If so, restart the CNI's pod on this node, which "
    "puts the routes back. If they go again, look for a network manager or a VPN that removes them.",
)
PEERS_ON_OTHER_OVERLAY = Reason(
    "PeersOnOtherOverlay",
    "Warning: another tunnel, or another node, carries the traffic for some peers' pods.",
    "Nothing, if a mesh or a VPN such as Kilo is meant to carry it. Otherwise remove that route.",
)
TUNNEL_MISMATCH = Reason(
    "TunnelMismatch",
    "Most sampled peers publish another backend or VNI than this node uses. A warning for fewer.",
    "Give all nodes the same CNI settings. If they have changed, restart the CNI's pod on this node.",
)
PEER_ENTRIES_WRONG = Reason(
    "PeerEntriesWrong",
    "The neighbour or FDB entry for most sampled peers is missing or stale. A warning for fewer.",
    "Restart the CNI's pod on this node, which writes the neighbour and FDB entries again.",
)
PEER_ADDRESS_SHARED = Reason(
    "PeerAddressShared",
    "Peers advertise an address that this node holds too.",
    "Tell the CNI which interface to use, so that no node advertises {address:an address that another "
    "holds}.",
)
PEERS_NOT_ON_LINK = Reason(
    "PeersNotOnLink",
    "Routing is direct, but peers are behind a gateway.",
    "Direct routing needs all nodes on one subnet: use a tunnel between subnets.",
)
PEERS_UNAVAILABLE = Reason(
    "PeersUnavailable", "The agent has not read the other Nodes.", "See whether the agent may list Nodes."
)
PEERS_UNCONFIRMED = Reason(
    "PeersUnconfirmed",
    "Peers look lost, and the API server cannot say whether they still exist.",
    "Restore the node's way to the API server.",
)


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


@dataclass(frozen=True)
class Loss:
    """Why packets for one peer's pods would not get there."""

    reason: Reason
    detail: str
    # False for a route that we cannot vouch for, but that may work.
    certain: bool = True
    # Bare commands that put back what the CNI would have set up for this peer.
    cure: tuple[str, ...] = ()


def routes_of_any_kind(context: Context) -> Result:
    """With the bridge or ptp plugin: sampled peers' pod ranges are routed to those peers, or to a router."""
    if context.main and not context.cni.routed_by_reference_plugin:
        return skipped(f"how {context.main.plugin.type} reaches peers is not known")
    cidrs = [parse_range(cidr) for cidr in context.of_family(context.node.pod_cidrs)]
    ranges = context.cni.ranges(context.family)
    if not any(
        one.subnet.overlaps(cidr) and one.subnet.prefixlen >= cidr.prefixlen
        for one in ranges
        for cidr in cidrs
    ):
        return skipped("pod addresses do not come from the node's pod CIDR")
    return peer_routes(context, PeerRoutesProbe(router=True))


def confirm(context: Context, names: list[str]) -> None:
    """Reads the peers from the API server again, as those whose routes are gone may have been deleted."""
    reply = context.host.reread_peers(tuple(sorted(names)), _REREAD)
    if not reply.ok:
        message = f"cannot ask the API server whether {listed(sorted(names))} still exist"
        raise Done(PEERS_UNCONFIRMED.unknown(message, peers=sorted(names)))


def peer_routes(context: Context, probe: PeerRoutesProbe) -> Result:
    peers = context.host.peers() if context.node else None
    if peers is None:
        return PEERS_UNAVAILABLE.unknown("the other Nodes have not been read from the API server")
    if probe.to == "any":
        return _any_route(context, probe)
    judged = _judge_each(context, probe, peers)
    if probe.optional or probe.on_link_only:
        judged = _excused(context, probe, judged, peers)
    return by_majority(context, judged)


def by_majority(context: Context, judged: dict[str, Loss | None]) -> Result:
    """Fails if most of the judged peers are certainly lost, and warns for fewer."""
    lost = {name: loss for name, loss in judged.items() if loss}
    if not judged:
        return context.without_peers("there is no peer to reach yet", sampled=[])
    if not lost:
        return passed("sampled peers are routed", sampled=list(judged))
    certain = [name for name, loss in lost.items() if loss.certain]
    failing = len(certain) * 2 > len(judged)
    try:
        confirm(context, list(lost))
    except (Done, Pending):
        # Warn without waiting for the API server, or the probe's earlier failure would go on counting.
        if failing:
            raise
    return _report(context, lost, list(judged), failing)


def _report(context: Context, lost: dict[str, Loss], sampled: list[str], failing: bool) -> Result:
    named = {name: loss for name, loss in lost.items() if loss.certain} or lost
    code = Counter(loss.reason.code for loss in named.values()).most_common(1)[0][0]
    first = next(loss for loss in named.values() if loss.reason.code == code)
    reason = first.reason
    state = "cannot be reached" if first.certain else "may not be reachable"
    message = f"pods on {listed(named)} {state}: {first.detail}"
    if reason == PEER_ROUTES_MISSING and len(lost) * 2 < len(sampled):
        reason = reason.with_remedy(
            _SEE_PEERS.format(peers=listed(map(quoted, lost))), cures.show_nodes(list(lost))
        )
    reason = reason.then(_by_hand(context, list(lost.values())))
    evidence = {"lost": {name: loss.detail for name, loss in lost.items()}, "sampled": sampled}
    return (reason.failed if failing else reason.warned)(message, **evidence)


def _by_hand(context: Context, losses: list[Loss]) -> str:
    """Only where the sample holds every peer. To mend the sample alone would just hide the fault."""
    sees_all = context.host.saw_all_peers() and len(context.host.peers() or ()) < _FULL_SAMPLE
    if not sees_all or len(losses) > _MOST_BY_HAND or not all(loss.cure and loss.certain for loss in losses):
        return ""
    commands = [command for loss in losses for command in loss.cure]
    return joined("If the peers are well, you can also put back what is lost.", cures.all_of(commands))


def _judge_each(context: Context, probe: PeerRoutesProbe, peers: tuple[Node, ...]) -> dict[str, Loss | None]:
    """By the name of each peer that can be judged. None for one that is routed."""
    judged = {}
    counted = context.counted_peers()
    for peer in context.serving_peers():
        try:
            if not context.expand(probe.needs or "yes", peer):
                continue
            loss = _other_backend(context, probe, peer) or _judge(context, probe, peer, peers)
        except (MissingFact, ValueError):
            continue  # it does not yet publish what its CNI needs, or publishes nonsense
        if not loss:
            context.remember_routed(peer)
        if not loss or (peer in counted and not _has_died(context, peer, loss)):
            judged[peer.name] = loss
    return judged


def _has_died(context: Context, peer: Node, loss: Loss) -> bool:
    """BGP withdraws a dead peer's routes sooner than its Node stops saying Ready."""
    return loss.reason.code == PEER_ROUTES_MISSING.code and context.is_silent(peer)


def leads_straight_to(context: Context, route: Route, peer: Node, via: str | None) -> bool:
    addresses = {*peer.addresses, context.expand(via or "", peer).partition("/")[0]} - {""}
    return any(hop.gateway in addresses for hop in route.live_hops)


def _other_backend(context: Context, probe: PeerRoutesProbe, peer: Node) -> Loss | None:
    if not probe.backend:
        return None
    own, theirs = context.expand(probe.backend.own), context.expand(probe.backend.peer, peer)
    if own == theirs:
        return None
    # A direct route that is left from before the change goes on working.
    route = context.host.route(address_in(context.expand(probe.to, peer)), *pod_source(context))
    if leads_straight_to(context, route, peer, probe.via):
        return None
    return Loss(TUNNEL_MISMATCH, f"{peer.name} uses the backend {theirs}, and this node {own}")


def _gateways_to(context: Context, peer: Node) -> set[str]:
    """It holds the empty string if the peer is on one of the node's links."""
    routes = [context.host.route(ip) for ip in context.of_family(peer.addresses)]
    return {hop.gateway for route in routes for hop in route.live_hops}


def _is_remote(context: Context, peer: Node) -> bool:
    return "" not in _gateways_to(context, peer)


def _excused(
    context: Context, probe: PeerRoutesProbe, judged: dict[str, Loss | None], peers: tuple[Node, ...]
) -> dict[str, Loss | None]:
    """Takes out, or makes uncertain, the losses that a healthy set-up of this CNI could show too."""
    remote = {peer.name for peer in peers if peer.name in judged and _is_remote(context, peer)}
    if probe.on_link_only:
        judged = {name: loss for name, loss in judged.items() if not (loss and name in remote)}
    if not probe.optional:
        return judged

    # A CNI may add routes for peers on the node's own subnet, and none for the rest. Remember each apart.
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
        return passed("there is no peer on the node's own links")
    general = {"", *(hop.gateway for hop in host.route(ELSEWHERE[context.family]).hops)}
    for link in sorted(links):
        for route in host.routes_out(link, context.family, _ROUTES_TO_SEE):
            if any(hop.gateway not in general for hop in route.hops):
                return passed(f"routes on {link} lead to neighbours", route=str(route))
    message = f"no route on {listed(sorted(links))} leads to another node, so its pods may not be reachable"
    remedy = "See to the CNI's routing sessions, at both ends. If routers carry pod traffic, all is well."
    return PEER_ROUTES_MISSING.with_remedy(remedy).warned(message, links=sorted(links))


def _judge(context: Context, probe: PeerRoutesProbe, peer: Node, peers: tuple[Node, ...]) -> Loss | None:
    to = context.expand(probe.to, peer)
    advertised = [context.expand(probe.via, peer).partition("/")[0]] if probe.via else []
    addresses = {parse_address(text) for text in (*advertised, *peer.addresses)}
    route = context.host.route(address_in(to), *pod_source(context))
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
        elif probe.direct and hop.gateway and parse_address(hop.gateway) in addresses:
            losses.append(None)
        else:
            losses.append(
                _through_overlay(context, probe, to, route, hop)
                or _through_other(context, probe, peer, peers, to, route, hop)
            )
    if not losses:
        losses = [Loss(_for_leftover(route), f"for {to} the kernel finds {route}")]
    # With several hops, one that is right carries some of the traffic; the rest may be routers.
    loss = None if None in losses else losses[0]
    if loss and loss.certain and loss.reason == PEER_ROUTES_MISSING:
        return if_recorded(lambda: _with_cure(context, probe, peer, to, route, loss), loss)
    return loss


def _for_leftover(route: Route) -> Reason:
    reason = for_dead_link(PEER_ROUTES_MISSING, route)
    # A route through a gateway is the CNI's or the default one, and is needed once the link is back.
    is_leftover = reason != PEER_ROUTES_MISSING and route.length and not route.hops[0].gateway
    return reason.then(cures.delete_route(route)) if is_leftover else reason


def _with_cure(
    context: Context, probe: PeerRoutesProbe, peer: Node, to: str, route: Route, loss: Loss
) -> Loss:
    if route.kind == "unicast" and route.table != MAIN_TABLE:
        words = (
            f"A policy rule sends pod traffic to table {route.table}. Remove it, or put main's routes first."
        )
        return replace(loss, reason=loss.reason.with_remedy(words, cures.prefer_main(context, route.table)))
    network = parse_range(to)
    # A narrower route would still win. Behind a router, the CNI's own route is not known.
    if route.length > network.prefixlen or probe.router or probe.to != PeerRoutesProbe().to:
        return loss
    return replace(loss, cure=_as_the_cni_routes(context, probe, peer, network))


def _as_the_cni_routes(
    context: Context, probe: PeerRoutesProbe, peer: Node, network: IPNetwork
) -> tuple[str, ...]:
    """Empty unless the profile leaves only one way in which the CNI can route that peer."""
    tunnel = probe.tunnel
    address = context.expand(probe.via or "${peer.ip:-}", peer).partition("/")[0]
    if not address or (tunnel and not (tunnel.mac and tunnel.link.startswith("flannel"))):
        return ()
    if tunnel and (mac := _if_published(context, tunnel.mac, peer).lower()):
        # flannel's VXLAN gives each node the first address of its range.
        link, gateway = context.expand(tunnel.link), str(network[0])
        route = filled("ip route replace {} via {} dev {} onlink", network, gateway, link)
        return cures.pin_neighbour(gateway, mac, link), cures.pin_fdb(mac, link, address), route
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
        if hop.gateway and (hop.gateway in peer.addresses or parse_address(hop.gateway) in parse_range(to)):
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
    its_own = hop.gateway in peer.addresses or parse_address(hop.gateway) in parse_range(to)
    if entry and entry.mac != mac and not its_own:
        # Kilo sends another site's pods to the tunnel address of the node that leads there.
        return Loss(PEERS_ON_OTHER_OVERLAY, f"the route to {to} leads to another node, {hop.gateway}", False)
    cure: tuple[str, ...] = ()
    if its_own and (far_end := _if_published(context, tunnel.remote, peer)):
        cure = cures.pin_neighbour(hop.gateway, mac, hop.link), cures.pin_fdb(mac, hop.link, far_end)
    if entry is None or entry.mac != mac:
        holds = f"holds {entry.mac}, not {mac}" if entry else "is missing"
        return Loss(
            PEER_ENTRIES_WRONG, f"the neighbour entry for {hop.gateway} on {hop.link} {holds}", cure=cure
        )
    remote, wanted = context.host.fdb(mac, hop.link), context.expand(tunnel.remote or "", peer)
    if not remote or (wanted and parse_address(remote) != parse_address(wanted)):
        leads = f"leads to {remote}, not {wanted}" if remote else "is missing"
        return Loss(PEER_ENTRIES_WRONG, f"the FDB entry for {mac} on {hop.link} {leads}", cure=cure)
    outer = context.host.route(remote)
    if not outer.usable or outer.leaves_by(hop.link):
        words = filled("Restore the node's own route to {}, in the host's network configuration.", remote)
        return Loss(
            PEER_ROUTES_MISSING.with_remedy(words),
            f"for the tunnel's far end, {remote}, the kernel finds {outer}",
        )
    return None


def _through_overlay(
    context: Context, probe: PeerRoutesProbe, to: str, route: Route, hop: Hop
) -> Loss | None:
    """A tunnel that is not the CNI's has a route for the pods. Only packets can show where it leads."""
    if probe.router or context.is_pod_link(hop.link) or route.length < _WIDEST_OVERLAY[family_of(to)]:
        return None
    link = if_recorded(lambda: context.host.link(hop.link), None)
    if link and link.kind in _TUNNEL_KINDS:
        return Loss(
            PEERS_ON_OTHER_OVERLAY, f"{hop.link}, which is not the CNI's, has the route {route}", False
        )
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
    lost = Loss(PEER_ROUTES_MISSING, f"for {to} the kernel finds {route}")
    exact = route.length >= parse_range(to).prefixlen
    other_node = any(hop.gateway in other.addresses for other in peers)
    if probe.router:
        return lost if context.is_pod_link(hop.link) or (exact and other_node) else None
    if not probe.direct or not hop.gateway:
        return lost
    if other_node:
        # A mesh sends both the peer's pods and the peer itself through the node that leads to its site.
        relayed = exact and if_recorded(lambda: hop.gateway in _gateways_to(context, peer), False)
        return (
            Loss(PEERS_ON_OTHER_OVERLAY, f"the route to {to} is {route}", certain=False) if relayed else lost
        )
    its_gateways = _gateways_to(context, peer)
    own = context.of_family(context.node.addresses)
    is_general = not route.length or any(parse_address(ip) in parse_range(route.prefix) for ip in own)
    if is_general:
        # One probe serves flannel's backends, with a tunnel or without. A pattern names one for each peer.
        tunnel = context.expand(probe.tunnel.link) if probe.tunnel else ""
        can_tunnel = is_pattern(tunnel) or (tunnel and context.host.link(tunnel))
        if its_gateways and "" not in its_gateways and not can_tunnel:
            return Loss(
                PEERS_NOT_ON_LINK, f"{peer.name} is behind a gateway, so no direct route to {to} can be added"
            )
        return lost
    if hop.gateway in its_gateways:
        return None
    # A router's own route for the pod network, or a neighbour known by its link-local address.
    by_link_local = parse_address(hop.gateway).is_link_local
    return Loss(lost.reason, lost.detail, certain=exact and not by_link_local)


KINDS = [Kind("peer_routes", PeerRoutesProbe, peer_routes, per_peer=True, flaw=PeerRoutesProbe.flaw)]


BUILTINS = {"peer-routes": routes_of_any_kind}
