"""What the reconstructions share."""

import base64
import json
import os
import sys
import time
from pathlib import Path

from lab.networks import Network
from lab.node import CLUSTER_CIDRS
from lab.runtime import BIN_DIR

_VERSIONS = json.dumps({"cniVersion": "1.0.0", "supportedVersions": ["0.3.0", "0.3.1", "0.4.0", "1.0.0"]})


class Rebuilt(Network):
    # What the agent must recognise.
    profiles = ()
    # Binaries that answer VERSION and nothing else.
    stubs = ()
    # Whether the lab's runtime can add pods that really exchange packets.
    carries_packets = False
    pod_link = None

    def listeners(self, node):
        """By socket path or port, the body of the daemon's HTTP answer."""
        return {}

    def install(self, node):
        for name in self.stubs:
            install_stub(node, name)
        if not self.carries_packets:
            forward(node)
        super().install(node)

    def add_pod(self, node):
        """Leave on the node what the plugin's ADD would."""
        if self.carries_packets:
            node.runtime.add_pod()
            return
        node.ip(
            f"link add {self.pod_link} up type veth peer name pod0",
            "link set pod0 up",
            *self.pod_commands(node),
        )

    def pod_commands(self, node):
        return [f"route add {cidr[10]} dev {self.pod_link}" for cidr in node.pod_cidrs.values()]


def conflist(name, *plugins):
    return {"cniVersion": "0.3.1", "name": name, "plugins": list(plugins)}


def install_stub(node, name):
    node.write(f"{BIN_DIR}/{name}", f"#!/bin/sh\necho '{_VERSIONS}'\n", mode=0o755)


def install_script(node, name, source_file):
    source = Path(__file__).with_name(source_file).read_text()
    node.write(f"{BIN_DIR}/{name}", f"#!{os.path.realpath(sys.executable)} -IS\n{source}", mode=0o755)


def forward(node):
    node.sysctl("net.ipv4.ip_forward", 1)
    node.sysctl("net.ipv6.conf.all.forwarding", 1)


def ensure_link(node, name, kind):
    """This kernel has no ipip, geneve, WireGuard or Open vSwitch, so `kind` may only stand in for one."""
    if name not in {link["ifname"] for link in json.loads(node.run("ip -json link"))}:
        node.ip(f"link add {name} type {kind}")
    node.ip(f"link set {name} up")


def cluster_routes(node, target):
    return [f"route replace {CLUSTER_CIDRS[version]} {target(version)}" for version in node.families]


def kubeconfig(seconds_left=86400):
    """With a made-up token, which no server would take."""
    claims = json.dumps({"exp": int(time.time()) + seconds_left}).encode()
    token = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.unsigned"
    return f"apiVersion: v1\nkind: Config\nusers:\n- name: cni\n  user:\n    token: {token}\n"
