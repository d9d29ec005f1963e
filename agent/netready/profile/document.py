"""A profile as a whole: where it applies, and its probes."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta, Struct, field

from netready import template
from netready.duration import Duration
from netready.profile.kinds import (
    AddressProbe,
    ExecProbe,
    FileProbe,
    ForwardingProbe,
    HttpProbe,
    LinkProbe,
    NeighbourProbe,
    PeerRoutesProbe,
    RouteProbe,
    RuleProbe,
    SocketProbe,
    SysctlProbe,
    TokenProbe,
)
from netready.profile.values import Name, OneOrMore, Patterns, Reason, Section, Text, check_path, each
from netready.yamlfile import suggestion

MAX_PROBES = 64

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
        check_path("fileExists", self.file_exists)
        for path in (*self.facts, *(f"config.{key}" for key in self.config)):
            template.check_path(path)


Matches = Match | tuple[Match, ...] | None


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
