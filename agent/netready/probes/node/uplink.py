"""Checks the host's own network: its loopback, its address, and its routes to the API server and Services."""

from ipaddress import ip_address, ip_network

from netready.host.facts import Route
from netready.host.memory import Subject
from netready.model import Reason, Result, family_of, parse_range, passed, skipped
from netready.probes import remedies
from netready.probes.context import Context, if_recorded
from netready.probes.routing.routes import ELSEWHERE, for_dead_link
from netready.util.commands import joined, on_node
from netready.util.text import listed

_FIX_ROUTES = (
    "Restore the node's default route, or its route to that range, in the host's network configuration."
)

LOOPBACK_DOWN = Reason(
    "LoopbackDown",
    "The loopback interface, lo, is down.",
    joined("Set it up.", remedies.set_link("lo", "up")),
)
NODE_ADDRESS_MISSING = Reason(
    "NodeAddressMissing",
    "No interface has the Node's IP address.",
    "Look in DHCP and the host's network configuration for why {address:the address} went. If the address "
    "has changed, restart the kubelet.",
)
NODE_ADDRESS_ELSEWHERE = Reason(
    "NodeAddressElsewhere",
    "Warning: no interface has the Node's IP address, but NAT may translate it to one that the node has.",
    "Nothing, if the node is behind NAT. Otherwise set the kubelet's --node-ip to {address:the node's own "
    "address}.",
)
UPLINK_DOWN = Reason(
    "UplinkDown",
    "The link with the node's address is down or has no carrier.",
    "Check the cable, port or bond of {link:that link}.",
)
API_SERVER_UNROUTABLE = Reason(
    "APIServerUnroutable", "No live route leads to any address of the API server.", _FIX_ROUTES
)
SERVICE_RANGE_UNROUTABLE = Reason(
    "ServiceRangeUnroutable",
    "No route covers the Service IP range. On a dual-stack node, it only warns for the second address "
    "family.",
    f"{_FIX_ROUTES} Any route will do: kube-proxy rewrites the address, but only once the kernel has one.",
)
HOST_TRAFFIC_DIVERTED = Reason(
    "HostTrafficDiverted",
    "The node's traffic to its gateway, the API server or most peers goes into a pod link.",
    "Move the pod range clear of the node network, or tell the host's network manager to leave pod "
    "links alone.",
)
IPV6_DEFAULT_ROUTE_LOST = Reason(
    "IPv6DefaultRouteLost",
    "Warning: forwarding has made the uplink ignore router advertisements.",
    "Set accept_ra=2 on {link:the uplink}.",
)


def loopback(context: Context) -> Result:
    """The link `lo` is up."""
    link = context.host.link("lo")
    if link and link.up:
        return passed("lo is up")
    return LOOPBACK_DOWN.failed("the link lo is down", link="lo")


def node_address(context: Context) -> Result:
    """The Node's internal address is on a link that is up and has carrier."""
    # A cloud lists the address of every attached interface on the Node, so one working address is enough.
    addresses = context.of_family(context.node.addresses)
    if not addresses:
        return skipped(f"the Node reports no internal IPv{context.family} address")
    held = [address for ip in addresses for address in context.host.holders(ip) if address.usable]
    links = [link for address in held if (link := context.host.link(address.link))]
    for address in held:
        context.host.remember(Subject.ADDRESS, address.ip)
    for link in links:
        if link.up and link.carrier:
            return passed(f"the node's address is on {link.name}", addresses=addresses)
    if not links:
        message = f"the node's address {addresses[0]} is on no link"
        if own := if_recorded(lambda: _behind_nat(context, addresses), ""):
            message += f"; it may be translated to {own}"
            return NODE_ADDRESS_ELSEWHERE.about(address=own).warned(message, addresses=addresses)
        reason = NODE_ADDRESS_MISSING.about(address=addresses[0]).then(on_node("ip -brief address"))
        return reason.failed(message, addresses=addresses)
    link = links[0]
    message = f"{link.name}, which holds the node's address, {'has no carrier' if link.up else 'is down'}"
    reason = UPLINK_DOWN.about(link=link.name).then(remedies.show_link(link.name))
    if not link.up:
        routes = "Its routes went with it, so apply the host's network configuration again."
        reason = UPLINK_DOWN.with_remedy("Set it up.", remedies.set_link(link.name, "up"), routes)
    return reason.failed(message, link=link.name, up=link.up, carrier=link.carrier)


def _behind_nat(context: Context, missing: list[str]) -> str:
    """Returns the node's real address if the Node's address may be translated to it by NAT, or else "".

    NAT is ruled out if the node once held the Node's address, or if that address is on the node's own subnet,
    where neighbours ask for it by ARP.
    """
    host = context.host
    if any(host.has_seen_working(Subject.ADDRESS, ip) for ip in missing):
        return ""
    if any(not hop.gateway for ip in missing for hop in host.route(ip).live_hops):
        return ""
    ways_out = [*missing, *context.of_family(host.cluster().api_addresses)]
    links = [hop.link for ip in ways_out for hop in host.route(ip).live_hops]
    held = context.of_family(
        address.ip for link in links for address in host.addresses(link) if address.usable
    )
    return next((ip for ip in held if not ip_address(ip).is_link_local), "")


def _is_service(context: Context, ip: str) -> bool:
    return any(ip_address(ip) in parse_range(cidr) for cidr in context.host.cluster().service_cidrs)


def api_server_route(context: Context) -> Result:
    """The node has a live route to the API server."""
    routes = {ip: context.host.route(ip) for ip in context.host.cluster().api_addresses}
    if not routes:
        return skipped("the API server's address is not known")
    if any(route.usable or (route.found and _is_service(context, ip)) for ip, route in routes.items()):
        return passed("the node has a route to the API server")
    found = {ip: str(route) for ip, route in routes.items()}
    first = min(routes)
    covering = on_node(f"ip -{family_of(first)} route show table all match {{}}", first)
    reason = for_dead_link(API_SERVER_UNROUTABLE, routes[first]).then(covering)
    return reason.failed(f"no live route to the API server at {listed(routes)}", routes=found)


def service_route(context: Context) -> Result:
    """The node has a route for the Service range."""
    configured = context.settings.cluster.service_cidrs
    cidrs = context.host.cluster().service_cidrs if configured == "auto" else configured
    own = context.of_family(cidrs)
    if not own:
        return skipped(f"no IPv{context.family} Service range is known")
    # The route lookup is for the range's first address, which the `kubernetes` Service has in the primary
    # range.
    network = parse_range(own[0])
    route = context.host.route(str(network[min(1, network.num_addresses - 1)]))
    # kube-proxy rewrites a Service's address and the packet is routed again, so even a route on a link
    # without carrier will do.
    if route.found:
        return passed(f"the node has a route for the Service range {own[0]}", route=str(route))
    # The remedy offers no `ip route` command, because a route for the Service range alone would lift the
    # taint while the default route is still missing.
    reason = SERVICE_RANGE_UNROUTABLE
    # On a dual-stack node a missing route for the second family's Service range only warns, because few
    # Services use that family.
    grade = reason.failed if family_of(cidrs[0]) == context.family else reason.warned
    return grade(f"no route covers the Service range {own[0]}", route=str(route))


def _for_diversion(context: Context, route: Route) -> Reason:
    link = if_recorded(lambda: context.host.link(route.hops[0].link), None)
    is_in_pod_range = any(
        ip_range.subnet.overlaps(ip_network(route.prefix)) for ip_range in context.cni.ranges()
    )
    # Only a stray route on a veth is offered for deletion. A route to the bridge, into a tunnel or to a pod's
    # own address is the CNI's, and pods need it.
    if (
        link
        and link.kind == "veth"
        and not (is_in_pod_range and route.length)
        and (cure := remedies.delete_route(context, route))
    ):
        return HOST_TRAFFIC_DIVERTED.then("If a network manager added that route, delete it.", cure)
    return HOST_TRAFFIC_DIVERTED


def hijacked_routes(context: Context) -> Result:
    """The node's own traffic is not routed into a pod link.

    The node's traffic goes astray when pod routes cover the node network, or when a network manager has
    adopted pod links.
    """
    host, node = context.host, context.host.node()
    default = host.route(ELSEWHERE[context.family])
    # A link that holds the node's address or leads to its gateway is an uplink, even if it is named like a
    # pod link.
    uplinks = {address.link for address in context.held_addresses()}
    uplinks |= {hop.link for hop in default.hops if hop.gateway}

    def diverted(ips: list[str]) -> dict[str, str]:
        routes = {ip: host.route(ip) for ip in ips}
        return {
            ip: str(route)
            for ip, route in routes.items()
            if route.live_hops
            and all(context.is_pod_link(h.link) and h.link not in uplinks for h in route.live_hops)
        }

    gateways = [hop.gateway for hop in default.hops if hop.gateway and not hop.gateway.startswith("fe80:")]
    # The API server's Service address is left out, because some CNIs rightly route Services into their own
    # link.
    api = [ip for ip in context.of_family(host.cluster().api_addresses) if not _is_service(context, ip)]
    peers = [ip for peer in context.serving_peers() for ip in context.of_family(peer.addresses)[:1]]
    lost_api, lost_peers = diverted(api), diverted(peers)
    found = lost_api | lost_peers | diverted([*gateways, ELSEWHERE[context.family]])
    if not found:
        return passed(
            "no route sends traffic for the API server, the gateway or other nodes into a link meant for pods"
        )
    # The probe fails only if the traffic to the API server or to most peers goes into a pod interface. If
    # only the gateway's address does, routes through the gateway keep working, as they name their interface.
    serious = (api and len(lost_api) == len(api)) or len(lost_peers) * 2 > len(peers)
    ip, route = next(iter(found.items()))
    where = "other networks" if ip == ELSEWHERE[context.family] else ip
    message = f"the node's traffic to {where} goes into a pod link: {route}"
    reason = _for_diversion(context, host.route(ip))
    grade = reason.failed if serious and node else reason.warned
    return grade(message, routes=found)


def ipv6_default_route(context: Context) -> Result:
    """Warns if the IPv6 default route is gone where one is expected."""
    host = context.host
    if host.route(ELSEWHERE[6]).found:
        return passed("there is an IPv6 default route")
    links = [address.link for ip in context.of_family(context.node.addresses) for address in host.holders(ip)]
    for link in links:
        if all(host.sysctl(f"net/ipv6/conf/{link}/{name}") == "1" for name in ("accept_ra", "forwarding")):
            message = (
                f"there is no IPv6 default route, and {link} ignores router advertisements while it forwards"
            )
            cure = remedies.set_sysctls(2, f"net/ipv6/conf/{link}/accept_ra")
            return IPV6_DEFAULT_ROUTE_LOST.about(link=link).then(cure).warned(message, link=link)
    return passed("there is no IPv6 default route, and none is expected")


BUILTINS = {
    "loopback": loopback,
    "node-address": node_address,
    "api-server-route": api_server_route,
    "service-route": service_route,
    "hijacked-routes": hijacked_routes,
    "ipv6-default-route": ipv6_default_route,
}
