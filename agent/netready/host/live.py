"""Answers the reads in view.py from the running machine, each with the method of the same name."""

import asyncio
import contextlib
import os
import posixpath
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable
from io import FileIO
from typing import Any, TypeVar

import psutil

from netready.host import cni_daemons, contents, credentials, hangs, process, scripts, sockets
from netready.host.cache import UNANNOUNCED, Topics
from netready.host.facts import (
    Address,
    Binary,
    BirdStatus,
    CiliumStatus,
    CredentialFiles,
    Exit,
    FileInfo,
    Link,
    Neighbour,
    Reply,
    Route,
    Rule,
    Storage,
    TcpPort,
)
from netready.host.files import Files
from netready.host.hangs import HangGuard
from netready.host.linux import elf, kernel_events, mounts, procfs
from netready.host.linux.kernel_events import ADDRESSES, LINKS, NEIGHBOURS, ROUTING, RULES, SYSCTLS
from netready.host.linux.netlink import Netlink, link_index
from netready.host.view import Key, Read, read_of
from netready.model import Family
from netready.util.server_clock import ServerClock

PLUGIN_SECONDS = 5.0
SERVER_CLOCK = "server clock"
_HARMLESS_VERBS = ("VERSION", "STATUS")
_NO_SOCKET = "no such socket"

Pairs = tuple[tuple[str, str], ...]
Answer = TypeVar("Answer", Reply, BirdStatus, CiliumStatus)


class LiveSource:
    """Each method adds to `topics` the events after which its answer may differ.

    The other arguments are those of the read's key. A slow read's pace is among them, and goes unused here.
    """

    def __init__(
        self,
        files: Files,
        own_files: Files,
        notice: Callable[[Iterable[Hashable]], None] | None = None,
        guard: HangGuard | None = None,
    ) -> None:
        self._files = files
        self._own_files = own_files
        self._notice = notice
        self._guard = guard or HangGuard()
        self.server_clock = ServerClock()
        self._netlink = Netlink()
        self._timers: dict[Hashable, asyncio.TimerHandle] = {}
        # Each running plugin counts against the container's memory limit, so few may run at once.
        self._version_calls = asyncio.Semaphore(2)
        # Higher layers register here the slow reads that they answer, such as those that ask the API server.
        self.delegated: dict[Read[..., Any], Callable[..., Awaitable[Any]]] = {}

    def read(self, key: Key, topics: Topics) -> Any:
        method = getattr(self, key[0])
        if read_of(key).may_hang:
            return self._guard.read(key, lambda used: method(used, *key[1:]), topics)
        return method(topics, *key[1:])

    async def fetch(self, key: Key, topics: Topics) -> Any:
        return await (self.delegated.get(read_of(key)) or getattr(self, key[0]))(topics, *key[1:])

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
        # Only forwarding and the links' own sysctls send a netlink event. The others need polling.
        if "/conf/" in name or name.endswith("ip_forward"):
            topics.update((SYSCTLS, LINKS))
        topics.add(UNANNOUNCED)
        return procfs.sysctl(name)

    def neighbour_entries(self, topics: Topics, family: Family) -> int | None:
        topics.add(UNANNOUNCED)
        return procfs.neighbour_entries(family)

    def reached(self, topics: Topics, moment: float) -> bool:
        return self._is_due(topics, ("clock", moment), moment - time.time())

    def server_reached(self, topics: Topics, moment: float) -> bool:
        topics.add(SERVER_CLOCK)
        return self._is_due(topics, (SERVER_CLOCK, moment), moment - self.server_clock.now())

    def _is_due(self, topics: Topics, topic: Hashable, left: float) -> bool:
        """Whether a deadline `left` seconds away has come. If not, a timer will signal the topic then."""
        topics.add(topic)
        # The clock may have been stepped since the timer was set.
        if earlier := self._timers.pop(topic, None):
            earlier.cancel()
        if left > 0 and self._notice:
            loop = asyncio.get_running_loop()
            # A time that is over an hour away needs no timer yet, since a resync repeats this read.
            self._timers = {at: timer for at, timer in self._timers.items() if timer.when() > loop.time()}
            if left < 3600 and len(self._timers) < 4096:
                self._timers[topic] = loop.call_later(left + 0.01, self._notice, [topic])
        return left <= 0

    def stat(self, topics: Topics, path: str) -> FileInfo | None:
        return self._files.stat(path, topics)

    def text(self, topics: Topics, path: str) -> str | None:
        return self._files.text(path, topics)

    def listing(self, topics: Topics, path: str) -> tuple[str, ...] | None:
        return self._files.listing(path, topics)

    def own_text(self, topics: Topics, path: str) -> str | None:
        return self._own_files.text(path, topics)

    def own_listing(self, topics: Topics, path: str) -> tuple[str, ...] | None:
        return self._own_files.listing(path, topics)

    def empty_files(self, _: Topics, directory: str) -> tuple[str, ...]:
        with self._files.located(directory, set()) as real:
            try:
                with os.scandir(real or "") as entries:
                    return tuple(sorted(e.name for e in entries if e.is_file() and not e.stat().st_size))
            except (FileNotFoundError, NotADirectoryError):
                return ()

    def contains(self, topics: Topics, path: str, wanted: str) -> bool:
        return wanted in (self._files.text(path, topics) or "")

    def binary(self, topics: Topics, path: str) -> Binary | None:
        with self._files.opened(path, topics) as file:
            return elf.inspect_binary(file) if file else None

    def token_expiry(self, topics: Topics, kubeconfig: str) -> float | None:
        return contents.token_expiry(self._files.text(kubeconfig, topics) or "")

    def toml(
        self, topics: Topics, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> Any:
        text = self._files.text(path, topics)
        return None if text is None else contents.toml_tables(text, path, tables, keys)

    def toml_remains(
        self, topics: Topics, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> Any:
        text = self._files.text(path, topics)
        if text is None:
            return None
        return contents.toml_tables(contents.toml_remains(text, path), path, tables, keys)

    def storage(self, topics: Topics, directory: str) -> Storage:
        topics.add(UNANNOUNCED)
        with self._files.located(directory, topics) as real:
            if real:
                return mounts.storage(real, self._files.root)
        # A directory that does not exist yet would be made in its parent.
        return self.storage(topics, posixpath.dirname(posixpath.join("/", directory)))

    async def poll(self, _: Topics, __: object) -> bool:
        if self._notice:
            self._notice([UNANNOUNCED])
        return True

    async def connect(
        self, topics: Topics, path: str, host: str, port: int, seconds: float, _: object, grpc: bool
    ) -> Reply:
        if not path:
            return await sockets.connect((host, port), seconds, grpc)
        return await self._through_socket(
            topics, path, lambda short: sockets.connect(short, seconds, grpc), Reply
        )

    async def listening(self, _: Topics, file_name: str, __: object) -> Reply:
        return procfs.unix_listener(file_name)

    async def http(
        self,
        topics: Topics,
        url: str,
        path: str,
        headers: Pairs,
        insecure: bool,
        seconds: float,
        _: object,
        named: CredentialFiles,
    ) -> Reply:
        loaded = await self._load(named, topics)

        def get(short: str) -> Awaitable[Reply]:
            return sockets.get(url, short, dict(headers), insecure, seconds, loaded=loaded)

        return await (self._through_socket(topics, path, get, Reply) if path else get(""))

    async def grpc_health(
        self,
        topics: Topics,
        path: str,
        host: str,
        port: int,
        service: str,
        tls: bool,
        insecure: bool,
        seconds: float,
        _: object,
        named: CredentialFiles,
    ) -> Reply:
        # The h2 library is loaded only on a node that has a gRPC probe.
        from netready.host import grpc

        loaded = await self._load(named, topics)

        def check(address: str | tuple[str, int]) -> Awaitable[Reply]:
            return grpc.check(address, service, tls, insecure, seconds, loaded)

        return await (self._through_socket(topics, path, check, Reply) if path else check((host, port)))

    async def _load(self, named: CredentialFiles, topics: Topics) -> credentials.Loaded:
        if not any(named):
            return credentials.NOTHING
        return await self._guard.once(lambda used: credentials.load(self._files, named, used), topics)

    async def bird_status(self, topics: Topics, path: str, seconds: float, _: object) -> BirdStatus:
        return await self._through_socket(
            topics, path, lambda short: cni_daemons.bird_status(short, seconds), BirdStatus
        )

    async def tcp_port(self, _: Topics, port: int, family: Family, __: object) -> TcpPort:
        # On a busy node the kernel takes a while to list its sockets, which must not stall the event loop.
        return await asyncio.to_thread(procfs.tcp_port, port, family)

    async def cilium_status(self, topics: Topics, path: str, seconds: float, _: object) -> CiliumStatus:
        return await self._through_socket(
            topics, path, lambda short: cni_daemons.cilium_status(short, seconds), CiliumStatus
        )

    async def execute(
        self, topics: Topics, command: tuple[str, ...], env: Pairs, seconds: float, _: object
    ) -> Exit:
        environment = {"HOST_ROOT": self._files.root or "/"} | dict(env)
        return await scripts.run(self._guard, topics, command, environment, seconds)

    async def call_plugin(
        self, topics: Topics, path: str, _: str, verb: str, bin_dirs: tuple[str, ...], stdin: str
    ) -> Exit:
        assert verb in _HARMLESS_VERBS
        # The stamp in the read's key changes with the file, so the file's own events are not needed.
        real = await self._guard.once(lambda _: self._locate(path, set()), topics)
        if real is None:
            return Exit(None, error="it has gone")
        # These are the variables that libcni passes.
        unused = "dummy" if verb == "VERSION" else ""
        env = {"CNI_COMMAND": verb, "CNI_CONTAINERID": "", "CNI_ARGS": "", "CNI_NETNS": unused}
        env["CNI_IFNAME"] = unused
        env["CNI_PATH"] = os.pathsep.join(self._files.root + path for path in bin_dirs) or unused
        async with self._version_calls if verb == "VERSION" else contextlib.nullcontext():
            # A multi-call binary, as in k3s, goes by the name that it is called by, so argv[0] is the link.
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
