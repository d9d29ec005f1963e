"""CNIs whose own agent makes the datapath. Only the state that it leaves on a node is rebuilt."""

import json
import time

from lab.networks import KIND
from lab.rebuilt.base import Rebuilt, cluster_routes, conflist, ensure_link
from lab.rebuilt.calico import FELIX, NODENAME
from lab.rebuilt.daemons import GRPC, NOT_FOUND, Http
from lab.runtime import CONF_DIR

CILIUM_SOCKET = "/run/cilium/cilium.sock"
CILIUM_HEALTH = 9879
ANTREA_SOCKET = "/run/antrea/cni.sock"
OVN_SOCKET = "/run/ovn-kubernetes/cni/ovn-cni-server.sock"
IPAMD_SOCKET = "/run/aws-node/ipamd.sock"
IPAMD_PORT = 50051
IPAMD_INTROSPECTION = 61679
NPA_SOCKET = "/run/aws-node/npa.sock"
NPA_PORT = 50052
CNS = 10090
CNS_HEALTH = 10092
CNS_DEFAULT_HEALTH = 9090
ANTREA_HEALTH = 10350


class AgentNetwork(Rebuilt):
    def install(self, node):
        if not node.path("/var/run").is_symlink():
            node.path("/var/run").symlink_to("/run")
        super().install(node)

    def connect(self, node, peers):
        """By default the fabric carries pod traffic, and the node has no route to a peer's pods."""


class CiliumNative(AgentNetwork):
    config_file = f"{CONF_DIR}/05-cilium.conflist"
    profiles = ("cilium",)
    stubs = ("cilium-cni",)
    pod_link = "lxc0"

    def config(self, node):
        return conflist("cilium", {"type": "cilium-cni"})

    def listeners(self, node):
        return {CILIUM_SOCKET: "ok", CILIUM_HEALTH: "ok"}

    def addresses(self, node):
        """From the default IPAM's pool, which has nothing to do with the Node's pod CIDR."""
        return [f"10.0.{node.port}.77"]

    def install(self, node):
        ensure_link(node, "cilium_host", "veth peer name cilium_net")
        node.ip(
            "link set cilium_net up",
            *(f"address replace {ip} dev cilium_host" for ip in self.addresses(node)),
        )
        super().install(node)

    def pod_commands(self, node):
        return []


class CiliumTunnel(CiliumNative):
    def addresses(self, node):
        return [cidr[77] for cidr in node.pod_cidrs.values()]

    def install(self, node):
        ensure_link(node, "cilium_vxlan", "vxlan external dstport 8472")
        super().install(node)

    def connect(self, node, peers):
        for other in (node, *peers):
            for version, cidr in other.pod_cidrs.items():
                via = f"via {node.pod_cidrs[4][77]} " if version == 4 else ""
                node.ip(f"route replace {cidr} {via}dev cilium_host")


class CiliumChained(AgentNetwork):
    config_file = f"{CONF_DIR}/10-gke-ptp.conflist"
    profiles = ("cilium", "gke")
    plugins = ("ptp", "host-local")
    stubs = ("cilium-cni",)
    pod_link = "veth0"
    listeners = CiliumNative.listeners

    def config(self, node):
        cilium = {"type": "cilium-cni", "chaining-mode": "generic-veth"}
        return conflist("gke-pod-network", KIND.main_plugin(node), cilium)


class CiliumOnAzure(CiliumNative):
    profiles = ("azure-ipam", "cilium")
    stubs = ("cilium-cni", "azure-ipam")

    def config(self, node):
        return conflist("cilium", {"type": "cilium-cni", "ipam": {"type": "azure-ipam"}})

    def addresses(self, node):
        return ["169.254.23.0"]

    def listeners(self, node):
        return super().listeners(node) | AZURE_CNS.listeners(node)


class Kindnet(Rebuilt):
    config_file = KIND.config_file
    profiles = ("cni-kindnet",)
    stubs = ("cni-kindnet",)
    pod_link = "knet0a"

    def config(self, node):
        ranges = [str(cidr) for cidr in node.pod_cidrs.values()]
        return conflist("kindnet", {"type": "cni-kindnet", "ranges": ranges})


class Antrea(AgentNetwork):
    config_file = f"{CONF_DIR}/10-antrea.conflist"
    profiles = ("antrea",)
    stubs = ("antrea",)
    pod_link = "web-0a1b2c"

    def config(self, node):
        return conflist("antrea", {"type": "antrea", "ipam": {"type": "host-local"}})

    def listeners(self, node):
        return {ANTREA_SOCKET: GRPC, ANTREA_HEALTH: Http(path="/livez", tls=True)}

    def install(self, node):
        ensure_link(node, "antrea-gw0", "vxlan id 1 dstport 6081")
        node.ip(*(f"address replace {c[1]}/{c.prefixlen} dev antrea-gw0" for c in node.pod_cidrs.values()))
        super().install(node)

    def connect(self, node, peers):
        for cidr in (cidr for peer in peers for cidr in peer.pod_cidrs.values()):
            node.ip(f"route replace {cidr} via {cidr[1]} dev antrea-gw0 onlink")

    def pod_commands(self, node):
        return []


class Ovn(AgentNetwork):
    config_file = f"{CONF_DIR}/10-ovn-kubernetes.conf"
    profiles = ("ovn-kubernetes",)
    stubs = ("ovn-k8s-cni-overlay",)
    pod_link = "0a1b2c3d4e5f607"

    def config(self, node):
        return {"cniVersion": "0.4.0", "name": "ovn-kubernetes", "type": "ovn-k8s-cni-overlay", "ipam": {}}

    def annotations(self, node):
        return {
            "k8s.ovn.org/node-subnets": json.dumps({"default": [str(c) for c in node.pod_cidrs.values()]})
        }

    def listeners(self, node):
        return {OVN_SOCKET: NOT_FOUND}

    def install(self, node):
        super().install(node)
        ensure_link(node, "ovn-k8s-mp0", "vxlan id 1 dstport 6081")
        node.ip(
            "link set ovn-k8s-mp0 mtu 65000",
            *(f"address replace {c[2]}/{c.prefixlen} dev ovn-k8s-mp0" for c in node.pod_cidrs.values()),
        )
        node.sysctl("net.ipv4.ip_forward", 0)
        node.sysctl("net.ipv4.conf.ovn-k8s-mp0.forwarding", 1)

    def connect(self, node, peers):
        node.ip(*cluster_routes(node, lambda version: f"via {node.pod_cidrs[version][1]}"))

    def pod_commands(self, node):
        return []


class AwsVpc(AgentNetwork):
    """With a second interface, eth1, whose table is 2. The pod's address is in the node's own subnet."""

    config_file = f"{CONF_DIR}/10-aws.conflist"
    profiles = ("aws-vpc",)
    stubs = ("aws-cni", "egress-cni")
    pod_link = "eni0a1b2c"

    def __init__(self, ipamd):
        self.ipamd = ipamd

    def config(self, node):
        # host-local is named, but is not run and need not be installed.
        egress = {"type": "egress-cni", "enabled": "false", "ipam": {"type": "host-local"}}
        return conflist("aws-cni", {"type": "aws-cni", "vethPrefix": "eni", "mtu": "9001"}, egress)

    def pool(self, total, assigned, seconds_ago=0):
        """The last pod got its address that long ago, and the others a day earlier."""
        addresses = {}
        for number in range(assigned):
            moment = time.gmtime(time.time() - seconds_ago - (86400 if number else 0))
            address = {"AssignedTime": time.strftime("%Y-%m-%dT%H:%M:%S.123456789Z", moment)}
            addresses[f"10.0.0.{number}/32"] = {"IPAddresses": {f"10.0.0.{number}": address}}
        enis = {"eni-1": {"AvailableIPv4Cidrs": addresses}}
        figures = {"TotalIPs": total, "AssignedIPs": assigned, "ENIs": enis}
        return json.dumps(figures if self.ipamd == IPAMD_PORT else {"0": figures})

    def listeners(self, node):
        policy_agent = NPA_PORT if self.ipamd == IPAMD_PORT else NPA_SOCKET
        return {self.ipamd: GRPC, policy_agent: GRPC, IPAMD_INTROSPECTION: self.pool(10, 1)}

    def install(self, node):
        super().install(node)
        ensure_link(node, "eth1", "vxlan id 1 dstport 4790")
        node.ip(
            f"route replace {node.gateways[4]} dev eth1 table 2",
            f"route replace default via {node.gateways[4]} dev eth1 table 2",
        )
        if "1024:" not in node.run("ip rule"):
            node.ip("rule add priority 1024 fwmark 0x80/0x80 lookup main")

    def pod_address(self, node):
        return node.addresses[4] + 100

    def pod_rules(self, node, verb="add"):
        pod = self.pod_address(node)
        return [
            f"rule {verb} priority 512 to {pod} lookup main",
            f"rule {verb} priority 1536 from {pod} lookup 2",
        ]

    def pod_commands(self, node):
        return [f"route add {self.pod_address(node)} dev {self.pod_link}", *self.pod_rules(node)]


class AntreaOnAws(AwsVpc):
    """Antrea's networkPolicyOnly mode: the gateway holds the node's address, and the routes to pods."""

    profiles = ("antrea", "aws-vpc")
    stubs = (*AwsVpc.stubs, "antrea")

    def config(self, node):
        return conflist("aws-cni", *super().config(node)["plugins"], {"type": "antrea"})

    def listeners(self, node):
        return super().listeners(node) | ANTREA.listeners(node)

    def install(self, node):
        super().install(node)
        ensure_link(node, "antrea-gw0", "vxlan id 1 dstport 6081")
        node.ip(f"address replace {node.addresses[4]}/32 dev antrea-gw0")

    def pod_commands(self, node):
        return [f"route add {self.pod_address(node)} dev antrea-gw0", *self.pod_rules(node)]


class CalicoOnAws(AwsVpc):
    """Calico for policy alone: it is not in the config, and Felix guards the other plugin's pod links."""

    profiles = ("aws-vpc", "calico-policy")

    def listeners(self, node):
        return super().listeners(node) | {FELIX: "ok"}

    def install(self, node):
        super().install(node)
        node.write(NODENAME, node.name)


class Azure(AgentNetwork):
    config_file = f"{CONF_DIR}/10-azure.conflist"
    pod_link = "azv0a1b2c"

    def __init__(self, ipam, health=CNS_HEALTH):
        self.ipam = ipam
        self.health = health
        self.uses_cns = ipam == "azure-cns"
        self.profiles = ("azure", "azure-cns") if self.uses_cns else ("azure",)
        self.stubs = ("azure-vnet",) if self.uses_cns else ("azure-vnet", ipam)

    def config(self, node):
        return conflist("azure", {"type": "azure-vnet", "mode": "transparent", "ipam": {"type": self.ipam}})

    def listeners(self, node):
        ready = Http(path="/readyz")
        return {CNS: NOT_FOUND, self.health: ready} if self.uses_cns else {}


CILIUM_NATIVE = CiliumNative()
CILIUM_TUNNEL = CiliumTunnel()
CILIUM_CHAINED = CiliumChained()
CILIUM_ON_AZURE = CiliumOnAzure()
KINDNET = Kindnet()
ANTREA = Antrea()
OVN = Ovn()
AWS_VPC = AwsVpc(IPAMD_SOCKET)
AWS_VPC_BEFORE_1_23 = AwsVpc(IPAMD_PORT)
AZURE_CNS = Azure("azure-cns")
AZURE_CNS_BY_DEFAULT = Azure("azure-cns", CNS_DEFAULT_HEALTH)
ANTREA_ON_AWS = AntreaOnAws(IPAMD_SOCKET)
AZURE_VNET = Azure("azure-vnet-ipam")
CALICO_ON_AWS = CalicoOnAws(IPAMD_SOCKET)
