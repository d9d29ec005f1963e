"""What a row is, and how one is run."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

from lab import pasting
from lab.cluster import IPV4, Lab
from lab.networks import Network
from lab.node import Node
from lab.nodeobject import conditions_by_type
from lab.process import run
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

# For facts that the kernel does not announce.
POLLING = {"timing": {"resync": "1s"}}


@dataclass(frozen=True)
class Scene:
    """What a row's steps act on: `node` is under test, and `peer` is the first of its `peers`."""

    lab: Lab
    node: Node
    peers: list[Node]
    _: KW_ONLY
    remedy: str = ""  # for a repair: what the agent has said to do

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
    covers: tuple[str, ...] = ()  # the entries of fault_kinds.py that this row shows

    measured = True  # whether real plugins and packets confirm the verdict

    def set_up(self, lab):
        node, *peers = lab.add_nodes(1 + self.peers, self.network, self.families)
        scene = Scene(lab, node, peers)
        self.given(scene)
        return scene

    def agent(self, scene):
        return scene.lab.agent(scene.node, self.config)

    def launch(self, scene, start):
        """Every start of the agent goes through here, so that a row can give it other surroundings."""
        return start()

    def check(self, scene):
        return self.launch(scene, self.agent(scene).check)


@dataclass(frozen=True, kw_only=True)
class Healthy(Row):
    """Odd as it may look, a new pod would work, so no condition may be anything but True."""

    warning: str | None = None  # a reason that some probe must warn with
    repair: Callable | None = None  # must end that warning
    silent: bool = False  # whether any other warning is an error
    lost_peers: int = 0  # how many of the first peers really are out of reach

    def run(self, lab):
        scene = self.set_up(lab)
        self.mutation(scene)
        # A first verdict is never damped, so there is no need to wait for one that does not come.
        code, report = self.check(scene)
        unhealthy = [found for found in report["conditions"] if found["status"] != "True"]
        assert (code, report["ready"], unhealthy) == (0, True, []), unhealthy
        assert report["hints"] == []
        if self.warning:
            assert self.warning in _warnings(report)
        if self.silent:
            # Whether br_netfilter is loaded is up to the machine.
            excused = "BridgeNetfilterOff" if "bridge" in self.network.plugins else None
            assert _warnings(report).keys() <= {self.warning, excused}, _warnings(report)

        _expect_truth(scene.node, scene.peers[self.lost_peers :], Outcome.WORKS)
        for peer in scene.peers[: self.lost_peers]:
            _expect_truth(scene.node, [peer], Outcome.NO_TRAFFIC)

        if self.repair:
            self.repair(replace(scene, remedy=remedy_for(report, self.warning)))
            code, report = self.check(scene)
            assert (code, _warnings(report).get(self.warning)) == (0, None)


@dataclass(frozen=True, kw_only=True)
class Fault(Row):
    """A running agent must notice the mutation, and then the repair, from events alone."""

    truth: Outcome
    condition: str
    reason: str
    names: str = ""  # what the condition's message must mention
    repair: Callable = restore
    cuts_off_api: bool = False
    harmed: Callable | None = None  # measures a harm that pod-to-pod traffic does not show

    def run(self, lab):
        scene = self.set_up(lab)
        node = scene.node
        agent = self.launch(scene, self.agent(scene).start).wait_until_ready()

        self.mutation(scene)
        failing = agent.wait_for_verdict(self.condition, "False", self.reason, saying=self.names)
        self._expect_failure(failing)
        if not self.cuts_off_api:
            node.object.wait_for_condition(self.condition, "False", self.reason)
            wait_for(lambda: _TAINTS[self.condition] in node.object.taints(), "the taint")
        self._measure(scene, broken=True)

        self.repair(replace(scene, remedy=remedy_for(failing, self.reason)))
        agent.wait_until_ready()
        node.object.wait_for_taints()
        self._measure(scene, broken=False)

    def _measure(self, scene, broken):
        _expect_truth(scene.node, scene.peers, self.truth if broken else Outcome.WORKS)
        if self.harmed:
            assert self.harmed(scene, 0.5 if broken else 30) is broken

    def _expect_failure(self, report):
        condition = f"netready/{self.condition}"
        assert report["ready"] is False
        assert self.names in conditions_by_type(report)[condition]["message"]
        failed = [probe for probe in report["probes"] if probe["result"] == "fail"]
        assert (condition, self.reason) in [(probe["condition"], probe["reason"]) for probe in failed]
        for probe in failed:
            assert probe["message"] and probe["evidence"] and probe["remedy"], probe


@dataclass(frozen=True, kw_only=True)
class StandingFault(Fault):
    """One that no event on the node announces, so each verdict comes from a new `netready check`."""

    def run(self, lab):
        scene = self.set_up(lab)
        self.mutation(scene)
        try:
            code, report = self.check(scene)
            assert code == 1
            self._expect_failure(report)
            scene = replace(scene, remedy=remedy_for(report, self.reason))
            self._measure(scene, broken=True)
        finally:
            self.repair(scene)
        assert self.check(scene)[0] == 0
        self._measure(scene, broken=False)


@dataclass(frozen=True, kw_only=True)
class StatedFault(Fault):
    """One whose harm the lab cannot bring about, so `truth` only says what it would be."""

    measured = False

    def _measure(self, scene, broken):
        pass


def remedy_for(report, reason):
    found = (probe for probe in report["probes"] if probe["result"] in ("fail", "warn"))
    remedy = next(probe["remedy"] for probe in found if probe["reason"] == reason)
    for _, command in pasting.commands_of(remedy):
        assert f"{command}`." not in remedy
        run("bash", "-n", "-c", command)
    return remedy


def _warnings(report):
    return {probe["reason"]: probe["message"] for probe in report["probes"] if probe["result"] == "warn"}


def _expect_truth(node, peers, expected):
    # Packets cross the lab at once, so a loss shows soon. Success may wait on neighbour discovery.
    truth = measure(node, peers, patience=30 if expected is Outcome.WORKS else 0.5)
    assert truth.outcome is expected, truth.detail


def all_rows():
    """Every row, with a title made of its theme and name."""
    themes = [
        module.name
        for module in pkgutil.iter_modules([Path(__file__).parent])
        if module.name not in ("table", "printed")
    ]
    return [
        (f"{theme}: {row.name}", row)
        for theme in themes
        for row in importlib.import_module(f"{__package__}.{theme}").ROWS
    ]
