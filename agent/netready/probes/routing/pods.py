"""Finds a few running pods by their host routes, to ask the kernel about their packets."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from netready.cni import hostlocal
from netready.host.facts import READ_HUNG, Unreadable
from netready.model import is_address
from netready.probes.context import Context

_SAMPLE = 4


@dataclass(frozen=True)
class LocalPod:
    link: str
    # Empty if no route leads to it.
    ip: str


def leases(context: Context) -> list[str]:
    names = context.host.listing(hostlocal.lease_directory(context.main)) or ()
    return [name for name in names if name[0].isdigit() or ":" in name]


def sampled_pods(context: Context) -> list[LocalPod]:
    """For a CNI that gives each pod a veth and a host route, which its profile's `podLinks` names."""
    patterns = [pattern for profile, _ in context.profiles if profile.match for pattern in profile.pod_links]
    names = [
        name for name in context.host.link_names() if any(fnmatchcase(name, p) for p in patterns if "*" in p)
    ]
    pods = []
    for name in names[:_SAMPLE]:
        link = context.host.link(name)
        if link and link.kind in ("veth", "netkit") and link.carrier:
            pods.append(LocalPod(name, context.host.pod_address(name, context.family)))
    return pods


def pod_source(context: Context) -> tuple[str, str]:
    """An address and link from which a pod's packet could come, where a policy rule could care."""
    host, ranges, nothing = context.host, context.cni.ranges(context.family), ("", "")
    if not ranges or not any(rule.source or rule.narrowed for rule in host.rules(context.family)):
        return nothing
    try:
        candidates = [ranges[0].sample] if context.cni.bridge else context.of_family(tuple(leases(context)))
    except Unreadable as error:
        if error.reason == READ_HUNG:
            raise
        return nothing
    for ip in filter(is_address, candidates[:_SAMPLE]):
        back = host.route(ip)
        for hop in back.live_hops:
            switch = (
                f"net/ipv4/conf/{hop.link}/forwarding"
                if context.family == 4
                else "net/ipv6/conf/all/forwarding"
            )
            if not hop.gateway and context.is_pod_link(hop.link) and host.sysctl(switch) == "1":
                return ip, hop.link
    return nothing
