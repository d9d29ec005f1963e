"""Gives a vendor's own tests a made-up node, on which they can run Python probes and profiles."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike, fspath
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from netready.engine.catalog import DropIn
from netready.engine.formats import ProfileFormat, SettingsFormat
from netready.host.facts import TIMED_OUT, Address, Exit, Link, Neighbour, Reply, Route, Rule
from netready.host.view import Host
from netready.model import Node, Result, family_of
from netready.replay.cases import source
from netready.replay.cases.daemons import Daemon, Daemons, Endpoint, on_tcp
from netready.replay.cases.filesystem import FileEntry, FileSystem
from netready.replay.cases.iproute import PolicyRule
from netready.replay.cases.kernel import USUAL_RULES, Kernel
from netready.replay.cases.source import DescribedNode
from netready.util import yamlfile

__all__ = ["Exit", "FakeHost", "Reply", "run_profile"]


class FakeHost(Host):
    """A node that has only what it is given. Pass it to a probe: `my_probe(FakeHost(links=[...]))`.

    `files` maps paths to their text, `neighbours` (address, link) to an entry, and `fdb` (MAC, link)
    to a remote address. For profiles, `replies` maps a socket's path, a "host:port" or a URL to its
    answer, and `commands` a program's path to how it ends.

    It answers as a real node does: an address brings its routes, a link that is down has none, rules
    choose the table, and a token expires.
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
        given = tuple(rules)
        kernel = Kernel(
            {link.name: link for link in links},
            tuple(addresses),
            tuple(routes),
            (*(usual for usual in USUAL_RULES if usual.rule not in given), *map(_policy_rule, given)),
            neighbours or {},
            fdb or {},
            sysctls or {},
        )
        replies, now = replies or {}, time.time()
        entries = {path: FileEntry("socket") for path in replies if path.startswith("/")} | {
            path: FileEntry(text=text, executable=text.startswith("#!"), modified=now)
            for path, text in (files or {}).items()
        }
        on_disk = FileSystem(entries)
        daemons = _Replies(on_disk, dict(map(_listener, replies, replies.values())), replies)
        self._node = DescribedNode(kernel, on_disk, daemons, commands or {}, node=node, peers=tuple(peers))
        super().__init__(self._node.cache())


def _policy_rule(rule: Rule) -> PolicyRule:
    address = rule.source or rule.destination
    return PolicyRule(
        rule,
        family_of(address) if address else None,
        unmet=rule.narrowed or bool(rule.mark),
        refusal=None if rule.table else "unreachable",
    )


def _listener(name: str, reply: Reply) -> tuple[Endpoint, Daemon]:
    """Simulates the server behind one of FakeHost's `replies`. Other HTTP paths on it answer 404."""
    state = "frozen" if reply.error == TIMED_OUT else "stopped" if reply.error else "running"
    if name.startswith("/"):
        return name, Daemon(state, http={})
    if "://" in name:
        parts = urlsplit(name)
        secure = parts.scheme == "https"
        return on_tcp(parts.hostname or "", parts.port or (443 if secure else 80)), Daemon(
            state, {}, tls=secure
        )
    host, _, port = name.rpartition(":")
    return on_tcp(host.strip("[]"), int(port)), Daemon(state, http={})


@dataclass
class _Replies(Daemons):
    """Simulated servers that return FakeHost's canned `replies`, whatever headers or TLS a request uses."""

    replies: Mapping[str, Reply] = field(default_factory=dict)

    def connect(self, path: str, host: str, port: int, *rest: Any) -> Reply:
        return self.replies.get(path or f"{host}:{port}") or super().connect(path, host, port, *rest)

    def grpc_health(self, path: str, host: str, port: int, *rest: Any) -> Reply:
        found = super().grpc_health(path, host, port, "", False, False, *rest[3:])
        return self.replies.get(path or f"{host}:{port}") or found

    def http(self, url: str, path: str, *rest: Any) -> Reply:
        if url not in self.replies:
            return super().http(url, path, *rest)
        for named in rest[4:]:
            self._headers(named)
        return self.replies[url]


def run_profile(path: str | PathLike[str], host: FakeHost) -> dict[str, Result]:
    """The result of each of a profile's probes, by name. Empty if the profile does not match the host."""
    profile = yamlfile.load(Path(path).read_bytes(), ProfileFormat, fspath(path))
    prefix = f"{profile.extends or profile.name}/"
    outcomes = source.look(
        host._node, SettingsFormat(), [DropIn(fspath(path), False, profile)]
    ).findings.outcomes
    return {
        outcome.name.removeprefix(prefix): outcome.result
        for outcome in outcomes
        if outcome.name.startswith(prefix)
    }
