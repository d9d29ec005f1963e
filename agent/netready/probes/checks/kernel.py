"""Do the kernel's switches and tables leave room for pod traffic?"""

from netready.model import Result, failed, passed, skipped, warned
from netready.probes.context import Context

_NEARLY_FULL = 0.9
# The count of a full table hovers just under its limit as old entries are dropped.
_FULL = 0.995


def ipv6_enabled(context: Context) -> Result:
    if not context.main or not context.site.ranges(6) or not context.site.routed_by_reference_plugin:
        return skipped("the config gives pods no IPv6 range that the host routes")
    bridge = context.site.bridge
    link = bridge if bridge and context.host.link(bridge) else "default"
    value = context.host.sysctl(f"net/ipv6/conf/{link}/disable_ipv6")
    if value == "0":
        return passed("IPv6 is enabled")
    cause = (
        "the kernel runs without IPv6" if value is None else f"net.ipv6.conf.{link}.disable_ipv6 is {value}"
    )
    remedy = "Enable IPv6 on the node, or take the IPv6 range out of the CNI config."
    return failed("IPv6Disabled", f"the config gives pods IPv6, but {cause}", remedy, link=link, value=value)


def bridge_netfilter(context: Context) -> Result:
    """Only a warning: a cluster that masquerades all Service traffic, or has no kube-proxy, does without."""
    if not context.main or not context.site.bridge:
        return skipped("pods are not behind a bridge")
    name = "bridge-nf-call-iptables" if context.family == 4 else "bridge-nf-call-ip6tables"
    value = context.host.sysctl(f"net/bridge/{name}")
    if value == "1":
        return passed("bridged traffic passes through netfilter")
    cause = "br_netfilter is not loaded" if value is None else f"net.bridge.{name} is 0"
    remedy = f"Run modprobe br_netfilter and sysctl -w net.bridge.{name}=1, and make both last."
    return warned(
        "BridgeNetfilterOff",
        f"{cause}, so a Service fails when its pod is on the same node",
        remedy,
        value=value,
    )


def conntrack(context: Context) -> Result:
    count, limit = (
        int(context.host.sysctl(f"net/netfilter/nf_conntrack_{n}") or 0) for n in ("count", "max")
    )
    if not limit:
        return skipped("connection tracking is not loaded, or has no limit")
    remedy = "Find the pod that opens so many connections, or raise net.netfilter.nf_conntrack_max."
    if count >= limit * _FULL:
        return failed("ConntrackFull", "the conntrack table is full", remedy, entries=count, limit=limit)
    if count >= limit * _NEARLY_FULL:
        return warned(
            "ConntrackNearlyFull", "the conntrack table is nearly full", remedy, entries=count, limit=limit
        )
    return passed("the conntrack table has room")


def neighbour_table(context: Context) -> Result:
    """Only a warning: the count includes permanent entries, which the limit does not."""
    name = f"net/ipv{context.family}/neigh/default/gc_thresh3"
    limit = int(context.host.sysctl(name) or 0)
    count = context.host.neighbour_entries(context.family) if limit else None
    if count is None:
        return skipped("the neighbour table's size cannot be seen from this network namespace")
    if count >= limit * _NEARLY_FULL:
        message = f"the IPv{context.family} neighbour table is at or near its limit"
        return warned(
            "NeighbourTableFull", message, f"Raise {name.replace('/', '.')}.", entries=count, limit=limit
        )
    return passed("the neighbour table has room")
