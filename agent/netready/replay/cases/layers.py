"""Applies a case's `without` and `given` to the node that all cases of its file start from."""

import copy
import posixpath
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from dataclasses import replace as changed
from ipaddress import ip_address, ip_interface
from pathlib import PurePosixPath
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from netready.engine.formats import SettingsFormat
from netready.host.facts import Hop, Route
from netready.model import Json
from netready.probes.node.sysctls import path_of
from netready.profiles.values import Section, each
from netready.replay.cases import iproute, kernel
from netready.replay.cases.daemons import address_of
from netready.replay.cases.document import (
    Cases,
    ClusterFacts,
    Given,
    GivenCommand,
    GivenDaemon,
    GivenFile,
    GivenLink,
    GivenNode,
    GivenPlugin,
    OwnNode,
    Without,
    lines_of,
)
from netready.replay.cases.iproute import PolicyRule
from netready.replay.cases.kernel import USUAL_RULES
from netready.util.errors import UserError
from netready.util.text import printable
from netready.util.yamlfile import suggestion

S = TypeVar("S", bound=Section)

_REFERENCE_PLUGINS = (
    *("bandwidth", "bridge", "dhcp", "firewall", "host-device", "host-local", "ipvlan", "loopback"),
    *("macvlan", "portmap", "ptp", "sbr", "static", "tuning", "vlan", "vrf"),
)
_FIRST_USUAL_RULE = 32766


@dataclass
class Layers:
    """A test case's node, built up from the defaults, the file's `given`, and the case's own changes."""

    cni: Json | None = None
    plugins: dict[str, GivenPlugin] = field(
        default_factory=lambda: dict.fromkeys(_REFERENCE_PLUGINS, GivenPlugin())
    )
    in_cluster: bool = True
    node: OwnNode = field(default_factory=OwnNode)
    peers: dict[str, GivenNode] = field(default_factory=dict)
    cluster: ClusterFacts = field(default_factory=ClusterFacts)
    links: dict[str, GivenLink] = field(
        default_factory=lambda: {"lo": GivenLink(mtu=65536, addresses=("127.0.0.1/8", "::1/128"))}
    )
    routes: list[Route] = field(default_factory=list)
    unrouted: set[tuple[str, str]] = field(default_factory=set)
    rules: list[PolicyRule] = field(default_factory=lambda: list(USUAL_RULES))
    # Sysctl names are written with slashes. None marks a default sysctl that the case has removed.
    sysctls: dict[str, str | None] = field(default_factory=dict)
    files: dict[str, GivenFile] = field(default_factory=dict)
    daemons: dict[str, GivenDaemon] = field(default_factory=dict)
    commands: dict[str, GivenCommand] = field(default_factory=dict)
    settings: SettingsFormat = field(default_factory=SettingsFormat)

    def copy(self) -> "Layers":
        return Layers(**{name: copy.copy(value) for name, value in vars(self).items()})

    def add(self, given: Given) -> None:
        if given.cni is not None:
            self.cni = given.cni
            self.plugins = dict.fromkeys(_binaries_in(given.cni), GivenPlugin()) | self.plugins
        _merge_each(self.plugins, given.plugins)
        _merge_each(self.peers, given.peers)
        _merge_each(self.links, given.links)
        _merge_each(self.daemons, given.daemons)
        self.node = _merged(self.node, given.node)
        self.cluster = _merged(self.cluster, given.cluster)
        self.settings = given.settings or self.settings
        self.commands |= given.commands or {}
        for name, value in (given.sysctls or {}).items():
            self.sysctls[path_of(name)] = str(value)
        self._add_files(given.files or {})
        for name, link in (given.links or {}).items():
            if link.master:
                self._require_link(f"links.{name}.master", link.master)
        self._add_routes(lines_of("routes", given.routes))
        for _, line in lines_of("rules", given.rules):
            self._add_rule(iproute.rule(line))

    def remove(self, without: Without) -> None:
        for key, line in lines_of("routes", without.routes):
            self._remove_route(key, line)
        for key, line in lines_of("rules", without.rules):
            self.rules = _without_entry(key, line, self.rules, _names_rule(iproute.rule(line)))
        self._remove_sysctls(each(without.sysctls))
        for part in ("neighbours", "fdb"):
            self._remove_from_links(part, each(getattr(without, part)))
        for part in ("links", "plugins", "peers", "commands"):
            _remove_each(part, getattr(self, part), each(getattr(without, part)))
        for part in ("labels", "annotations"):
            entries = dict(getattr(self.node, part) or {})
            _remove_each(part, entries, each(getattr(without, part)))
            self.node = replace(self.node, **{part: entries})
        _remove_each("daemons", self.daemons, each(without.daemons), address_of)
        self._remove_files(each(without.files))
        self.routes = [route for route in self.routes if all(hop.link in self.links for hop in route.hops)]
        self.cni = None if without.cni else self.cni
        self.in_cluster &= not without.cluster

    def _add_files(self, files: Mapping[str, str | GivenFile]) -> None:
        for path, file in files.items():
            self.files[path] = GivenFile(text=file) if isinstance(file, str) else file
        for path in self.files:
            for above in map(str, PurePosixPath(path).parents):
                if (holder := self.files.get(above)) and not (holder.directory or holder.link_to):
                    raise ValueError(f"files.{path}: {above} is a file, so nothing can be in it")

    def _remove_sysctls(self, names: tuple[str, ...]) -> None:
        paths = tuple(map(path_of, names))
        _remove_each("sysctls", kernel.complete(self.sysctls, list(self.links)), paths)
        self.sysctls |= dict.fromkeys(paths)

    def _require_link(self, key: str, name: str) -> None:
        if name not in self.links:
            raise ValueError(f"{key}: no link is named {name}; {suggestion(name, self.links)}")

    def _add_routes(self, lines: list[tuple[str, str]]) -> None:
        """Adds routes. A case's route replaces the file's route with the same prefix, table and metric.

        If one list has two routes that are equal in those three, the first wins, as in the kernel.
        """
        routes = [(key, iproute.route(line)) for key, line in lines]
        places = {(route.prefix, route.table, route.metric) for _, route in routes}
        self.routes = [
            route for route in self.routes if (route.prefix, route.table, route.metric) not in places
        ]
        for key, route in routes:
            if route.found and not route.hops:
                raise ValueError(f"{key}: the route to {route.prefix} needs via or dev")
            hops = tuple(replace(hop, link=hop.link or self._link_to(key, hop.gateway)) for hop in route.hops)
            for hop in hops:
                self._require_link(key, hop.link)
            self.routes.append(replace(route, hops=hops))

    def _remove_route(self, key: str, line: str) -> None:
        is_meant = _names_route(iproute.route(line), line)
        connected = (
            Route("unicast", str(ip_interface(cidr).network), hops=(Hop(name),))
            for name, link in self.links.items()
            for cidr in each(link.addresses)
        )
        lost = {(route.prefix, route.hops[0].link) for route in connected if is_meant(route)}
        self.unrouted |= lost
        if not lost or any(map(is_meant, self.routes)):
            self.routes = _without_entry(key, line, self.routes, is_meant)

    def _link_to(self, key: str, gateway: str) -> str:
        networks = [
            (ip_interface(cidr).network, name)
            for name, link in self.links.items()
            for cidr in each(link.addresses)
        ]
        networks += [
            (ip_interface(route.prefix).network, hop.link)
            for route in self.routes
            for hop in route.hops
            if not hop.gateway
        ]
        holding = [(network.prefixlen, name) for network, name in networks if ip_address(gateway) in network]
        if not holding:
            raise ValueError(f"{key}: the gateway {gateway} is in no link's subnet; give dev")
        return max(holding, key=lambda pair: pair[0])[1]

    def _add_rule(self, new: PolicyRule) -> None:
        if new.rule.priority < 0:
            taken = [
                entry.rule.priority
                for entry in self.rules
                if entry.family == new.family and entry.rule.priority
            ]
            new = changed(new, rule=replace(new.rule, priority=min([*taken, _FIRST_USUAL_RULE]) - 1))
        if new not in self.rules:
            self.rules.append(new)

    def _remove_from_links(self, part: str, names: tuple[str, ...]) -> None:
        _remove_each(
            part, {key: None for link in self.links.values() for key in getattr(link, part) or ()}, names
        )
        for name, link in self.links.items():
            kept = {key: value for key, value in (getattr(link, part) or {}).items() if key not in names}
            self.links[name] = replace(link, **{part: kept})

    def _remove_files(self, paths: tuple[str, ...]) -> None:
        for path in paths:
            inside = [known for known in self.files if f"{known}/".startswith(posixpath.join(path, ""))]
            _remove_each("files", self.files, tuple(inside) or (path,))


def of_each_case(document: Cases, source: str) -> list[Layers]:
    common, nodes = Layers(), []
    with under(source, "given"):
        common.add(document.given)
    for index, case in enumerate(document.cases):
        nodes.append(said := common.copy())
        with under(source, f"cases[{index}].without"):
            said.remove(case.without)
        with under(source, f"cases[{index}].given"):
            said.add(case.given)
    return nodes


@contextmanager
def under(source: str, key: str) -> Iterator[None]:
    """Turns a ValueError about a case file's key into a UserError with the file and the key's path."""
    try:
        yield
    except ValueError as error:
        raise UserError(printable(f"{source}: {key}.{error}")) from None


def _binaries_in(config: Any) -> list[str]:
    if isinstance(config, list):
        return [name for item in config for name in _binaries_in(item)]
    if not isinstance(config, dict):
        return []
    own = [config["type"]] if isinstance(config.get("type"), str) else []
    return own + _binaries_in([config.get(key) for key in ("plugins", "ipam", "delegate", "delegates")])


def _merged(old: S, new: S | None) -> S:
    """Merges two sections. The new section's values win, but mappings are merged entry by entry."""
    said = {key: value for key, value in (asdict(new) if new else {}).items() if value is not None}
    grown = {key: (getattr(old, key) or {}) | value for key, value in said.items() if isinstance(value, dict)}
    return replace(old, **said | grown)


def _merge_each(old: dict[str, S], new: Mapping[str, S] | None) -> None:
    for name, section in (new or {}).items():
        old[name] = _merged(old[name], section) if name in old else section


def _remove_each(
    key: str, entries: dict[str, Any], names: tuple[str, ...], identity: Callable[[str], Hashable] = str
) -> None:
    for name in names:
        found = [entry for entry in entries if identity(entry) == identity(name)]
        if not found:
            hint = suggestion(name, entries, only_close=True)
            raise ValueError(f"{key}: the node has no {name}; {hint}".removesuffix("; "))
        del entries[found[0]]


def _without_entry(key: str, line: str, entries: list[Any], is_meant: Callable[[Any], bool]) -> list[Any]:
    if not any(map(is_meant, entries)):
        raise ValueError(f"{key}: {line.strip()!r} was not given")
    return [entry for entry in entries if not is_meant(entry)]


def _names_route(wanted: Route, line: str) -> Callable[[Route], bool]:
    def is_meant(route: Route) -> bool:
        has_hops = all(
            any(given.link in ("", hop.link) and given.gateway in ("", hop.gateway) for hop in route.hops)
            for given in wanted.hops
        )
        has_metric = "metric" not in line.split() or route.metric == wanted.metric
        return (route.prefix, route.table) == (wanted.prefix, wanted.table) and has_hops and has_metric

    return is_meant


def _names_rule(wanted: PolicyRule) -> Callable[[PolicyRule], bool]:
    return lambda entry: wanted in (entry, changed(entry, rule=replace(entry.rule, priority=-1)))
