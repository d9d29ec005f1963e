"""CNIs that are built on the reference plugins, or stand before or after them, and kindnet."""

from integration.scenarios.addresses import leak_leases
from integration.scenarios.rebuilt.rows import (
    Broken,
    MeasuredBroken,
    MeasuredRecognised,
    MeasuredTolerated,
    Recognised,
    Tolerated,
    add_pod,
    dead_daemon,
    file_missing,
    ip,
    kill,
    link_missing,
    lose_peer_route,
    put_peer_behind_gateway,
    remove,
    restart_cni,
    routes_lost,
    steps,
    token_expired,
)
from lab.cluster import DUAL_STACK, IPV6
from lab.networks import FLANNEL_VXLAN
from lab.rebuilt.agents import KINDNET
from lab.rebuilt.reference import (
    FLANNEL_WIREGUARD,
    FLANNEL_WIREGUARD_ONE_LINK,
    GKE_PLUGIN,
    GKE_PTP,
    ISTIO,
    ISTIO_KUBECONFIG,
    ISTIO_LOG_SOCKET,
    ISTIO_SIDECARS,
    ISTIO_SOCKET,
    KUBE_ROUTER,
    KUBE_ROUTER_HEALTH,
    KUBENET,
    MULTUS_KUBECONFIG,
    MULTUS_SOCKET,
    MULTUS_THICK,
    MULTUS_THIN,
)
from lab.runtime import BIN_DIR
from lab.truth import Outcome


def lose_pod_route(scene):
    scene.node.ip(f"route delete {scene.node.runtime.pods[0].addresses[4]}")


def write_config_without_range(scene):
    config = scene.network.config(scene.node)
    del config["plugins"][0]["ipam"]["ranges"]
    scene.node.write(scene.network.config_file, config)


ROWS = [
    MeasuredRecognised("GKE ptp", GKE_PTP),
    Tolerated("the VPC routes GKE's pods", GKE_PTP, lose_peer_route, truth=None, covers=("H24",)),
    MeasuredTolerated(
        "one GKE pod has lost its route",
        GKE_PTP,
        lose_pod_route,
        given=add_pod,
        warning="PodRouteMissing",
        covers=("54",),
    ),
    MeasuredBroken(
        "ptp is not installed on GKE",
        GKE_PTP,
        remove(f"{BIN_DIR}/ptp"),
        condition="CNIConfigReady",
        reason="BinaryMissing",
        truth=Outcome.NO_POD,
    ),
    MeasuredRecognised("GKE's own plugin", GKE_PLUGIN),
    MeasuredBroken(
        "leaked leases fill the range of GKE's own plugin",
        GKE_PLUGIN,
        leak_leases,
        condition="IPAMReady",
        reason="AddressesExhausted",
        truth=Outcome.NO_POD,
        repair=lambda scene: scene.node.remove(f"{scene.network.lease_dir}/{scene.node.pod_cidrs[4][100]}"),
    ),
    MeasuredRecognised("AKS kubenet needs no profile", KUBENET),
    MeasuredRecognised("kube-router, dual-stack", KUBE_ROUTER, families=DUAL_STACK, covers=("H2",)),
    MeasuredTolerated(
        "kube-router's health port is off",
        KUBE_ROUTER,
        kill(KUBE_ROUTER_HEALTH),
        warning="DaemonUnreachable",
        absent="CNIPluginReady",
        covers=("H60",),
    ),
    dead_daemon("kube-router is dead", KUBE_ROUTER, KUBE_ROUTER_HEALTH),
    Tolerated(
        "kube-router tunnels to its peer",
        KUBE_ROUTER,
        ip(
            "link add tun-0a1b2c3d4e5 up type veth peer name far-end",
            "link set far-end up",
            "route replace {peer.pod_cidrs[4]} dev tun-0a1b2c3d4e5",
        ),
        truth=None,
    ),
    Tolerated(
        "kube-router has only ever had a default route",
        KUBE_ROUTER,
        lose_peer_route,
        warning="PeerRoutesMissing",
        truth=None,
    ),
    routes_lost(
        "kube-router loses its routes",
        KUBE_ROUTER,
        lose_peer_route,
        MeasuredBroken,
        restart=True,
        truth=Outcome.NO_TRAFFIC,
        covers=("5",),
    ),
    MeasuredBroken(
        "kube-router has not put its range in the config",
        KUBE_ROUTER,
        write_config_without_range,
        condition="CNIConfigReady",
        reason="ConfigUnusable",
        truth=Outcome.NO_POD,
    ),
    Recognised("standalone kindnet, dual-stack", KINDNET, families=DUAL_STACK),
    Tolerated(
        "kindnet leaves a peer behind a gateway to it",
        KINDNET,
        steps(lose_peer_route, put_peer_behind_gateway),
        covers=("H24",),
    ),
    routes_lost("kindnet loses its routes", KINDNET, lose_peer_route, restart=True, covers=("5",)),
    Recognised("flannel wireguard, dual-stack", FLANNEL_WIREGUARD, families=DUAL_STACK),
    Tolerated(
        "flannel wireguard has one link for both families", FLANNEL_WIREGUARD_ONE_LINK, families=DUAL_STACK
    ),
    link_missing("flannel-wg is gone", FLANNEL_WIREGUARD, "flannel-wg", covers=("16",)),
    routes_lost("flannel-wg-v6 is down", FLANNEL_WIREGUARD, ip("link set flannel-wg-v6 down"), families=IPV6),
    Recognised("Multus thin over flannel", MULTUS_THIN, covers=("H17",)),
    Recognised("Multus thick over flannel", MULTUS_THICK, covers=("H17",)),
    token_expired("Multus's token has expired", MULTUS_THIN, MULTUS_KUBECONFIG),
    file_missing("Multus's readiness indicator is missing", MULTUS_THIN, MULTUS_THIN.indicator),
    dead_daemon("Multus's daemon is dead", MULTUS_THICK, MULTUS_SOCKET, truth=Outcome.NO_POD),
    Broken(
        "flannel has no subnet file behind Multus",
        MULTUS_THICK,
        remove(FLANNEL_VXLAN.subnet_file),
        condition="CNIPluginReady",
        reason="SubnetFileMissing",
        truth=Outcome.NO_POD,
        covers=("2",),
    ),
    Recognised("Istio after kindnet", ISTIO),
    Tolerated(
        "Istio's ambient agent is dead",
        ISTIO,
        kill(ISTIO_SOCKET),
        warning="MeshAgentUnreachable",
        absent="CNIPluginReady",
    ),
    Tolerated(
        "Istio's agent for sidecars is dead",
        ISTIO_SIDECARS,
        kill(ISTIO_LOG_SOCKET),
        warning="MeshAgentUnreachable",
        repair=restart_cni,
    ),
    file_missing("Istio's kubeconfig is gone after a reboot", ISTIO, ISTIO_KUBECONFIG),
]
