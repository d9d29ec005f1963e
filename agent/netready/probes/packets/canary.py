"""Judges what the canary finds of its peers, and puts the blame on the right node.

A loss alone cannot say which end is broken. So this node fails only when it reaches nobody, and most of the
peers that it has lost are witnesses against it. There are two kinds:

- One whose legs, and ours, both put the fault between this node and its pods. One of these is enough.
- One that reaches others. It takes two of these, and the loss must not be of netready's port alone.
"""

import contextlib
from dataclasses import dataclass
from functools import partial

from netready.host.facts import Link, Pace, Pending, Unreadable
from netready.model import Family, Grade, Reason, Result, family_of, passed, skipped
from netready.names import CANARY_SELECTOR, Condition
from netready.probes import cures
from netready.probes.context import Context, Done
from netready.probes.routing.peer_losses import PEERS_UNCONFIRMED
from netready.proof.reports import CanaryStatus, CanaryView, Reach, parse_canary_status, path_name
from netready.util.commands import quoted, with_kubectl
from netready.util.text import listed

_REREAD = Pace(1, 60, 20)
_FEWEST_WITNESSES = 2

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


def peers_reached(context: Context, family: Family) -> Result:
    view = reporting(context)
    peers = [one for one in view.observed.peers if family_of(one.target.address) == family]
    answering = [one for one in peers if one.small == "ok"]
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
    states = {one.target.name: one.large if large else one.small for one in peers}
    lost, reached = (
        sorted(name for name, state in states.items() if state == wanted) for wanted in ("lost", "ok")
    )
    if not reached and len(lost) < len(states):
        return undecided(context, view, "the canary is still trying its peers")
    if not lost:
        return passed("packets from a pod reach the sampled peers' canaries", sampled=sorted(states))
    loss = _Loss(context, view, family, large, [one for one in peers if one.target.name in lost], reached)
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
        return sorted(one.target.name for one in self.peers)

    @property
    def _reason(self) -> Reason:
        tunnel = tunnel_in_words(self.context, self._first_peer, self.large)
        return (LARGE_PACKETS_LOST if self.large else NO_PATH).then(tunnel)

    @property
    def _first_peer(self) -> Reach:
        return min(self.peers, key=lambda one: one.target.name)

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
        said, own_name = self._testimony(), self.context.node.name
        witnesses = [
            name for name in here if name in said and own_name in said[name].blames.get(self.path, ())
        ]
        if len(witnesses) * 2 > len(self.peers):
            return self._failure("and both ends find the fault on this node", witnesses)
        witnesses = [name for name, status in said.items() if self._reaches_others(status)]
        enough = len(witnesses) >= _FEWEST_WITNESSES and len(witnesses) * 2 > len(self.peers)
        if enough and (here or self._on_any_port([said[name] for name in witnesses])):
            return self._failure("though they reach each other", witnesses)
        return None

    def _alone(self) -> bool:
        observed = self.view.observed
        # Where all sample all, the peers say for themselves whether they get through, and sooner.
        peers_say = self.view.sees_everyone and observed.knocks is not None
        return not self.reached and (peers_say or self.path not in observed.heard)

    def _lost_here(self) -> list[str]:
        """The peers whose legs put the fault between this node and its pods."""
        if not self.large and self.family in self.view.observed.leaves_node:
            return []
        return [one.target.name for one in self.peers if one.legs and one.legs.blame_this_node(self.large)]

    def _testimony(self) -> dict[str, CanaryStatus]:
        addresses = {one.target.name: one.target.address for one in self.peers}
        return {
            peer.name: status
            for peer in self.context.host.peers() or ()
            if peer.ready
            and (status := parse_canary_status(peer.canary))
            and addresses.get(peer.name) in status.addresses
        }

    def _reaches_others(self, status: CanaryStatus) -> bool:
        # A dead peer's annotation stays on its Node. One that lists us as lost is from after the fault.
        is_news = not self.view.sees_everyone or self.context.node.name in status.lost.get(self.path, ())
        return is_news and self.path in status.reaches

    def _on_any_port(self, witnesses: list[CanaryStatus]) -> bool:
        """Whether knocks are lost too, in a cluster where they are known to get through."""
        knocks = self.view.observed.knocks
        if knocks is None:
            return True  # release 0.1.0 tries no legs
        if self.large:
            # Small packets get through on the same port. With no legs, the loss is not steady.
            return all(one.legs for one in self.peers)
        expected = self.family in knocks or any(self.family in status.knocks for status in witnesses)
        return expected and all(one.legs and not one.legs.pod_knock for one in self.peers)

    def _failure(self, grounds: str, witnesses: list[str]) -> Result:
        message = f"{self._subject} reach none of {listed(self.lost)} over IPv{self.family}, {grounds}"
        return self._reason.failed(
            message + self._legs(), witnesses=witnesses, lost=self.lost, reached=self.reached
        )

    def warning(self) -> Result:
        evidence = {"lost": self.lost, "reached": self.reached}
        if not self.large and all(one.legs and one.legs.pod_knock for one in self.peers):
            message = f"the canaries of {listed(self.lost)} do not answer, though their pods can be reached"
            canaries = with_kubectl("kubectl get pod -A -l {} -o wide", CANARY_SELECTOR)
            return CANARY_PORT_CLOSED.then(canaries).warned(message, **evidence)
        theirs = len(self.peers) < len(self.reached) or self._all_are_blamed()
        blame = "the fault is likely theirs" if theirs else "nobody can tell which side is at fault"
        message = f"{self._subject} do not reach {listed(self.lost)}; {blame}"
        return self._reason.warned(message + self._legs(), **evidence)

    def _all_are_blamed(self) -> bool:
        """Unless they say the same of us, as under a policy that admits nothing."""
        own_name = self.context.node.name
        if any(own_name in status.blames.get(self.path, ()) for status in self._testimony().values()):
            return False
        return all(one.legs and one.legs.blame_the_peer(self.large) for one in self.peers)

    def _legs(self) -> str:
        return describe(self.context, self._first_peer)


# MERGED: Puts into words which legs to a lost peer fail, and which tunnel they share.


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


# MERGED: What every probe of the canary's findings does while there are none.


CANARY_SILENT = Reason(
    "CanarySilent",
    "The canary has gone quiet on a node that it had found broken.",
    "See whether the canary's pod on this node is running.",
)


def reporting(context: Context) -> CanaryView:
    view = context.host.canary()
    if view.phase != "reporting":
        message = (
            "the canary on this node is not reporting: it is not running, or the leg pod to own node fails"
        )
        raise Done(undecided(context, view, message))
    return view


def undecided(context: Context, view: CanaryView, message: str) -> Result:
    """A silent canary never taints or holds up a new node. Nor does it lift a taint, until it is gone."""
    published = context.host.published(Condition.CONNECTIVITY)
    if published and view.phase == "starting":
        raise Pending
    if published and published.status != "True" and view.phase != "gone":
        return CANARY_SILENT.then(cures.pods_here(context, CANARY_SELECTOR)).unknown(message)
    return skipped(message)
