"""Calico and Canal. The plugin is a stand-in, but its pods' packets are real."""

from ipaddress import ip_network

from lab.networks import FLANNEL_VXLAN
from lab.rebuilt.base import Rebuilt, conflist, ensure_link, forward, install_script, kubeconfig
from lab.rebuilt.calico_plugin import RANGES
from lab.runtime import CONF_DIR

NODENAME = "/var/lib/calico/nodename"
KUBECONFIG = f"{CONF_DIR}/calico-kubeconfig"
FELIX = 9099


def block(node, version):
    """Calico's own IPAM pays no heed to the Node's pod CIDR."""
    return ip_network(f"192.168.{node.port}.64/26" if version == 4 else f"fd00:ca:{node.port:x}::40/122")


class CalicoBgp(Rebuilt):
    config_file = f"{CONF_DIR}/10-calico.conflist"
    profiles = ("calico",)
    plugins = ("host-local",)
    stubs = ("calico-ipam",)
    carries_packets = True
    # The lab writes BGP's routes itself, unless a test runs the real BIRD.
    runs_bird = False

    def config(self, node):
        plugin = {"type": "calico", "ipam": self.ipam(node), "kubernetes": {"kubeconfig": KUBECONFIG}}
        return conflist("k8s-pod-network", plugin)

    def ipam(self, node):
        wanted = {f"assign_ipv{version}": str(version in node.families).lower() for version in (4, 6)}
        return {"type": "calico-ipam", **wanted}

    def pod_range(self, node, version):
        return block(node, version)

    def annotations(self, node):
        return {
            f"projectcalico.org/IPv{version}Address": f"{address}/{24 if version == 4 else 64}"
            for version, address in node.addresses.items()
        }

    def listeners(self, node):
        return {FELIX: "ok"}

    def install(self, node):
        ranges = [self.pod_range(node, version) for version in node.families]
        install_script(node, "calico", "calico_plugin.py")
        node.write(RANGES, [[{"subnet": str(one)}] for one in ranges])
        node.write(NODENAME, node.name)
        node.write(KUBECONFIG, kubeconfig())
        node.ip(*(f"route replace blackhole {one}" for one in ranges))
        if not self.runs_bird:
            head = {"apiVersion": "netready/v1", "kind": "Profile", "name": "lab", "extends": "calico"}
            node.write("/etc/netready/profiles.d/lab.yaml", head | {"disable": ["calico/bgp"]})
        forward(node)
        super().install(node)

    def route(self, peer, version):
        return f"route replace {self.pod_range(peer, version)} via {peer.addresses[version]} proto bird"


class CalicoVxlan(CalicoBgp):
    mode = "VXLAN"

    def link(self, version):
        return "vxlan.calico" if version == 4 else "vxlan-v6.calico"

    def next_hop(self, peer, version):
        return block(peer, version)[0]

    def annotations(self, node):
        return super().annotations(node) | {
            f"projectcalico.org/IPv{version}{self.mode}TunnelAddr": str(block(node, version)[0])
            for version in node.families
        }

    def install(self, node):
        for version, address in node.addresses.items():
            link = self.link(version)
            ensure_link(node, link, f"vxlan id 4096 local {address} dev eth0 dstport 4789 nolearning")
            node.ip(
                f"link set {link} address {FLANNEL_VXLAN.vtep_mac(node, version)}",
                f"address replace {block(node, version)[0]} dev {link}",
            )
        super().install(node)

    def connect(self, node, peers):
        for peer in peers:
            for version in peer.families:
                link, mac = self.link(version), FLANNEL_VXLAN.vtep_mac(peer, version)
                node.ip(f"neighbour replace {self.next_hop(peer, version)} lladdr {mac} dev {link}")
                node.run(f"bridge fdb replace {mac} dev {link} dst {peer.addresses[version]} permanent")
                if self.mode == "VXLAN":
                    node.ip(f"route replace {self.next_hop(peer, version)} dev {link}")
        super().connect(node, peers)

    def route(self, peer, version):
        hop = f"via {self.next_hop(peer, version)} dev {self.link(version)} onlink"
        return f"route replace {block(peer, version)} {hop}"


class CalicoEbpf(CalicoVxlan):
    """Only the link by which the dataplane is known. No program is loaded."""

    profiles = ("calico", "calico-ebpf")

    def install(self, node):
        ensure_link(node, "bpfin.cali", "veth peer name bpfout.cali")
        super().install(node)


class CalicoCrossSubnet(CalicoVxlan):
    route, connect = CalicoBgp.route, CalicoBgp.connect


class CalicoIpip(CalicoVxlan):
    """tunl0 is really a VXLAN link, with the routes that IPIP would have."""

    mode = "IPIP"

    def link(self, version):
        return "tunl0"

    def next_hop(self, peer, version):
        return peer.addresses[version]


class CalicoPolicyOnly(CalicoBgp):
    """Canal's config without flannel. Something else routes the Nodes' pod CIDRs."""

    def ipam(self, node):
        return {"type": "host-local", "subnet": "usePodCidr"}

    def pod_range(self, node, version):
        return node.pod_cidrs[version]


class Canal(CalicoPolicyOnly):
    config_file = f"{CONF_DIR}/10-canal.conflist"
    profiles = ("calico", "canal")

    def annotations(self, node):
        return FLANNEL_VXLAN.annotations(node)

    def install(self, node):
        ensure_link(node, "flannel.1", f"vxlan id 1 local {node.addresses[4]} dev eth0 dstport 8472")
        node.ip(
            f"link set flannel.1 address {FLANNEL_VXLAN.vtep_mac(node, 4)}",
            f"address replace {node.pod_cidrs[4][0]} dev flannel.1",
        )
        super().install(node)

    def connect(self, node, peers):
        FLANNEL_VXLAN.connect(node, peers)


CALICO_BGP = CalicoBgp()
CALICO_VXLAN = CalicoVxlan()
CALICO_EBPF = CalicoEbpf()
CALICO_CROSS_SUBNET = CalicoCrossSubnet()
CALICO_IPIP = CalicoIpip()
CALICO_POLICY_ONLY = CalicoPolicyOnly()
CANAL = Canal()
