"""Judges what the canary finds of its peers, and puts the blame on the right node.

A loss alone cannot say which end is broken. So this node fails only when it reaches nobody, and most of the
peers that it has lost are witnesses against it. There are two kinds:

- A peer whose hops, like this node's, put the fault between this node and its pods. One such peer is enough.
- A peer that reaches other nodes. It takes two such peers, and the loss must not affect only netready's port.
"""

import contextlib
from dataclasses import dataclass
from functools import partial

from netready.host.facts import Link, Pace, Pending, Unreadable
from netready.model import Family, Grade, Json, Reason, Result, family_of, passed, skipped, with_peers
from netready.names import CANARY_SELECTOR, Condition
from netready.probes import remedies
from netready.probes.context import Context, Done
from netready.probes.routing.peer_losses import PEERS_UNCONFIRMED
from netready.proof.reports import CanaryStatus, CanaryView, Reach, parse_canary_status, path_name
from netready.util.commands import quoted, with_kubectl
from netready.util.text import listed

_REREAD = Pace(1, 60, 20)
_FEWEST_WITNESSES = 2
_TUNNELS = ("vxlan", "geneve", "wireguard", "ipip")
# Cilium and Open vSwitch route to a link of their own, so their tunnel is not in the route and is found by
# its name.
_SWITCHES, _HIDDEN_TUNNELS = (
    ("veth", "openvswitch"),
    ("cilium_vxlan", "cilium_geneve", "genev_sys_", "vxlan_sys_"),
)

NO_PATH = Reason(
    "NoPath",
    "The canary reaches no peer, and the fault is on this node. A warning where the blame is unclear.",
    "Look for a firewall on the tunnel's port or on the forward hook, a missing cloud route, or source "
    "checks in the fabric.",
)
LARGE_PACKETS_LOST = Reason(
    "LargePacketsLost",
    "Small packets from the canary reach its peers, and full-size ones do not.",
    "Lower the CNI's MTU, or find the small MTU on the path.",
)
CANARY_PORT_CLOSED = Reason(
    "CanaryPortClosed",
    "A peer's pod can be reached, but its canary does not answer. Only a warning.",
    "Let the canaries' UDP port through, and see whether that peer's canary is running.",
)
CANARY_SILENT = Reason(
    "CanarySilent",
    "The canary has gone quiet on a node that it had found broken.",
    "See whether the canary's pod on this node is running.",
)


def peers_reached(context: Context, family: Family) -> Result:
    view = reporting(context)
    peers = [peer for peer in view.observed.peers if family_of(peer.target.address) == family]
    answering = [peer for peer in peers if peer.small == "ok"]
    if not peers:
        # A new canary has no targets until the agent has answered its first report.
        if any(peer.ready and peer.canary for peer in context.host.peers() or ()) and not view.observed.peers:
            return undecided(context, view, "the canary has not tried its peers yet")
        return context.without_peers("the canary has an address, and no peer to reach yet")
    results = [_path(context, view, family, peers, large=False)]
    if answering:
        results.append(_path(context, view, family, answering, large=True))
    order = (Grade.FAIL, Grade.UNKNOWN, Grade.SKIPPED, Grade.WARN, Grade.PASS)
    return min(results, key=lambda result: order.index(result.grade))


def _path(context: Context, view: CanaryView, family: Family, peers: list[Reach], large: bool) -> Result:
    states = {peer.target.name: peer.large if large else peer.small for peer in peers}
    lost, reached = (
        sorted(name for name, state in states.items() if state == wanted) for wanted in ("lost", "ok")
    )
    if not reached and len(lost) < len(states):
        return undecided(context, view, "the canary is still trying its peers")
    if not lost:
        return passed("packets from a pod reach the sampled peers' canaries", sampled=sorted(states))
    loss = _Loss(context, view, family, large, [peer for peer in peers if peer.target.name in lost], reached)
    return loss.conviction() or loss.warning()


@dataclass(frozen=True)
class _Loss:
    context: Context
    view: CanaryView
    family: Family
    large: bool
    peers: list[Reach]
    reached: list[str]

    @property
    def path(self) -> str:
        return path_name(self.family, self.large)

    @property
    def lost(self) -> list[str]:
        return sorted(peer.target.name for peer in self.peers)

    @property
    def _reason(self) -> Reason:
        tunnel = _tunnel_in_words(self.context, self._first_peer, self.large)
        return (LARGE_PACKETS_LOST if self.large else NO_PATH).then(tunnel)

    @property
    def _first_peer(self) -> Reach:
        return min(self.peers, key=lambda peer: peer.target.name)

    @property
    def _subject(self) -> str:
        return "full-size packets from a pod" if self.large else "packets from a pod"

    def conviction(self) -> Result | None:
        alone, here = self._alone(), self._lost_here()
        # Reading the peers again also finds the addresses of replaced canaries. New grounds for a failure
        # change the key, and so force a new read: a failure must never rest on what the peers said earlier.
        grounds = self.path + " alone" * alone + " here" * bool(here)
        reread = partial(self.context.host.reread_peers, (grounds, *self.lost), _REREAD)
        if not alone or (len(self.peers) < _FEWEST_WITNESSES and not here):
            # Warn without waiting for the API server, or the probe's earlier failure would go on counting.
            with contextlib.suppress(Pending):
                reread()
            return None
        if not reread().ok:
            message = f"cannot ask the API server how {listed(self.lost)} fare"
            return PEERS_UNCONFIRMED.unknown(message, peers=self.lost)
        reports, own_name = self._peer_reports(), self.context.node.name
        witnesses = [
            name for name in here if name in reports and own_name in reports[name].blames.get(self.path, ())
        ]
        if len(witnesses) * 2 > len(self.peers):
            return self._failure("and both ends find the fault on this node", witnesses)
        witnesses = [name for name, status in reports.items() if self._reaches_others(status)]
        enough = len(witnesses) >= _FEWEST_WITNESSES and len(witnesses) * 2 > len(self.peers)
        if enough and (here or self._on_any_port([reports[name] for name in witnesses])):
            return self._failure("though they reach each other", witnesses)
        return None

    def _alone(self) -> bool:
        observed = self.view.observed
        # Where every node tests every other, the peers report whether they reach this node. Their reports
        # show a loss sooner than the canary's record of incoming packets does.
        peers_say = self.view.sees_everyone and observed.knocks is not None
        return not self.reached and (peers_say or self.path not in observed.heard)

    def _lost_here(self) -> list[str]:
        """Returns the peers whose hops put the fault between this node and its pods."""
        if not self.large and self.family in self.view.observed.leaves_node:
            return []
        return [
            peer.target.name for peer in self.peers if peer.legs and peer.legs.blame_this_node(self.large)
        ]

    def _peer_reports(self) -> dict[str, CanaryStatus]:
        addresses = {peer.target.name: peer.target.address for peer in self.peers}
        return {
            peer.name: status
            for peer in self.context.host.peers() or ()
            if peer.ready
            and (status := parse_canary_status(peer.canary))
            and addresses.get(peer.name) in status.addresses
        }

    def _reaches_others(self, status: CanaryStatus) -> bool:
        # A dead peer's annotation stays on its Node. An annotation that lists this node as lost must have
        # been written after the fault began.
        is_news = not self.view.sees_everyone or self.context.node.name in status.lost.get(self.path, ())
        return is_news and self.path in status.reaches

    def _on_any_port(self, witnesses: list[CanaryStatus]) -> bool:
        """Whether TCP probes are lost too, in a cluster where they are known to get through."""
        knocks = self.view.observed.knocks
        if knocks is None:
            return True  # This is a snapshot from before the canary sent TCP probes.
        if self.large:
            # Small packets get through on the same port, so the port is open. A peer has no measured hops if
            # its loss is not steady.
            return all(peer.legs for peer in self.peers)
        expected = self.family in knocks or any(self.family in status.knocks for status in witnesses)
        return expected and all(peer.legs and not peer.legs.pod_knock for peer in self.peers)

    def _failure(self, grounds: str, witnesses: list[str]) -> Result:
        message = f"{self._subject} reach none of {listed(self.lost)} over IPv{self.family}, {grounds}"
        result = self._reason.failed(
            message + self._hops(), witnesses=witnesses, lost=self.lost, reached=self.reached
        )
        return with_peers(result, lost=self.lost)

    def warning(self) -> Result:
        evidence: Json = {"lost": self.lost, "reached": self.reached}
        if not self.large and all(peer.legs and peer.legs.pod_knock for peer in self.peers):
            message = f"the canaries of {listed(self.lost)} do not answer, though their pods can be reached"
            canaries = with_kubectl("kubectl get pod -A -l {} -o wide", CANARY_SELECTOR)
            return with_peers(CANARY_PORT_CLOSED.then(canaries).warned(message, **evidence), lost=self.lost)
        theirs = len(self.peers) < len(self.reached) or self._all_are_blamed()
        blame = "the fault is likely theirs" if theirs else "nobody can tell which side is at fault"
        message = f"{self._subject} do not reach {listed(self.lost)}; {blame}"
        return with_peers(self._reason.warned(message + self._hops(), **evidence), lost=self.lost)

    def _all_are_blamed(self) -> bool:
        """Whether the hop tests put each loss at the peer's end, and no peer blames this node in turn.

        Under a deny-all network policy, the nodes would all blame each other.
        """
        own_name = self.context.node.name
        if any(own_name in status.blames.get(self.path, ()) for status in self._peer_reports().values()):
            return False
        return all(peer.legs and peer.legs.blame_the_peer(self.large) for peer in self.peers)

    def _hops(self) -> str:
        return _describe_hops(self.context, self._first_peer)


def _describe_hops(context: Context, peer: Reach) -> str:
    """Returns the end of a message, which lists the failing and working hops and names their tunnel."""
    # The canary's report has arrived, which proves that the hop from the pod to its own node works.
    hops: dict[str, bool | None] = {"pod to own node": True, "pod to pod": False}
    if found := peer.legs:
        hops["pod to the peer's node"] = found.node_knock or found.to_node
        hops["node to the peer's pod"] = found.from_node
        hops["node to node"] = found.between_nodes
    failing, working = (", ".join(hop for hop in hops if hops[hop] is wanted) for wanted in (False, True))
    text = f"; with {peer.target.name}, failing: {failing}; working: {working}"
    with contextlib.suppress(Unreadable):
        if tunnel := _tunnel(context, peer.target.address):
            text += f"; the overlay is {tunnel.kind} on {tunnel.name}{_carried_by(tunnel)}"
    return text


def _tunnel_in_words(context: Context, peer: Reach, large: bool) -> str:
    """Returns a sentence for a remedy that names the tunnel, or "" if no tunnel leads to the peer."""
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


def reporting(context: Context) -> CanaryView:
    view = context.host.canary()
    if view.phase != "reporting":
        message = (
            "the canary on this node is not reporting: it is not running, or it cannot reach its own node"
        )
        raise Done(undecided(context, view, message))
    return view


def undecided(context: Context, view: CanaryView, message: str) -> Result:
    """Returns the result for a canary that has nothing to report.

    A silent canary never taints a node or holds up a new node. It does not lift a taint either, until it has
    been silent for so long that it counts as gone.
    """
    published = context.host.published(Condition.CONNECTIVITY)
    if published and view.phase == "starting":
        raise Pending
    if published and published.status != "True" and view.phase != "gone":
        return CANARY_SILENT.then(remedies.pods_here(context, CANARY_SELECTOR)).unknown(message)
    return skipped(message)
