"""Antrea, OVN-Kubernetes and Kube-OVN, which all leave pod traffic to Open vSwitch."""

from integration.scenarios.rebuilt.rows import (
    Broken,
    Recognised,
    Tolerated,
    answer,
    dead_daemon,
    frozen_daemon,
    ip,
    link_down,
    lose_peer_route,
    never_answered,
    put_peer_behind_gateway,
    routes_lost,
    steps,
    unready_daemon,
)
from lab.cluster import DUAL_STACK, IPV6
from lab.rebuilt.agents import ANTREA, ANTREA_HEALTH, ANTREA_ON_AWS, ANTREA_SOCKET, OVN, OVN_SOCKET
from lab.rebuilt.daemons import Http
from lab.rebuilt.others import KUBE_OVN, KUBE_OVN_HEALTH, KUBE_OVN_SOCKET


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
    Recognised("Antrea for policy only, after AWS's plugin", ANTREA_ON_AWS, covers=("H62",)),
    Tolerated(
        "Antrea's gateway holds the node's address as a /32",
        ANTREA,
        steps(
            lose_peer_route,
            ip("address flush dev antrea-gw0", "address add {node.addresses[4]}/32 dev antrea-gw0"),
        ),
        covers=("H62",),
    ),
    never_answered("Antrea's API port is moved", ANTREA, ANTREA_HEALTH),
    unready_daemon(
        "Antrea has lost Open vSwitch", ANTREA, ANTREA_HEALTH, Http("[-]ovs failed", 500, "/livez", tls=True)
    ),
    dead_daemon("Antrea's agent is dead", ANTREA, ANTREA_SOCKET),
    address_lost("Antrea's gateway has lost its address", ANTREA, "antrea-gw0"),
    routes_lost("Antrea loses its routes", ANTREA, lose_peer_route, covers=("5",)),
    Recognised("OVN-Kubernetes, with ip_forward off", OVN, covers=("H19", "H27")),
    Tolerated("OVN-Kubernetes, IPv6 only", OVN, families=IPV6),
    dead_daemon("OVN's CNI server is dead", OVN, OVN_SOCKET),
    link_down("OVN's management port is down", OVN, "ovn-k8s-mp0"),
    address_lost("OVN's management port has lost its address", OVN, "ovn-k8s-mp0"),
    frozen_daemon("OVN's CNI server is frozen", OVN, OVN_SOCKET),
    Recognised("Kube-OVN", KUBE_OVN, confined=True),
    Tolerated("Kube-OVN's health port wants TLS", KUBE_OVN, answer(KUBE_OVN_HEALTH, Http(status=400))),
    dead_daemon("Kube-OVN's daemon is dead", KUBE_OVN, KUBE_OVN_SOCKET, confined=True),
    unready_daemon(
        "Kube-OVN's daemon is not live", KUBE_OVN, KUBE_OVN_HEALTH, Http("probe failed", 503, "/livez")
    ),
    link_down("Kube-OVN's node link is down", KUBE_OVN, "ovn0"),
    address_lost("Kube-OVN's node link has lost its address", KUBE_OVN, "ovn0"),
]
