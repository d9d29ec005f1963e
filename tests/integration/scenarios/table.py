"""What a row is, and how one is run."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from lab.cluster import IPV4, Lab
from lab.networks import Network
from lab.node import Node
from lab.nodeobject import conditions_by_type
from lab.truth import Outcome, measure
from lab.waiting import wait_for

_TAINTS = {
    "HostNetworkReady": "netready/host",
    "CNIConfigReady": "netready/cni",
    "CNIPluginReady": "netready/cni",
    "IPAMReady": "netready/cni",
    "InterfacesReady": "netready/datapath",
    "RoutesReady": "netready/datapath",
    "KernelReady": "netready/datapath",
}


@dataclass(frozen=True)
class Scene:
    """What a row's steps act on: `node` is under test, and `peer` is the first of its `peers`."""

    lab: Lab
    node: Node
    peers: list[Node]

    @property
    def peer(self):
        return self.peers[0]

    @property
    def network(self):
        return self.node.network


def nothing(_scene):
    pass


def restore(scene):
    scene.lab.restore(scene.node)


def add_pod(scene):
    scene.node.runtime.add_pod()


@dataclass(frozen=True)
class Row:
    name: str
    network: Network
    mutation: Callable = nothing
    _: KW_ONLY
    given: Callable = nothing  # runs before the agent starts, and leaves the node healthy
    families: tuple = IPV4
    peers: int = 1
    config: dict = field(default_factory=dict)
    covers: tuple[str, ...] = ()  # the entries of docs/coverage.md that this row shows

    measured = True  # whether real plugins and packets confirm the verdict

    def set_up(self, lab):
        node, *peers = lab.add_nodes(1 + self.peers, self.network, self.families)
        scene = Scene(lab, node, peers)
        self.given(scene)
        return scene


@dataclass(frozen=True, kw_only=True)
class Healthy(Row):
    """Odd as it may look, a new pod would work, so no condition may be anything but True."""

    warning: str | None = None  # a reason that some probe must warn with
    lost_peers: int = 0  # how many of the first peers really are out of reach

    def run(self, lab):
        scene = self.set_up(lab)
        self.mutation(scene)
        # A first verdict is never damped, so there is no need to wait for one that does not come.
        code, report = lab.agent(scene.node, self.config).check()
        unhealthy = [found for found in report["conditions"] if found["status"] != "True"]
        assert (code, report["ready"], unhealthy) == (0, True, [])
        if self.warning:
            assert self.warning in [
                probe["reason"] for probe in report["probes"] if probe["result"] == "warn"
            ]

        _expect_truth(scene.node, scene.peers[self.lost_peers :], Outcome.WORKS)
        for peer in scene.peers[: self.lost_peers]:
            _expect_truth(scene.node, [peer], Outcome.NO_TRAFFIC)


@dataclass(frozen=True, kw_only=True)
class Fault(Row):
    """A running agent must notice the mutation, and then the repair, from events alone."""

    truth: Outcome
    condition: str
    reason: str
    names: str = ""  # what the condition's message must mention
    repair: Callable = restore
    cuts_off_api: bool = False

    def run(self, lab):
        scene = self.set_up(lab)
        node = scene.node
        agent = lab.start_agent(node, self.config).wait_until_ready()

        self.mutation(scene)
        self._expect_failure(agent)
        if not self.cuts_off_api:
            node.object.wait_for_condition(self.condition, "False", self.reason)
            wait_for(lambda: _TAINTS[self.condition] in node.object.taints(), "the taint")
        _expect_truth(node, scene.peers, self.truth)

        self.repair(scene)
        agent.wait_until_ready()
        node.object.wait_for_taints()
        _expect_truth(node, scene.peers, Outcome.WORKS)

    def _expect_failure(self, agent):
        condition = f"netready/{self.condition}"
        report = agent.wait_for_verdict(self.condition, "False", self.reason)
        assert report["ready"] is False
        assert self.names in conditions_by_type(report)[condition]["message"]
        failed = [probe for probe in report["probes"] if probe["result"] == "fail"]
        assert (condition, self.reason) in [(probe["condition"], probe["reason"]) for probe in failed]
        for probe in failed:
            assert probe["message"] and probe["evidence"] and probe["remedy"], probe


def _expect_truth(node, peers, expected):
    # Packets cross the lab at once, so a loss shows soon. Success may wait on neighbour discovery.
    truth = measure(node, peers, patience=30 if expected is Outcome.WORKS else 0.5)
    assert truth.outcome is expected, truth.detail


def all_rows():
    """Every row, with a title made of its theme and name."""
    themes = [
        module.name for module in pkgutil.iter_modules([Path(__file__).parent]) if module.name != "table"
    ]
    return [
        (f"{theme}: {row.name}", row)
        for theme in themes
        for row in importlib.import_module(f"{__package__}.{theme}").ROWS
    ]
