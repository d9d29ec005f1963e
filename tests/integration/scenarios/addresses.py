"""Whether host-local has an address to give."""

import os
import time

from integration.scenarios.printed import as_printed, in_turn
from integration.scenarios.table import Fault, Healthy, StandingFault, add_pod, restore
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_HOST_GW, KIND, KIND_BRIDGE, KindBridge
from lab.nodeobject import NODES, kubelet_manifest
from lab.truth import Outcome


class PlainBridge(KindBridge):
    """bridge and host-local under a name that no profile knows."""

    def config(self, node):
        return super().config(node) | {"name": "pods"}


PLAIN = PlainBridge()
OLD_SUBNET = "10.244.250.1/24"


def leak_leases(scene, spare=0):
    _gateway, *usable = scene.node.pod_cidrs[4].hosts()
    for address in usable[spare:]:
        scene.node.write(f"{scene.network.lease_dir}/{address}", f"gone-{address}\r\neth0", mode=0o600)


def an_hour_passes(scene):
    for path in scene.node.path(scene.network.lease_dir).iterdir():
        os.utime(path, (time.time() - 3600,) * 2)


RELEASE = in_turn(an_hour_passes, as_printed)


def narrow_ipv6_range_to_one_address(scene):
    config = scene.network.config(scene.node)
    only = str(scene.node.pod_cidrs[6][2])
    config["plugins"][0]["ipam"]["ranges"][1][0] |= {"rangeStart": only, "rangeEnd": only}
    scene.node.write(scene.network.config_file, config)


def register_again(scene, node, pod_cidr):
    """A Node's pod CIDR cannot be changed in place."""
    annotations = node.network.annotations(node)
    manifest = kubelet_manifest(node.name, node.addresses.values(), [pod_cidr], annotations, ())
    node.object.delete()
    scene.lab.api.create(NODES, manifest if pod_cidr else manifest | {"spec": {}})


def give_peer_our_range(scene):
    register_again(scene, scene.peer, scene.node.pod_cidrs[4])
    scene.peer.write(scene.network.config_file, scene.network.config(scene.node))


def give_peer_its_range(scene):
    while scene.peer.runtime.pods:
        scene.peer.runtime.remove_pod(scene.peer.runtime.pods[0])
    register_again(scene, scene.peer, scene.peer.pod_cidrs[4])
    scene.lab.restore(scene.peer)


def never_get_a_range(scene):
    register_again(scene, scene.node, None)
    scene.node.remove(scene.network.subnet_file)


def get_a_range(scene):
    register_again(scene, scene.node, scene.node.pod_cidrs[4])
    restore(scene)


def keep_old_subnet_file(scene):
    path = scene.network.subnet_file
    current = f"{scene.node.pod_cidrs[4][1]}/24"
    scene.node.write(path, scene.node.path(path).read_text().replace(current, OLD_SUBNET))


def use_node_network_for_pods(scene):
    config, subnet = scene.network.config(scene.node), scene.lab.switch.subnets[4]
    pods = {"subnet": str(subnet), "gateway": str(subnet[199]), "rangeStart": str(subnet[200])}
    config["plugins"][0]["ipam"]["ranges"] = [[pods]]
    scene.node.write(scene.network.config_file, config)


def start_afresh(scene):
    scene.node.ip("link delete cni0")
    restore(scene)


def list_addresses(scene, *more):
    addresses = [{"type": "InternalIP", "address": str(ip)} for ip in (scene.node.addresses[4], *more)]
    scene.lab.api.patch(f"{scene.node.object.path}/status", {"status": {"addresses": addresses}})


def hold_a_pod_address(scene):
    address = scene.node.pod_cidrs[4][77]
    scene.node.ip(f"address add {address}/32 dev eth0")
    list_addresses(scene, address)


def forget_leases(scene):
    scene.node.remove(scene.network.lease_dir)
    # host-local goes on from here, and so the measuring pod does not take the running one's address.
    scene.node.write(f"{scene.network.lease_dir}/last_reserved_ip.0", str(scene.node.pod_cidrs[4][9]))


def remove_pod(scene):
    scene.node.runtime.remove_pod(scene.node.runtime.pods[0])


def range_fault(name, network, mutation, reason, kind=Fault, **more):
    return kind(
        name, network, mutation, truth=Outcome.NO_TRAFFIC, condition="IPAMReady", reason=reason, **more
    )


def exhausted(name, network, mutation, **more):
    return Fault(
        name,
        network,
        mutation,
        truth=Outcome.NO_POD,
        condition="IPAMReady",
        reason="AddressesExhausted",
        **more,
    )


ROWS = [
    Healthy(
        "one address is left",
        KIND,
        lambda scene: leak_leases(scene, spare=1),
        warning="AddressesLow",
        repair=RELEASE,
    ),
    exhausted("leaked leases fill the range", KIND, leak_leases, repair=RELEASE, covers=("3",)),
    exhausted("leaked leases fill flannel's subnet", FLANNEL_HOST_GW, leak_leases, repair=RELEASE),
    exhausted(
        "a pod takes the last IPv6 address",
        KIND,
        lambda scene: scene.node.runtime.add_pod(),
        families=DUAL_STACK,
        given=narrow_ipv6_range_to_one_address,
        repair=remove_pod,
    ),
    Healthy(
        "a running pod's lease is gone",
        KIND,
        forget_leases,
        given=add_pod,
        warning="LeasesForgotten",
        repair=remove_pod,
        covers=("50",),
    ),
    range_fault(
        "flannel's subnet file is from an earlier registration",
        FLANNEL_HOST_GW,
        keep_old_subnet_file,
        "PodRangeMismatch",
        repair=start_afresh,
        covers=("6",),
    ),
    Healthy(
        "pods are outside the pod CIDR, and peers route to them",
        PLAIN,
        lambda scene: register_again(scene, scene.node, "10.250.0.0/24"),
        warning="PodRangeMismatch",
        covers=("H16",),
    ),
    Healthy(
        "the Node has no pod CIDR, and the config needs none",
        PLAIN,
        lambda scene: register_again(scene, scene.node, None),
        silent=True,
        covers=("H16",),
    ),
    StandingFault(
        "flannel waits for a pod CIDR",
        FLANNEL_HOST_GW,
        never_get_a_range,
        truth=Outcome.NO_POD,
        condition="CNIPluginReady",
        reason="SubnetFileMissing",
        repair=get_a_range,
        covers=("47",),
    ),
    range_fault(
        "a peer has the same range",
        KIND,
        give_peer_our_range,
        "PodRangeShared",
        kind=StandingFault,
        repair=give_peer_its_range,
        covers=("49",),
    ),
    range_fault(
        "the pod range is the node network",
        PLAIN,
        use_node_network_for_pods,
        "RangeOverlapsNode",
        repair=start_afresh,
        covers=("23",),
    ),
    Healthy(
        "the node holds one address of the pod range",
        KIND_BRIDGE,
        hold_a_pod_address,
        warning="RangeOverlapsNode",
    ),
    Healthy(
        "the Node lists the address of a bridge that is not there yet",
        KIND_BRIDGE,
        lambda scene: list_addresses(scene, scene.node.pod_cidrs[4][1]),
        silent=True,
    ),
]
