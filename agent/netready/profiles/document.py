"""Defines the format of a profile: where the profile applies, and the keys that all its probes share."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, field

from netready.model import LONGEST_FAIL_AFTER, Origin, OverruledBy
from netready.profiles import flaws, template
from netready.profiles.values import (
    Name,
    OneOrMore,
    Patterns,
    Reason,
    Section,
    Selector,
    Text,
    Version,
    WebAddress,
    check_path,
    each,
    is_pattern,
    walk,
)
from netready.util.timetext import Duration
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
    """Holds when every key given holds. Values may use `*`, `?` and facts, and a list means any of them.
    What the agent cannot see counts against running the probe: `match` and `when` do not hold, and `unless`
    does.
    """

    # A Helm template may render a key of a match with no value. That is refused, or else the profile would
    # match every node.
    needs_values: ClassVar[bool] = True

    plugin_type: Annotated[
        OneOrMore | None,
        Meta(
            description="A plugin of this type is in the selected CNI config, or is a delegate of Multus "
            "or flannel. `${config...}` then reads that plugin's config."
        ),
    ] = None
    primary: Annotated[
        bool | None,
        Meta(description="That plugin comes first in its list (`true`), or is chained (`false`)."),
    ] = None
    network_name: Annotated[OneOrMore | None, Meta(description="That plugin's network has this name.")] = None
    file_name: Annotated[
        OneOrMore | None, Meta(description="That plugin's config file has this name, without its directory.")
    ] = None
    config: Annotated[
        dict[str, Patterns],
        Meta(description="That plugin's config has these values, by path: `{ipam.type: host-local}`."),
    ] = field(default_factory=dict)
    node_annotation: Annotated[
        str | dict[str, Patterns] | None,
        Meta(
            description="The Node has the annotation of exactly this name, or these annotations have "
            "these values: `{acme.example/mode: tunnel}`."
        ),
    ] = None
    facts: Annotated[
        dict[str, Patterns],
        Meta(description='These facts have these values. `"*"` means set, and `""` not set.'),
    ] = field(default_factory=dict)
    link_exists: Annotated[str | None, Meta(description="A link has this name.")] = None
    link_holds: Annotated[
        dict[str, str],
        Meta(description='Each link has an address in the range: `{acme0: "${node.podCIDR}"}`.'),
    ] = field(default_factory=dict)
    file_exists: Annotated[
        str | None,
        Meta(
            description="The host has this path. Only its last part can be a pattern, which matches no "
            "directory."
        ),
    ] = None

    def __post_init__(self) -> None:
        check_path("fileExists", self.file_exists)
        for path in (*self.facts, *(f"config.{key}" for key in self.config)):
            template.check_path(path)

    def flaw(self) -> str:
        """Says why this match can never hold, or returns the empty string."""
        if isinstance(self.node_annotation, str) and is_pattern(self.node_annotation):
            return f"nodeAnnotation: {self.node_annotation!r} must be a whole name, with no * or ?"
        return flaws.of_file("fileExists", self.file_exists) or flaws.of_link("linkExists", self.link_exists)


Matches = Match | tuple[Match, ...] | None


class ProbeSpec(Section, frozen=True):
    """One check of the node. It has exactly one kind, such as `link` or `http`."""

    # ProbeSpec has the keys that all kinds of probe share. engine/formats.py adds a key for each kind, such
    # as `link` or `http`.

    name: Annotated[
        Name, Meta(description="Its name within the profile. Elsewhere it is known as `PROFILE/NAME`.")
    ]
    condition: Annotated[
        ConditionName | None,
        Meta(description="The Node condition that it feeds. Every probe of a profile needs one."),
    ] = None
    requires: Annotated[
        OneOrMore,
        Meta(
            description="Its prerequisites, as `PROBE` or `PROFILE/PROBE`. If one fails or is unknown, "
            "this probe is unknown and names it. If one is skipped, so is this."
        ),
    ] = ()
    when: Annotated[
        Matches, Meta(description="The probe applies only where this match holds, or any of a list of them.")
    ] = None
    unless: Annotated[
        Matches,
        Meta(description="The probe does not apply where this match holds, or any of a list of them."),
    ] = None
    family: Annotated[
        Literal["IPv4", "IPv6", "each"] | None,
        Meta(
            description="`IPv4` or `IPv6`: it runs only where pods have that family. `each`: it runs once "
            "for each, and the one for IPv6 is named `NAME-ipv6`."
        ),
    ] = None
    severity: Annotated[
        Literal["fail", "warn"],
        Meta(description="`warn` turns its failures into warnings, so that it never affects its condition."),
    ] = "fail"
    vouches: Annotated[
        bool,
        Meta(
            description="`false` where a pass says too little to make the condition True, as for a file "
            "that outlives its daemon. The probe can still fail."
        ),
    ] = True
    liveness: Annotated[
        bool | None,
        Meta(
            description="A failure waits six times the operator's `timing.failAfter`, to sit out an "
            "upgrade. It is the default for `socket`, `http` and `grpc`."
        ),
    ] = None
    fail_after: Annotated[
        Duration | None,
        Meta(
            description="How long it must fail before its condition turns False, up to 1h. It replaces "
            "the operator's `timing.failAfter` and the longer wait of `liveness`. A node's "
            "first verdict never waits."
        ),
    ] = None
    overruled_by: Annotated[
        OverruledBy | None,
        Meta(
            description="What a trial pod must achieve to turn a failure into a warning: get an address "
            "(`sandbox`), also reach its node and peers (`pod`), or reach them at full size and "
            "from its own address (`peers`). By default nothing overrules a vendor's probe, but `pod` "
            "always overrules one from a labelled ConfigMap. "
            "Built-in probes of config, binaries and addresses take `sandbox`, those of daemons "
            "`pod`, and those of links, routes and the kernel `peers`. Nothing overrules those "
            "of the host's own network, conntrack, overlapping ranges, required plugins or a "
            "secondary network."
        ),
    ] = None
    interval: Annotated[
        Duration | None,
        Meta(
            description="How often `socket`, `http`, `grpc` and `exec` ask: by default every 10s, and "
            "every 3s while a daemon is down. Other kinds follow events, and need it only for "
            "a sysctl that the kernel does not announce."
        ),
    ] = None
    timeout: Annotated[
        Duration | None,
        Meta(
            description="How long `socket`, `http`, `grpc` and `exec` wait for an answer: 5s by default, "
            "and at most 5m."
        ),
    ] = None
    reason: Annotated[
        Reason | None, Meta(description="A CamelCase code that replaces the kind's own on failure.")
    ] = None
    remedy: Annotated[
        Text | None,
        Meta(
            description="What to do about a failure, in place of the kind's own advice. It can hold "
            "commands, and facts, each of which is filled in as one shell word. So put no "
            "quotes round a fact. A command stands between backticks, after `On the node, as "
            "root:` or `With kubectl:`. A part that needs a missing fact is left out."
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.fail_after is not None and self.fail_after > LONGEST_FAIL_AFTER:
            raise ValueError("failAfter: must be at most 1h")
        if self.interval is not None and self.interval < 0.1:
            raise ValueError("interval: must be at least 100ms")
        if self.timeout is not None and not 0 < self.timeout <= 300:
            raise ValueError("timeout: must be more than 0 and at most 5m")


def flaws_in(**matches_by_key: Matches) -> list[str]:
    return [
        f"{key}.{flaw}"
        for key, matches in matches_by_key.items()
        for match in each(matches)
        if (flaw := match.flaw())
    ]


def check_facts(holder: Section, *fields: str, per_peer: bool = False) -> None:
    """Raises a ValueError for a ${fact} that does not exist. With no `fields`, all fields are checked."""
    for name, written in zip(holder.__struct_fields__, holder.__struct_encode_fields__, strict=True):
        if fields and name not in fields:
            continue
        for key, value in walk(getattr(holder, name), written):
            try:
                if isinstance(value, str):
                    template.check(value, peers=per_peer)
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None


def full_name(owner: str, probe: str) -> str:
    """Adds the profile's name to a probe's name, unless that is already written as PROFILE/PROBE."""
    return probe if "/" in probe else f"{owner}/{probe}"


def check_probes(probes: tuple[ProbeSpec, ...], inherits: bool = False) -> None:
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
    if circle := circle_in(probes):
        raise ValueError(describe_circle(circle))


def circle_in(probes: Iterable[ProbeSpec]) -> list[str]:
    """Returns the names along a cycle of `requires` among one profile's probes, or an empty list."""
    try:
        TopologicalSorter({probe.name: each(probe.requires) for probe in probes}).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def describe_circle(circle: list[str]) -> str:
    return f"probes: requires goes in a circle: {' -> '.join(circle)}"


class Profile(Section, frozen=True):
    """The probes for one CNI, and how to recognise it."""

    api_version: Annotated[Literal["netready/v1"], Meta(description="The version of this format.")]
    kind: Annotated[Literal["Profile"], Meta(description="What this file is.")]
    name: Annotated[
        Name,
        Meta(
            description="Its probes are known as `NAME/PROBE`. The name of a built-in profile replaces "
            "that profile."
        ),
    ]
    version: Annotated[
        Version | None,
        Meta(description='The profile\'s own version, in quotes: `"1.4"`. It is shown beside a failure.'),
    ] = None
    docs: Annotated[
        WebAddress | None,
        Meta(description="The URL of your page on these probes. It is shown beside a failure."),
    ] = None
    match: Annotated[
        Matches,
        Meta(
            description="Where it applies: a match, or any of a list of them. Left out, it applies "
            "everywhere. Every profile that matches applies."
        ),
    ] = None
    unless: Annotated[Matches, Meta(description="Where it does not apply, though `match` holds.")] = None
    extends: Annotated[
        Name | None,
        Meta(
            description="The profile to which this one adds. A probe of the same name replaces the "
            "original, and so do `match` and `unless`."
        ),
    ] = None
    include: Annotated[
        tuple[str, ...], Meta(description="Probes to copy from other profiles: `[flannel/overlay*]`.")
    ] = ()
    ipam: Annotated[
        Literal["binary", "internal"] | None,
        Meta(
            description="`binary` if your plugin runs `ipam.type` from the host's plugin directory, "
            "`internal` if it does not. Left out, a missing IPAM binary only warns."
        ),
    ] = None
    pod_links: Annotated[
        tuple[str, ...], Meta(description="Patterns for the names of your pod and tunnel links.")
    ] = ()
    pod_selector: Annotated[
        Selector | None,
        Meta(
            description="The label selector of your pod on a node, such as `app=acme-node`. A remedy that "
            'says "restart the CNI\'s pod on this node" or "read its log" then gets the command '
            "for that pod."
        ),
    ] = None
    disable: Annotated[
        tuple[str, ...],
        Meta(
            description="Other profiles' probes that do not hold for your CNI, as patterns: "
            "`[node/peer-routes]`."
        ),
    ] = ()
    warn_only: Annotated[
        tuple[str, ...],
        Meta(
            description="Other profiles' probes that may only warn where this profile applies, as patterns."
        ),
    ] = ()
    probes: Annotated[tuple[ProbeSpec, ...], Meta(description="Its checks of the node.")] = ()

    def __post_init__(self) -> None:
        if self.extends == "node" and (self.match or self.unless):
            raise ValueError("match: node applies everywhere; leave out extends, or use `when` on each probe")
        check_probes(self.probes, inherits=bool(self.extends or self.include))
        for index, probe in enumerate(self.probes):
            if probe.condition is None:
                raise ValueError(f"probes[{index}]: missing key `condition`")
        check_facts(self, "match", "unless")

    @property
    def origin(self) -> Origin | None:
        return Origin(self.name, self.version or "", self.docs or "") if self.version or self.docs else None
