"""A fleet with short timings, and what the tests expect of it."""

import contextlib

from integration.vendoring import wait_for_probe
from lab.fleet import Fleet
from lab.nodeobject import NODES, taint_keys
from lab.waiting import holds

DATAPATH, SUSPECT = "netready/datapath", "netready/suspect"
# These keep the proportions of the defaults, in about half the time. tests/cluster has the defaults
# themselves.
INTERVAL = "1s"
CONFIG = {"taints": {"budget": "100%"}, "timing": {"failAfter": "5s", "recoverAfter": "200ms"}}


class QuickFleet(Fleet):
    def start(self, nodes, config=CONFIG, interval=INTERVAL, **options):
        super().start(nodes, config, interval=interval, **options)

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
        yield QuickFleet(lab, stack)
