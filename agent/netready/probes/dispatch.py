"""Leads from a probe, as a profile writes it, to the code that runs it."""

import contextlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from netready.host.facts import Pending
from netready.model import Grade, Result, unknown
from netready.probes.checks import (
    binaries,
    bridge,
    config,
    ipam,
    kernel,
    pod_routes,
    state_files,
    status,
    uplink,
    values,
)
from netready.probes.context import Context, Done
from netready.probes.kinds import command, daemons, files, forwarding, links, peers, routing, sysctl
from netready.profile import kinds
from netready.profile.document import Builtin, Probe

KINDS: dict[type, Callable[[Context, Any], Result]] = {
    kinds.LinkProbe: links.link,
    kinds.AddressProbe: links.address,
    kinds.RouteProbe: routing.route,
    kinds.RuleProbe: routing.rule,
    kinds.NeighbourProbe: routing.neighbour,
    kinds.SysctlProbe: sysctl.sysctl,
    kinds.FileProbe: files.file,
    kinds.TokenProbe: files.token,
    kinds.SocketProbe: daemons.socket,
    kinds.HttpProbe: daemons.http,
    kinds.ExecProbe: command.execute,
    kinds.PeerRoutesProbe: peers.peer_routes,
    kinds.ForwardingProbe: forwarding.forwarding,
}


def _not_loaded(_: Context) -> Result:
    remedy = "Run `netready validate` on the file."
    return unknown("ProbeNotLoaded", "a profile with probes for this condition could not be loaded", remedy)


BUILTINS: dict[Builtin, Callable[[Context], Result]] = {
    "not-loaded": _not_loaded,
    "loopback": uplink.loopback,
    "node-address": uplink.node_address,
    "api-server-route": uplink.api_server_route,
    "service-route": uplink.service_route,
    "hijacked-routes": uplink.hijacked_routes,
    "ipv6-default-route": uplink.ipv6_default_route,
    "config": config.selected,
    "stray-config": config.stray,
    "required-plugins": config.required_plugins,
    "config-values": values.usable,
    "binaries": binaries.present,
    "versions": binaries.versions,
    "status": status.status,
    "flannel-subnet": state_files.flannel_subnet,
    "empty-cache": state_files.empty_cache,
    "free-addresses": ipam.free_addresses,
    "lease-records": ipam.lease_records,
    "pod-range": ipam.pod_range,
    "range-overlap": ipam.range_overlap,
    "bridge": bridge.gateway,
    "bridge-ports": bridge.ports,
    "mtu": bridge.mtu,
    "own-range-route": pod_routes.own_range_route,
    "pod-routes": pod_routes.pod_routes,
    "policy-rules": pod_routes.policy_rules,
    "pod-rules": pod_routes.pod_rules,
    "source-tables": pod_routes.source_tables,
    "peer-routes": peers.routes_of_any_kind,
    "forwarding": forwarding.for_any_cni,
    "ipv6-enabled": kernel.ipv6_enabled,
    "bridge-netfilter": kernel.bridge_netfilter,
    "conntrack": kernel.conntrack,
    "neighbour-table": kernel.neighbour_table,
}


def run(context: Context, probe: Probe) -> Result:
    if probe.interval and not (probe.socket or probe.http or probe.exec):
        with contextlib.suppress(Pending):
            context.host.poll(context.pace)
    try:
        result = (
            BUILTINS[probe.builtin](context)
            if probe.builtin
            else KINDS[type(probe.kind)](context, probe.kind)
        )
    except Done as done:
        result = done.result
    if result.grade is Grade.FAIL:
        return replace(result, reason=probe.reason or result.reason, remedy=probe.remedy or result.remedy)
    return result
