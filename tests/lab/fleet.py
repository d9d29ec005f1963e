"""Nodes that each have an agent, a canary and trial pods, and a controller that compares them."""

import contextlib

from lab import canary, trial
from lab.canary import Canary
from netready.model import SAMPLE_SIZE


class Fleet:
    """`stack` ends the canaries and the trial pods."""

    def __init__(self, lab, stack):
        self._lab, self._stack = lab, stack
        trial.prepare(lab)

    def start(self, nodes, config, flags=(), interval=None, trials=True, **options):
        """The options are those of a PodProgram. Without `trials`, a node that asks for a pod gets none."""
        self.nodes, self._options = nodes, options
        self.canaries = [self.add_canary(node) for node in nodes]
        flags = [*canary.agent_flags(interval), *trial.AGENT_FLAGS, *flags]
        self.agents = [self._lab.start_agent(node, config, flags=flags) for node in nodes]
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
