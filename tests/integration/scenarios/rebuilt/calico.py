"""Calico in each mode, and Canal."""

from integration.scenarios.printed import as_printed
from integration.scenarios.rebuilt.rows import (
    Broken,
    Recognised,
    Tolerated,
    add_pod,
    dead_daemon,
    file_missing,
    ip,
    link_down,
    link_missing,
    lose_peer_route,
    remove,
    restart_cni,
    routes_lost,
    steps,
    sysctl,
    token_expired,
)
from lab.cluster import DUAL_STACK, IPV6
from lab.networks import FLANNEL_VXLAN
from lab.nodeobject import NODES
from lab.rebuilt.calico import (
    CALICO_BGP,
    CALICO_CROSS_SUBNET,
    CALICO_EBPF,
    CALICO_IPIP,
    CALICO_POLICY_ONLY,
    CALICO_VXLAN,
    CANAL,
    FELIX,
    KUBECONFIG,
    NODENAME,
    block,
)
from lab.runtime import BIN_DIR
from lab.truth import Outcome


def lose_block_route(version):
    return lambda scene: scene.node.ip(f"route delete {block(scene.peer, version)}")


def make_nodename_optional(scene):
    config = scene.network.config(scene.node)
    config["plugins"][0]["nodename_file_optional"] = True
    scene.node.write(scene.network.config_file, config)
    scene.node.remove(NODENAME)


def gate_on_felix(scene):
    config = scene.network.config(scene.node)
    config["plugins"][0]["readiness_gates"] = [f"http://localhost:{FELIX}/readiness"]
    scene.node.write(scene.network.config_file, config)


def lose_pod_route(scene):
    scene.node.ip(f"route delete {scene.node.runtime.pods[0].addresses[4]}")


def divert_own_block(scene):
    scene.node.ip(
        f"route add default via {scene.node.gateways[4]} table 52",
        f"rule add priority 5270 to {block(scene.node, 4)} lookup 52",
    )


def register_without_pod_cidr(scene):
    # A pod CIDR cannot be taken from a Node.
    manifest = scene.node.object.get()
    scene.node.object.delete()
    metadata = {key: manifest["metadata"][key] for key in ("name", "annotations")}
    scene.lab.api.create(NODES, {"metadata": metadata, "status": manifest["status"]})


def assign_pod_cidr(scene):
    cidr = str(scene.node.pod_cidrs[4])
    scene.node.object.patch({"spec": {"podCIDR": cidr, "podCIDRs": [cidr]}})


# Services stay routable, so that the pods' gateway alone is lost.
lose_default_route = ip("route add 10.0.0.0/8 via {node.gateways[4]}", "route delete default")

ROWS = [
    Recognised("Calico BGP", CALICO_BGP, covers=("H6", "H16", "H22")),
    Recognised("Calico IPIP", CALICO_IPIP),
    Recognised("Calico VXLAN, dual-stack", CALICO_VXLAN, families=DUAL_STACK, covers=("H3", "H14")),
    Recognised("Calico VXLAN, IPv6 only", CALICO_VXLAN, families=IPV6, covers=("H15",)),
    Recognised("Calico eBPF", CALICO_EBPF),
    Recognised("Canal", CANAL),
    Tolerated(
        "Calico eBPF needs no route to Services",
        CALICO_EBPF,
        ip("route add 169.254.1.1 dev eth0", "route delete default"),
        warning="ServiceRangeUnroutable",
        repair=restart_cni,
    ),
    Tolerated("Calico CrossSubnet routes past its tunnel", CALICO_CROSS_SUBNET, covers=("H25",)),
    Tolerated("policy-only Calico has no flannel.1", CALICO_POLICY_ONLY),
    Tolerated(
        "Calico leaves an unused tunl0 down", CALICO_BGP, ip("link add tunl0 type bridge"), covers=("H5",)
    ),
    Tolerated("Calico is told to do without nodename", CALICO_BGP, make_nodename_optional, truth=None),
    Tolerated(
        "Calico has no default route, but one to the pods' gateway",
        CALICO_BGP,
        steps(lose_default_route, ip("route add 169.254.1.1 dev eth0")),
        covers=("H7",),
    ),
    Tolerated(
        "Calico BGP has learnt no route",
        CALICO_BGP,
        lose_block_route(4),
        warning="PeerRoutesMissing",
        truth=Outcome.NO_TRAFFIC,
        repair=restart_cni,
        covers=("18",),
    ),
    Tolerated(
        "Calico IPIP has only ever had a default route",
        CALICO_IPIP,
        lose_block_route(4),
        warning="PeerRoutesMissing",
        truth=None,
    ),
    Tolerated(
        "one Calico pod has lost its route",
        CALICO_BGP,
        lose_pod_route,
        given=add_pod,
        warning="PodRouteMissing",
        covers=("54",),
    ),
    file_missing("calico-node has never started", CALICO_BGP, NODENAME, truth=Outcome.NO_POD, covers=("26",)),
    token_expired("Calico's token has expired", CALICO_BGP, KUBECONFIG),
    dead_daemon("Felix is dead", CALICO_VXLAN, FELIX, restart=True),
    dead_daemon("Calico's readiness gate is shut", CALICO_BGP, FELIX, given=gate_on_felix),
    Broken(
        "calico-ipam is not installed",
        CALICO_BGP,
        remove(f"{BIN_DIR}/calico-ipam"),
        condition="CNIConfigReady",
        reason="BinaryMissing",
        names="calico-ipam",
        covers=("4",),
    ),
    Broken(
        "no route covers the gateway of Calico's pods",
        CALICO_BGP,
        lose_default_route,
        condition="RoutesReady",
        reason="PodGatewayUnroutable",
        truth=Outcome.NO_TRAFFIC,
        covers=("42",),
    ),
    Broken(
        "a VPN's rule diverts Calico's pods",
        CALICO_BGP,
        divert_own_block,
        given=add_pod,
        repair=as_printed,
        condition="RoutesReady",
        reason="PodTrafficDiverted",
        truth=Outcome.NO_TRAFFIC,
        covers=("29",),
    ),
    Broken(
        "forwarding is off under Calico",
        CALICO_BGP,
        sysctl("net.ipv4.ip_forward", 0),
        condition="KernelReady",
        reason="ForwardingDisabled",
        repair=as_printed,
        truth=Outcome.NO_TRAFFIC,
        covers=("10",),
    ),
    link_down("vxlan.calico is down", CALICO_VXLAN, "vxlan.calico", truth=Outcome.NO_TRAFFIC, covers=("17",)),
    Broken(
        "Calico VXLAN loses its FDB entry",
        CALICO_VXLAN,
        lambda scene: scene.node.run(
            f"bridge fdb delete {FLANNEL_VXLAN.vtep_mac(scene.peer, 4)} dev vxlan.calico"
        ),
        condition="RoutesReady",
        reason="PeerEntriesWrong",
        truth=Outcome.NO_TRAFFIC,
        covers=("15",),
    ),
    routes_lost(
        "policy-only Calico has no way to its peer",
        CALICO_POLICY_ONLY,
        ip("route replace unreachable {peer.pod_cidrs[4]}"),
        truth=Outcome.NO_TRAFFIC,
    ),
    link_down("tunl0 is down", CALICO_IPIP, "tunl0", truth=Outcome.NO_TRAFFIC, covers=("17",)),
    link_missing("Canal has no flannel.1", CANAL, "flannel.1", truth=Outcome.NO_TRAFFIC, covers=("16",)),
    routes_lost(
        "Calico IPIP loses its BGP routes",
        CALICO_IPIP,
        lose_block_route(4),
        truth=Outcome.NO_TRAFFIC,
        covers=("18",),
    ),
    routes_lost(
        "Calico VXLAN loses a block, and not the route to its tunnel address",
        CALICO_VXLAN,
        lose_block_route(4),
        truth=Outcome.NO_TRAFFIC,
        covers=("5",),
    ),
    routes_lost(
        "Calico VXLAN loses an IPv6 block",
        CALICO_VXLAN,
        lose_block_route(6),
        families=DUAL_STACK,
        truth=Outcome.NO_TRAFFIC,
    ),
    routes_lost("Calico eBPF loses its routes", CALICO_EBPF, lose_block_route(4), truth=Outcome.NO_TRAFFIC),
    routes_lost("Canal loses its routes", CANAL, lose_peer_route, truth=Outcome.NO_TRAFFIC, covers=("5",)),
    Broken(
        "Canal's Node has no pod CIDR",
        CANAL,
        register_without_pod_cidr,
        repair=assign_pod_cidr,
        condition="IPAMReady",
        reason="PodCIDRMissing",
        covers=("47",),
    ),
]
