"""Tells the probes what differs between Linux and Windows nodes. The defaults describe Linux."""

import posixpath
import re
from typing import Literal

from msgspec import Struct, field

_WITH_DRIVE = re.compile(r"/?([A-Za-z]):(/.*)", re.DOTALL)


class Conventions(Struct, frozen=True, omit_defaults=True):
    # The kubelet gives these labels to every Node of this operating system, so the agent can assume them even
    # when it cannot read its Node.
    labels: dict[str, str] = field(default_factory=dict)
    # Windows has its own built-in profiles and platforms.yaml, in sub-folders of this name. A system with a
    # folder of its own loads no profiles from vendors or operators.
    folder: Literal["", "windows"] = ""
    # `drive` is Windows' system drive, such as "C:", on which a path like /etc lies. It is empty on Linux.
    drive: str = ""
    separator: str = "/"
    # libcni looks for a plugin's binary under its name plus each of these suffixes, in this order
    # (pkg/invoke/os_windows.go).
    program_suffixes: tuple[str, ...] = ("",)
    runs_loopback_plugin: bool = True
    # flannel's plugin hands a pod to this plugin, unless its config names another.
    flannel_delegate: str = "bridge"
    # `has_linux_tools` says whether the node has a shell, ip and iptables, which suggested repairs and the
    # firewall checks need.
    has_linux_tools: bool = True
    # `runs_linux_pods` is false on Windows, which cannot run netready's canary. The agent there asks for
    # kube-proxy's health even though it has no canary.
    runs_linux_pods: bool = True
    # These are the config files that running containerd processes were given with --config. Only the Windows
    # agent can see them.
    containerd_configs: tuple[str, ...] = ()

    def spelled(self, path: str) -> str:
        """Rewrites a Windows path with forward slashes and an upper-case drive. A Linux path is unchanged."""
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
        """Returns a path without "." and ".." parts. A relative path is taken to start in `directory`."""
        start = "" if self.is_absolute(path) else directory
        return posixpath.normpath(posixpath.join(start, self.spelled(path)))
