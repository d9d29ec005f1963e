"""The format of a profile, built in or a vendor's. docs/vendors.md is its reference."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct, field

from netready import template
from netready.duration import Duration
from netready.model import REASON_PATTERN
from netready.yamlfile import suggestion

MAX_PROBES = 64
NAME_FORM = {"form": "a short name of ASCII letters and digits, with only - _ and . between them"}

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$", extra=NAME_FORM)]
Reason = Annotated[str, Meta(pattern=REASON_PATTERN, extra={"form": "a CamelCase code such as DaemonDown"})]
Text = Annotated[str, Meta(min_length=1, max_length=4096)]
Scalar = str | int | bool
OneOrMore = str | tuple[str, ...]
Patterns = Scalar | tuple[Scalar, ...]
ConditionName = Literal[
    "HostNetworkReady",
    "CNIConfigReady",
    "CNIPluginReady",
    "IPAMReady",
    "InterfacesReady",
    "RoutesReady",
    "KernelReady",
]
Builtin = Literal[
    "loopback",
    "node-address",
    "api-server-route",
    "service-route",
    "config",
    "config-values",
    "stray-config",
    "required-plugins",
    "binaries",
    "versions",
    "status",
    "free-addresses",
    "lease-records",
    "empty-cache",
    "pod-range",
    "range-overlap",
    "bridge",
    "bridge-ports",
    "mtu",
    "own-range-route",
    "pod-routes",
    "policy-rules",
    "pod-rules",
    "source-tables",
    "hijacked-routes",
    "peer-routes",
    "forwarding",
    "ipv6-enabled",
    "ipv6-default-route",
    "bridge-netfilter",
    "conntrack",
    "neighbour-table",
    "flannel-subnet",
    "not-loaded",
]


class Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


def each(value: Any) -> tuple[Any, ...]:
    """For keys that take one item or a list."""
    return () if value is None else value if isinstance(value, tuple) else (value,)


def _literal(text: str | None) -> bool:
    return bool(text) and "${" not in str(text)


def _check_range(key: str, text: str | None) -> None:
    try:
        if _literal(text):
            ip_network(str(text), strict=False)
    except ValueError:
        raise ValueError(f"{key}: {text!r} is not an IP address or range") from None


def _check_link(key: str, text: str | None) -> None:
    if _literal(text) and not re.fullmatch(r"[^\s/\0]{1,127}", str(text)):
        raise ValueError(f"{key}: {text!r} cannot be a link's name")


def _check_path(key: str, text: str | None) -> None:
    if text and not text.startswith(("/", "${")):
        raise ValueError(f"{key}: {text!r} must be an absolute path")


class Match(Section, frozen=True):
    """Holds when every key given holds. Values may use * and ?, and a list means any of them."""

    # A key left blank, as by a template, must not turn a profile on everywhere.
    needs_values: ClassVar[bool] = True

    plugin_type: OneOrMore | None = None
    primary: bool | None = None
    network_name: OneOrMore | None = None
    file_name: OneOrMore | None = None
    config: dict[str, Patterns] = field(default_factory=dict)
    node_annotation: str | dict[str, Patterns] | None = None
    facts: dict[str, Patterns] = field(default_factory=dict)
    link_exists: str | None = None
    # By link, a range in which it holds an address.
    link_holds: dict[str, str] = field(default_factory=dict)
    file_exists: str | None = None

    def __post_init__(self) -> None:
        _check_path("fileExists", self.file_exists)
        for path in (*self.facts, *(f"config.{key}" for key in self.config)):
            template.check_path(path)


Matches = Match | tuple[Match, ...] | None


class LinkProbe(Section, frozen=True):
    """The link exists and is up, with carrier unless `carrier` is false."""

    name: Text
    carrier: bool = True
    kind: str | None = None
    min_mtu: int | None = None
    mac: str | None = None

    def __post_init__(self) -> None:
        _check_link("name", self.name)


class AddressProbe(Section, frozen=True):
    """The link, or the node, holds the address `ip`, or one `within` a range, or any global one."""

    link: Text | None = None
    ip: Text | None = None
    within: Text | None = None

    def __post_init__(self) -> None:
        if not (self.link or self.ip):
            raise ValueError("give link, ip or both")
        _check_link("link", self.link)
        _check_range("ip", self.ip)
        _check_range("within", self.within)


class RouteProbe(Section, frozen=True):
    """The kernel has a live route `to` an address or range; without `to`, some route leaves by `link`."""

    to: Text | None = None
    link: Text | None = None
    via: Text | None = None
    table: int | None = None
    allow_default: bool | None = None

    def __post_init__(self) -> None:
        if not (self.to or self.link):
            raise ValueError("give to, link or both")
        _check_link("link", self.link)
        _check_range("to", self.to)
        _check_range("via", self.via)


class RuleProbe(Section, frozen=True):
    """A policy rule with all of these values exists."""

    table: int | Literal["main", "local", "default"] | None = None
    priority: int | None = None
    source: Text | None = field(default=None, name="from")
    to: Text | None = None
    fwmark: int | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in msgspec.structs.astuple(self)):
            raise ValueError("give at least one of table, priority, from, to and fwmark")
        _check_range("from", self.source)
        _check_range("to", self.to)


class NeighbourProbe(Section, frozen=True):
    """The link has a resolved neighbour entry for the address."""

    ip: Text
    link: Text
    mac: str | None = None
    permanent: bool = False

    def __post_init__(self) -> None:
        _check_link("link", self.link)
        _check_range("ip", self.ip)


class SysctlProbe(Section, frozen=True):
    """A sysctl under net has one of the values, or lies within the bounds."""

    name: Annotated[str, Meta(pattern=r"^net[./]", extra={"form": "a sysctl under net"})]
    value: int | str | tuple[int | str, ...] | None = None
    min: int | None = None
    max: int | None = None

    def __post_init__(self) -> None:
        if self.value is None and self.min is None and self.max is None:
            raise ValueError("give value, min or max")
        if ".." in self.name:
            raise ValueError("name: only sysctls under net can be read")


class FileProbe(Section, frozen=True):
    """The host's file exists, and was written within `maxAge` and holds `contains`, where given."""

    path: Text
    max_age: Duration | None = None
    contains: Text | None = None

    def __post_init__(self) -> None:
        _check_path("path", self.path)


class TokenProbe(Section, frozen=True):
    """The bearer token in a kubeconfig has not expired. Nothing but its expiry is read."""

    kubeconfig: Text

    def __post_init__(self) -> None:
        _check_path("kubeconfig", self.kubeconfig)


class SocketProbe(Section, frozen=True):
    """A unix socket (`path`) or a TCP `port` accepts a connection. Given both, either will do."""

    path: Text | None = None
    host: Text = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    # The daemon is on the host's network, so the kernel lists its socket even where `path` is not mounted.
    host_network: bool = False

    def __post_init__(self) -> None:
        if not (self.path or self.port):
            raise ValueError("give path or port")
        _check_path("path", self.path)


class HttpProbe(Section, frozen=True):
    """A GET, through the unix `socket` if given, answers with a status below 400, or with `status`."""

    url: Text
    socket: Text | None = None
    status: int | tuple[int, ...] | None = None
    contains: Text | None = None
    headers: dict[str, str] = field(default_factory=dict)
    insecure: bool = False
    # Two numbers, or their paths in a JSON answer: the probe fails unless the first is below the second.
    # Of paths joined by |, the first that the answer has counts.
    below: tuple[Text | int, Text | int] | None = None

    def __post_init__(self) -> None:
        _check_path("socket", self.socket)
        if _literal(self.url):
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(f"url: {self.url!r} must look like http://127.0.0.1:9000/ready")


class ExecProbe(Section, frozen=True):
    """Runs a command with no shell. Exit 0 passes, 1 fails, and anything else is unknown."""

    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    env: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "\0" in "".join((*self.command, *self.env, *self.env.values())) or "=" in "".join(self.env):
            raise ValueError("no command can be given a NUL byte, or a variable with = in its name")


class Tunnel(Section, frozen=True):
    # May use * and ?.
    link: Text
    any_gateway: bool = False
    mac: Text | None = None
    remote: Text | None = None


class PeerRoutesProbe(Section, frozen=True):
    """Packets for the pods of sampled peers are sent to those peers."""

    # With `any`, for ranges that no Node shows, some route must lead to a neighbour. That only warns.
    to: Text = "${peer.podCIDR}"
    needs: Text | None = None
    via: Text | None = None
    direct: bool = True
    router: bool = False
    # The CNI may leave peers behind a gateway to the routers.
    on_link_only: bool = False
    # The CNI can be set up to add no such routes, so a loss only warns until they have been seen.
    optional: bool = False
    tunnel: Tunnel | None = None


class ForwardingProbe(Section, frozen=True):
    """The kernel forwards packets that arrive on these links."""

    links: tuple[Text, ...] = ()


KINDS = (
    "link",
    "address",
    "route",
    "rule",
    "neighbour",
    "sysctl",
    "file",
    "token",
    "socket",
    "http",
    "exec",
    "peer_routes",
    "forwarding",
    "builtin",
)


class Probe(Section, frozen=True):
    """One question, given by exactly one kind."""

    name: Name
    condition: ConditionName | None = None
    requires: OneOrMore = ()
    when: Matches = None
    unless: Matches = None
    family: Literal["IPv4", "IPv6", "each"] | None = None
    severity: Literal["fail", "warn"] = "fail"
    liveness: bool | None = None
    interval: Duration | None = None
    timeout: Duration | None = None
    reason: Reason | None = None
    remedy: Text | None = None

    link: LinkProbe | None = None
    address: AddressProbe | None = None
    route: RouteProbe | None = None
    rule: RuleProbe | None = None
    neighbour: NeighbourProbe | None = None
    sysctl: SysctlProbe | None = None
    file: FileProbe | None = None
    token: TokenProbe | None = None
    socket: SocketProbe | None = None
    http: HttpProbe | None = None
    exec: ExecProbe | None = None
    peer_routes: PeerRoutesProbe | None = None
    forwarding: ForwardingProbe | None = None
    builtin: Builtin | None = None

    def __post_init__(self) -> None:
        kinds = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            names = ", ".join(kinds or KINDS).replace("peer_routes", "peerRoutes")
            raise ValueError(f"a probe has exactly one kind, {'not' if kinds else 'out of'} {names}")
        if self.interval is not None and self.interval < 0.1:
            raise ValueError("interval: must be at least 100ms")
        if self.timeout is not None and not 0 < self.timeout <= 300:
            raise ValueError("timeout: must be more than 0 and at most 5m")
        for text in self.texts():
            template.check(text, peers=self.peer_routes is not None)

    @property
    def kind(self) -> Any:
        return next(value for kind in KINDS if (value := getattr(self, kind)) is not None)

    def texts(self) -> Iterator[str]:
        return _texts((self.kind, self.when, self.unless))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Struct):
        yield from _texts(msgspec.structs.astuple(value))
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


Probes = Annotated[tuple[Probe, ...], Meta(max_length=MAX_PROBES)]


def check_probes(probes: tuple[Probe, ...], inherits: bool = False) -> None:
    needs: dict[str, tuple[str, ...]] = {}
    for index, probe in enumerate(probes):
        if probe.name in needs:
            raise ValueError(f"probes[{index}].name: {probe.name} appears twice")
        needs[probe.name] = each(probe.requires)
    for index, required in enumerate(needs.values()):
        for name in required:
            if "/" not in name and name not in needs and not inherits:
                raise ValueError(
                    f"probes[{index}].requires: no probe named {name}; {suggestion(name, needs)}"
                )
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise ValueError(f"probes: requires goes in a circle: {' -> '.join(error.args[1])}") from None


class Profile(Section, frozen=True):
    """The probes for one CNI, and how to recognise it."""

    api_version: Literal["netready/v1"]
    kind: Literal["Profile"]
    name: Name
    match: Matches = None
    extends: Name | None = None
    include: tuple[str, ...] = ()
    ipam: Literal["binary", "internal"] | None = None
    pod_links: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    warn_only: tuple[str, ...] = ()
    probes: Probes = ()

    def __post_init__(self) -> None:
        if self.extends == "node" and self.match:
            raise ValueError("match: node applies everywhere; leave out extends, or use `when` on each probe")
        check_probes(self.probes, inherits=bool(self.extends or self.include))
        for index, probe in enumerate(self.probes):
            if probe.condition is None:
                raise ValueError(f"probes[{index}]: missing key `condition`")
        for text in _texts(self.match):
            template.check(text)


def is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
