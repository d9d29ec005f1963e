"""Decides whether the node fails when it has no working route to the pods of some other nodes (its peers)."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import ip_address

from netready.host.facts import Pace, Pending
from netready.model import SAMPLE_SIZE, Node, Reason, Result, passed, restart_pod, with_peers
from netready.names import Condition
from netready.probes import remedies
from netready.probes.context import Context, Done, if_recorded
from netready.util.commands import joined, quoted
from netready.util.text import listed

# While a peer's route is missing, its Node is read again at growing intervals of up to two minutes, so that a
# fault on every node does not flood the API server.
_REREAD_PACE = Pace(2, 120, 20)
_MOST_BY_HAND = 4
_SEE_PEERS = "Most peers are routed, so look at {peers} first: is the node up, and its CNI running?"

PEER_ROUTES_MISSING = Reason(
    "PeerRoutesMissing",
    "The node has no correct route to the pods of most of its peers. It only warns if fewer are affected, "
    "or only those of one other zone. Peers that are virtual, down, leaving or less than two minutes old do "
    "not count. Missing BGP routes only warn until the agent has seen some. So before you change BGP to "
    "send only a default route, add calico/ipip-routes or kube-router/peer-routes to probes.warnOnly.",
    (
        "See that those peers are up and their CNI is running.",
        restart_pod("If so, restart {pod}, which puts the routes back."),
        "If they go again, look for a network manager or a VPN that removes them.",
    ),
)
PEERS_ON_OTHER_OVERLAY = Reason(
    "PeersOnOtherOverlay",
    "Warning: another tunnel, or another node, carries the traffic for some peers' pods.",
    "Nothing, if a mesh or a VPN such as Kilo is meant to carry it. Otherwise remove that route.",
)
TUNNEL_MISMATCH = Reason(
    "TunnelMismatch",
    "Most peers use a different tunnel backend or VNI than this node. It only warns if fewer do.",
    restart_pod("Give all nodes the same CNI settings. If they have changed, restart {pod}."),
)
PEER_ENTRIES_WRONG = Reason(
    "PeerEntriesWrong",
    "The tunnel's neighbour or FDB entries for most peers are missing or out of date. It only warns if "
    "fewer peers are affected.",
    restart_pod("Restart {pod}, which writes the neighbour and FDB entries again."),
)
PEER_ADDRESS_SHARED = Reason(
    "PeerAddressShared",
    "Other nodes advertise an IP address that this node has too, so traffic for their pods does not leave "
    "this node.",
    "Tell the CNI which interface to use, so that no node advertises {address:an address that another "
    "holds}.",
)
PEERS_NOT_ON_LINK = Reason(
    "PeersNotOnLink",
    "The CNI routes directly between nodes, which needs one subnet, but the peers are behind a gateway.",
    "Direct routing needs all nodes on one subnet: use a tunnel between subnets.",
)
PEERS_UNAVAILABLE = Reason(
    "PeersUnavailable", "The agent has not read the other Nodes.", "See whether the agent may list Nodes."
)
PEERS_UNCONFIRMED = Reason(
    "PeersUnconfirmed",
    "The routes to peers seem to be lost, but the agent cannot ask the API server whether those nodes still "
    "exist.",
    "Restore the node's way to the API server.",
)


@dataclass(frozen=True)
class Loss:
    """Why packets for one peer's pods would not get there."""

    reason: Reason
    detail: str
    # `certain` is false for a route that looks wrong but may work. The probe then only warns.
    certain: bool = True
    # `cure` has the shell commands that restore the route and tunnel entries that the CNI sets up for this
    # peer.
    cure: tuple[str, ...] = ()


# Judged maps a peer's name to what is wrong with the route to its pods, or to None if nothing is.
Judged = dict[str, Loss | None]
Judge = Callable[[Context], Judged]


@dataclass(frozen=True)
class _WithOtherPeers(Context):
    """A context that gives a probe the listed peers in place of the usual sample."""

    peers: tuple[Node, ...] = ()

    def serving_peers(self) -> list[Node]:
        return [peer for peer in self.peers if peer.serves_pods]


class _WithEveryPeer(Context):
    """A context that includes new and NotReady peers, since a manual repair must restore their routes too."""

    def serving_peers(self) -> list[Node]:
        return list(self.host.peers() or ())

    def counted_peers(self) -> list[Node]:
        return self.serving_peers()

    def is_silent(self, peer: Node) -> bool:
        return False


def wrong_fdb_entry(
    mac: str, link: str, remote: str | None, wanted: str, cure: tuple[str, ...]
) -> Loss | None:
    """Checks that a VXLAN FDB entry leads to the peer's address. Any will do if the peer publishes none."""
    if remote and (not wanted or ip_address(remote) == ip_address(wanted)):
        return None
    leads = f"leads to {remote}, not {wanted}" if remote else "is missing"
    return Loss(PEER_ENTRIES_WRONG, f"the FDB entry for {mac} on {link} {leads}", cure=cure)


def confirm(context: Context, names: list[str]) -> None:
    """Reads the peers from the API server again, since a peer whose route is gone may have been deleted."""
    reply = context.host.reread_peers(tuple(sorted(names)), _REREAD_PACE)
    if not reply.ok:
        message = f"cannot ask the API server whether {listed(sorted(names))} still exist"
        raise Done(PEERS_UNCONFIRMED.unknown(message, peers=sorted(names)))


def by_majority(context: Context, judge: Judge) -> Result:
    """Fails if the routes to most peers' pods are certainly wrong, and warns if fewer are.

    When a route is wrong, or the probe has failed before, spare peers from outside the usual sample are
    checked too. So a sample that happens to be full of dead nodes does not fail this node, and repairing only
    the routes that a message named does not make it pass.
    """
    judged, is_cured_in_part = judge(context), False
    spares = context.host.spare_peers()
    if spares and (not judged or any(judged.values()) or _has_failed(context)):
        further = judge(_WithOtherPeers(**vars(context), peers=spares))
        # A probe that has failed goes on failing while most spare peers are unrouted. One spare peer is not
        # enough for that, as it may be a node that nobody can route to.
        is_cured_in_part = _has_failed(context) and len(further) > 1 and _most_are_lost(further)
        judged |= further
    if not judged:
        return context.without_peers("there is no peer to reach yet", sampled=[])
    failing = (is_cured_in_part or _most_are_lost(judged)) and not _is_a_zones_fault(context, judged, spares)
    lost = {name: loss for name, loss in judged.items() if loss}
    if not lost:
        return passed("the node has a route to the pods of each peer that was checked", sampled=list(judged))
    try:
        confirm(context, list(lost))
    except (Done, Pending):
        # A failure must wait until the API server confirms that the unrouted peers still exist. A warning is
        # returned at once, or else the probe's earlier failure would go on counting.
        if failing:
            raise
    return _report(lost, list(judged), failing, if_recorded(lambda: _by_hand(context, judge), ""))


def _most_are_lost(judged: Judged) -> bool:
    return sum(bool(loss and loss.certain) for loss in judged.values()) * 2 > len(judged)


def _has_failed(context: Context) -> bool:
    """Whether RoutesReady is already False for peer routes. The Node keeps that across agent restarts."""
    published = context.host.published(Condition.ROUTES)
    reasons = (PEER_ROUTES_MISSING.code, PEER_ENTRIES_WRONG.code)
    return bool(published and published.status == "False" and published.reason in reasons)


def _is_a_zones_fault(context: Context, judged: Judged, spares: tuple[Node, ...]) -> bool:
    """Whether all unrouted peers are in one other zone, which points to that zone's outage, not this node."""
    if not spares:
        return False
    zones = {peer.name: peer.zone for peer in (*(context.host.peers() or ()), *spares)}
    lost = {zones.get(name, "") for name, loss in judged.items() if loss}
    routed = {zones.get(name, "") for name, loss in judged.items() if not loss}
    return len(lost) == 1 and bool(routed - lost) and lost.isdisjoint(("", context.node.zone))


def _report(lost: dict[str, Loss], sampled: list[str], failing: bool, by_hand: str) -> Result:
    named = {name: loss for name, loss in lost.items() if loss.certain} or lost
    code = Counter(loss.reason.code for loss in named.values()).most_common(1)[0][0]
    first = next(loss for loss in named.values() if loss.reason.code == code)
    reason = first.reason
    state = "cannot be reached" if first.certain else "may not be reachable"
    message = f"pods on {listed(named)} {state}: {first.detail}"
    if reason == PEER_ROUTES_MISSING and not failing and len(lost) * 2 < len(sampled):
        reason = reason.with_remedy(
            _SEE_PEERS.format(peers=listed(map(quoted, lost))), remedies.show_nodes(list(lost))
        )
    reason = reason.then(by_hand)
    details = {name: loss.detail for name, loss in lost.items()}
    grade = reason.failed if failing else reason.warned
    result = grade(message, subject=[first.detail, *sorted(lost)], lost=details, sampled=sampled)
    return with_peers(result, judged=sampled, lost=lost)


def _by_hand(context: Context, judge: Judge) -> str:
    """Returns a remedy with commands that restore the missing routes to peers' pods, or "".

    It is offered only in a cluster so small that every node is sampled. In a larger one, repairing just the
    sampled routes would hide the fault.
    """
    if not context.host.saw_all_peers() or len(context.host.peers() or ()) >= SAMPLE_SIZE:
        return ""
    losses = list(filter(None, judge(_WithEveryPeer(**vars(context))).values()))
    if not 0 < len(losses) <= _MOST_BY_HAND or not all(loss.cure and loss.certain for loss in losses):
        return ""
    commands = [command for loss in losses for command in loss.cure]
    return joined("If the peers are well, you can also put back what is lost.", remedies.all_of(commands))
