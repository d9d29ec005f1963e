"""Says in plain words what is wrong with a node's bad paths, and what is likeliest to cure it."""

import contextlib
from collections.abc import Sequence
from statistics import median_high, mode
from typing import NamedTuple

from netready.host.facts import Link, Unreadable
from netready.model import Family, Json, Reason, RemedyPiece, Result, restart_pod, with_peers
from netready.probes.context import Context
from netready.proof.surveys import Charge, Hops, PathState, PodPath
from netready.util.commands import quoted
from netready.util.text import listed

_TUNNELS = ("vxlan", "geneve", "wireguard", "ipip")
# Cilium and Open vSwitch route to a link of their own, so their tunnel is not in the route and is found by
# its name.
_SWITCHES = ("veth", "openvswitch")
_HIDDEN_TUNNELS = ("cilium_vxlan", "cilium_geneve", "genev_sys_", "vxlan_sys_")

# The remedies for lost traffic are shown only while no probe of the host names a cause. A firewall is then
# the likeliest cause, and the agent lacks the privilege to read its rules.
_CHECK = (
    "When `netready check` runs as root on this node, it prints a Hint if it can tell which firewall rule "
    "drops the traffic. Follow that Hint."
)
_RESTART = restart_pod(
    "If there is no Hint, restart {pod}, which sets up its routes, tunnel and rules afresh."
)

# A warning about a path starts no trial, because one broken node makes every node that tests it warn.
NO_PATH = Reason(
    "NoPath",
    "TCP connections between this node's pods and other nodes' pods fail. It only warns unless the evidence "
    "points to this node.",
    (
        _CHECK,
        _RESTART,
        "If that does not help, look at the network between the nodes. With a tunnel, its firewalls and "
        "security groups must let the tunnel's port through. Without one, it needs a route to each node's "
        "pod range, and must accept packets that come from pods' addresses.",
    ),
    only_a_risk=True,
)
LARGE_PACKETS_LOST = Reason(
    "LargePacketsLost",
    "Connections between pods open and then hang, because full-size packets are lost. The cause is usually "
    "a wrong MTU. It only warns unless the evidence points to this node.",
    "Compare the MTU of this node's uplink with the other nodes', in `ip link`. Raise whichever MTU on the "
    "path is too small, or lower the MTU in the CNI's config.",
    only_a_risk=True,
)
PACKET_LOSS = Reason(
    "PacketLoss",
    "Connections between pods work, but lose packets. The message has the measured share. Slight loss makes "
    "the node suspect, and heavy loss gates it. It only warns unless the evidence points to this node.",
    "Look for errors and drops on the node's uplink, a bad member of a bond, or a full conntrack table.",
    only_a_risk=True,
)
_REASONS: dict[PathState, Reason] = {
    "dead": NO_PATH,
    "no-large": LARGE_PACKETS_LOST,
    "lossy": PACKET_LOSS,
    "very-lossy": PACKET_LOSS,
}


class Diagnosis(NamedTuple):
    cause: str
    remedy: tuple[RemedyPiece, ...]


_NOT_FORWARDED = Diagnosis(
    "this node does not forward its pods' packets",
    (
        _CHECK,
        _RESTART,
        "If that does not help, read the FORWARD chains in `iptables-save` or `nft list ruleset` for a rule "
        "or a default policy that drops pods' packets.",
    ),
)
_NODES_APART = Diagnosis(
    "the node itself does not reach those nodes",
    (_CHECK, "If there is no Hint, look for a firewall, security group or missing route between the nodes."),
)
_NOT_CARRIED = Diagnosis(
    "the nodes reach each other, but the routes or tunnel between their pods do not work", ()
)
_ONLY_PODS = Diagnosis(
    "only packets from pod to pod are dropped",
    (
        _CHECK,
        _RESTART,
        "If that does not help, look for a network policy, or a firewall rule that matches pods' addresses.",
    ),
)


def _diagnose(hops: Hops) -> Diagnosis | None:
    if hops.node_to_peer_pod:
        return {False: _NOT_FORWARDED, True: _ONLY_PODS, None: None}[hops.pod_to_peer_node]
    if hops.node_to_peer_node is False:
        return _NODES_APART
    return _NOT_CARRIED if hops.node_to_peer_node or hops.pod_to_peer_node else None


def of_paths_out(context: Context, family: Family, bad: Sequence[PodPath], reached: Sequence[str]) -> Result:
    """Returns a warning that describes the commonest kind of trouble among the bad paths."""
    state = mode(path.state for path in bad)
    alike = [path for path in bad if _REASONS[path.state] is _REASONS[state]]
    lost, reason = sorted(path.peer for path in bad), _REASONS[state]
    peers = f"pods on {listed(sorted(path.peer for path in alike))} over IPv{family}"
    message = _trouble("this node's pods", peers, state, median_high(path.loss for path in alike))
    evidence: Json = {"lost": lost, "reached": sorted(reached)}
    if state == "dead":
        hops = mode([path.hops for path in alike if path.hops] or [Hops()])
        evidence |= _hops_in_words(hops)
        # The tests between nodes and pods are used to name a cause only if no peer is reached. While some
        # peers are, the cause probably lies with the unreachable peer.
        if not reached and (found := _diagnose(hops)):
            message, reason = f"{found.cause}: {message}", reason.with_remedy(*found.remedy)
    reason = reason.then(_tunnel_in_words(context, alike[0]))
    return with_peers(reason.warned(message, **evidence), lost=lost)


def of_paths_in(family: Family, charge: Charge) -> Result:
    peers = f"pods on {listed(sorted(charge.witnesses))}"
    message = _trouble(peers, f"this node's pods over IPv{family}", charge.state, charge.loss)
    reason = _REASONS.get(charge.state, NO_PATH)
    if reason is NO_PATH:
        message = f"this node lets no new connections in: {message}"
        reason = reason.with_remedy(
            _CHECK,
            "If there is no Hint, look for a firewall or security group that keeps other nodes' pods out.",
            restart_pod("If there is none, restart {pod}."),
        )
    return with_peers(reason.warned(message, witnesses=sorted(charge.witnesses)), lost=charge.witnesses)


def _trouble(source: str, target: str, state: PathState, loss: int) -> str:
    if state == "no-large":
        return f"full-size packets are lost between {source} and {target}"
    if state in ("lossy", "very-lossy"):
        return f"about {loss}% of packets are lost between {source} and {target}"
    return f"{source} cannot connect to {target}"


def _hops_in_words(hops: Hops) -> dict[str, list[str]]:
    results = {
        "pod to pod": False,
        "pod to the peer's node": hops.pod_to_peer_node,
        "node to the peer's pod": hops.node_to_peer_pod,
        "node to node": hops.node_to_peer_node,
    }
    return {
        name: [hop for hop in results if results[hop] is wanted]
        for name, wanted in (("failing", False), ("working", True))
    }


def _tunnel_in_words(context: Context, path: PodPath) -> str:
    """Returns a sentence for a remedy that names the tunnel, or "" if no tunnel leads to the peer."""
    with contextlib.suppress(Unreadable):
        if tunnel := _tunnel(context, path.address):
            detail = f", with MTU {tunnel.mtu}" if path.state == "no-large" else _carried_by(tunnel)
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
