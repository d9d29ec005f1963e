"""Defines and validates the agent's settings. docs/configuration.md is generated from these types."""

import re
from collections.abc import Iterator, Mapping
from ipaddress import ip_network
from typing import Annotated, Any, Self

from msgspec import Meta, field
from msgspec.structs import replace

from netready import names
from netready.model import is_windows
from netready.profiles.document import ProbeSpec, check_probes
from netready.profiles.pools import DRIVE, Pool, overridden
from netready.profiles.values import (
    NAME_FORM,
    QUALIFIED_NAME,
    Auto,
    BinDirs,
    Families,
    Section,
    check_api_url,
)
from netready.util import yamlfile
from netready.util.timetext import Duration

MAX_NETWORKS = 32
MAX_POOLS = 32

_NETWORK_NAME = r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$"
_ATTACHMENT = r"^[a-z0-9][-a-z0-9]*/[a-z0-9][-a-z0-9.]*$"
_RESOURCE = r"^[-a-z0-9.]+/[-A-Za-z0-9_.]+$"


def _check_ranges(key: str, ranges: Auto | tuple[str, ...]) -> None:
    for text in () if ranges == "auto" else ranges:
        try:
            ip_network(text, strict=False)
        except ValueError:
            raise ValueError(f"{key}: {text!r} is not a range such as 10.96.0.0/12") from None


def _check_taint_key(where: str, key: str) -> None:
    if not QUALIFIED_NAME.fullmatch(key):
        raise ValueError(f"{where}: {key!r} is not a taint key such as example.com/not-ready")
    if key.startswith("node.kubernetes.io/"):
        raise ValueError(f"{where}: {key} belongs to Kubernetes")


def _if_windows(path: str) -> str:
    return "; a drive belongs in a pool that selects kubernetes.io/os: windows" if DRIVE.match(path) else ""


def _check_unique(key: str, seen: list[str]) -> None:
    for name in seen:
        if seen.count(name) > 1:
            raise ValueError(f"{key}: {name} appears twice")


def _empty_keys(section: Mapping[str, Any], *keys: str) -> Iterator[str]:
    """Yields the keys that are written with no value. For the key `a.b`, the empty key may be `a` itself."""
    for key in keys:
        outer, _, inner = key.partition(".")
        if (value := section.get(outer, {})) is None:
            yield outer
        elif inner and value.get(inner, "") is None:
            yield key


class ClusterSettings(Section, frozen=True):
    api_server: Annotated[
        str,
        Meta(
            description="The API server's address to try first, as `https://HOST[:PORT]`. Otherwise the "
            "agent tries the Service IP, and then [the addresses that the controller "
            "provides](controller.md#the-api-servers-addresses)."
        ),
    ] = "auto"
    service_cidrs: Annotated[
        Auto | tuple[str, ...],
        Meta(
            description="The Service ranges. `auto` takes them from the ServiceCIDR object, else the API "
            "server's Service IP."
        ),
    ] = field(default="auto", name="serviceCIDRs")
    required_families: Annotated[
        Families,
        Meta(
            description="`[IPv4]` lets a dual-stack node stay ready while only IPv6 traffic is broken. A node"
            " with none of the listed families is judged on its own."
        ),
    ] = "auto"

    def __post_init__(self) -> None:
        _check_ranges("serviceCIDRs", self.service_cidrs)
        if self.api_server != "auto":
            try:
                check_api_url(self.api_server)
            except ValueError as error:
                raise ValueError(f"apiServer: {error}; use auto or https://HOST[:PORT]") from None

    @property
    def configured_server(self) -> str | None:
        return None if self.api_server == "auto" else self.api_server.rstrip("/")


class CniSettings(Section, frozen=True):
    runtime: Annotated[
        str,
        Meta(examples=["auto", "containerd", "cri-o", "containerd://2.1"]),
        Meta(
            description="`containerd` or `cri-o`, with a version if you like: `containerd://2.1`. `auto` "
            "takes it from the Node."
        ),
    ] = "auto"
    conf_dir: Annotated[
        str,
        Meta(
            description="Where CNI configs are. `auto` takes it from the runtime's config, else the "
            "platform's usual directory."
        ),
    ] = "auto"
    bin_dirs: Annotated[
        BinDirs,
        Meta(
            description="Where CNI plugins are. `auto` takes them from the runtime's config, else the "
            "platform's usual directories."
        ),
    ] = "auto"
    profiles: Annotated[
        Auto | tuple[str, ...],
        Meta(
            description="The [profiles](profiles.md) to apply. `auto` applies those that match the node's "
            "CNI config."
        ),
    ] = "auto"
    require_plugins: Annotated[
        tuple[str, ...], Meta(description="Plugin types that must be in the chain, such as `istio-cni`.")
    ] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|(containerd|cri-?o)(://.+)?", self.runtime.lower()):
            hint = yamlfile.suggestion(self.runtime, ("auto", "containerd", "cri-o"))
            raise ValueError(f"runtime: {self.runtime!r} is not known; {hint}")
        if self.conf_dir != "auto" and not self.conf_dir.startswith("/"):
            hint = _if_windows(self.conf_dir)
            raise ValueError(f"confDir: {self.conf_dir!r} is neither auto nor an absolute path{hint}")
        for path in () if self.bin_dirs == "auto" else self.bin_dirs:
            if not path.startswith("/"):
                raise ValueError(f"binDirs: {path!r} is not an absolute path{_if_windows(path)}")


class ProbeSettings(Section, frozen=True):
    disable: Annotated[
        tuple[str, ...],
        Meta(
            description="The names of probes or profiles not to run, in which `*` matches any text. "
            "`netready status -v` lists the names."
        ),
    ] = ()
    warn_only: Annotated[
        tuple[str, ...],
        Meta(
            description="The names of probes or profiles whose failures only warn, in which `*` matches any "
            "text."
        ),
    ] = ()
    plugins: Annotated[
        tuple[str, ...], Meta(description="[Python plugins](vendors.md#probes-in-python) to load.")
    ] = ()
    allow_host_exec: Annotated[
        bool, Meta(description="Run exec probes from profiles in the host's directories.")
    ] = False
    allow_targets: Annotated[
        tuple[str, ...],
        Meta(description="Ranges and host names that probes may connect to besides this node."),
    ] = ()


class Timing(Section, frozen=True):
    fail_after: Annotated[
        Duration,
        Meta(
            description="How long a probe must fail, with no pass between, [before its condition is "
            "False](conditions.md#when-a-condition-changes). A probe of a daemon gets six times "
            "as long, to sit out its upgrade. It is also the wait before Unknown, and before a "
            "warning is published."
        ),
    ] = field(default_factory=lambda: Duration(10))
    recover_after: Annotated[
        Duration,
        Meta(
            description="How long all probes must pass before a condition is True again. Each further "
            "failure within ten minutes doubles it, up to eight times its value. The soft "
            "taint and warnings also stay this long after their cause has gone."
        ),
    ] = field(default_factory=lambda: Duration(5))
    startup_timeout: Annotated[
        Duration,
        Meta(
            description="How long [the start-up taint](conditions.md#new-nodes) stays on a Ready node "
            "that the agent cannot judge. If a node that was once ready still fails after "
            "this time, the usual taints replace the start-up taint, within the budget."
        ),
    ] = field(default_factory=lambda: Duration(300))
    resync: Annotated[
        Duration,
        Meta(description="How often the agent reads everything again, to notice changes that send no event."),
    ] = field(default_factory=lambda: Duration(30))
    heartbeat: Annotated[Duration, Meta(description="How often unchanged conditions are written.")] = field(
        default_factory=lambda: Duration(300)
    )

    def __post_init__(self) -> None:
        if self.resync < 0.1:
            raise ValueError("resync: must be at least 100ms")
        if self.heartbeat < 1:
            raise ValueError("heartbeat: must be at least 1s")


class TaintKeys(Section, frozen=True):
    host: Annotated[str, Meta(description="The key for a fault of the host's own network.")] = "netready/host"
    cni: Annotated[
        str, Meta(description="The key for a fault of the CNI's config, plugin or address pool.")
    ] = "netready/cni"
    datapath: Annotated[
        str, Meta(description="The key for a fault of links, routes, the kernel or connectivity.")
    ] = "netready/datapath"
    suspect: Annotated[str, Meta(description="The key of the soft taint.")] = names.SUSPECT_TAINT

    def __post_init__(self) -> None:
        for scope, key in (self.by_scope() | {"suspect": self.suspect}).items():
            _check_taint_key(scope, key)
            if key == names.STARTUP_TAINT or key.startswith(names.NETWORK_PREFIX):
                raise ValueError(f"{scope}: {key} has another meaning")
        # An older config may use the soft taint's default key for a hard taint. Such a config still loads,
        # and TaintSettings.steers then turns the soft taint off.
        if self.suspect != names.SUSPECT_TAINT and self.suspect in self.by_scope().values():
            raise ValueError(f"suspect: {self.suspect} is also a NoSchedule taint")

    def by_scope(self) -> dict[str, str]:
        return {scope: getattr(self, scope) for scope in names.SCOPES}


class TaintSettings(Section, frozen=True):
    enabled: Annotated[
        bool,
        Meta(
            description="With `false`, netready adds no taint and lifts any that it has added. It still "
            "publishes conditions, and still lifts a start-up taint when the node is "
            "ready."
        ),
    ] = True
    soft: Annotated[
        bool,
        Meta(
            description="With `false`, a suspect node does not get the soft taint, so pods land on a "
            "broken node until it is gated."
        ),
    ] = True
    keys: Annotated[
        TaintKeys,
        Meta(
            description="Other keys for the taints. If you change one, a taint that is already on a Node "
            "moves to the new key."
        ),
    ] = field(default_factory=TaintKeys)
    startup_keys: Annotated[
        tuple[str, ...],
        Meta(
            description="More taint keys that the agent treats as start-up taints, and lifts when the "
            "node is ready. netready adds such a taint only if the chart's "
            "`implicitTolerations.startupKey` names it."
        ),
    ] = ()
    budget: Annotated[
        int | str,
        Meta(
            description="How many nodes may have a hard taint at once. It is a count, or a share of the "
            "nodes that run the agent, rounded down but at least 2. The agent's count of "
            "those nodes can be a minute old, or 15 minutes in a cluster of over 100. "
            "`100%` turns the budget off. Start-up taints and those of secondary networks "
            "do not count. All pools share one budget."
        ),
    ] = "30%"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9]{1,9}|(100|[0-9]{1,2}(\.[0-9]+)?) ?%", str(self.budget)):
            raise ValueError(f"budget: {self.budget!r} is neither a count nor a share such as 30%")
        for key in self.startup_keys:
            _check_taint_key("startupKeys", key)
            if key in self.keys.by_scope().values() or key == self.keys.suspect != names.SUSPECT_TAINT:
                raise ValueError(f"startupKeys: {key} is also a runtime taint")

    @property
    def steers(self) -> bool:
        """Says whether a suspect node gets the PreferNoSchedule taint."""
        key_is_free = self.keys.suspect not in (*self.keys.by_scope().values(), *self.startup_keys)
        return self.enabled and self.soft and key_is_free

    @property
    def all_startup_keys(self) -> tuple[str, ...]:
        return (names.STARTUP_TAINT, *self.startup_keys)

    @property
    def named_keys(self) -> tuple[str, ...]:
        """Returns the taint keys in the settings. netready may lift these even if they lack its prefix."""
        return (*self.keys.by_scope().values(), self.keys.suspect, *self.startup_keys)

    @property
    def budget_share(self) -> float | None:
        """Returns the taint budget in percent, or None if the budget is a count of nodes."""
        text = str(self.budget)
        return float(text[:-1]) if text.endswith("%") else None


class NetworkSettings(Section, frozen=True):
    name: Annotated[
        str,
        Meta(pattern=_NETWORK_NAME, max_length=55, extra=NAME_FORM),
        Meta(
            description="The NAME in the network's condition, label and taint, `netready/network.NAME`. "
            "It may have up to 55 characters."
        ),
    ]
    node_selector: Annotated[
        dict[str, str],
        Meta(
            description="The labels of the nodes that should have this network. Other nodes get no "
            "condition and no label for it."
        ),
    ] = field(default_factory=dict)
    taint: Annotated[
        bool,
        Meta(
            description="Also taint the node while this network is down. Pods that do not use the "
            "network then need [a toleration](scheduling.md#tolerations). This taint cannot "
            "be renamed."
        ),
    ] = False
    probes: Annotated[
        tuple[ProbeSpec, ...],
        Meta(description="[As in a profile](profile-reference.md#probe), without `condition`."),
    ] = ()
    attachment: Annotated[
        Annotated[str, Meta(pattern=_ATTACHMENT, extra={"form": "a namespace/name"})] | None,
        Meta(
            description="A NetworkAttachmentDefinition, as `namespace/name`. It is read again at least "
            "every ten minutes. The chart adds a Role in that namespace, which must exist. It "
            "gives the probes `attachment`, `binaries`, `master` (the parent link or the "
            "bridge's uplink), `dhcp` (which needs `hostMounts.daemons: [dhcp]`) and "
            "`functions` (SR-IOV). One of your own with the same name replaces it."
        ),
    ] = None
    resource: Annotated[
        Annotated[str, Meta(pattern=_RESOURCE, extra={"form": "a domain/name"})] | None,
        Meta(description="The extended resource by which pods ask for this network."),
    ] = None

    def __post_init__(self) -> None:
        check_probes(self.probes)
        if not self.probes and not self.attachment:
            raise ValueError("give probes, an attachment or both")
        for index, probe in enumerate(self.probes):
            if probe.condition:
                raise ValueError(f"probes[{index}].condition: a network's probes feed its own condition")

    @property
    def key(self) -> str:
        """Returns the name of this secondary network's condition, label and taint."""
        return names.NETWORK_PREFIX + self.name


class Settings(Section, frozen=True):
    """The netready agent's config file. Every key is optional."""

    cluster: Annotated[
        ClusterSettings, Meta(description="What the agent would otherwise find out about the cluster.")
    ] = field(default_factory=ClusterSettings)
    cni: Annotated[
        CniSettings, Meta(description="What the agent would otherwise find out about the node's CNI.")
    ] = field(default_factory=CniSettings)
    probes: Annotated[ProbeSettings, Meta(description="Which probes run, and what they may do.")] = field(
        default_factory=ProbeSettings
    )
    timing: Annotated[Timing, Meta(description="How long the agent waits. A duration needs its unit.")] = (
        field(default_factory=Timing)
    )
    taints: Annotated[TaintSettings, Meta(description="Which taints the agent adds and lifts.")] = field(
        default_factory=TaintSettings
    )
    mirror_network_unavailable: Annotated[
        bool,
        Meta(
            description="Also publish the verdict as the condition `NetworkUnavailable`, for tools that "
            "cannot be changed. It is True when a hard taint is due, within the budget. "
            "netready does not clear a True that another program has set, does not "
            "overwrite a cloud's route controller, and gives way to a program that keeps "
            "overwriting the condition. While it is True, Kubernetes adds a taint that the "
            "implicit tolerations do not cover, and cluster-autoscaler counts the node as "
            "unready."
        ),
    ] = False
    networks: Annotated[
        tuple[NetworkSettings, ...],
        Meta(
            description="[Secondary networks](scheduling.md#secondary-networks), each with a condition and "
            "a label of its own. They are no part of `PodNetworkReady`."
        ),
    ] = ()
    pools: Annotated[
        tuple[Pool, ...],
        Meta(max_length=MAX_POOLS),
        Meta(
            description="[Different settings for groups of nodes](configuration.md#pools), in up to 32 "
            "pools. If a node is in several pools that set a key, the last one wins, and "
            "lists are replaced, not merged. An agent changes pools when its Node's labels "
            "change. `netready check` without credentials uses no pool."
        ),
    ] = ()

    def __post_init__(self) -> None:
        _check_unique("networks", [network.name for network in self.networks])
        _check_unique("pools", [pool.name for pool in self.pools])
        for index, pool in enumerate(self.pools):
            try:
                self._sections_in(pool)
            except ValueError as error:
                raise ValueError(f"pools[{index}].{error}") from None

    def _risky_empty_keys(self, written: Mapping[str, Any]) -> Iterator[str]:
        """Yields the keys written with an empty value, as in `budget:`, whose defaults taint more nodes."""
        everywhere: tuple[Settings | Pool, ...] = (self, *self.pools)
        if not any(scope.taints.enabled for scope in everywhere):
            return
        yield from _empty_keys(written, "taints.enabled", "taints.soft", "taints.budget")
        # A switch left empty in a pool inherits its value from the top level or an earlier pool. That can add
        # taints only if the switch is on somewhere.
        switches = ["taints.enabled"]
        if any(scope.taints.soft for scope in everywhere):
            switches.append("taints.soft")
        if any(scope.mirror_network_unavailable for scope in everywhere):
            switches.append("mirrorNetworkUnavailable")
        for index, pool in enumerate(written.get("pools") or ()):
            yield from (f"pools[{index}].{key}" for key in _empty_keys(pool, *switches))
        for index, network in enumerate(written.get("networks") or ()):
            if self.networks[index].taint:
                yield from (f"networks[{index}].{key}" for key in _empty_keys(network, "nodeSelector"))

    def check_written(self, written: Mapping[str, Any]) -> None:
        """Refuses a key with no value if its default would turn taints on or widen them.

        An empty key is most often an unset variable in a template, and not the operator's choice.
        """
        for key in self._risky_empty_keys(written):
            raise ValueError(
                f"{key}: has no value, which would turn taints on or widen them; "
                "give it one, or take the key out"
            )

    def pools_of(self, labels: Mapping[str, str]) -> tuple[str, ...]:
        """Returns the names of the pools that a Node with these labels is in."""
        return tuple(pool.name for pool in self.pools if pool.selects(labels))

    def for_labels(self, labels: Mapping[str, str]) -> Self:
        """Returns the settings for a Node with these labels, with its pools applied in order and then
        removed.
        """
        settings = replace(self, pools=()) if self.pools else self
        if is_windows(labels):
            settings = settings._for_windows()
        for pool in self.pools:
            if pool.selects(labels):
                settings = replace(settings, **settings._sections_in(pool))
        return settings

    def _for_windows(self) -> Self:
        """Returns the defaults for a Windows node: no taints, and no Linux CNI settings, plugins or networks.

        A pool that selects Windows nodes can then set its own.
        """
        return replace(
            self,
            cni=CniSettings(),
            probes=replace(self.probes, plugins=()),
            taints=replace(self.taints, enabled=False),
            mirror_network_unavailable=False,
            networks=(),
        )

    def _sections_in(self, pool: Pool) -> dict[str, object]:
        sections: dict[str, object] = {}
        for name in ("cluster", "cni", "probes", "timing", "taints"):
            try:
                sections[name] = overridden(getattr(self, name), pool.section(name))
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        if pool.mirror_network_unavailable is not None:
            sections["mirror_network_unavailable"] = pool.mirror_network_unavailable
        return sections
