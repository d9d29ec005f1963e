"""Kube-OVN, Terway, Weave, Kilo and Linkerd's plugin, each with the config that it ships."""

from lab.networks import KIND
from lab.rebuilt.agents import CILIUM_CHAINED, CILIUM_SOCKET, AgentNetwork
from lab.rebuilt.base import conflist, ensure_link, kubeconfig
from lab.rebuilt.daemons import GRPC, NOT_FOUND, Http
from lab.rebuilt.reference import KubeRouter, OverReferencePlugin
from lab.runtime import CONF_DIR

KUBE_OVN_SOCKET = "/run/openvswitch/kube-ovn-daemon.sock"
KUBE_OVN_HEALTH = 10665
TERWAY_SOCKET = "/run/eni/eni.socket"
WEAVE_ROUTER = 6784
KILO_HEALTH = 1107
LINKERD_KUBECONFIG = f"{CONF_DIR}/ZZZ-linkerd-cni-kubeconfig"


class KubeOvn(AgentNetwork):
    config_file = f"{CONF_DIR}/01-kube-ovn.conflist"
    profiles = ("kube-ovn",)
    stubs = ("kube-ovn",)
    pod_link = "0a1b2c3d4e5f_h"

    def config(self, node):
        return conflist("kube-ovn", {"type": "kube-ovn", "server_socket": KUBE_OVN_SOCKET})

    def listeners(self, node):
        return {KUBE_OVN_SOCKET: NOT_FOUND, KUBE_OVN_HEALTH: Http(path="/livez")}

    def install(self, node):
        super().install(node)
        ensure_link(node, "ovn0", "vxlan id 1 dstport 6081")
        node.ip(
            f"address replace 100.64.0.{node.port}/16 dev ovn0",
            "route replace 10.16.0.0/16 via 100.64.0.1 dev ovn0 onlink",
        )

    def pod_commands(self, node):
        return []


class Terway(AgentNetwork):
    config_file = f"{CONF_DIR}/10-terway.conflist"
    profiles = ("terway",)
    stubs = ("terway",)
    pod_link = "cali0a1b2c"

    def config(self, node):
        return conflist("terway-chainer", *({"type": name} for name in self.stubs))

    def listeners(self, node):
        return {TERWAY_SOCKET: GRPC}


class TerwayWithCilium(Terway):
    profiles = ("cilium", "terway")
    stubs = ("terway", "cilium-cni")

    def listeners(self, node):
        return super().listeners(node) | {CILIUM_SOCKET: CILIUM_CHAINED.listeners(node)[CILIUM_SOCKET]}


class Weave(AgentNetwork):
    config_file = f"{CONF_DIR}/10-weave.conflist"
    profiles = ("weave",)
    stubs = ("weave-net",)
    pod_link = "vethwepl0a1b2c3"

    def config(self, node):
        return conflist("weave", {"name": "weave", "type": "weave-net", "hairpinMode": True})

    def status(self, allocator="ready", code=200):
        return Http(f"        Service: ipam\n         Status: {allocator}\n", code, "/status")

    def listeners(self, node):
        return {WEAVE_ROUTER: self.status()}

    def install(self, node):
        super().install(node)
        ensure_link(node, "weave", "bridge")

    def pod_commands(self, node):
        return [f"link set {self.pod_link} master weave", "address replace 10.32.0.1/12 dev weave"]


class Kilo(KubeRouter):
    """As a node that does not lead its location, which keeps kilo0 down."""

    config_file = f"{CONF_DIR}/10-kilo.conflist"
    profiles = ("kilo",)

    def __init__(self, wireguard_ip=""):
        self.wireguard_ip = wireguard_ip

    def config(self, node):
        return super().config(node) | {"name": "kilo"}

    def annotations(self, node):
        return {"kilo.squat.ai/wireguard-ip": self.wireguard_ip}

    def listeners(self, node):
        return {KILO_HEALTH: Http("", path="/health")}

    def install(self, node):
        super().install(node)
        ensure_link(node, "kilo0", "vxlan id 1 dstport 51820")
        node.ip(f"link set kilo0 {'up' if self.wireguard_ip else 'down'}")


class LinkerdOverKind(OverReferencePlugin):
    config_file = KIND.config_file
    profiles = ("kindnet", "linkerd")
    plugins = ("ptp", "host-local")
    stubs = ("linkerd-cni",)

    def config(self, node):
        linkerd = {
            "name": "linkerd-cni",
            "type": "linkerd-cni",
            "kubernetes": {"kubeconfig": LINKERD_KUBECONFIG},
        }
        return conflist("kindnet", KIND.main_plugin(node), linkerd)

    def install(self, node):
        node.write(LINKERD_KUBECONFIG, kubeconfig())
        super().install(node)


KUBE_OVN = KubeOvn()
TERWAY = Terway()
TERWAY_WITH_CILIUM = TerwayWithCilium()
WEAVE = Weave()
KILO = Kilo()
KILO_LEADER = Kilo("10.4.0.1/16")
LINKERD = LinkerdOverKind()
