"""What the layers above need to know of a node's operating system, as values. The defaults are Linux's."""

import posixpath
import re
from typing import Literal

from msgspec import Struct, field

_WITH_DRIVE = re.compile(r"/?([A-Za-z]):(/.*)", re.DOTALL)


class Conventions(Struct, frozen=True, omit_defaults=True):
    # The kubelet gives these labels to every such Node, so they hold even without a cluster.
    labels: dict[str, str] = field(default_factory=dict)
    # The system has its own built-in profiles and platforms, in a folder of this name. It takes no others.
    folder: Literal["", "windows"] = ""
    # A path with no drive lies on this one. It is empty where paths have no drives.
    drive: str = ""
    separator: str = "/"
    # libcni adds each of these to a plugin's name, in this order (pkg/invoke/os_windows.go).
    program_suffixes: tuple[str, ...] = ("",)
    runs_loopback_plugin: bool = True
    # flannel's plugin hands a pod to this plugin, unless its config names another.
    flannel_delegate: str = "bridge"
    # The node has the shell and the tools that remedies and hints use, such as ip and iptables.
    has_linux_tools: bool = True
    # The node can run the canary, and kube-proxy's usual pod.
    runs_linux_pods: bool = True
    # A running containerd was started with each of these files, as far as the agent can see.
    containerd_configs: tuple[str, ...] = ()

    def spelled(self, path: str) -> str:
        """Spells a path as every read takes it: with forward slashes, and with its drive if it has one."""
        if not self.drive:
            return path
        path = path.replace(self.separator, "/").removeprefix("//?/")
        if found := _WITH_DRIVE.fullmatch(path):
            return f"{found[1].upper()}:{found[2]}"
        return self.drive + path if path.startswith("/") and not path.startswith("//") else path

    def is_absolute(self, path: str) -> bool:
        path = self.spelled(path)
        return path.startswith("/") or bool(self.drive and _WITH_DRIVE.fullmatch(path))

    def resolved(self, path: str, directory: str = "") -> str:
        """Returns a path in its shortest spelling. A relative one starts from the directory."""
        start = "" if self.is_absolute(path) else directory
        return posixpath.normpath(posixpath.join(start, self.spelled(path)))
