"""Defines a pool: the settings that may differ for the nodes with certain labels.

In a pool's sections, None marks a key that the pool leaves unchanged.
"""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, TypeVar

from msgspec import Meta, field
from msgspec.structs import asdict, replace

from netready import names
from netready.model import is_windows
from netready.profiles.values import LABEL_VALUE, QUALIFIED_NAME, Auto, BinDirs, Families, Name, Section
from netready.util.timetext import Duration

S = TypeVar("S", bound=Section)
DRIVE = re.compile(r"[A-Za-z]:[/\\]")


def _same_everywhere(**reasons: str) -> dict[str, str]:
    return {key: f"cannot differ by pool, as {why}" for key, why in reasons.items()}


class PoolCluster(Section, frozen=True):
    required_families: Families | None = None

    refused_keys: ClassVar = _same_everywhere(
        apiServer="the agent needs it to read its Node's labels",
        serviceCIDRs="a cluster has one set of Service ranges",
    )


class PoolCni(Section, frozen=True):
    runtime: str | None = None
    conf_dir: str | None = None
    bin_dirs: BinDirs | None = None
    profiles: Auto | tuple[str, ...] | None = None
    require_plugins: tuple[str, ...] | None = None

    def rooted(self) -> "PoolCni":
        """Puts a slash before each drive, as a file URL does, so that a Windows path counts as absolute."""

        def root(path: str) -> str:
            return f"/{path}" if DRIVE.match(path) else path

        bin_dirs = tuple(map(root, self.bin_dirs)) if isinstance(self.bin_dirs, tuple) else self.bin_dirs
        return replace(self, conf_dir=self.conf_dir and root(self.conf_dir), bin_dirs=bin_dirs)


class PoolProbes(Section, frozen=True):
    disable: tuple[str, ...] | None = None
    warn_only: tuple[str, ...] | None = None
    plugins: tuple[str, ...] | None = None

    refused_keys: ClassVar = _same_everywhere(
        allowHostExec="a label must not decide what a profile may run",
        allowTargets="a label must not decide what a profile may reach",
    )


class PoolTiming(Section, frozen=True):
    fail_after: Duration | None = None
    recover_after: Duration | None = None
    startup_timeout: Duration | None = None
    resync: Duration | None = None

    refused_keys: ClassVar = _same_everywhere(heartbeat="others tell a silent agent by it")


class PoolTaints(Section, frozen=True):
    enabled: bool | None = None
    soft: bool | None = None

    refused_keys: ClassVar = _same_everywhere(
        budget="all nodes share one set of slots",
        keys="tolerations, the admission policy and cleanup know one set of keys",
        startupKeys="a node that left the pool would keep its start-up taint; list every pool's at the top",
    )


class Pool(Section, frozen=True):
    """Settings for the nodes that have all of these labels."""

    name: Annotated[Name, Meta(description="Names the pool in the agent's status and metrics.")]
    node_selector: Annotated[
        dict[str, str],
        Meta(
            description="The labels that a Node must all have to be in the pool. It may not be empty, or "
            "name a `netready/` label. A kubelet can set most labels of its own Node, and so "
            "choose its pool. A [Windows node](windows.md#settings) is only in pools that select "
            "`kubernetes.io/os: windows`."
        ),
    ]
    cluster: PoolCluster = field(default_factory=PoolCluster)
    cni: PoolCni = field(default_factory=PoolCni)
    probes: PoolProbes = field(default_factory=PoolProbes)
    timing: PoolTiming = field(default_factory=PoolTiming)
    taints: PoolTaints = field(default_factory=PoolTaints)
    mirror_network_unavailable: bool | None = None

    refused_keys: ClassVar = _same_everywhere(networks="each network has a nodeSelector of its own")

    def __post_init__(self) -> None:
        if not self.node_selector:
            raise ValueError("nodeSelector: has no label, and so would match every node")
        for key, value in self.node_selector.items():
            if not QUALIFIED_NAME.fullmatch(key):
                raise ValueError(f"nodeSelector: {key!r} is not a label such as example.com/pool")
            if key.startswith(names.PREFIX):
                raise ValueError(f"nodeSelector: the agent sets {key} itself, so the node would come and go")
            if not LABEL_VALUE.fullmatch(value):
                raise ValueError(f"nodeSelector: no label can have the value {value!r}")
        if self.probes.plugins and is_windows(self.node_selector):
            raise ValueError("probes.plugins: Python plugins do not run on Windows")

    def selects(self, labels: Mapping[str, str]) -> bool:
        # A Windows node is only in pools that select kubernetes.io/os: windows. Otherwise a pool written for
        # Linux nodes, such as one that selects a zone, could turn taints on for it.
        is_meant = is_windows(self.node_selector) or not is_windows(labels)
        return is_meant and self.node_selector.items() <= labels.items()

    def section(self, name: str) -> Section:
        """Returns the pool's changes to a section of the settings."""
        changes: Section = getattr(self, name)
        return self.cni.rooted() if changes is self.cni and is_windows(self.node_selector) else changes


def overridden(section: S, changes: Section) -> S:
    """Applies a pool's keys to a section. The section is constructed again, so that its validation runs."""
    given = {key: value for key, value in asdict(changes).items() if value is not None}
    return type(section)(**asdict(section) | given)
