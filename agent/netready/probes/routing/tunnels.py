"""Is a tunnel needed at all, and do peers know where to find it?"""

import contextlib
from typing import Annotated

from msgspec import Meta

from netready.model import Grade, Node, Reason, Result, passed, restart_pod
from netready.probes import cures
from netready.probes.context import Context, address_in, if_recorded
from netready.probes.kind import Kind
from netready.probes.node import links
from netready.probes.routing.peer_paths import leads_straight_to
from netready.profiles import flaws
from netready.profiles.template import MissingFact
from netready.profiles.values import Section, Text, check_link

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
        # It does not yet publish what its CNI needs, or publishes nonsense.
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

    An address behind a router may be translated to the node's. For one on the link, peers ask by ARP.
    """
    ip = context.expand(f"${{node.annotations[flannel.alpha.coreos.com/{_FLANNEL_ADDRESS[context.family]}]}}")
    if context.host.holders(ip) or all(hop.gateway for hop in context.host.route(ip).live_hops):
        return passed(f"peers send to {ip}")
    key = f"flannel.alpha.coreos.com/{_FLANNEL_ADDRESS[context.family]}-overwrite"
    reason = PUBLISHED_ADDRESS_STALE.about(annotation=key).then(
        cures.drop_annotation(context, key), restart_pod("Then restart {pod}.")
    )
    return reason.warned(f"peers send to {ip}, which is on no link of this node", address=ip)


KINDS = [Kind("peer_tunnel", PeerTunnelProbe, peer_tunnel, per_peer=True, flaw=PeerTunnelProbe.flaw)]


BUILTINS = {"flannel-address": flannel_address}
