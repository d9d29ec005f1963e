"""Checks the kernel's IPv6 and bridge netfilter settings, and its conntrack and neighbour tables."""

from netready.model import Reason, Result, passed, skipped
from netready.probes import remedies
from netready.probes.context import Context

_NEARLY_FULL = 0.9
# The count of a full conntrack table hovers just under its limit, because the kernel keeps dropping old
# entries.
_FULL = 0.995

IPV6_DISABLED = Reason(
    "IPv6Disabled",
    "The config gives pods IPv6, and the host has it off.",
    "Enable IPv6 on the node, or take the IPv6 range out of the CNI config.",
)
BRIDGE_NETFILTER_OFF = Reason(
    "BridgeNetfilterOff",
    "Warning: bridged traffic bypasses netfilter, so a connection to a Service fails if the Service's pod "
    "is on the same node as the client. It starts a trial, which gates the node if such a connection fails.",
    "Load br_netfilter and pass bridged traffic through it. Make both permanent in modules-load.d and "
    "sysctl.d.",
)
CONNTRACK_FULL = Reason(
    "ConntrackFull",
    "The conntrack table is full.",
    "Find the pod that opens so many connections, or raise net.netfilter.nf_conntrack_max.",
)
CONNTRACK_NEARLY_FULL = Reason(
    "ConntrackNearlyFull",
    "Warning: the conntrack table is nine tenths full.",
    CONNTRACK_FULL.advice,
    only_a_risk=True,
)
NEIGHBOUR_TABLE_FULL = Reason(
    "NeighbourTableFull",
    "Warning: the neighbour table is at or near its limit.",
    "Raise gc_thresh3, in sysctl.d too.",
)


def ipv6_enabled(context: Context) -> Result:
    """IPv6 is enabled, if the config gives pods an IPv6 range that the host routes."""
    if not context.main or not context.cni.ranges(6) or not context.cni.routed_by_reference_plugin:
        return skipped("the config gives pods no IPv6 range that the host routes")
    link = context.bridge_or_default
    value = context.host.sysctl(path := f"net/ipv6/conf/{link}/disable_ipv6")
    if value == "0":
        return passed("IPv6 is enabled")
    if value is None:
        cause = "the kernel runs without IPv6"
        reason = IPV6_DISABLED.then("Look for ipv6.disable=1 on the kernel's command line.")
    else:
        cause = f"net.ipv6.conf.{link}.disable_ipv6 is {value}"
        reason = IPV6_DISABLED.then(remedies.set_sysctls(0, path))
    return reason.failed(
        f"the config gives pods IPv6, but {cause}", subject=[link, value], link=link, value=value
    )


def bridge_netfilter(context: Context) -> Result:
    """Warns if the pods' bridged traffic does not pass through netfilter.

    It never fails, as a cluster that masquerades all Service traffic, or has no kube-proxy, does without.
    """
    if not context.main or not context.cni.bridge:
        return skipped("pods are not attached to a bridge")
    name = "bridge-nf-call-iptables" if context.family == 4 else "bridge-nf-call-ip6tables"
    value = context.host.sysctl(f"net/bridge/{name}")
    if value == "1":
        return passed("iptables rules, such as those for Services, apply to traffic on the pods' bridge")
    cause = "br_netfilter is not loaded" if value is None else f"net.bridge.{name} is 0"
    commands = ["modprobe br_netfilter"] if value is None else []
    return BRIDGE_NETFILTER_OFF.then(remedies.all_of([*commands, f"sysctl -w net.bridge.{name}=1"])).warned(
        f"{cause}, so a Service fails when its pod is on the same node as the client", value=value
    )


def conntrack(context: Context) -> Result:
    """The conntrack table is not full. It warns when it nearly is."""
    count, limit = (
        int(context.host.sysctl(f"net/netfilter/nf_conntrack_{n}") or 0) for n in ("count", "max")
    )
    if not limit:
        return skipped("connection tracking is not loaded, or has no limit")
    cure = remedies.set_sysctls(2 * limit, "net/netfilter/nf_conntrack_max")
    if count >= limit * _FULL:
        return CONNTRACK_FULL.then(cure).failed(
            "the conntrack table is full", subject=[], entries=count, limit=limit
        )
    if count >= limit * _NEARLY_FULL:
        return CONNTRACK_NEARLY_FULL.then(cure).warned(
            "the conntrack table is nearly full", entries=count, limit=limit
        )
    return passed("the conntrack table has room")


def neighbour_table(context: Context) -> Result:
    """Warns if the neighbour table is at or near its limit.

    It never fails, because the count includes permanent entries, which the limit does not.
    """
    name = f"net/ipv{context.family}/neigh/default/gc_thresh3"
    limit = int(context.host.sysctl(name) or 0)
    count = context.host.neighbour_entries(context.family) if limit else None
    if count is None:
        return skipped("the neighbour table's size cannot be seen from this network namespace")
    if count >= limit * _NEARLY_FULL:
        message = f"the IPv{context.family} neighbour table is at or near its limit"
        return NEIGHBOUR_TABLE_FULL.then(remedies.set_sysctls(2 * limit, name)).warned(
            message, entries=count, limit=limit
        )
    return passed("the neighbour table has room")


BUILTINS = {
    "ipv6-enabled": ipv6_enabled,
    "bridge-netfilter": bridge_netfilter,
    "conntrack": conntrack,
    "neighbour-table": neighbour_table,
}
