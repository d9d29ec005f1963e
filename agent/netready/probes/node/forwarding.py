"""Will the node act as its pods' router, by answering ARP for their gateway and forwarding their packets?"""

from typing import Annotated

from msgspec import Meta

from netready.model import Reason, Result, passed, skipped, untested
from netready.probes import remedies
from netready.probes.context import Context, address_in
from netready.probes.kind import Kind
from netready.probes.remedies import dotted
from netready.profiles.values import Section, Text

SWITCH = {4: "net/ipv4/ip_forward", 6: "net/ipv6/conf/all/forwarding"}

FORWARDING_DISABLED = Reason(
    "ForwardingDisabled",
    "IP forwarding is off, so the node drops its pods' packets. It only warns if the CNI plugin will turn "
    "forwarding on for the next pod.",
    "Turn forwarding on, and look in sysctl.d for what turned it off.",
)
# With arp_ignore=2 the kernel answers ARP only for senders in the address's own subnet. With 8 it never does.
_SAME_SUBNET_ONLY, _NEVER = 2, 8
GATEWAY_SILENT = Reason(
    "GatewaySilent",
    "The node's ARP settings keep it from answering for the pods' gateway.",
    "Set arp_ignore to 0, and look in sysctl.d for what changed it.",
)


class ForwardingProbe(Section, frozen=True):
    """The kernel forwards packets that arrive on these links."""

    links: Annotated[
        tuple[Text, ...],
        Meta(
            description="Their names, or patterns. Left out, the links by which the peers' pods are routed."
        ),
    ] = ()


def for_any_cni(context: Context) -> Result:
    """The kernel forwards pod traffic. It only warns where the CNI is not built on the bridge or ptp
    plugin.
    """
    if context.main and not context.cni.routed_by_reference_plugin:
        if context.host.sysctl(switch := SWITCH[context.family]) == "0":
            return untested(disabled(switch).warned(f"{dotted(switch)} is 0, and most CNIs need it"))
        return passed("forwarding is on")
    return _judge(context, [context.bridge_or_default, *_links_to_peers(context)])


def forwarding(context: Context, probe: ForwardingProbe) -> Result:
    return _judge(
        context, [link for name in probe.links for link in context.links(name)] or _links_to_peers(context)
    )


def _judge(context: Context, links: list[str]) -> Result:
    host, switch = context.host, SWITCH[context.family]
    switched_off = host.sysctl(switch) == "0"
    if switched_off and context.cni.routed_by_reference_plugin:
        message = f"{dotted(switch)} is 0; the next pod's ADD turns it on"
        if (bridge := context.bridge) and bridge.carrier:
            return disabled(switch).warned(f"{message}, and running pods are cut off until then")
        return passed(message)
    if context.family == 4 and links:
        # For IPv4 the kernel forwards by the `forwarding` sysctl of the interface that a packet arrives on,
        # and not by net.ipv4.ip_forward.
        off = [path for link in links if host.sysctl(path := f"net/ipv4/conf/{link}/forwarding") == "0"]
    else:
        forced = [host.sysctl(f"net/ipv6/conf/{link}/force_forwarding") == "1" for link in links]
        off = [switch] if switched_off and not (forced and all(forced)) else []
    if off:
        culprits = [switch] if switched_off else off
        message = f"{dotted(culprits[0])} is 0, so pod traffic is not forwarded"
        return disabled(*culprits).failed(message, subject=culprits, sysctls=off)
    return passed("forwarding is on", links=links)


def _links_to_peers(context: Context) -> list[str]:
    cidrs = [cidr for peer in context.counted_peers() for cidr in context.of_family(peer.pod_cidrs)]
    routes = [context.host.route(address_in(cidr)) for cidr in cidrs]
    return sorted({hop.link for route in routes for hop in route.live_hops})


def disabled(*paths: str) -> Reason:
    return FORWARDING_DISABLED.then(remedies.set_sysctls(1, *paths))


def gateway_arp(context: Context) -> Result:
    """The node answers ARP for the pods' gateway."""
    if context.main and not context.cni.routed_by_reference_plugin:
        return skipped("netready does not know how this CNI's pods find their gateway")
    bridge = context.bridge
    if bridge and not bridge.arp:
        reason = GATEWAY_SILENT.with_remedy("Turn ARP on.", remedies.set_link(bridge.name, "arp", "on"))
        return reason.failed(
            f"ARP is off on {bridge.name}, the pods' gateway", subject=[bridge.name], link=bridge.name
        )
    # For arp_ignore the kernel uses the larger of the interface's value and that of `all`.
    paths = [f"net/ipv4/conf/{link}/arp_ignore" for link in ("all", context.bridge_or_default)]
    values = {path: int(context.host.sysctl(path) or 0) for path in paths}
    # The ptp plugin gives the pods' gateway a /32, so with ptp arp_ignore=2 also stops its ARP replies.
    silencing = (_NEVER,) if context.cni.bridge else (_SAME_SUBNET_ONLY, _NEVER)
    if (value := max(values.values())) not in silencing:
        return passed("the node answers pods' ARP requests for their gateway")
    culprits = [path for path in paths if values[path] in silencing]
    message = (
        f"{dotted(max(paths, key=values.__getitem__))} is {value}, so pods get no answer from their gateway"
    )
    reason = GATEWAY_SILENT.then(remedies.set_sysctls(0, *culprits))
    return reason.failed(message, subject=[*culprits, value], sysctls=list(map(dotted, culprits)))


KINDS = [Kind("forwarding", ForwardingProbe, forwarding)]
BUILTINS = {"forwarding": for_any_cni, "gateway-arp": gateway_arp}
