"""A network namespace, and ways to act inside it."""

import os
import shlex
import socket
from pathlib import Path

from lab import linux, sandbox
from lab.process import run

# A new namespace inherits some settings from the machine, so spell out those that matter.
# Duplicate address detection would only add a second to every IPv6 address.
BASELINE = {
    "net.ipv4.ip_forward": 0,
    "net.ipv4.conf.all.rp_filter": 0,
    "net.ipv4.conf.default.rp_filter": 0,
    "net.ipv6.conf.all.forwarding": 0,
    "net.ipv6.conf.all.accept_dad": 0,
    "net.ipv6.conf.default.accept_dad": 0,
}


def set_sysctls(values):
    """Set sysctls of the calling thread's network namespace."""
    sandbox.require()
    for name, value in values.items():
        if not name.startswith("net."):
            raise ValueError(f"{name} would change the whole machine")
        # As with sysctl(8), a slash stands for a dot in a link's name.
        Path("/proc/sys", name.translate(str.maketrans("./", "/."))).write_text(str(value))


class Namespace:
    """With a name, it is also known to `ip netns`."""

    def __init__(self, name=None):
        sandbox.require()
        self._descriptor = linux.in_own_thread(self._create)
        self.path = Path(f"/proc/{os.getpid()}/fd/{self._descriptor}")
        self._named = name and Path("/run/netns", name)
        if self._named:
            self._named.parent.mkdir(exist_ok=True)
            self._named.touch(exist_ok=False)
            linux.bind(self.path, self._named)

    @staticmethod
    def _create():
        linux.unshare(linux.NEW_NET)
        set_sysctls(BASELINE)
        return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    def call(self, function, binds=None):
        """Call a function inside. `binds` maps mount points to directories, seen by it and its children."""

        def inside():
            linux.join_network(self._descriptor)
            if binds:
                linux.unshare_mounts()
                for target, source in binds.items():
                    linux.bind(source, target)
            return function()

        return linux.in_own_thread(inside)

    def run(self, command, **options):
        """Run a command, given as a list or as one string, and return what it printed."""
        words = shlex.split(command) if isinstance(command, str) else command
        return self.call(lambda: run(*words, **options)).stdout

    def ip(self, *commands):
        return self.run("ip -batch -", input="\n".join(commands) + "\n")

    def sysctl(self, name, value):
        self.call(lambda: set_sysctls({name: value}))

    def socket(self, version, kind=socket.SOCK_DGRAM):
        return self.call(lambda: socket.socket(socket.AF_INET if version == 4 else socket.AF_INET6, kind))

    def close(self):
        if self._named:
            linux.unmount(self._named)
            self._named.unlink()
        os.close(self._descriptor)
