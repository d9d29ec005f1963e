"""Cilium: tunnelled, native and chained."""

import json

from integration.scenarios.printed import as_printed
from integration.scenarios.rebuilt.rows import (
    Broken,
    Recognised,
    Tolerated,
    add_pod,
    dead_daemon,
    ip,
    kill,
    link_missing,
    steps,
    sysctl,
)
from lab.cluster import DUAL_STACK, IPV6
from lab.rebuilt.agents import CILIUM_CHAINED, CILIUM_HEALTH, CILIUM_NATIVE, CILIUM_SOCKET, CILIUM_TUNNEL


def says(between_nodes="Tunnel", used=3, on_the_node="Legacy"):
    """The fields of a recorded status that the agent reads."""
    routing = {
        "inter-host-routing-mode": between_nodes,
        "intra-host-routing-mode": on_the_node,
        "tunnel-protocol": "vxlan",
    }
    status = {"routing": routing, "ipam": {"status": f"IPv4: {used}/254 allocated from 10.0.1.0/24, "}}
    return lambda scene: scene.daemons.start(CILIUM_SOCKET, json.dumps(status))


route_own_range = ip("route replace 10.0.{node.port}.0/24 dev cilium_host")

ROWS = [
    Recognised("Cilium tunnel, dual-stack", CILIUM_TUNNEL, families=DUAL_STACK),
    Recognised("Cilium native, with no route to peers", CILIUM_NATIVE, confined=True, covers=("H16", "H24")),
    Recognised("Cilium chained after ptp", CILIUM_CHAINED),
    Tolerated("Cilium tunnel, IPv6 only", CILIUM_TUNNEL, families=IPV6, covers=("H15",)),
    Tolerated(
        "Cilium has moved the local rule",
        CILIUM_TUNNEL,
        ip("rule add priority 100 lookup local", "rule delete priority 0"),
        covers=("H12",),
    ),
    Tolerated(
        "Cilium's health port is moved", CILIUM_TUNNEL, kill(CILIUM_HEALTH), warning="DaemonUnreachable"
    ),
    Tolerated(
        "Cilium replaces kube-proxy, with no route to Services",
        CILIUM_TUNNEL,
        ip("route delete default"),
        warning="ServiceRangeUnroutable",
        covers=("H7",),
    ),
    Tolerated(
        "the reverse-path filter is back on a Cilium pod's link",
        CILIUM_TUNNEL,
        sysctl("net.ipv4.conf.lxc0.rp_filter", 1),
        given=add_pod,
        warning="ReversePathFilterOn",
        repair=as_printed,
        covers=("34",),
    ),
    dead_daemon("Cilium's agent is dead", CILIUM_TUNNEL, CILIUM_SOCKET),
    dead_daemon(
        "a chained Cilium's agent is dead, and its socket not mounted",
        CILIUM_CHAINED,
        CILIUM_SOCKET,
        confined=True,
    ),
    dead_daemon("Cilium's health port has gone", CILIUM_TUNNEL, CILIUM_HEALTH, confined=True),
    link_missing(
        "Cilium's tunnel is gone, and its socket not mounted",
        CILIUM_TUNNEL,
        "cilium_vxlan",
        confined=True,
        covers=("16",),
    ),
    Broken(
        "Cilium's pool is full",
        CILIUM_TUNNEL,
        says(used=254),
        condition="IPAMReady",
        reason="AddressesExhausted",
        covers=("3",),
    ),
    Tolerated("Cilium's pool is nearly full", CILIUM_TUNNEL, says(used=253), warning="AddressesLow"),
    Broken(
        "forwarding is off where Cilium routes through the kernel",
        CILIUM_NATIVE,
        sysctl("net.ipv4.ip_forward", 0),
        given=says("Native"),
        condition="KernelReady",
        reason="ForwardingDisabled",
        repair=as_printed,
        covers=("10",),
    ),
    Broken(
        "forwarding is off where Cilium routes by eBPF",
        CILIUM_NATIVE,
        sysctl("net.ipv4.ip_forward", 0),
        given=says("Native", on_the_node="BPF"),
        condition="KernelReady",
        reason="ForwardingDisabled",
        repair=as_printed,
        covers=("10",),
    ),
    Broken(
        "IPv6 forwarding is off where Cilium routes by eBPF",
        CILIUM_NATIVE,
        sysctl("net.ipv6.conf.all.forwarding", 0),
        given=steps(says("Native", on_the_node="BPF"), ip("address add fd00:77::1/128 dev cilium_host")),
        families=DUAL_STACK,
        condition="KernelReady",
        reason="ForwardingDisabled",
        repair=as_printed,
    ),
    Tolerated(
        "forwarding is off where Cilium tunnels",
        CILIUM_TUNNEL,
        sysctl("net.ipv4.ip_forward", 0),
        given=says(),
        warning="ForwardingDisabled",
        repair=as_printed,
    ),
    Broken(
        "the reverse-path filter is on where Cilium routes through the kernel",
        CILIUM_NATIVE,
        sysctl("net.ipv4.conf.all.rp_filter", 1),
        given=says("Native"),
        repair=as_printed,
        condition="KernelReady",
        reason="ReversePathFilterOn",
        covers=("34",),
    ),
    Broken(
        "Cilium loses the route to the node's own range",
        CILIUM_NATIVE,
        ip("route delete 10.0.{node.port}.0/24"),
        given=steps(says("Native"), route_own_range),
        repair=route_own_range,
        condition="RoutesReady",
        reason="PodRouteMissing",
        covers=("73",),
    ),
    link_missing("cilium_host is gone", CILIUM_NATIVE, "cilium_host"),
    Broken(
        "a leftover flannel.1 holds the port of cilium_vxlan",
        CILIUM_TUNNEL,
        ip("link set cilium_vxlan down", "link add flannel.1 up type vxlan id 1 dev eth0 dstport 8472"),
        repair=ip("link delete flannel.1", "link set cilium_vxlan up"),
        condition="InterfacesReady",
        reason="LinkDown",
        names="cilium_vxlan",
        covers=("55",),
    ),
    Broken(
        "Cilium's pool covers the other nodes",
        CILIUM_NATIVE,
        ip("route add {peer.addresses[4]} dev cilium_host"),
        repair=ip("route delete {peer.addresses[4]}"),
        condition="HostNetworkReady",
        reason="HostTrafficDiverted",
        covers=("23",),
    ),
]
