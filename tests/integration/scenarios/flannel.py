"""flannel's subnet file and its VXLAN overlay."""

from integration.scenarios.printed import as_printed, in_turn, restart_as_printed
from integration.scenarios.table import Fault, Healthy, restore
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_HOST_GW, FLANNEL_VXLAN
from lab.truth import Outcome


def lose_fdb_entry(scene):
    scene.node.run(f"bridge fdb delete {scene.network.vtep_mac(scene.peer, 4)} dev flannel.1")


def corrupt_neighbour(scene):
    scene.node.ip(
        f"neighbour replace {scene.peer.pod_cidrs[4][0]} lladdr 02:00:00:00:ba:ad dev flannel.1 nud permanent"
    )


def change_vtep_mac(scene):
    scene.node.ip("link set flannel.1 address 02:00:00:00:ba:ad")
    # The kernel flushes neighbours when the MAC changes. Put them back, to leave one fault only.
    scene.network.connect(scene.node, scene.peers)


def keep_entries_of_departed_peers(scene):
    """One shares the peer's MAC. The other has no FDB entry, so a packet for it counts as dropped."""
    shared, unknown = scene.network.vtep_mac(scene.peer, 4), "02:00:00:00:ba:ad"
    scene.node.ip(
        f"neighbour add 10.244.98.0 lladdr {shared} dev flannel.1",
        f"neighbour add 10.244.99.0 lladdr {unknown} dev flannel.1",
        "route add 10.244.99.0/24 via 10.244.99.0 dev flannel.1 onlink",
    )
    with scene.node.namespace.socket(4) as client:
        client.sendto(b"lost", ("10.244.99.2", 9))


def floating(scene):
    return scene.lab.switch.subnets[4][200]


def advertise_floating(scene, node):
    node.ip(f"address add {floating(scene)}/32 dev eth0")
    annotations = {"flannel.alpha.coreos.com/public-ip": str(floating(scene))}
    node.object.patch({"metadata": {"annotations": annotations}})


def send_from_floating(scene):
    advertise_floating(scene, scene.node)
    scene.node.ip(f"link set flannel.1 type vxlan local {floating(scene)}")


def send_to_floating(scene):
    advertise_floating(scene, scene.peer)
    mac = scene.network.vtep_mac(scene.peer, 4)
    scene.node.run(f"bridge fdb replace {mac} dev flannel.1 dst {floating(scene)} permanent")


def floating_address(verb):
    return lambda scene: scene.node.ip(f"address {verb} {floating(scene)}/32 dev eth0")


def put_peer_behind_gateway(scene):
    scene.node.ip(
        f"route delete {scene.peer.pod_cidrs[4]}",
        f"route add {scene.peer.addresses[4]} via {scene.node.gateways[4]}",
    )


def put_peer_on_link(scene):
    scene.node.ip(f"route delete {scene.peer.addresses[4]}")
    restore(scene)


def let_leftover_take_port(scene):
    scene.node.ip("link set flannel.1 down", "link add leftover up type vxlan external dstport 8472")
    assert "in use" in scene.node.run(["sh", "-c", "ip link set flannel.1 up 2>&1"], check=False)


def free_port(scene):
    scene.node.ip("link delete leftover")
    restore(scene)


def overlay_fault(name, mutation, condition, reason, **more):
    return Fault(
        name, FLANNEL_VXLAN, mutation, truth=Outcome.NO_TRAFFIC, condition=condition, reason=reason, **more
    )


def subnet_file_fault(name, mutation, reason, **more):
    return Fault(
        name,
        FLANNEL_HOST_GW,
        mutation,
        truth=Outcome.NO_POD,
        condition="CNIPluginReady",
        reason=reason,
        names=FLANNEL_HOST_GW.subnet_file,
        **more,
    )


ROWS = [
    Healthy(
        "the overlay has old entries, and has dropped a packet",
        FLANNEL_VXLAN,
        keep_entries_of_departed_peers,
        silent=True,
        covers=("H26", "H29"),
    ),
    Healthy(
        "host-gw ignores a flannel.1 left by vxlan",
        FLANNEL_HOST_GW,
        lambda scene: scene.node.ip("link add flannel.1 type vxlan id 1 dev eth0 dstport 8472"),
    ),
    subnet_file_fault(
        "no subnet file",
        lambda scene: scene.node.remove(scene.network.subnet_file),
        "SubnetFileMissing",
        covers=("2",),
    ),
    subnet_file_fault(
        "the subnet file is cut short",
        lambda scene: scene.node.write(scene.network.subnet_file, "FLANNEL_NETWORK=10.244.0.0/16\n"),
        "SubnetFileInvalid",
    ),
    overlay_fault(
        "flannel.1 is down",
        lambda scene: scene.node.ip("link set flannel.1 down"),
        "InterfacesReady",
        "LinkDown",
        names="flannel.1",
        repair=in_turn(as_printed, restart_as_printed),
        covers=("17",),
    ),
    overlay_fault(
        "flannel-v6.1 is deleted",
        lambda scene: scene.node.ip("link delete flannel-v6.1"),
        "InterfacesReady",
        "LinkMissing",
        names="flannel-v6.1",
        families=DUAL_STACK,
        repair=restart_as_printed,
        covers=("16",),
    ),
    overlay_fault(
        "flannel.1 has lost its address",
        lambda scene: scene.node.ip("address flush dev flannel.1"),
        "InterfacesReady",
        "AddressMissing",
        names="flannel.1",
    ),
    overlay_fault(
        "the VTEP's MAC has changed",
        change_vtep_mac,
        "InterfacesReady",
        "VTEPMismatch",
        repair=restart_as_printed,
        covers=("14",),
    ),
    overlay_fault(
        "the peer's FDB entry is lost",
        lose_fdb_entry,
        "RoutesReady",
        "PeerEntriesWrong",
        repair=as_printed,
        covers=("15",),
    ),
    overlay_fault(
        "the peer's neighbour entry is wrong",
        corrupt_neighbour,
        "RoutesReady",
        "PeerEntriesWrong",
        repair=as_printed,
        covers=("15",),
    ),
    overlay_fault(
        "another CNI's tunnel holds the port",
        let_leftover_take_port,
        "InterfacesReady",
        "LinkDown",
        repair=free_port,
        covers=("55",),
    ),
    overlay_fault(
        "the address that the tunnel sends from has moved away",
        floating_address("delete"),
        "InterfacesReady",
        "TunnelSourceMissing",
        given=send_from_floating,
        repair=floating_address("add"),
        covers=("24",),
    ),
    overlay_fault(
        "the node holds the address that its peer advertises",
        floating_address("add"),
        "RoutesReady",
        "PeerAddressShared",
        given=send_to_floating,
        repair=floating_address("delete"),
        covers=("24",),
    ),
    Fault(
        "host-gw's peer is behind a gateway",
        FLANNEL_HOST_GW,
        put_peer_behind_gateway,
        truth=Outcome.NO_TRAFFIC,
        condition="RoutesReady",
        reason="PeersNotOnLink",
        repair=put_peer_on_link,
        covers=("65",),
    ),
]
