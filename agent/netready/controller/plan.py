"""What a duty asks for. A plan names only what differs from the cluster, so an empty plan writes nothing."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from netready.controller.fleet import Fleet
from netready.model import Json, Verdict
from netready.policy import node_status
from netready.policy.node import our_conditions, taints_of


class Decision(NamedTuple):
    """The Event that is recorded on a Node once an edit has been written."""

    reason: str
    message: str
    warning: bool = True


class Rescue(NamedTuple):
    """Says which pods may be evicted from one Node."""

    node: Json
    # The healthy Nodes are those that could take the replacements of evicted pods.
    healthy: Sequence[Json]
    stuck_pods: bool
    running_pods: bool


@dataclass
class Edit:
    """The changes to one Node. In each mapping, a value of None removes that key."""

    # Each taint is given as its key and its effect.
    taints: dict[str, str | None] = field(default_factory=dict)
    labels: dict[str, str | None] = field(default_factory=dict)
    annotations: dict[str, str | None] = field(default_factory=dict)
    conditions: dict[str, Verdict | None] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    # An edit is awaited if an agent needs one of its annotations before it can add or lift a taint.
    is_awaited: bool = False

    @property
    def is_urgent(self) -> bool:
        """Whether the edit goes before routine ones, such as new peers, of which there may be thousands."""
        return bool(self.decisions or self.taints or self.conditions or self.is_awaited)

    def status_patch(self, node: Json, now: float) -> Json:
        """Returns the strategic merge patch that writes the conditions."""
        published = our_conditions(node)
        conditions = [
            node_status.condition_entry(name, verdict, published.get(name, {}), now, now)
            if verdict
            else {"type": name, "$patch": "delete"}
            for name, verdict in self.conditions.items()
        ]
        return {"status": {"conditions": conditions}}

    def node_patch(self, node: Json) -> Json:
        """Returns the merge patch that writes the labels, the annotations and the taints."""
        sections = {"labels": self.labels, "annotations": self.annotations}
        patch: Json = {"metadata": {section: changes for section, changes in sections.items() if changes}}
        if self.taints:
            kept = [taint for taint in taints_of(node) if taint["key"] not in self.taints]
            added = [{"key": key, "effect": effect} for key, effect in self.taints.items() if effect]
            patch["spec"] = {"taints": kept + added or None}
        return patch

    def has_taken_effect(self, node: Json) -> bool:
        reasons = {name: verdict.reason if verdict else None for name, verdict in self.conditions.items()}
        wanted_and_found: list[tuple[dict[str, str | None], Json]] = [
            (self.taints, {taint["key"]: taint["effect"] for taint in taints_of(node)}),
            (self.labels, node["metadata"]["labels"]),
            (self.annotations, node["metadata"]["annotations"]),
            (reasons, {name: found.get("reason") for name, found in our_conditions(node).items()}),
        ]
        return all(
            found.get(key) == value for wanted, found in wanted_and_found for key, value in wanted.items()
        )


@dataclass
class FleetPlan:
    """The duties fill in one plan, in turn. A later duty can therefore see what an earlier one asks for."""

    fleet: Fleet
    edits: defaultdict[str, Edit] = field(default_factory=lambda: defaultdict(Edit))
    # A slot of the taint budget is freed by deleting its Lease.
    freed_slots: list[Json] = field(default_factory=list)
    # Each entry is a ConfigMap, and the API server's addresses to write to it.
    api_servers: list[tuple[Json, str]] = field(default_factory=list)
    rescues: dict[str, Rescue] = field(default_factory=dict)
    waits: dict[Hashable, float] = field(default_factory=dict)
    # The plan is made again at `due` on the monotonic clock, because a timer ends then even if no object
    # changes.
    due: float = math.inf

    def edit(self, node: Json) -> Edit:
        return self.edits[node["metadata"]["name"]]

    def has_lasted(self, state: Hashable, seconds: float) -> bool:
        """Notes that `state` holds now, and says whether the controller has watched it hold for that long.

        The wait starts again after any pass in which no duty asked about the state.
        """
        now = self.fleet.now.steady
        self.waits[state] = began = self.fleet.waits.get(state, now)
        self.look_again_in(began + seconds - now)
        return now >= began + seconds

    def look_again_in(self, seconds: float) -> None:
        if seconds > 0:
            self.due = min(self.due, self.fleet.now.steady + seconds)
