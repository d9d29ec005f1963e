"""Checks what the readiness endpoint of Calico's Felix does not cover: BGP, and VXLAN routing to peers."""

import re
from collections.abc import Iterator
from ipaddress import ip_address, ip_interface

from netready.host.facts import NOT_MOUNTED, TIMED_OUT, BgpSession, Unreadable
from netready.host.memory import Subject
from netready.model import Node, Reason, Result, passed, read_pod_log, skipped
from netready.probes import remedies
from netready.probes.context import Context
from netready.probes.daemons.sockets import DAEMON_UNREACHABLE, IfNeverSeen, by_history
from netready.probes.routing.peer_losses import (
    PEER_ENTRIES_WRONG,
    PEER_ROUTES_MISSING,
    Judged,
    Loss,
    by_majority,
    confirm,
    wrong_fdb_entry,
)
from netready.util.commands import on_node
from netready.util.text import listed

_BGP_PORT = 179
_BIRD_SOCKETS = {4: "/var/run/calico/bird.ctl", 6: "/var/run/calico/bird6.ctl"}
# These prefix lengths are those of the largest address block that Calico allows.
_SHORTEST_BLOCK = {4: 20, 6: 116}

BGP_SESSIONS_DOWN = Reason(
    "BGPSessionsDown",
    "No BGP session is established. It only warns if the node has a single session, because the other end "
    "may be at fault.",
    (
        "Look for a firewall on TCP port 179, at both ends.",
        on_node("ss -tan '( sport = :179 or dport = :179 )'"),
        read_pod_log("Then see whether {pod} is running, and read its log."),
    ),
)
NODE_ADDRESS_DIFFERS = Reason(
    "AdvertisedAddressDiffers",
    "Warning: Calico advertises an address that is not the Node's, and that no peer shares a subnet with.",
    "Set Calico's IP autodetection to kubernetes-internal-ip, or to the interface that holds {address:the "
    "Node's address}.",
)


def _annotated(context: Context, node: Node, name: str) -> str:
    """Returns the address in an annotation of Calico's without its prefix length, or "" if none."""
    text = node.annotations.get(f"projectcalico.org/IPv{context.family}{name}", "")
    try:
        return str(ip_interface(text).ip)
    except ValueError:
        return ""


def bgp(context: Context) -> Result:
    """Calico's BIRD answers, and has an established BGP session if it has any to keep."""
    endpoint = f"BIRD for IPv{context.family}"
    # Without calico-ipam, Calico may be installed only for network policy, and then runs no BGP daemon
    # (BIRD).
    if_never_seen: IfNeverSeen = "warn" if context.fact("config.ipam.type") == "calico-ipam" else "skip"
    try:
        bird = context.host.bird_status(_BIRD_SOCKETS[context.family], context.timeout, context.pace)
    except Unreadable as error:
        if error.reason != NOT_MOUNTED:
            raise
        return _bgp_by_the_kernel(context, endpoint, if_never_seen)
    if bird.error:
        silent = DAEMON_UNREACHABLE.failed(f"{endpoint} does not answer: {bird.error}")
        return by_history(context, endpoint, if_never_seen, silent, bird.error == TIMED_OUT)
    if not bird.sessions:
        return passed("BIRD answers, and has no BGP peer to connect to")
    if any(session.established for session in bird.sessions):
        return by_history(context, endpoint, if_never_seen, passed("a BGP session is established"))
    down = [session.name for session in bird.sessions if not _is_the_peers_fault(context, session)]
    if not down:
        return skipped("BIRD's only sessions are with peers that are down, or have just joined")
    message = f"no BGP session is established: {listed(down)}"
    if len(down) == 1:
        return BGP_SESSIONS_DOWN.warned(message, sessions=down)
    confirm(context, [peer.name for peer in context.counted_peers()])
    return BGP_SESSIONS_DOWN.failed(message, subject=down, sessions=down)


def _is_the_peers_fault(context: Context, session: BgpSession) -> bool:
    """Whether a BGP session is down through its peer's fault.

    BIRD names a session after its peer's address, as in Mesh_10_0_0_2.
    """
    uncounted = [peer for peer in context.host.peers() or () if peer not in context.counted_peers()]
    addresses = {
        address for peer in uncounted for address in (_annotated(context, peer, "Address"), *peer.addresses)
    }
    return session.refused or session.name.partition("_")[2] in {
        re.sub("[.:]", "_", address) for address in addresses
    }


def _bgp_by_the_kernel(context: Context, endpoint: str, if_never_seen: IfNeverSeen) -> Result:
    """Judges BGP without BIRD's socket. The kernel shows which sessions are up, but not which should be."""
    port = context.host.tcp_port(_BGP_PORT, context.family, context.pace)
    if port.connected:
        return by_history(context, endpoint, if_never_seen, passed("a BGP connection is established"))
    if not context.host.has_seen_working(Subject.ENDPOINT, endpoint):
        return skipped(
            f"no BGP connection has been seen, and {_BIRD_SOCKETS[context.family]} is not mounted",
            NOT_MOUNTED,
        )
    if not port.listening:
        return DAEMON_UNREACHABLE.failed(
            f"{endpoint} no longer listens on port {_BGP_PORT}", subject=[endpoint]
        )
    peers = [peer.name for peer in context.counted_peers() if _annotated(context, peer, "Address")]
    if not peers:
        return context.without_peers("there is no peer to have a session with")
    message = "no BGP connection is established any more"
    if len(peers) == 1:
        return BGP_SESSIONS_DOWN.warned(message)
    confirm(context, peers)
    return BGP_SESSIONS_DOWN.failed(message, subject=[])


def _tunnelled_peers(context: Context) -> Iterator[tuple[Node, str]]:
    for peer in context.counted_peers():
        if address := _annotated(context, peer, "VXLANTunnelAddr"):
            yield peer, address


def vxlan_entries(context: Context) -> Result:
    """Calico's VXLAN link has the neighbour and FDB entries for sampled peers.

    A peer's MAC is in no annotation, so the neighbour entry says which FDB entry to look for.
    """
    return by_majority(context, _judge_entries)


def _judge_entries(context: Context) -> Judged:
    judged: Judged = {}
    for peer, address in _tunnelled_peers(context):
        for hop in context.host.route(address).live_hops:
            link = context.host.link(hop.link)
            # With Calico's eBPF dataplane the VXLAN interface has no source address, and needs no neighbour
            # or FDB entries.
            if link and link.kind == "vxlan" and link.local and link.name.endswith(".calico"):
                judged[peer.name] = _entries_lost(context, peer, hop.gateway or address, link.name)
    return judged


def _entries_lost(context: Context, peer: Node, next_hop: str, link: str) -> Loss | None:
    entry = context.host.neighbour(next_hop, link)
    if entry is None or not entry.mac:
        return Loss(PEER_ENTRIES_WRONG, f"the neighbour entry for {next_hop} on {link} is missing")
    remote, wanted = context.host.fdb(entry.mac, link), _annotated(context, peer, "Address")
    cure = (remedies.pin_fdb(entry.mac, link, wanted),) if wanted else ()
    return wrong_fdb_entry(entry.mac, link, remote, wanted, cure)


def block_routes(context: Context) -> Result:
    """The Calico address blocks of sampled peers are routed.

    A peer's tunnel address lies in an address block but has a host route, so the probe looks up the address
    next to it. Calico can be set to route single addresses only, so a missing route fails only on a node
    where routes to blocks have been seen.
    """
    return by_majority(context, _judge_blocks)


def _judge_blocks(context: Context) -> Judged:
    blocks = f"IPv{context.family} routes to Calico's blocks"
    judged: Judged = {}
    for peer, text in _tunnelled_peers(context):
        address = ip_address(text)
        route = context.host.route(str(type(address)(int(address) ^ 1)))
        if route.kind in ("blackhole", "local") or route.length >= _SHORTEST_BLOCK[context.family]:
            judged[peer.name] = None
            if route.kind == "unicast" and route.length < address.max_prefixlen:
                context.host.remember(Subject.PEER_ROUTES, blocks)
        else:
            certain = context.host.has_seen_working(Subject.PEER_ROUTES, blocks)
            judged[peer.name] = Loss(
                PEER_ROUTES_MISSING, f"for the block of {text} the kernel finds {route}", certain
            )
    return judged


def advertised_address(context: Context) -> Result:
    """Warns if Calico advertises another address than the Node's."""
    node = context.node
    own = _annotated(context, node, "Address")
    addresses = context.of_family(node.addresses)
    if not own or not addresses or own in node.addresses:
        return passed("Calico advertises no address that differs from the Node's")
    subnet = ip_interface(node.annotations[f"projectcalico.org/IPv{context.family}Address"]).network
    theirs = list(filter(None, (_annotated(context, peer, "Address") for peer in context.counted_peers())))
    if not theirs or any(ip_address(address) in subnet for address in theirs):
        return passed(f"Calico uses a second network, {subnet}")
    message = f"Calico advertises {own}, but the Node's address is {addresses[0]}"
    return NODE_ADDRESS_DIFFERS.about(address=addresses[0]).warned(message, advertised=own, peers=theirs)


BUILTINS = {
    "calico-bgp": bgp,
    "calico-vxlan-entries": vxlan_entries,
    "calico-block-routes": block_routes,
    "calico-address": advertised_address,
}
