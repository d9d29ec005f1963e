"""Runs the commands of a remedy as a person would: pasted into a shell, in the place that each names."""

import os
import re
import shutil

from lab import sandbox, tools
from lab.process import run

ON_NODE, WITH_KUBECTL = "On the node, as root", "With kubectl"
# Nothing here can reach beyond the node's namespaces. modprobe and systemctl could.
_TOOLS = (
    *("ip", "bridge", "tc", "ss", "sysctl", "nft", "iptables-nft", "iptables-legacy", "mount"),
    *("mv", "rm", "chmod", "chattr", "install", "find", "grep", "xargs", "findmnt", "df"),
    *("sort", "tr", "flock", "nsenter", "stat"),
)
_OWN_DIRECTORIES = ("/etc", "/opt", "/var/lib", "/run", "/home")


def commands_of(remedy):
    """Each as its place and its text, by the rule in docs/debugging.md."""
    return re.findall(f"({ON_NODE}|{WITH_KUBECTL}): `([^`]+)`", remedy)


def paste(lab, node, place, command, **options):
    return on_node(node, command, **options) if place == ON_NODE else with_kubectl(lab, command, **options)


def on_node(node, command, crictl=None, check=True, **stand_ins):
    """`crictl` is the script that stands in for it. By default it lists the node's pods.

    `stand_ins` are scripts that take the place of other tools.
    """
    directory = sandbox.scratch()
    for tool in _TOOLS:
        (directory / tool).symlink_to(shutil.which(tool, path=f"{os.environ['PATH']}:/usr/sbin:/sbin"))
    # The agent's own pod is on the host's network, so it is listed and holds no lease.
    ids = " ".join(["a9e47" * 12, *(pod.id for pod in node.runtime.pods)])
    script = f"printf '%s\\n' {ids}" if crictl is None else crictl
    for tool, text in (stand_ins | {"crictl": script}).items():
        (directory / tool).unlink(missing_ok=True)
        (directory / tool).write_text(f"#!/bin/sh\n{text}\n")
        (directory / tool).chmod(0o755)
    shell, environment = shutil.which("bash"), {"PATH": str(directory)}
    binds = {path: node.path(path) for path in _OWN_DIRECTORIES}
    for source in binds.values():
        source.mkdir(exist_ok=True)

    def inside():
        # In these private mounts only: a command for any other path must fail, and not change the machine.
        run("mount", "-o", "remount,bind,ro", "/")
        return run(shell, "-c", command, env=environment, cwd=directory, check=check)

    return node.namespace.call(inside, binds)


def with_kubectl(lab, command, check=True):
    environment = {
        "PATH": f"{tools.path('kubectl').parent}:{os.environ['PATH']}",
        "KUBECONFIG": str(lab.control_plane.kubeconfig),
        "HOME": str(lab.control_plane.directory),
    }
    return run("bash", "-o", "pipefail", "-c", command, env=environment, check=check)
