"""flannel's subnet file and its VXLAN overlay."""

from integration.scenarios.table import Fault, Healthy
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


def overlay_fault(name, mutation, condition, reason, **more):
    return Fault(
        name, FLANNEL_VXLAN, mutation, truth=Outcome.NO_TRAFFIC, condition=condition, reason=reason, **more
    )


def subnet_file_fault(name, mutation, reason):
    return Fault(
        name,
        FLANNEL_HOST_GW,
        mutation,
        truth=Outcome.NO_POD,
        condition="CNIPluginReady",
        reason=reason,
        names=FLANNEL_HOST_GW.subnet_file,
    )


ROWS = [
    Healthy(
        "host-gw ignores a flannel.1 left by vxlan",
        FLANNEL_HOST_GW,
        lambda scene: scene.node.ip("link add flannel.1 type vxlan id 1 dev eth0 dstport 8472"),
    ),
    subnet_file_fault(
        "no subnet file", lambda scene: scene.node.remove(scene.network.subnet_file), "SubnetFileMissing"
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
    ),
    overlay_fault(
        "flannel-v6.1 is deleted",
        lambda scene: scene.node.ip("link delete flannel-v6.1"),
        "InterfacesReady",
        "LinkMissing",
        names="flannel-v6.1",
        families=DUAL_STACK,
    ),
    overlay_fault(
        "flannel.1 has lost its address",
        lambda scene: scene.node.ip("address flush dev flannel.1"),
        "InterfacesReady",
        "AddressMissing",
        names="flannel.1",
    ),
    overlay_fault("the VTEP's MAC has changed", change_vtep_mac, "InterfacesReady", "VTEPMismatch"),
    overlay_fault("the peer's FDB entry is lost", lose_fdb_entry, "RoutesReady", "PeerEntriesWrong"),
    overlay_fault(
        "the peer's neighbour entry is wrong", corrupt_neighbour, "RoutesReady", "PeerEntriesWrong"
    ),
]
