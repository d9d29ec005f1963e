"""Cilium: tunnelled, native and chained."""

from integration.scenarios.rebuilt.rows import (
    Broken,
    Recognised,
    Tolerated,
    add_pod,
    dead_daemon,
    ip,
    kill,
    link_missing,
    lose_peer_route,
    restart_cni,
    sysctl,
)
from lab.cluster import DUAL_STACK, IPV6
from lab.rebuilt.agents import CILIUM_CHAINED, CILIUM_HEALTH, CILIUM_NATIVE, CILIUM_SOCKET, CILIUM_TUNNEL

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
        "Cilium loses its routes",
        CILIUM_TUNNEL,
        lose_peer_route,
        warning="PeerRoutesMissing",
        repair=restart_cni,
    ),
    Tolerated(
        "the reverse-path filter is back on a Cilium pod's link",
        CILIUM_TUNNEL,
        sysctl("net.ipv4.conf.lxc0.rp_filter", 1),
        given=add_pod,
        warning="ReversePathFilterOn",
        repair=sysctl("net.ipv4.conf.lxc0.rp_filter", 0),
        covers=("34",),
    ),
    dead_daemon("Cilium's agent is dead", CILIUM_TUNNEL, CILIUM_SOCKET),
    dead_daemon(
        "a chained Cilium's agent is dead, and its socket not mounted",
        CILIUM_CHAINED,
        CILIUM_SOCKET,
        confined=True,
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
