"""Gives a pod its network as containerd 1.7 does, with the node's own config and plugin binaries."""

import json
import os
import secrets
from ipaddress import ip_interface

from lab.netns import Namespace
from lab.process import run

CONF_DIR = "/etc/cni/net.d"
BIN_DIR = "/opt/cni/bin"
RESULTS_DIR = "/var/lib/cni/results"

_LOOPBACK = {"cniVersion": "0.3.1", "name": "cni-loopback", "plugins": [{"type": "loopback"}]}


class PodNotCreated(Exception):
    pass


class Pod:
    def __init__(self):
        self.id = secrets.token_hex(32)
        self.namespace = Namespace()
        self.addresses = {}
        self.attachments = []
        self.results = []


class Runtime:
    def __init__(self, node):
        self._node = node
        self.conf_dir = CONF_DIR
        self.bin_dir = BIN_DIR
        self.pods = []
        self.failed_adds = 0
        self._results = None

    def keep_results(self):
        """From now on, leave libcni's cache files, from which an agent learns how each ADD went."""
        self._results = self._node.path(RESULTS_DIR)
        self._results.mkdir(parents=True, exist_ok=True)

    def add_pod(self, refused=False):
        """`refused` is for a pod that the plugin turns down for a fault of its own."""
        network = self._load_network()
        pod = Pod()
        self.pods.append(pod)
        try:
            self._attach(pod, _LOOPBACK, "lo")
            if refused:
                raise PodNotCreated("the plugin refuses this pod")
            result = self._attach(pod, network, "eth0")
            addresses = [ip_interface(entry["address"]).ip for entry in result.get("ips", [])]
            if not addresses:
                raise PodNotCreated("the plugins gave the pod no address")
        except PodNotCreated:
            self.failed_adds += 1
            self.remove_pod(pod)
            raise
        pod.addresses = {address.version: address for address in addresses}
        return pod

    def remove_pod(self, pod):
        for network, plugin, interface in reversed(pod.attachments):
            try:
                self._invoke("DEL", pod, network, plugin, interface)
            except PodNotCreated:
                continue  # a broken plugin must not keep the others from cleaning up
        for file in pod.results:
            file.unlink()
        self.pods.remove(pod)
        pod.namespace.close()

    def close(self):
        while self.pods:
            self.pods.pop().namespace.close()

    def _load_network(self):
        """Only the first file counts, even when it is invalid."""
        directory = self._resolve(self.conf_dir)
        names = sorted(
            entry.name
            for entry in (os.scandir(directory) if directory.is_dir() else ())
            if entry.name.endswith((".conf", ".conflist", ".json"))
            and not entry.is_dir(follow_symlinks=False)
        )
        if not names:
            raise PodNotCreated(f"no network config in {self.conf_dir}")
        try:
            network = json.loads(self._resolve(f"{self.conf_dir}/{names[0]}").read_text())
            if not names[0].endswith(".conflist"):
                network = {**network, "plugins": [network]}
            if not network["plugins"] or not all(plugin["type"] for plugin in network["plugins"]):
                raise ValueError("no plugin type")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise PodNotCreated(f"cannot load {names[0]}: {error!r}") from error
        return network

    def _resolve(self, host_path):
        """Follow a final symlink as the node would, under its own root."""
        path = self._node.path(host_path)
        if path.is_symlink() and path.readlink().is_absolute():
            return self._node.path(path.readlink())
        return path

    def _attach(self, pod, network, interface):
        result = None
        for plugin in network["plugins"]:
            pod.attachments.append((network, plugin, interface))
            chained = {**plugin, "prevResult": result} if result else plugin
            result = json.loads(self._invoke("ADD", pod, network, chained, interface) or "{}")
        if self._results:
            pod.results.append(self._results / f"{network['name']}-{pod.id}-{interface}")
            pod.results[-1].touch()
        return result

    def _invoke(self, command, pod, network, plugin, interface):
        config = {**plugin, "name": network.get("name", ""), "cniVersion": network.get("cniVersion", "")}
        environment = {
            "PATH": os.environ["PATH"],
            "CNI_COMMAND": command,
            "CNI_CONTAINERID": pod.id,
            "CNI_NETNS": str(pod.namespace.path),
            "CNI_IFNAME": interface,
            "CNI_PATH": str(self._resolve(self.bin_dir)),
        }
        binary = self._resolve(f"{self.bin_dir}/{plugin['type']}")
        # Plugins keep their state under these two, and it has to land on the node.
        binds = {directory: self._node.path(directory) for directory in ("/var/lib", "/run")}

        def execute():
            try:
                return run(binary, input=json.dumps(config), env=environment, check=False, timeout=60)
            except OSError as error:
                raise PodNotCreated(f"cannot run {plugin['type']}: {error.strerror}") from error

        outcome = self._node.namespace.call(execute, binds)
        if outcome.returncode != 0:
            raise PodNotCreated(f"{plugin['type']} failed: {outcome.stdout}{outcome.stderr}")
        return outcome.stdout
