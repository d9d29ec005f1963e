"""Whether host-local has an address to give."""

from integration.scenarios.table import Fault, Healthy
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_HOST_GW, KIND
from lab.truth import Outcome


def leak_leases(scene, spare=0):
    _gateway, *usable = scene.node.pod_cidrs[4].hosts()
    for address in usable[spare:]:
        scene.node.write(f"{scene.network.lease_dir}/{address}", f"gone-{address}\r\neth0", mode=0o600)


def release_one(scene):
    scene.node.remove(f"{scene.network.lease_dir}/{scene.node.pod_cidrs[4][100]}")


def narrow_ipv6_range_to_one_address(scene):
    config = scene.network.config(scene.node)
    only = str(scene.node.pod_cidrs[6][2])
    config["plugins"][0]["ipam"]["ranges"][1][0] |= {"rangeStart": only, "rangeEnd": only}
    scene.node.write(scene.network.config_file, config)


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
    Healthy("one address is left", KIND, lambda scene: leak_leases(scene, spare=1)),
    exhausted("leaked leases fill the range", KIND, leak_leases, repair=release_one),
    exhausted("leaked leases fill flannel's subnet", FLANNEL_HOST_GW, leak_leases, repair=release_one),
    exhausted(
        "a pod takes the last IPv6 address",
        KIND,
        lambda scene: scene.node.runtime.add_pod(),
        families=DUAL_STACK,
        given=narrow_ipv6_range_to_one_address,
        repair=lambda scene: scene.node.runtime.remove_pod(scene.node.runtime.pods[0]),
    ),
]
