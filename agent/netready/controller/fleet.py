"""What the controller knows of the cluster. It is the only input of each duty."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from netready import names
from netready.model import Json, is_windows
from netready.policy.damping import Now
from netready.policy.node import annotation_of
from netready.profiles.settings import Settings
from netready.report import scheduling
from netready.version import __version__


@dataclass(frozen=True)
class RescueOptions:
    stuck_pods: bool = False
    running_pods: bool = False
    # A node's pods must have been cut off for this many seconds before running ones are evicted.
    after: float = 30.0


@dataclass(frozen=True)
class Fleet:
    """A snapshot of the cluster. Its objects have the API's shape, but only the fields in watches.py."""

    # The wall-clock time is the API server's, and not the controller's own.
    now: Now
    settings: Settings = field(default_factory=Settings)
    # The controller puts the taint `startup_key` on each node that is not Ready. An empty key turns that off.
    startup_key: str = names.STARTUP_TAINT
    rescue: RescueOptions = field(default_factory=RescueOptions)
    nodes: Mapping[str, Json] = field(default_factory=dict)
    agent_daemon_sets: Sequence[Json] = ()
    agent_pods: Sequence[Json] = ()
    # `heard_at` has the time, on the monotonic clock, at which each agent's newest heartbeat was first seen.
    heard_at: Mapping[str, float] = field(default_factory=dict)
    slots: Sequence[Json] = ()
    # The waiting cures are the pods that the network needs and that the scheduler cannot place.
    waiting_cures: Sequence[Json] = ()
    # Each DaemonSet that the network needs comes with the names of the nodes that have its pod.
    cure_daemon_sets: Sequence[tuple[Json, set[str]]] = ()
    # For each node on which a pod lately got no network, `sandbox_failures` has the time of the last failure.
    sandbox_failures: Mapping[str, float] = field(default_factory=dict)
    # The API server's addresses are copied from the EndpointSlice default/kubernetes to the ConfigMap that
    # the agents mount.
    api_server_slices: Sequence[Json] = ()
    api_server_maps: Sequence[Json] = ()
    # `waits` has the start time of each state that the last pass was timing with FleetPlan.has_lasted(). It
    # is emptied when an essential watch breaks, so that only time in which the controller was watching
    # counts.
    waits: Mapping[Hashable, float] = field(default_factory=dict)

    def settings_for(self, node: Json) -> Settings:
        """Returns the settings with the Node's pools applied."""
        labels = node["metadata"].get("labels") or {}
        key = self.settings.pools_of(labels), is_windows(labels)
        if key not in self._settings_by_pools:
            self._settings_by_pools[key] = self.settings.for_labels(labels)
        return self._settings_by_pools[key]

    def agent_will_run_on(self, node: Json) -> bool:
        """Whether a DaemonSet puts an agent on this Node, and that agent is not in a dry run."""
        return any(scheduling.puts_a_writing_agent_on(found, node) for found in self.agent_daemon_sets)

    def agent_pods_on(self, node: Json) -> Sequence[Json]:
        return self._agent_pods_by_node.get(node["metadata"]["name"], ())

    def has_older_agent(self, node: Json) -> bool:
        """Whether the Node's agent is of an older release, which would delete what the controller writes.

        Without a DaemonSet the agents may run outside the cluster, so a missing pod then proves nothing.
        """
        has_written = bool(annotation_of(node, names.BOOT_ID_ANNOTATION))
        is_older = _release(annotation_of(node, names.AGENT_ANNOTATION)) < _release(__version__)
        return has_written and is_older and bool(self.agent_pods_on(node) or not self.agent_daemon_sets)

    @cached_property
    def _settings_by_pools(self) -> dict[Hashable, Settings]:
        return {}

    @cached_property
    def _agent_pods_by_node(self) -> dict[str, list[Json]]:
        by_node: dict[str, list[Json]] = {}
        for pod in self.agent_pods:
            by_node.setdefault(pod["spec"].get("nodeName", ""), []).append(pod)
        return by_node


def _release(version: str) -> list[int]:
    return [int(part) for part in version[:32].split(".") if part.isdecimal()]
