"""Checks that the next pod could be attached to the CNI's bridge, with an MTU that fits the uplink.

Damage that the bridge plugin repairs when it adds the next pod does not fail the node.
"""

from ipaddress import ip_interface

from netready.cni.hostlocal import Range
from netready.host.facts import Address, Link
from netready.model import Reason, Result, passed, skipped
from netready.probes import remedies
from netready.probes.context import Context, address_in, if_recorded
from netready.probes.node.links import LINK_KIND_WRONG
from netready.util.commands import filled, on_node

_MAX_PORTS = 1023
_VXLAN_OVERHEAD = 50

BRIDGE_SUBNET_MISMATCH = Reason(
    "BridgeSubnetMismatch",
    "The bridge holds an old address, so the plugin refuses every pod.",
    "Delete the old address from the bridge, and re-create the pods that are on the old range.",
)
BRIDGE_DISTURBED = Reason(
    "BridgeDisturbed",
    "Warning: the bridge is down or lacks its address under running pods.",
    "Start any pod on this node, or repair the bridge yourself.",
)
BRIDGE_FULL = Reason(
    "BridgeFull",
    "The pods' bridge has reached the kernel's limit of 1,023 ports, so no pod can be added.",
    "Find what leaks ports of {link:the bridge}, and delete those that lead to no pod.",
)
MTU_TOO_LARGE = Reason(
    "MTUTooLarge",
    "The pods' MTU is too large for the node's uplink. It only warns, unless the plugin refuses that MTU.",
    "Either lower the MTU in the CNI's config to {room:what fits}, or raise the MTU of {link:the uplink} to "
    "{needed:what pods need}. Raise it only if the node's network carries packets of that size.",
)


def not_a_bridge(link: Link) -> Result:
    reason = LINK_KIND_WRONG.with_remedy(
        "If it is a leftover, delete it, and the next pod makes the bridge. Otherwise give the bridge "
        "another name in the CNI config.",
        remedies.delete_idle_link(link.name),
    )
    return reason.failed(f"{link.name} exists and is not a bridge", subject=[link.name], kind=link.kind)


def _for_other_address(context: Context, cidr: str, bridge: str) -> Reason:
    node = context.host.node()
    is_the_nodes = node and cidr.partition("/")[0] in node.addresses
    if is_the_nodes or if_recorded(lambda: bool(context.host.bridge_uplinks(bridge)), False):
        words = "The node itself may use that address. Give pods a bridge of their own, in the CNI config."
        return BRIDGE_SUBNET_MISMATCH.with_remedy(words)
    return BRIDGE_SUBNET_MISMATCH.then(on_node("ip address delete {} dev {}", cidr, bridge))


def gateway(context: Context) -> Result:
    """The bridge plugin's bridge can take a pod: it holds no other subnet's address. One that does not
    exist yet passes.
    """
    plugin, name = context.main.plugin, context.cni.bridge
    if plugin.type == "ptp":
        return passed("the plugin ptp makes a link for each pod, so no bridge is needed")
    if not name:
        return skipped("pods are not attached to a bridge")
    link = context.host.link(name)
    if link is None:
        return passed(f"the bridge {name} does not exist yet, and the first pod will create it")
    if link.kind != "bridge":
        return not_a_bridge(link)
    held, missing = context.host.addresses(name), []
    for ip_range in (ranges[0] for ranges in context.cni.range_sets if len(ranges) == 1):
        wanted = f"{ip_range.gateway}/{ip_range.subnet.prefixlen}"
        found = _first_in_the_way(held, ip_range)
        if found and ip_interface(found.cidr) == ip_interface(wanted):
            continue
        if found and not plugin.get("forceAddress"):
            message = f"{name} holds {found.cidr} instead of {wanted}, so the bridge plugin refuses every pod"
            return _for_other_address(context, found.cidr, name).failed(
                message,
                subject=[name, found.cidr, wanted],
                link=name,
                addresses=[a.cidr for a in held],
                wanted=wanted,
            )
        missing.append(wanted)
    if (missing or not link.up) and context.host.port_count(name):
        message = (
            f"{name} {f'lacks {missing[0]}' if link.up else 'is down'}; "
            "running pods are cut off until the next ADD"
        )
        repairs = [filled("ip address replace {} dev {}", cidr, name) for cidr in missing]
        repairs += [] if link.up else [filled("ip link set dev {} up", name)]
        return BRIDGE_DISTURBED.then(remedies.all_of(repairs)).warned(message, link=name)
    return passed(f"a new pod can be attached to the bridge {name}")


def _first_in_the_way(held: tuple[Address, ...], ip_range: Range) -> Address | None:
    """Finds the bridge's address that the bridge plugin checks against the pod range.

    That is the first IPv4 address, or the first IPv6 address whose subnet overlaps the range.
    """
    for address in held:
        network = ip_interface(address.cidr).network
        if network.version == ip_range.subnet.version and (
            network.version == 4 or network.overlaps(ip_range.subnet)
        ):
            return address
    return None


def ports(context: Context) -> Result:
    """The pods' bridge has fewer ports than a bridge can have."""
    name = context.cni.bridge
    if not name:
        return skipped("pods are not attached to a bridge")
    if (count := context.host.port_count(name)) >= _MAX_PORTS:
        reason = BRIDGE_FULL.about(link=name).then(on_node("ip link show master {}", name))
        message = f"{name} has as many ports as a bridge can"
        return reason.failed(message, subject=[name], link=name, ports=count)
    return passed(f"{name} has free ports")


def mtu(context: Context) -> Result:
    """Warns if the CNI config's MTU exceeds the uplink's, less VXLAN's overhead if peers are behind VXLAN."""
    host, pod_mtu = context.host, context.main.plugin.get("mtu")
    uplinks = [
        link
        for ip in context.node.addresses[:1]
        for address in host.holders(ip)
        if (link := host.link(address.link))
    ]
    if not isinstance(pod_mtu, int) or not pod_mtu or not uplinks or uplinks[0].name == "lo":
        return skipped("the pods' MTU or the uplink's is not known")
    peers = [cidr for peer in host.peers() or () for cidr in peer.pod_cidrs[:1]]
    links = [host.link(hop.link) for cidr in peers[:1] for hop in host.route(address_in(cidr)).hops]
    overhead = _VXLAN_OVERHEAD if any(link and link.kind == "vxlan" for link in links) else 0
    uplink, needed = uplinks[0], pod_mtu + overhead
    message = f"{uplink.name}'s MTU is {uplink.mtu}; pods need {needed}"
    message += f", which is their MTU of {pod_mtu} plus {overhead} for the tunnel" * bool(overhead)
    if needed <= uplink.mtu:
        return passed(message)
    room = uplink.mtu - overhead
    reason = MTU_TOO_LARGE.about(room=room, link=uplink.name, needed=needed)
    return reason.then("This command raises it.", remedies.set_link(uplink.name, "mtu", needed)).warned(
        message, podMTU=pod_mtu, room=room, uplinkMTU=uplink.mtu
    )


BUILTINS = {"bridge": gateway, "bridge-ports": ports, "mtu": mtu}
