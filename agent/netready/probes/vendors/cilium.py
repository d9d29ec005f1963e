"""Checks Cilium's datapath. What it needs depends on the routing mode, which only Cilium's agent knows.

If that agent's socket is not mounted, a state that would break only some modes is a warning.
"""

from ipaddress import ip_address, ip_network

from netready.host.facts import NOT_MOUNTED, NOT_RECORDED, CiliumStatus, Pace, Unreadable
from netready.host.memory import Subject
from netready.model import NO_EVIDENCE, Reason, Result, family_of, passed, restart_pod, skipped
from netready.probes import remedies
from netready.probes.cni.ipam import ADDRESSES_EXHAUSTED, ADDRESSES_LOW
from netready.probes.context import Context, Done
from netready.probes.daemons.sockets import DAEMON_UNREACHABLE
from netready.probes.node.forwarding import SWITCH, disabled
from netready.probes.node.links import LINK_MISSING
from netready.probes.node.sysctls import REVERSE_PATH_FILTER_ON
from netready.probes.routing.pod_routes import POD_ROUTE_MISSING

_SOCKET, _HOST_LINK = "/var/run/cilium/cilium.sock", "cilium_host"
_TUNNELS = ("cilium_vxlan", "cilium_geneve")
_ROUTES_TO_SEE, _PODS_TO_SEE = 4, 4
_SHOW_ADDRESSES = """sh -c 'kubectl exec -n "$0" "$1" -- cilium-dbg status --all-addresses'"""


def _ask(context: Context) -> CiliumStatus:
    # Cilium's status is large and changes whenever a pod comes or goes. So unlike other daemons, Cilium is
    # not asked again within a second of a changed answer.
    usual = context.pace
    return context.host.cilium_status(_SOCKET, context.timeout, Pace(usual.bad, usual.good, usual.bad))


def _mode(context: Context) -> CiliumStatus | None:
    """Asks Cilium's agent for its mode. Returns None if its socket is not mounted into netready's pod."""
    try:
        status = _ask(context)
    except Unreadable as error:
        if error.reason in (NOT_MOUNTED, NOT_RECORDED):
            return None
        raise
    if status.error:
        raise Done(skipped("Cilium's agent does not say which mode it is in", NO_EVIDENCE))
    return status


def _if_the_kernel_routes(
    context: Context, reason: Reason, message: str, subject: object, **evidence: object
) -> Result:
    mode = _mode(context)
    return (reason.failed if mode and mode.kernel_routes else reason.warned)(message, [subject], **evidence)


def api(context: Context) -> Result:
    """Cilium's agent answers on its API socket.

    The probe sends a request, because the kernel accepts connections even for a frozen agent.
    """
    if error := _ask(context).error:
        return DAEMON_UNREACHABLE.failed(f"nothing answers on {_SOCKET}: {error}")
    return passed(f"{_SOCKET} answers")


def _with_advice(context: Context, reason: Reason) -> Reason:
    selector = remedies.selector_of(context, "cilium")
    return reason.with_remedy(
        "See who holds Cilium's addresses.",
        remedies.for_each_pod(context, selector, _SHOW_ADDRESSES) if selector else "",
        "If running pods do, give nodes a larger range.",
        restart_pod("If pods that are gone do, restart {pod}."),
    )


def pool(context: Context) -> Result:
    """Cilium's address pool is not used up. It warns at nine tenths."""
    pools = [ip_pool for ip_pool in _ask(context).pools if family_of(ip_pool.cidr) == context.family]
    if not pools:
        return skipped("Cilium has no pool of a fixed size")
    found = pools[0]
    if found.used >= found.size:
        message = f"Cilium has given out all {found.size} addresses of {found.cidr}"
        return _with_advice(context, ADDRESSES_EXHAUSTED).failed(
            message, subject=[found.cidr], range=found.cidr
        )
    if found.used * 10 >= found.size * 9:
        message = f"Cilium has given out nine tenths of {found.cidr}"
        return _with_advice(context, ADDRESSES_LOW).warned(message, used=found.used, size=found.size)
    return passed(f"{found.cidr} has free addresses")


def tunnel(context: Context) -> Result:
    """The tunnel link that Cilium uses exists.

    Cilium removes a tunnel link that it does not use, and does not re-create one that was deleted.
    """
    host = context.host
    if present := [name for name in _TUNNELS if host.link(name)]:
        host.remember(Subject.LINK, "Cilium's tunnel")
        return passed(f"{present[0]} exists")
    if mode := _mode(context):
        if mode.tunnel:
            return LINK_MISSING.failed(
                f"Cilium tunnels with {mode.tunnel}, and the link cilium_{mode.tunnel} does not exist",
                subject=[mode.tunnel],
            )
        return skipped("Cilium uses no tunnel")
    if not host.has_seen_working(Subject.LINK, "Cilium's tunnel") or not _routes_peers_inward(context):
        return skipped("Cilium has no tunnel link here, and nothing shows that it needs one")
    return LINK_MISSING.failed(
        "the link cilium_vxlan or cilium_geneve has gone, and peers' pods are still routed to it", subject=[]
    )


def _routes_peers_inward(context: Context) -> bool:
    """Whether ranges besides the node's own are routed to cilium_host, which happens only in tunnel mode."""
    own = [ip_address(address.ip) for address in context.host.addresses(_HOST_LINK)]
    ranges = [
        ip_network(route.prefix)
        for route in context.host.routes_out(_HOST_LINK, context.family, _ROUTES_TO_SEE)
    ]
    return any(ip_range.num_addresses > 1 and not any(ip in ip_range for ip in own) for ip_range in ranges)


def forwarding(context: Context) -> Result:
    """Forwarding is on for the families that Cilium has on this node."""
    switch = SWITCH[context.family]
    if context.host.sysctl(switch) != "0":
        return passed("forwarding is on")
    if context.family == 6 and not _own_addresses(context):
        return skipped("Cilium has no IPv6 address on this node")
    name, reason = remedies.dotted(switch), disabled(switch)
    mode = _mode(context)
    # Cilium's eBPF host routing needs IP forwarding too, because the kernel refuses bpf_fib_lookup without
    # it.
    is_needed = mode and (mode.kernel_routes or mode.ebpf_routes)
    return (reason.failed if is_needed else reason.warned)(
        f"{name} is 0, which Cilium needs for routed traffic", subject=[name], sysctls=[name]
    )


def _own_addresses(context: Context) -> list[str]:
    held = context.of_family(address.ip for address in context.host.addresses(_HOST_LINK))
    return [ip for ip in held if not ip_address(ip).is_link_local]


def _pods_have_own_routes(context: Context) -> bool:
    """Whether each pod has a host route of its own, as it does when Cilium's endpoint routes are on."""
    links = context.host.link_names("lxc")[:_PODS_TO_SEE]
    return any(context.host.pod_address(link, context.family) for link in links)


def reverse_path_filter(context: Context) -> Result:
    """`net.ipv4.conf.all.rp_filter` is 0. Otherwise it warns, or fails where Cilium routes through the
    kernel.

    A pod's packet arrives on the pod's own link, but the route back is by `cilium_host`, so a strict filter
    drops it.
    """
    value = context.host.sysctl("net/ipv4/conf/all/rp_filter")
    if value in ("0", None):
        return passed("net.ipv4.conf.all.rp_filter is 0")
    reason = REVERSE_PATH_FILTER_ON.about(value=0).then(
        remedies.set_sysctls(0, "net/ipv4/conf/all/rp_filter")
    )
    message = f"net.ipv4.conf.all.rp_filter is {value}, and Cilium needs 0"
    if value != "1" or _pods_have_own_routes(context):
        return reason.warned(message, value=value)
    return _if_the_kernel_routes(context, reason, message, subject=value, value=value)


def own_range_route(context: Context) -> Result:
    """The node's own pod range is still routed to `cilium_host`, if it ever was.

    A Cilium agent that has just started has not added the route yet, and one with endpoint routes never does.
    """
    name = f"the IPv{context.family} route to {_HOST_LINK}"
    for text in _own_addresses(context):
        address = ip_address(text)
        # Flipping either of the two lowest bits of cilium_host's address gives another address of the same
        # range, and at least one of the two is an ordinary pod address.
        beside = [context.host.route(str(type(address)(int(address) ^ bit))) for bit in (1, 2)]
        if any(route.leaves_by(_HOST_LINK) for route in beside):
            context.host.remember(Subject.LINK, name)
            return passed(f"the node's own range is routed to {_HOST_LINK}")
        if context.host.has_seen_working(Subject.LINK, name) and not _pods_have_own_routes(context):
            remedy = restart_pod("Wait a minute for Cilium to put it back, or restart {pod}.")
            message = f"for the node's own pods the kernel finds {beside[0]}, not {_HOST_LINK}"
            return _if_the_kernel_routes(
                context, POD_ROUTE_MISSING.with_remedy(remedy), message, subject=beside[0]
            )
    return skipped("nothing shows that Cilium needs a route to this node's pod range")


BUILTINS = {
    "cilium-api": api,
    "cilium-pool": pool,
    "cilium-tunnel": tunnel,
    "cilium-forwarding": forwarding,
    "cilium-rp-filter": reverse_path_filter,
    "cilium-own-range-route": own_range_route,
}
