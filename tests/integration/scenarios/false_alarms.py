"""Working nodes from public bug reports that look broken, and the real faults most like them."""

from ipaddress import ip_network

from integration.scenarios.addresses import list_addresses
from integration.scenarios.field import ip
from integration.scenarios.rebuilt.calico import lose_block_route
from integration.scenarios.rebuilt.rows import Broken, Tolerated
from integration.scenarios.routes import lose_routes, unrouted
from integration.scenarios.table import Fault, Healthy, StandingFault
from lab.controlplane import SERVICE_CIDRS
from lab.networks import FLANNEL_VXLAN, KIND
from lab.nodeobject import NODES, ago, kubelet_manifest
from lab.rebuilt.calico import CALICO_BGP, CALICO_IPIP, CalicoBgp, CalicoIpip
from lab.runtime import BIN_DIR
from lab.truth import Outcome

CONTAINERD_CONFIG = "/etc/containerd/config.toml"
MOVED_BIN_DIR = 'version = 2\n[plugins."io.containerd.grpc.v1.cri".cni]\nbin_dir = "/srv/cni"\n'
NAT_ADDRESS = "10.99.1.11"


def register_virtual(lab, names, labels=None, taints=()):
    for number, name in enumerate(names):
        manifest = kubelet_manifest(name, [f"10.240.0.{number + 1}"], [f"10.245.{number}.0/24"], {}, taints)
        manifest["metadata"]["labels"] |= labels or {}
        lab.api.create(NODES, manifest)


def virtual_peers(**marks):
    return lambda scene: register_virtual(scene.lab, ["virtual-1", "virtual-2"], **marks)


def turn_ready(peer, seconds_ago=0):
    peer.object.patch_conditions({"type": "Ready", "status": "True", "lastTransitionTime": ago(seconds_ago)})


def show(kind, status, reason, seconds_ago=3600):
    condition = {"type": kind, "status": status, "reason": reason}
    return lambda peer: peer.object.patch_conditions(condition | {"lastTransitionTime": ago(seconds_ago)})


def two_peers_unrouted(change):
    def mutate(scene):
        for peer in scene.peers[:2]:
            change(peer)
        lose_routes(2)(scene)

    return mutate


def excused(name, change):
    mutation = two_peers_unrouted(change)
    return Healthy(name, KIND, mutation, peers=3, lost_peers=2, silent=True, covers=("H44",))


def let_peer_die(scene):
    """Its Node still says Ready. The packet stands for the BGP daemon's try to reconnect."""
    scene.peer.set_carrier(False)
    lose_routes()(scene)
    with scene.node.namespace.socket(4) as client:
        client.sendto(b"open", (str(scene.peer.addresses[4]), 179))


def add_second_overlay(scene, route="{other.pod_cidrs[4]}"):
    for node, other in ((scene.node, scene.peer), (scene.peer, scene.node)):
        node.ip(
            f"link add kilo0 up type vxlan id 9 remote {other.addresses[4]} dev eth0 dstport 51820",
            f"address add 10.4.0.{node.port}/16 dev kilo0",
            f"route delete {other.pod_cidrs[4]}",
            f"route add {route.format(other=other)} via 10.4.0.{other.port} dev kilo0",
        )


def relay_through_leader(scene):
    """As Kilo routes on a node that does not lead its site."""
    far, leader = scene.peers
    leader.sysctl("net.ipv4.ip_forward", 1)
    scene.node.ip(f"route replace {far.pod_cidrs[4]} via {leader.pod_cidrs[4][0]} dev flannel.1 onlink")


def let_vpn_take_over(scene):
    lose_routes()(scene)
    scene.node.ip("link add vpn0 up type vxlan id 9 dstport 1194", "route add 10.0.0.0/8 dev vpn0")


def report_address(address):
    def patch(scene):
        addresses = [{"type": "InternalIP", "address": str(address(scene))}]
        scene.lab.api.patch(f"{scene.node.object.path}/status", {"status": {"addresses": addresses}})

    return patch


translate_address = report_address(lambda _: NAT_ADDRESS)


def translate_in_a_cloud(scene):
    scene.node.object.patch({"spec": {"providerID": "openstack:///1"}})
    translate_address(scene)


def hold_nat_address(verb):
    return ip(f"address {verb} {NAT_ADDRESS}/32 dev eth0")


def hold_and_report(scene):
    hold_nat_address("add")(scene)
    translate_address(scene)


def address_lost(name, mutation, kind, **more):
    """Pods reach each other all the same, by the routes that peers already have."""
    more |= {"condition": "HostNetworkReady", "reason": "NodeAddressMissing", "covers": ("74",)}
    return kind(name, FLANNEL_VXLAN, mutation, truth=Outcome.WORKS, **more)


def dead_link_with(address):
    return ip(
        "link add docker0 type veth peer name unplugged",
        "link set docker0 up",
        f"address add {address} dev docker0",
    )


def move_plugins(config):
    def mutate(scene):
        scene.node.path("/srv").mkdir()
        scene.node.path(BIN_DIR).rename(scene.node.path("/srv/cni"))
        scene.node.runtime.bin_dir = "/srv/cni"
        scene.node.write(CONTAINERD_CONFIG, config)

    return mutate


class CalicoIpipCrossSubnet(CalicoIpip):
    route = CalicoBgp.route


def stop_calico_on_peer(scene):
    show("NetworkUnavailable", "True", "CalicoIsDown")(scene.peer)
    lose_block_route(4)(scene)


ROWS = [
    Healthy(
        "virtual-kubelet's Nodes have no routes",
        KIND,
        virtual_peers(labels={"type": "virtual-kubelet"}),
        silent=True,
        covers=("H43",),
    ),
    Healthy(
        "virtual Nodes that only a taint marks have no routes",
        KIND,
        virtual_peers(taints=["virtual-kubelet.io/provider"]),
        silent=True,
        covers=("H43",),
    ),
    excused("two peers have just joined", turn_ready),
    excused("Calico has stopped on two peers", show("NetworkUnavailable", "True", "CalicoIsDown")),
    excused("Calico has just started on two peers", show("NetworkUnavailable", "False", "CalicoIsUp", 0)),
    excused(
        "the CNI's daemon is dead on two peers", show("netready/CNIPluginReady", "False", "DaemonUnreachable")
    ),
    excused(
        "two peers are being scaled down",
        lambda peer: peer.object.add_taint("ToBeDeletedByClusterAutoscaler"),
    ),
    Healthy(
        "the peer has died and still says Ready",
        KIND,
        let_peer_die,
        lost_peers=1,
        silent=True,
        covers=("H44",),
    ),
    Tolerated("the peer's own BGP is down", CALICO_IPIP, stop_calico_on_peer, truth=None, covers=("H44",)),
    unrouted(
        "a young peer's route is lost after it was seen",
        KIND,
        lose_routes(),
        given=lambda scene: turn_ready(scene.peer),
    ),
    unrouted(
        "the lost peer only mirrors netready's verdict",
        KIND,
        lose_routes(),
        given=lambda scene: show("NetworkUnavailable", "True", "NetreadyPodNetworkNotReady", 0)(scene.peer),
    ),
    Healthy(
        "a second overlay carries the peer's traffic",
        FLANNEL_VXLAN,
        add_second_overlay,
        warning="PeersOnOtherOverlay",
        covers=("H45",),
    ),
    Healthy(
        "a second overlay has one route for all pods",
        KIND,
        lambda scene: add_second_overlay(scene, "10.244.0.0/16"),
        warning="PeersOnOtherOverlay",
        covers=("H45",),
    ),
    Healthy(
        "a mesh's leader relays the peer's traffic",
        FLANNEL_VXLAN,
        relay_through_leader,
        peers=2,
        warning="PeersOnOtherOverlay",
        covers=("H45",),
    ),
    unrouted("a VPN's wide route swallows the peer's traffic", FLANNEL_VXLAN, let_vpn_take_over),
    Healthy(
        "a cloud translates the Node's address",
        FLANNEL_VXLAN,
        translate_in_a_cloud,
        warning="NodeAddressElsewhere",
        repair=list_addresses,
        covers=("H46",),
    ),
    Healthy(
        "a router translates the Node's address",
        KIND,
        translate_address,
        warning="NodeAddressElsewhere",
        covers=("H46",),
    ),
    address_lost(
        "DHCP has given the node another address on its subnet",
        report_address(lambda scene: scene.lab.switch.subnets[4][77]),
        StandingFault,
        repair=list_addresses,
    ),
    address_lost(
        "an address from another subnet was there, and is gone",
        hold_nat_address("delete"),
        Fault,
        given=hold_and_report,
        repair=hold_nat_address("add"),
    ),
    Tolerated(
        "a dead link's route covers the gateway of Calico's pods",
        CALICO_BGP,
        dead_link_with("169.254.0.1/16"),
        covers=("H47",),
    ),
    Healthy(
        "a dead link's route covers Services",
        KIND,
        dead_link_with(f"{ip_network(SERVICE_CIDRS[4])[200]}/{ip_network(SERVICE_CIDRS[4]).prefixlen}"),
        silent=True,
        covers=("H47",),
    ),
    Healthy(
        "containerd's config is saved with a typo",
        KIND,
        move_plugins(f"{MOVED_BIN_DIR}[plugins.unclosed\n"),
        warning="RuntimeConfigInvalid",
        repair=lambda scene: scene.node.write(CONTAINERD_CONFIG, MOVED_BIN_DIR),
        covers=("H48",),
    ),
    Healthy(
        "containerd's config has a byte order mark",
        KIND,
        move_plugins(f"\ufeff{MOVED_BIN_DIR}"),
        silent=True,
        covers=("H48",),
    ),
    Tolerated(
        "Calico CrossSubnet has no tunl0",
        CalicoIpipCrossSubnet(),
        ip("link delete tunl0"),
        warning="TunnelUnused",
        repair=lambda scene: scene.lab.restore(scene.node),
        covers=("H49",),
    ),
    Tolerated(
        "Calico CrossSubnet has tunl0 down",
        CalicoIpipCrossSubnet(),
        ip("link set tunl0 down"),
        warning="TunnelUnused",
        covers=("H49",),
    ),
    Broken(
        "Calico IPIP needs the tunl0 that it lacks",
        CALICO_IPIP,
        ip("link delete tunl0"),
        condition="InterfacesReady",
        reason="LinkMissing",
        truth=Outcome.NO_TRAFFIC,
    ),
]
