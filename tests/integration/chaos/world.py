"""The nodes, their agents, and a record of what has been done to them."""

import contextlib
import time
from pathlib import Path

from lab.proxy import Proxy

NODE_COUNT, BUDGET = 4, 2
# One agent has no damping, one a little, and two the default timing.
TIMINGS = [{}, {"failAfter": "300ms", "recoverAfter": "100ms"}, None, None]


class World:
    def __init__(self, lab, random):
        self.lab = lab
        self.random = random
        self.proxy = Proxy(lab.control_plane)
        # The witness has no agent and never breaks, so a packet lost on the way to it is the sender's fault.
        *self.nodes, self.witness = lab.add_nodes(NODE_COUNT + 1)
        self.agents = {node: self._agent(node, index) for index, node in enumerate(self.nodes)}
        self.broken = set()
        # The names of those that have been broken at any time since the last quiet spell.
        self.suspects = set()
        self.journal = []
        self._began = time.monotonic()

    def note(self, text):
        self.journal.append(f"{time.monotonic() - self._began:7.1f}s  {text}")

    def any_node(self):
        return self.random.choice(self.nodes)

    def set_clock(self, agent, offset):
        staged = agent.directory / "clock.new"
        staged.write_text(str(offset))
        staged.replace(agent.directory / "clock")

    def deliver_detained(self):
        # Some were sent with a token that has been revoked since, or to a server that has been killed.
        while self.proxy.detained:
            with contextlib.suppress(OSError):
                self.proxy.deliver_detained()

    def close(self):
        self.proxy.close()

    def _agent(self, node, index):
        config = {
            "cluster": {"apiServer": self.proxy.url},
            "taints": {"budget": BUDGET},
            "mirrorNetworkUnavailable": index == 0,
            "timing": TIMINGS[index],
        }
        agent = self.lab.agent(node, config, port=self.proxy.port)
        agent.environment = {
            "PYTHONPATH": str(Path(__file__).with_name("clock")),
            "CHAOS_CLOCK_FILE": str(agent.directory / "clock"),
        }
        self.set_clock(agent, 0)
        return agent.start()
