"""A node: a network namespace on the switch, a directory as its root, and a Node object."""

import json
import shutil
from ipaddress import ip_network

from lab import sandbox, tools
from lab.netns import Namespace
from lab.nodeobject import NODES, NodeObject, kubelet_manifest
from lab.runtime import BIN_DIR, CONF_DIR, Runtime

CLUSTER_CIDRS = {4: ip_network("10.244.0.0/16"), 6: ip_network("fd00:10:244::/56")}


class Node:
    """`addresses` and `pod_cidrs` are keyed by IP version. Paths are the node's own, as `/etc/cni/net.d`."""

    def __init__(self, api, switch, name, port, network, families):
        self._api = api
        self._switch = switch
        self.name = name
        self.port = port
        self.network = network
        self.families = families
        self.addresses = switch.addresses(port, families)
        self.gateways = {version: switch.gateways[version] for version in families}
        cidrs = {4: f"10.244.{port}.0/24", 6: f"fd00:10:244:{port:x}::/64"}
        self.pod_cidrs = {version: ip_network(cidrs[version]) for version in families}
        self.object = NodeObject(api, name)
        self.root = sandbox.scratch()
        for directory in (CONF_DIR, BIN_DIR, "/run", "/var/lib"):
            self.path(directory).mkdir(parents=True)
        self.namespace = Namespace(name)
        self.run, self.ip, self.sysctl = self.namespace.run, self.namespace.ip, self.namespace.sysctl
        self.runtime = Runtime(self)
        switch.plug(self.namespace, port)
        self.configure_uplink()

    def __repr__(self):
        return f"<{self.name}>"

    def register(self, taints=()):
        addresses, cidrs = list(self.addresses.values()), list(self.pod_cidrs.values())
        self._api.create(
            NODES, kubelet_manifest(self.name, addresses, cidrs, self.network.annotations(self), taints)
        )

    def configure_uplink(self):
        self._switch.configure(self.namespace, self.port, self.families)

    def set_carrier(self, present):
        """Pull the node's cable, or put it back."""
        self._switch.set_carrier(self.port, present)

    def silence_connections(self):
        """Leave the node's open TCP connections half open: nothing comes back, not even a reset."""
        listing = self.run(f"ss --no-header --tcp --numeric state established dst {self.gateways[4]}")
        ports = ", ".join(line.split()[2].rpartition(":")[2] for line in listing.splitlines())
        chain = f"chain input {{ type filter hook input priority 0; tcp dport {{ {ports} }} drop; }}"
        self.run("nft --file -", input=f"table inet silence {{ {chain}; }}")

    def path(self, host_path):
        return self.root / str(host_path).lstrip("/")

    def write(self, host_path, content, mode=0o644):
        """Put a file in place atomically. Anything but a string is written as JSON."""
        staged = self.root / ".staged"
        staged.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        self._move_in(staged, host_path, mode)

    def install_plugin(self, name, directory=BIN_DIR, under=None):
        """Copy one of the reference CNI plugins to the node."""
        staged = shutil.copyfile(tools.cni_plugins() / name, self.root / ".staged")
        self._move_in(staged, f"{directory}/{under or name}", 0o755)

    def remove(self, host_path):
        target = self.path(host_path)
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        else:
            target.unlink()

    def close(self):
        self.runtime.close()
        self._switch.unplug(self.port)
        self.namespace.close()
        shutil.rmtree(self.root)

    def _move_in(self, staged, host_path, mode):
        staged.chmod(mode)
        self.path(host_path).parent.mkdir(parents=True, exist_ok=True)
        staged.replace(self.path(host_path))
