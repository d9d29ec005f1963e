"""For a vendor's own tests: a made-up node, on which Python probes and profiles can be run."""

import asyncio
import posixpath
import time
from collections.abc import Iterable, Mapping
from ipaddress import ip_address, ip_network
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from netready import yamlfile
from netready.config import Settings
from netready.host.facts import Address, Exit, FileInfo, Link, Neighbour, Reply, Route, Rule
from netready.host.memo import Key, Memo, Topics
from netready.host.view import Host
from netready.model import Node, Result
from netready.probes.catalog import Catalog, DropIn
from netready.probes.engine import Engine
from netready.profile.document import Profile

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
        self._facts = {("node",): node, ("peers",): tuple(peers)}
        self._links = {link.name: link for link in links}
        self._addresses, self._routes, self._rules = tuple(addresses), tuple(routes), tuple(rules)
        self._neighbours, self._fdb, self._sysctls = neighbours or {}, fdb or {}, sysctls or {}
        self._files, self._replies, self._commands = files or {}, replies or {}, commands or {}
        super().__init__(self._new_memo())

    def _new_memo(self, on_change: Any = lambda: None) -> Memo:
        memo = Memo(self, on_change)
        for key, value in self._facts.items():
            memo.put(key, value)
        return memo

    def read(self, key: Key, topics: Topics) -> Any:
        match key:
            case ("link", name):
                return self._links.get(name)
            case ("link_names", prefix):
                return tuple(name for name in self._links if name.startswith(prefix))
            case ("addresses", link):
                return tuple(one for one in self._addresses if one.link == link)
            case ("holders", ip):
                return tuple(one for one in self._addresses if ip_address(one.ip) == ip_address(ip))
            case ("route", to, *_):
                matching = [one for one in self._routes if ip_address(to) in ip_network(one.prefix)]
                return max(matching, key=lambda one: one.length, default=Route("unreachable"))
            case ("routes_out", link, *_):
                return tuple(one for one in self._routes if one.leaves_by(link))
            case ("pod_address", link, family):
                ranges = [ip_network(one.prefix) for one in self._routes if one.leaves_by(link)]
                return next(
                    (str(one[0]) for one in ranges if (one.version, one.num_addresses) == (family, 1)), ""
                )
            case ("rules", _):
                return self._rules
            case ("neighbour", ip, link):
                return self._neighbours.get((ip, link))
            case ("fdb", mac, link):
                return self._fdb.get((mac, link))
            case ("sysctl", name):
                return self._sysctls.get(name)
            case ("reached", moment):
                return time.time() >= moment
        return self._read_file(key)

    def _read_file(self, key: Key) -> Any:
        path, text = key[1], self._files.get(key[1])
        is_directory = any(name.startswith(f"{path}/") for name in self._files)
        match key[0]:
            case "text":
                return text
            case "contains":
                return key[2] in (text or "")
            case "listing" if is_directory:
                return tuple(
                    sorted(posixpath.basename(n) for n in self._files if posixpath.dirname(n) == path)
                )
            case "stat" if text is not None:
                return FileInfo("file", len(text), modified=time.time())
            case "stat" if is_directory:
                return FileInfo("directory")
        return None

    async def fetch(self, key: Key, topics: Topics) -> Any:
        refused = Reply(error="connection refused")
        match key:
            case ("connect", path, host, port, *_):
                return self._replies.get(path or f"{host}:{port}", refused)
            case ("http", url, *_):
                return self._replies.get(url, refused)
            case ("execute", command, *_):
                return self._commands.get(command[0], Exit(None, error="No such file or directory"))
            case ("reread_peers", *_):
                return Reply()
        return Exit(None, error="a made-up node runs no plugin")


def run_profile(path: str | PathLike[str], host: FakeHost) -> dict[str, Result]:
    """The result of each of a profile's probes, by name. Empty if the profile does not match the host."""
    profile = yamlfile.load(Path(path).read_bytes(), Profile, fspath(path))
    prefix = f"{profile.extends or profile.name}/"

    async def settle() -> dict[str, Result]:
        answered = asyncio.Event()
        memo = host._new_memo(answered.set)
        catalog = Catalog(fixed=[DropIn(fspath(path), False, profile)])
        findings = await Engine(memo, lambda _: Settings(), catalog).settle(answered)
        await memo.close()
        return {o.name.removeprefix(prefix): o.result for o in findings.outcomes if o.name.startswith(prefix)}

    return asyncio.run(settle())
