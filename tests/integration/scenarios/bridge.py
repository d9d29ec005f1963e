"""The pod bridge and forwarding: much that looks broken here is mended by the next pod."""

from integration.scenarios.printed import as_printed
from integration.scenarios.table import POLLING, Fault, Healthy, add_pod
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_VXLAN, KIND, KIND_BRIDGE
from lab.truth import Outcome


def switch_forwarding_off(scene):
    scene.node.sysctl("net.ipv4.ip_forward", 0)
    scene.node.sysctl("net.ipv6.conf.all.forwarding", 0)


def leave_bridge_on_old_subnet(scene):
    scene.node.ip("link add cni0 type bridge", "address add 10.244.250.1/24 dev cni0", "link set cni0 up")


def force_address(scene):
    config = scene.network.config(scene.node)
    config["plugins"][0]["forceAddress"] = True
    scene.node.write(scene.network.config_file, config)


def leak_ports(scene):
    """With the running pod's, these make the 1023 that a bridge can have."""
    commands = []
    for n in range(511):
        commands += [f"link add a{n} master cni0 type veth peer name b{n}", f"link set b{n} master cni0"]
    scene.node.ip(*commands)


def forwarding_off_on(link, network):
    name = f"net.ipv4.conf.{link.replace('.', '/')}.forwarding"
    return Fault(
        f"{name} is 0",
        network,
        lambda scene: scene.node.sysctl(name, 0),
        given=add_pod,
        truth=Outcome.NO_TRAFFIC,
        condition="KernelReady",
        reason="ForwardingDisabled",
        names=name,
        repair=as_printed,
        covers=("10",),
    )


ROWS = [
    Healthy("cni0 is down", KIND_BRIDGE, lambda scene: scene.node.ip("link set cni0 down"), given=add_pod),
    Healthy(
        "cni0 has lost its address",
        FLANNEL_VXLAN,
        lambda scene: scene.node.ip("address flush dev cni0"),
        given=add_pod,
        warning="BridgeDisturbed",
        covers=("38",),
    ),
    Healthy("cni0 is deleted", FLANNEL_VXLAN, lambda scene: scene.node.ip("link delete cni0"), given=add_pod),
    Healthy(
        "forwarding is switched off",
        KIND,
        switch_forwarding_off,
        given=add_pod,
        families=DUAL_STACK,
        covers=("H19",),
    ),
    Healthy("ptp ignores a leftover cni0", KIND, leave_bridge_on_old_subnet),
    Fault(
        "cni0 is on an old subnet",
        FLANNEL_VXLAN,
        leave_bridge_on_old_subnet,
        truth=Outcome.NO_POD,
        condition="InterfacesReady",
        reason="BridgeSubnetMismatch",
        names="cni0",
        repair=as_printed,
        covers=("6",),
    ),
    Healthy(
        "forceAddress mends a bridge on an old subnet",
        KIND_BRIDGE,
        leave_bridge_on_old_subnet,
        given=force_address,
    ),
    Fault(
        "cni0 is not a bridge",
        KIND_BRIDGE,
        lambda scene: scene.node.ip("link add cni0 type veth peer name other"),
        truth=Outcome.NO_POD,
        condition="InterfacesReady",
        reason="LinkKindWrong",
        covers=("77",),
        repair=as_printed,
    ),
    Fault(
        "cni0 is full",
        KIND_BRIDGE,
        leak_ports,
        given=add_pod,
        config=POLLING,
        truth=Outcome.NO_POD,
        condition="InterfacesReady",
        reason="BridgeFull",
        repair=lambda scene: scene.node.ip("link set a0 nomaster"),
        covers=("66",),
    ),
    Healthy(
        "the uplink has no room for the tunnel's header",
        FLANNEL_VXLAN,
        lambda scene: scene.node.ip("link set eth0 mtu 1460"),
        warning="MTUTooLarge",
        repair=as_printed,
        covers=("21",),
    ),
    forwarding_off_on("eth0", KIND),
    forwarding_off_on("flannel.1", FLANNEL_VXLAN),
    forwarding_off_on("default", KIND),
    Healthy(
        "no link that pods use takes the default for forwarding",
        KIND_BRIDGE,
        lambda scene: scene.node.sysctl("net.ipv4.conf.default.forwarding", 0),
        given=add_pod,
        silent=True,
    ),
]
