"""A profile as a whole: where it applies, and its probes."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct, field

from netready.model import OverruledBy
from netready.profiles import template
from netready.profiles.values import (
    Name,
    OneOrMore,
    Patterns,
    Reason,
    Section,
    Selector,
    Text,
    check_path,
    each,
)
from netready.util.duration import Duration
from netready.util.yamlfile import suggestion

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


class Probe(Section, frozen=True):
    """One check of the node. It has exactly one kind, such as `link` or `http`."""

    # These are the keys that all kinds share. engine/formats.py adds one key for each kind.

    name: Name
    condition: ConditionName | None = None
    requires: OneOrMore = ()
    when: Matches = None
    unless: Matches = None
    family: Literal["IPv4", "IPv6", "each"] | None = None
    severity: Literal["fail", "warn"] = "fail"
    # False where a pass says too little to make the condition True.
    vouches: bool = True
    liveness: bool | None = None
    overruled_by: OverruledBy | None = None
    interval: Duration | None = None
    timeout: Duration | None = None
    reason: Reason | None = None
    remedy: Text | None = None

    def __post_init__(self) -> None:

        if self.interval is not None and self.interval < 0.1:
            raise ValueError("interval: must be at least 100ms")
        if self.timeout is not None and not 0 < self.timeout <= 300:
            raise ValueError("timeout: must be more than 0 and at most 5m")

    def check_facts(self, values: object, per_peer: bool) -> None:
        """Raises for a ${fact} that does not exist, in the kind's values or in `when` and `unless`."""
        for text in _texts((values, self.when, self.unless)):
            template.check(text, peers=per_peer)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Struct):
        yield from _texts(msgspec.structs.astuple(value))
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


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
    unless: Matches = None
    extends: Name | None = None
    include: tuple[str, ...] = ()
    ipam: Literal["binary", "internal"] | None = None
    pod_links: tuple[str, ...] = ()
    # The label selector of the CNI's own pod, for the commands in remedies.
    pod_selector: Selector | None = None
    disable: tuple[str, ...] = ()
    warn_only: tuple[str, ...] = ()
    probes: tuple[Probe, ...] = ()

    def __post_init__(self) -> None:
        if self.extends == "node" and (self.match or self.unless):
            raise ValueError("match: node applies everywhere; leave out extends, or use `when` on each probe")
        check_probes(self.probes, inherits=bool(self.extends or self.include))
        for index, probe in enumerate(self.probes):
            if probe.condition is None:
                raise ValueError(f"probes[{index}]: missing key `condition`")
        for text in _texts((self.match, self.unless)):
            template.check(text)
