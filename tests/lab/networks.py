"""Pod networks, each leaving a node as its daemon would before the first pod.

`install` and `connect` are harmless to repeat, so they also serve as repairs.
"""

import json
import os
import sys
from pathlib import Path

from lab.node import CLUSTER_CIDRS
from lab.runtime import BIN_DIR, CONF_DIR

_PORTMAP = {"type": "portmap", "capabilities": {"portMappings": True}}
_DEFAULT_ROUTES = {4: "0.0.0.0/0", 6: "::/0"}


class Network:
    """The common case: a config file, some reference plugins, and a route through each peer's address."""

    config_file = None
    plugins = ()

    def config(self, node):
        raise NotImplementedError

    def annotations(self, node):
        return {}

    def install(self, node):
        for plugin in ("loopback", *self.plugins):
            node.install_plugin(plugin)
        self.write_config(node)

    def write_config(self, node):
        node.write(self.config_file, self.config(node))

    def connect(self, node, peers):
        node.ip(*(self.route(peer, version) for peer, version in _shared_families(node, peers)))

    def route(self, peer, version):
        return f"route replace {peer.pod_cidrs[version]} via {peer.addresses[version]}"


class Kind(Network):
    config_file = f"{CONF_DIR}/10-kindnet.conflist"
    plugins = ("ptp", "host-local", "portmap")
    lease_dir = "/run/cni-ipam-state/kindnet"

    def config(self, node):
        return {"cniVersion": "0.3.1", "name": "kindnet", "plugins": [self.main_plugin(node), dict(_PORTMAP)]}

    def main_plugin(self, node):
        ipam = {
            "type": "host-local",
            "dataDir": "/run/cni-ipam-state",
            "routes": [{"dst": _DEFAULT_ROUTES[version]} for version in node.families],
            "ranges": [[{"subnet": str(cidr)}] for cidr in node.pod_cidrs.values()],
        }
        return {"type": "ptp", "ipMasq": False, "ipam": ipam, "mtu": 1500}


class KindBridge(Kind):
    plugins = ("bridge", "host-local", "portmap")

    def main_plugin(self, node):
        return {**super().main_plugin(node), "type": "bridge", "bridge": "cni0", "isGateway": True}


class FlannelHostGateway(Network):
    config_file = f"{CONF_DIR}/10-flannel.conflist"
    plugins = ("bridge", "host-local", "portmap")
    lease_dir = "/var/lib/cni/networks/cbr0"
    subnet_file = "/run/flannel/subnet.env"
    backend = "host-gw"
    mtu = 1500

    def config(self, node):
        flannel = {"type": "flannel", "delegate": {"hairpinMode": True, "isDefaultGateway": True}}
        return {"name": "cbr0", "cniVersion": "0.3.1", "plugins": [flannel, dict(_PORTMAP)]}

    def annotations(self, node):
        values = {"backend-type": self.backend, "kube-subnet-manager": "true"}
        for version, address in node.addresses.items():
            values["public-ip" if version == 4 else "public-ipv6"] = str(address)
            data = json.dumps(self.backend_data(node, version), separators=(",", ":"))
            values["backend-data" if version == 4 else "backend-v6-data"] = data
        return {f"flannel.alpha.coreos.com/{key}": value for key, value in values.items()}

    def backend_data(self, node, version):
        return None

    def install(self, node):
        source = Path(__file__).with_name("flannel_plugin.py").read_text()
        node.write(f"{BIN_DIR}/flannel", f"#!{os.path.realpath(sys.executable)} -IS\n{source}", mode=0o755)
        self.write_subnet_file(node)
        super().install(node)

    def write_subnet_file(self, node):
        lines = []
        for version, cidr in node.pod_cidrs.items():
            prefix = "FLANNEL" if version == 4 else "FLANNEL_IPV6"
            lines += [
                f"{prefix}_NETWORK={CLUSTER_CIDRS[version]}",
                f"{prefix}_SUBNET={cidr[1]}/{cidr.prefixlen}",
            ]
        node.write(
            self.subnet_file, "\n".join([*lines, f"FLANNEL_MTU={self.mtu}", "FLANNEL_IPMASQ=true", ""])
        )


class FlannelVxlan(FlannelHostGateway):
    backend = "vxlan"
    mtu = 1450

    @staticmethod
    def link(version):
        return "flannel.1" if version == 4 else "flannel-v6.1"

    @staticmethod
    def vtep_mac(node, version):
        return f"02:00:00:0f:0{version}:{node.port:02x}"

    def backend_data(self, node, version):
        return {"VNI": 1, "VtepMAC": self.vtep_mac(node, version)}

    def install(self, node):
        existing = {link["ifname"] for link in json.loads(node.run("ip -json link"))}
        commands = []
        for version, cidr in node.pod_cidrs.items():
            link = self.link(version)
            if link not in existing:
                commands.append(
                    f"link add {link} type vxlan id 1 local {node.addresses[version]} dev eth0 "
                    "dstport 8472 nolearning"
                )
            commands += [
                f"link set {link} address {self.vtep_mac(node, version)} up",
                f"address replace {cidr[0]}/{cidr.max_prefixlen} dev {link}",
            ]
        node.ip(*commands)
        super().install(node)

    def connect(self, node, peers):
        commands, forwarding_entries = [], []
        for peer, version in _shared_families(node, peers):
            link, mac = self.link(version), self.vtep_mac(peer, version)
            commands += [
                f"neighbour replace {peer.pod_cidrs[version][0]} lladdr {mac} dev {link} nud permanent",
                self.route(peer, version),
            ]
            forwarding_entries.append(
                f"fdb replace {mac} dev {link} dst {peer.addresses[version]} permanent\n"
            )
        node.run("bridge -batch -", input="".join(forwarding_entries))
        node.ip(*commands)

    def route(self, peer, version):
        cidr = peer.pod_cidrs[version]
        return f"route replace {cidr} via {cidr[0]} dev {self.link(version)} onlink"


def _shared_families(node, peers):
    return [(peer, version) for peer in peers for version in peer.families if version in node.families]


KIND = Kind()
KIND_BRIDGE = KindBridge()
FLANNEL_VXLAN = FlannelVxlan()
FLANNEL_HOST_GW = FlannelHostGateway()
