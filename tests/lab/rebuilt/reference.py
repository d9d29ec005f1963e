"""Networks whose pods are made by the real reference plugins."""

from lab.networks import FLANNEL_VXLAN, KIND, FlannelHostGateway
from lab.rebuilt.base import (
    Rebuilt,
    cluster_routes,
    conflist,
    ensure_link,
    forward,
    install_script,
    kubeconfig,
)
from lab.rebuilt.daemons import NOT_FOUND
from lab.runtime import CONF_DIR

MULTUS_KUBECONFIG = f"{CONF_DIR}/multus.d/multus.kubeconfig"
MULTUS_SOCKET = "/run/multus/multus.sock"
ISTIO_KUBECONFIG = "/run/istio-cni/istio-cni-kubeconfig"
ISTIO_SOCKET = "/run/istio-cni/pluginevent.sock"
ISTIO_LOG_SOCKET = "/run/istio-cni/log.sock"
KUBE_ROUTER_HEALTH = 20244


class GkePtp(Rebuilt):
    config_file = f"{CONF_DIR}/10-gke-ptp.conflist"
    profiles = ("gke",)
    plugins = ("ptp", "host-local")
    carries_packets = True

    def config(self, node):
        return conflist("gke-pod-network", KIND.main_plugin(node))


class GkePlugin(GkePtp):
    """GKE's own plugin is not public. It takes ptp's config, so ptp stands in under its name."""

    lease_dir = "/run/cni-ipam-state/gke-pod-network"

    def install(self, node):
        node.install_plugin("ptp", under="gke")
        forward(node)
        super().install(node)

    def config(self, node):
        return conflist("gke-pod-network", KIND.main_plugin(node) | {"type": "gke"})


class Kubenet(Rebuilt):
    config_file = f"{CONF_DIR}/10-containerd-net.conflist"
    plugins = ("bridge", "host-local")
    carries_packets = True
    bridge = "cbr0"

    def config(self, node):
        bridge = {"type": "bridge", "bridge": self.bridge, "isGateway": True}
        return conflist("pods", KIND.main_plugin(node) | bridge)


class KubeRouter(Kubenet):
    config_file = f"{CONF_DIR}/10-kuberouter.conflist"
    profiles = ("kube-router",)
    bridge = "kube-bridge"

    def listeners(self, node):
        return {KUBE_ROUTER_HEALTH: "OK"}

    def install(self, node):
        ensure_link(node, self.bridge, "bridge")
        forward(node)
        super().install(node)


class MultusThin(Rebuilt):
    config_file = f"{CONF_DIR}/00-multus.conf"
    profiles = ("flannel", "multus")
    carries_packets = True
    type = "multus"
    indicator = "/run/flannel/ready"

    def config(self, node):
        return {"cniVersion": "0.3.1", "name": "multus-cni-network", "type": self.type, **self.values(node)}

    def values(self, node):
        return {
            "kubeconfig": MULTUS_KUBECONFIG,
            "readinessindicatorfile": self.indicator,
            "delegates": [FLANNEL_VXLAN.config(node)],
        }

    def annotations(self, node):
        return FLANNEL_VXLAN.annotations(node)

    def install(self, node):
        FLANNEL_VXLAN.install(node)
        install_script(node, self.type, "multus_plugin.py")
        node.write(MULTUS_KUBECONFIG, kubeconfig())
        node.write(self.indicator, "")
        super().install(node)

    def connect(self, node, peers):
        FLANNEL_VXLAN.connect(node, peers)


class MultusThick(MultusThin):
    type = "multus-shim"

    def values(self, node):
        # Both paths are as the daemon's container sees them.
        primary = f"/host{FLANNEL_VXLAN.config_file}"
        return {"clusterNetwork": primary, "readinessindicatorfile": primary}

    def listeners(self, node):
        return {MULTUS_SOCKET: "ok"}


class OverReferencePlugin(Rebuilt):
    """The chain cannot run whole, so a pod is only the link that it leaves."""

    pod_link = "veth0"

    def pod_commands(self, node):
        return []


class IstioOverKind(OverReferencePlugin):
    config_file = KIND.config_file
    profiles = ("istio", "kindnet")
    plugins = ("ptp", "host-local")
    stubs = ("istio-cni",)

    def __init__(self, ambient):
        self.ambient = ambient

    def config(self, node):
        istio = {"type": "istio-cni", "cni_agent_run_dir": "/run/istio-cni", "ambient_enabled": self.ambient}
        return conflist("kindnet", KIND.main_plugin(node), istio)

    def listeners(self, node):
        return {ISTIO_SOCKET: NOT_FOUND} if self.ambient else {ISTIO_LOG_SOCKET: NOT_FOUND}

    def install(self, node):
        node.write(ISTIO_KUBECONFIG, kubeconfig())
        super().install(node)


class FlannelWireguard(OverReferencePlugin, FlannelHostGateway):
    profiles = ("flannel",)
    backend = "wireguard"
    mtu = 1420

    def __init__(self, ipv6_link):
        self.links = {4: "flannel-wg", 6: ipv6_link}

    def install(self, node):
        for version, cidr in node.pod_cidrs.items():
            ensure_link(node, self.links[version], f"vxlan id {version} dstport 51820")
            node.ip(f"address replace {cidr[0]} dev {self.links[version]}")
        super().install(node)

    def connect(self, node, peers):
        node.ip(*cluster_routes(node, lambda version: f"dev {self.links[version]}"))


GKE_PTP = GkePtp()
GKE_PLUGIN = GkePlugin()
KUBENET = Kubenet()
KUBE_ROUTER = KubeRouter()
MULTUS_THIN = MultusThin()
MULTUS_THICK = MultusThick()
ISTIO = IstioOverKind(ambient=True)
ISTIO_SIDECARS = IstioOverKind(ambient=False)
FLANNEL_WIREGUARD = FlannelWireguard("flannel-wg-v6")
FLANNEL_WIREGUARD_ONE_LINK = FlannelWireguard("flannel-wg")
