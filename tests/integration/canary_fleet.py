"""Nodes that each have an agent, a canary and trial pods, and a controller that compares them."""

import contextlib

from integration.vendoring import wait_for_probe
from lab import canary, trial
from lab.canary import Canary
from lab.nodeobject import NODES, taint_keys
from lab.waiting import holds
from netready.model import SAMPLE_SIZE

DATAPATH, SUSPECT = "netready/datapath", "netready/suspect"
# These keep the proportions of the defaults, in about half the time. tests/cluster has the defaults
# themselves.
INTERVAL = "1s"
CONFIG = {"taints": {"budget": "100%"}, "timing": {"failAfter": "5s", "recoverAfter": "200ms"}}


class Fleet:
    def __init__(self, lab, stack):
        self._lab, self._stack = lab, stack
        trial.prepare(lab)

    def start(self, nodes, config=CONFIG, flags=(), interval=INTERVAL, trials=True, **options):
        """The options are those of a PodProgram. Without `trials`, a node that asks for a pod gets none."""
        self.nodes, self._options = nodes, options
        self.canaries = [self.add_canary(node) for node in nodes]
        flags = [*canary.agent_flags(interval), *trial.AGENT_FLAGS, *flags]
        self.agents = [self._lab.start_agent(node, config, flags=flags, forked=True) for node in nodes]
        self.controller = self._lab.start_controller(nodes[-1], config).wait_until_leading()
        if trials:
            self._stack.enter_context(trial.on_demand(self._lab, nodes, **options))
        self.wait_until_all_is_well()

    def add_canary(self, node):
        return self._stack.enter_context(contextlib.closing(Canary(self._lab, node, **self._options)))

    def agent_of(self, node):
        return self.agents[self.nodes.index(node)]

    def wait_until_all_is_well(self):
        expected = ["ok"] * min(len(self.nodes) - 1, SAMPLE_SIZE) * len(self.nodes[0].families)
        for agent in self.agents:
            agent.wait_for_status(
                lambda status: (
                    [one["result"] for one in status["canary"] if one["name"].startswith("node-")] == expected
                ),
                "every peer",
            )
            agent.node.object.wait_for_condition("ConnectivityReady", "True")
            agent.node.object.wait_for_taints()

    @contextlib.contextmanager
    def gating_only(self, *nodes, steering=None):
        """Not even for a moment may another node be gated, during the fault or its repair.

        If `steering` is given, no node but those and the gated ones may get the soft taint.
        """
        with self._lab.api.watch(NODES) as events:
            yield
            self.wait_until_all_is_well()
        taints = [(one["object"]["metadata"]["name"], set(taint_keys(one["object"]))) for one in events]
        assert {name for name, keys in taints if keys - {SUSPECT}} == {node.name for node in nodes}
        if steering is not None:
            assert {name for name, keys in taints if keys} <= {node.name for node in (*nodes, *steering)}

    def wait_until_gated(self, node, reason, saying=""):
        node.object.wait_for_condition("ConnectivityReady", "False", reason, saying)
        node.object.wait_for_taints(DATAPATH)

    def wait_for_all(self, probe, result, reason=None, saying=""):
        for agent in self.agents:
            wait_for_probe(agent, probe, result, reason, saying)

    def stays_ungated(self, *nodes, seconds=6):
        """For longer than a failure needs to gate a node."""
        holds(
            lambda: not any(one.object.taints() - {SUSPECT} for one in nodes or self.nodes),
            "no gate",
            seconds,
        )


@contextlib.contextmanager
def fleet_in(lab):
    with contextlib.ExitStack() as stack:
        yield Fleet(lab, stack)
