"""The node's own address and links."""

from ipaddress import ip_network

from integration.scenarios.printed import as_printed, in_turn
from integration.scenarios.table import Fault, Healthy, StandingFault, add_pod, restore
from lab.cluster import DUAL_STACK, IPV6
from lab.controlplane import SERVICE_CIDRS
from lab.networks import FLANNEL_VXLAN, KIND, KIND_BRIDGE
from lab.truth import Outcome, round_trip

API_SERVICE = ip_network(SERVICE_CIDRS[4])[1]


def add_unused_links(scene):
    scene.node.ip(
        "link add docker0 type bridge",
        "address add 172.17.0.1/16 dev docker0",
        "link add eth1 type veth peer name eth2",
        "link set eth1 up",
        # As kube-proxy's IPVS mode and Open vSwitch leave them.
        "link add kube-ipvs0 type veth peer name unused",
        f"address add {API_SERVICE}/32 dev kube-ipvs0",
        "link add vxlan_sys_4789 mtu 65000 up type vxlan external dstport 4789",
    )


def remove_address(scene):
    scene.node.ip("address flush dev eth0 scope global")


def ip(*commands):
    """Commands may name `{gateway}`, and the first peer's `{peer}` and `{peer_pods}`."""

    def run(scene):
        names = {
            "gateway": scene.node.gateways[4],
            "peer": scene.peer.addresses[4],
            "peer_pods": scene.peer.pod_cidrs[4],
        }
        scene.node.ip(*(command.format(**names) for command in commands))

    return run


def use_nexthop_objects(scene):
    scene.node.sysctl("net.ipv4.nexthop_compat_mode", 0)
    ip(
        "nexthop add id 1 via {gateway} dev eth0",
        "nexthop add id 2 via {peer} dev eth0",
        "nexthop add id 3 group 2",
        "route replace default nhid 1",
        "route replace {peer_pods} nhid 3",
    )(scene)


def route_on_the_host(scene):
    """The uplink has no IPv4 address, and every next hop is an IPv6 link-local one."""
    node = scene.node
    node.ip(
        "address flush dev eth0 scope global",
        f"address add {node.addresses[4]}/32 dev lo",
        "route add 0.0.0.0/0 via inet6 fe80::ff:fe00:1 dev eth0",
        f"route add {scene.peer.pod_cidrs[4]} via inet6 fe80::ff:fe00:{scene.peer.port:x} dev eth0",
    )


def cannot_send(scene, address):
    with scene.node.namespace.socket(4) as client:
        return client.connect_ex((str(address), 443)) != 0


def route_to_pod_link(verb, to):
    def run(scene):
        (link,) = scene.node.run("ip -brief link show master cni0").splitlines()
        ip(f"route {verb} {to} dev {link.partition('@')[0]}")(scene)

    return run


def ignore_advertisements(scene):
    scene.node.sysctl("net.ipv6.conf.all.forwarding", 1)
    scene.node.sysctl("net.ipv6.conf.eth0.accept_ra", 1)


def host_fault(name, network, mutation, reason, kind=Fault, **more):
    """Pods still reach each other, so `harmed` measures what is lost."""
    return kind(
        name, network, mutation, truth=Outcome.WORKS, condition="HostNetworkReady", reason=reason, **more
    )


def cannot_reach_itself(scene, patience):
    return not round_trip(scene.node, scene.node, 4, patience)


ROWS = [
    Healthy("routes use nexthop objects", KIND, use_nexthop_objects, silent=True, covers=("H8",)),
    Healthy(
        "routes have several next hops",
        KIND,
        ip(
            "route replace default nexthop via {gateway} nexthop via {peer}",
            "route replace {peer_pods} nexthop via {peer} nexthop via inet6 fe80::ff:fe00:3 dev eth0",
        ),
        silent=True,
        covers=("H9",),
    ),
    Healthy("the address is on lo, and next hops are link-local", KIND, route_on_the_host, covers=("H10",)),
    Healthy(
        "the default route is only in another table",
        KIND,
        ip(
            "route delete default",
            "route add default via {gateway} table 100",
            "rule add priority 32800 lookup 100",
        ),
        silent=True,
        covers=("H11",),
    ),
    Healthy(
        "no default route, but one for Services",
        KIND,
        ip("route delete default", f"route add {SERVICE_CIDRS[4]} dev eth0"),
        silent=True,
        covers=("H7",),
    ),
    host_fault(
        "no route covers Services",
        KIND,
        ip("route delete default"),
        "ServiceRangeUnroutable",
        harmed=lambda scene, _: cannot_send(scene, API_SERVICE),
        covers=("41",),
    ),
    host_fault(
        "no route leads to the API server",
        KIND,
        ip("route add unreachable {gateway}"),
        "APIServerUnroutable",
        harmed=lambda scene, _: cannot_send(scene, scene.node.gateways[4]),
        repair=ip("route delete unreachable {gateway}"),
        cuts_off_api=True,
        covers=("75",),
    ),
    host_fault(
        "lo is down",
        KIND,
        ip("link set lo down"),
        "LoopbackDown",
        kind=StandingFault,
        harmed=cannot_reach_itself,
        repair=as_printed,
        covers=("71",),
    ),
    host_fault(
        "a network manager routes the peer into a pod's link",
        KIND_BRIDGE,
        route_to_pod_link("add", "{peer}"),
        "HostTrafficDiverted",
        given=add_pod,
        harmed=lambda scene, patience: not round_trip(scene.node, scene.peer, 4, patience),
        repair=as_printed,
        covers=("67",),
    ),
    Healthy(
        "a network manager gives a pod's link the default route",
        KIND_BRIDGE,
        route_to_pod_link("replace", "default"),
        given=add_pod,
        warning="HostTrafficDiverted",
        repair=restore,
    ),
    Healthy(
        "forwarding has cost the IPv6 default route",
        KIND,
        ip("route delete ::/0"),
        given=ignore_advertisements,
        families=DUAL_STACK,
        warning="IPv6DefaultRouteLost",
        repair=as_printed,
        covers=("35",),
    ),
    Healthy(
        "advertisements are ignored, and the IPv6 default route is static",
        KIND,
        ignore_advertisements,
        families=DUAL_STACK,
        silent=True,
        covers=("H21",),
    ),
    Healthy("unused links are down", KIND, add_unused_links, silent=True, covers=("H4", "H5", "H27")),
    Fault(
        "the uplink is down",
        KIND,
        lambda scene: scene.node.ip("link set eth0 down"),
        covers=("74",),
        truth=Outcome.NO_TRAFFIC,
        condition="HostNetworkReady",
        reason="UplinkDown",
        names="eth0",
        repair=in_turn(as_printed, restore),
        cuts_off_api=True,
    ),
    Fault(
        "the cable is pulled",
        FLANNEL_VXLAN,
        lambda scene: scene.node.set_carrier(False),
        truth=Outcome.NO_TRAFFIC,
        condition="HostNetworkReady",
        reason="UplinkDown",
        names="eth0",
        repair=lambda scene: scene.node.set_carrier(True),
        cuts_off_api=True,
    ),
    Fault(
        "the node's address is gone",
        KIND,
        remove_address,
        covers=("74",),
        truth=Outcome.NO_TRAFFIC,
        condition="HostNetworkReady",
        reason="NodeAddressMissing",
        cuts_off_api=True,
    ),
    Fault(
        "the node's IPv6 address is gone",
        KIND,
        remove_address,
        families=IPV6,
        truth=Outcome.NO_TRAFFIC,
        condition="HostNetworkReady",
        reason="NodeAddressMissing",
        cuts_off_api=True,
    ),
]
