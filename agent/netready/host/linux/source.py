"""Answers the reads that need Linux: netlink, /proc, unix sockets and commands."""

import asyncio
import contextlib
import os
import posixpath
from collections.abc import Awaitable, Callable
from io import FileIO

import psutil

from netready.host import hangs
from netready.host.cache import UNANNOUNCED, Topics
from netready.host.facts import Address, Binary, Exit, Link, Neighbour, Reply, Route, Rule, Storage, TcpPort
from netready.host.files import Files
from netready.host.hangs import HangGuard
from netready.host.linux import elf, kernel_events, mounts, process, procfs, scripts
from netready.host.linux.kernel_events import ADDRESSES, LINKS, NEIGHBOURS, ROUTING, RULES, SYSCTLS
from netready.host.linux.netlink import Netlink, link_index
from netready.host.live import Answer, LiveSource, Notice, Pairs
from netready.model import Family

PLUGIN_SECONDS = 5.0
_HARMLESS_VERBS = ("VERSION", "STATUS")
_NO_SOCKET = "no such socket"


class LinuxSource(LiveSource):
    def __init__(
        self, files: Files, own_files: Files, notice: Notice | None = None, guard: HangGuard | None = None
    ) -> None:
        super().__init__(files, own_files, notice, guard)
        self._netlink = Netlink()
        # Each running plugin counts against the container's memory limit, so few may run at once.
        self._version_calls = asyncio.Semaphore(2)

    def close(self) -> None:
        self._netlink.close()

    def link(self, topics: Topics, name: str) -> Link | None:
        topics.add(LINKS)
        return self._netlink.link(name)

    def link_names(self, topics: Topics, prefix: str) -> tuple[str, ...]:
        topics.add(LINKS)
        names = psutil.net_io_counters(pernic=True, nowrap=False)
        return tuple(name for name in names if name.startswith(prefix))

    def port_count(self, topics: Topics, bridge: str) -> int:
        topics.add(UNANNOUNCED)
        return self._netlink.port_count(bridge)

    def bridge_uplinks(self, topics: Topics, bridge: str) -> tuple[str, ...]:
        topics.add(LINKS)
        # The bridge plugin names a pod's port veth and eight hex digits. Virtual machines use tap or vnet.
        ports = (name for name in self._netlink.ports(bridge) if not name.startswith(("veth", "tap", "vnet")))
        return tuple(sorted(ports))

    def virtual_functions(self, topics: Topics) -> dict[str, int]:
        topics.update((LINKS, UNANNOUNCED))
        hangs.touch(self._files.root, "/sys/class/net")
        return procfs.virtual_functions(self._files.root)

    def addresses(self, topics: Topics, link: str) -> tuple[Address, ...]:
        topics.update((LINKS, ADDRESSES))
        return self._netlink.addresses(link)

    def holders(self, topics: Topics, ip: str) -> tuple[Address, ...]:
        topics.update((LINKS, ADDRESSES))
        return self._netlink.holders(ip)

    def route(self, topics: Topics, to: str, source: str, arriving_on: str) -> Route:
        topics.update((*ROUTING, SYSCTLS))
        return self._netlink.route(to, source, arriving_on)

    def routes_out(self, topics: Topics, link: str, family: Family, most: int) -> tuple[Route, ...]:
        topics.update(ROUTING)
        return self._netlink.routes_out(link, family, most)

    def pod_address(self, topics: Topics, link: str, family: Family) -> str:
        topics.update(ROUTING)
        return self._netlink.pod_address(link, family)

    def rules(self, topics: Topics, family: Family) -> tuple[Rule, ...]:
        topics.add(RULES)
        return self._netlink.rules(family)

    def neighbour(self, topics: Topics, ip: str, link: str) -> Neighbour | None:
        index = _watch_neighbours(topics, link)
        return self._netlink.neighbour(ip, index) if index else None

    def unanswered(self, topics: Topics, ip: str, link: str) -> bool:
        index = _watch_neighbours(topics, link)
        return bool(index) and self._netlink.unanswered(ip, index)

    def fdb(self, topics: Topics, mac: str, link: str) -> str | None:
        index = _watch_neighbours(topics, link)
        return self._netlink.fdb(mac, index) if index else None

    def sysctl(self, topics: Topics, name: str) -> str | None:
        if not posixpath.normpath(name).startswith("net/"):
            raise ValueError("only sysctls under net can be read")
        # Only changes to forwarding and to some sysctls of links send a netlink event, so every sysctl is
        # also polled.
        if "/conf/" in name or name.endswith("ip_forward"):
            topics.update((SYSCTLS, LINKS))
        topics.add(UNANNOUNCED)
        return procfs.sysctl(name)

    def neighbour_entries(self, topics: Topics, family: Family) -> int | None:
        topics.add(UNANNOUNCED)
        return procfs.neighbour_entries(family)

    def binary(self, topics: Topics, path: str) -> Binary | None:
        with self._files.opened(path, topics) as file:
            return elf.inspect_binary(file) if file else None

    def storage(self, topics: Topics, directory: str) -> Storage:
        topics.add(UNANNOUNCED)
        with self._files.located(directory, topics) as real:
            if real:
                return mounts.storage(real, self._files.root)
        # A directory that does not exist yet would be made in its parent.
        return self.storage(topics, posixpath.dirname(posixpath.join("/", directory)))

    async def listening(self, _: Topics, file_name: str, __: object) -> Reply:
        return procfs.unix_listener(file_name)

    async def tcp_port(self, _: Topics, port: int, family: Family, __: object) -> TcpPort:
        # On a busy node the kernel takes a while to list its sockets, which must not stall the event loop.
        return await asyncio.to_thread(procfs.tcp_port, port, family)

    async def execute(
        self, topics: Topics, command: tuple[str, ...], env: Pairs, seconds: float, _: object
    ) -> Exit:
        environment = {"HOST_ROOT": self._files.root or "/"} | dict(env)
        return await scripts.run(self._guard, topics, command, environment, seconds)

    async def call_plugin(
        self, topics: Topics, path: str, _: str, verb: str, bin_dirs: tuple[str, ...], stdin: str
    ) -> Exit:
        assert verb in _HARMLESS_VERBS
        # The plugin's file is not watched here. The caller passes a stamp that changes with the file, and a
        # new stamp starts a new run.
        real = await self._guard.once(lambda _: self._locate(path, set()), topics)
        if real is None:
            return Exit(None, error="it has gone")
        # The CNI_* variables are set as libcni sets them. For VERSION, it gives "dummy" as the namespace, the
        # interface and the path.
        unused = "dummy" if verb == "VERSION" else ""
        env = {"CNI_COMMAND": verb, "CNI_CONTAINERID": "", "CNI_ARGS": "", "CNI_NETNS": unused}
        env["CNI_IFNAME"] = unused
        env["CNI_PATH"] = os.pathsep.join(self._files.root + path for path in bin_dirs) or unused
        async with self._version_calls if verb == "VERSION" else contextlib.nullcontext():
            # A multi-call binary, as in k3s, picks its plugin by argv[0], so argv[0] is the symlink's path
            # and not its target's.
            command = [self._files.root + path]
            return await process.run(self._guard, topics, command, env, stdin, PLUGIN_SECONDS, real)

    async def _through_socket(
        self, topics: Topics, path: str, use: Callable[[str], Awaitable[Answer]], answer: type[Answer]
    ) -> Answer:
        pinned = await self._guard.once(lambda used: self._pin_socket(path, used), topics)
        if pinned is None:
            return answer(error=_NO_SOCKET)
        with pinned:
            reply = await use(procfs.short_path(pinned))
        if not reply.ok:
            # Locating the socket again raises if its mount has gone stale, which is not the daemon's fault.
            await self._guard.once(lambda used: self._locate(path, used), topics)
        return reply

    def _pin_socket(self, path: str, topics: Topics) -> FileIO | None:
        with self._files.located(path, topics) as real:
            return procfs.pin_socket(real) if real else None

    def _locate(self, path: str, topics: Topics) -> str | None:
        with self._files.located(path, topics) as real:
            return real


def _watch_neighbours(topics: Topics, link: str) -> int:
    index = link_index(link)
    topics.update((LINKS, NEIGHBOURS, kernel_events.neighbours_of(index)))
    return index
