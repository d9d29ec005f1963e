"""Nodes that each have an agent and a canary."""

import contextlib

from integration.vendoring import wait_for_probe
from lab import canary
from lab.canary import Canary
from lab.nodeobject import NODES, taint_keys
from lab.waiting import holds
from netready.model import SAMPLE_SIZE

DATAPATH = "netready/datapath"
CONFIG = {"taints": {"budget": "100%"}}


class Fleet:
    def __init__(self, lab, stack):
        self._lab, self._stack = lab, stack
        canary.prepare(lab)

    def start(self, nodes, config=CONFIG, **options):
        self.nodes = nodes
        self.canaries = [self.add_canary(node, **options) for node in nodes]
        self.agents = [self._lab.start_agent(node, config, flags=canary.agent_flags(node)) for node in nodes]
        self.wait_until_all_is_well()

    def add_canary(self, node, **options):
        return self._stack.enter_context(contextlib.closing(Canary(self._lab, node, **options)))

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
    def tainting_only(self, *nodes):
        """Not even for a moment may another node be tainted, during the fault or its repair."""
        with self._lab.api.watch(NODES) as events:
            yield
            self.wait_until_all_is_well()
        tainted = {event["object"]["metadata"]["name"] for event in events if taint_keys(event["object"])}
        assert tainted == {node.name for node in nodes}

    def wait_for_all(self, probe, result, reason=None, saying=""):
        for agent in self.agents:
            wait_for_probe(agent, probe, result, reason, saying)

    def stays_untainted(self):
        """For long enough that each node has read what the others make of it."""
        holds(lambda: not any(node.object.taints() for node in self.nodes), "no taint", 2.5)


@contextlib.contextmanager
def fleet_in(lab):
    with contextlib.ExitStack() as stack:
        yield Fleet(lab, stack)
