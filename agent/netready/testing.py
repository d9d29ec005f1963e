"""For a vendor's own tests: a made-up node, on which Python probes and profiles can be run."""

import asyncio
import posixpath
import time
from collections.abc import Callable, Iterable, Mapping
from ipaddress import ip_address, ip_network
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from netready.cni.setup import read_setup
from netready.engine.catalog import Catalog, DropIn
from netready.engine.formats import Profile, Settings
from netready.engine.runner import Engine
from netready.host import reads
from netready.host.cache import ReadCache, Topics
from netready.host.facts import Address, Exit, FileInfo, Link, Neighbour, Reply, Route, Rule
from netready.host.reads import Key, Read
from netready.host.view import AgentHost, Host
from netready.model import Node, Result
from netready.util import yamlfile

__all__ = ["Exit", "FakeHost", "Reply", "run_profile"]


class FakeHost(Host):
    """A node that has only what it is given. Pass it to a probe: `my_probe(FakeHost(links=[...]))`.

    `files` maps paths to their text, `neighbours` (address, link) to an entry, and `fdb` (MAC, link)
    to a remote address. For profiles, `replies` maps a socket's path, a "host:port" or a URL to its
    answer, and `commands` a program's path to how it ends.
    """

    def __init__(
        self,
        *,
        links: Iterable[Link] = (),
        addresses: Iterable[Address] = (),
        routes: Iterable[Route] = (),
        rules: Iterable[Rule] = (),
        neighbours: Mapping[tuple[str, str], Neighbour] | None = None,
        fdb: Mapping[tuple[str, str], str] | None = None,
        sysctls: Mapping[str, str] | None = None,
        files: Mapping[str, str] | None = None,
        replies: Mapping[str, Reply] | None = None,
        commands: Mapping[str, Exit] | None = None,
        node: Node | None = None,
        peers: Iterable[Node] = (),
    ) -> None:
        self._facts = {reads.NODE.key(): node, reads.PEERS.key(): tuple(peers)}
        self._links = {link.name: link for link in links}
        self._addresses, self._routes, self._rules = tuple(addresses), tuple(routes), tuple(rules)
        self._neighbours, self._fdb, self._sysctls = neighbours or {}, fdb or {}, sysctls or {}
        self._files, self._replies, self._commands = files or {}, replies or {}, commands or {}
        super().__init__(self._new_cache())

    def _new_cache(self, on_change: Any = lambda: None) -> ReadCache:
        cache = ReadCache(self, on_change)
        for key, value in self._facts.items():
            cache.put(key, value)
        return cache

    def read(self, key: Key, topics: Topics) -> Any:
        answers: dict[Read[Any], Callable[..., object]] = {
            reads.CNI_CONFIG: lambda: read_setup(AgentHost(self._new_cache()), Settings()).for_vendors,
            reads.LINK: self._links.get,
            reads.LINK_NAMES: lambda prefix: tuple(name for name in self._links if name.startswith(prefix)),
            reads.ADDRESSES: lambda link: tuple(one for one in self._addresses if one.link == link),
            reads.HOLDERS: lambda ip: tuple(
                one for one in self._addresses if ip_address(one.ip) == ip_address(ip)
            ),
            reads.ROUTE: self._best_route,
            reads.ROUTES_OUT: lambda link, *_: tuple(one for one in self._routes if one.leaves_by(link)),
            reads.POD_ADDRESS: self._pod_address,
            reads.RULES: lambda _: self._rules,
            reads.NEIGHBOUR: lambda ip, link: self._neighbours.get((ip, link)),
            reads.FDB: lambda mac, link: self._fdb.get((mac, link)),
            reads.SYSCTL: self._sysctls.get,
            reads.REACHED: lambda moment: time.time() >= moment,
            reads.SERVER_REACHED: lambda moment: time.time() >= moment,
            reads.TEXT: self._files.get,
            reads.CONTAINS: lambda path, wanted: wanted in self._files.get(path, ""),
            reads.LISTING: self._listing,
            reads.STAT: self._stat,
        }
        answer = answers.get(reads.of(key))
        return answer(*key[1:]) if answer else None

    def _best_route(self, to: str, *_: object) -> Route:
        matching = [one for one in self._routes if ip_address(to) in ip_network(one.prefix)]
        return max(matching, key=lambda one: one.length, default=Route("unreachable"))

    def _pod_address(self, link: str, family: int) -> str:
        ranges = [ip_network(one.prefix) for one in self._routes if one.leaves_by(link)]
        return next((str(one[0]) for one in ranges if (one.version, one.num_addresses) == (family, 1)), "")

    def _is_directory(self, path: str) -> bool:
        return any(name.startswith(f"{path}/") for name in self._files)

    def _listing(self, path: str) -> tuple[str, ...] | None:
        if not self._is_directory(path):
            return None
        return tuple(
            sorted(posixpath.basename(name) for name in self._files if posixpath.dirname(name) == path)
        )

    def _stat(self, path: str) -> FileInfo | None:
        if path in self._files:
            return FileInfo("file", len(self._files[path]), modified=time.time())
        return FileInfo("directory") if self._is_directory(path) else None

    async def fetch(self, key: Key, topics: Topics) -> Any:
        refused = Reply(error="connection refused")
        match reads.of(key), key[1:]:
            case reads.CONNECT | reads.GRPC_HEALTH, (path, host, port, *_):
                return self._replies.get(path or f"{host}:{port}", refused)
            case reads.HTTP, (url, *_):
                return self._replies.get(url, refused)
            case reads.EXECUTE, (command, *_):
                return self._commands.get(command[0], Exit(None, error="No such file or directory"))
            case reads.REREAD_PEERS, _:
                return Reply()
        return Exit(None, error="a made-up node runs no plugin")


def run_profile(path: str | PathLike[str], host: FakeHost) -> dict[str, Result]:
    """The result of each of a profile's probes, by name. Empty if the profile does not match the host."""
    profile = yamlfile.load(Path(path).read_bytes(), Profile, fspath(path))
    prefix = f"{profile.extends or profile.name}/"

    async def settle() -> dict[str, Result]:
        answered = asyncio.Event()
        cache = host._new_cache(answered.set)
        catalog = Catalog(fixed=[DropIn(fspath(path), False, profile)])
        findings = await Engine(cache, lambda _: Settings(), catalog).settle(answered)
        await cache.close()
        return {o.name.removeprefix(prefix): o.result for o in findings.outcomes if o.name.startswith(prefix)}

    return asyncio.run(settle())
