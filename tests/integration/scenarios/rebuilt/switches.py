"""Antrea and OVN-Kubernetes, which both leave pod traffic to Open vSwitch."""

from integration.scenarios.rebuilt.rows import (
    Broken,
    Recognised,
    Tolerated,
    dead_daemon,
    ip,
    link_down,
    lose_peer_route,
    put_peer_behind_gateway,
    routes_lost,
    steps,
)
from lab.cluster import DUAL_STACK, IPV6
from lab.rebuilt.agents import ANTREA, ANTREA_SOCKET, OVN, OVN_SOCKET


def address_lost(name, network, link):
    mutation = ip(f"address flush dev {link}")
    return Broken(
        name,
        network,
        mutation,
        condition="InterfacesReady",
        reason="AddressMissing",
        names=link,
        covers=("38",),
    )


ROWS = [
    Recognised("Antrea, dual-stack", ANTREA, families=DUAL_STACK),
    Tolerated(
        "Antrea noEncap routes straight to its peer",
        ANTREA,
        ip("route replace {peer.pod_cidrs[4]} via {peer.addresses[4]}"),
    ),
    Tolerated(
        "Antrea noEncap leaves a peer on another subnet to the routers",
        ANTREA,
        steps(lose_peer_route, put_peer_behind_gateway),
    ),
    Tolerated(
        "Antrea's gateway has another name",
        ANTREA,
        ip("link set antrea-gw0 down", "link set antrea-gw0 name gw0 up"),
        warning="LinkMissing",
    ),
    dead_daemon("Antrea's agent is dead", ANTREA, ANTREA_SOCKET),
    address_lost("Antrea's gateway has lost its address", ANTREA, "antrea-gw0"),
    routes_lost("Antrea loses its routes", ANTREA, lose_peer_route, covers=("5",)),
    Recognised("OVN-Kubernetes, with ip_forward off", OVN, covers=("H19", "H27")),
    Tolerated("OVN-Kubernetes, IPv6 only", OVN, families=IPV6),
    dead_daemon("OVN's CNI server is dead", OVN, OVN_SOCKET),
    link_down("OVN's management port is down", OVN, "ovn-k8s-mp0"),
    address_lost("OVN's management port has lost its address", OVN, "ovn-k8s-mp0"),
]
