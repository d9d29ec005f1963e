"""Calico's BGP probe against the real BIRD, whose sessions make the routes that pods' packets take."""

import contextlib

import pytest

from fulllab import prepare
from integration.scenarios.rebuilt.rows import default_mounts
from integration.scenarios.table import POLLING
from integration.vendoring import wait_for_probe
from lab import sandbox
from lab.canary import firewall
from lab.process import Process
from lab.rebuilt.calico import CalicoBgp, block
from lab.truth import Outcome, measure

DATAPATH = "netready/datapath"
CLOSE_BGP = (
    "type filter hook input priority 0; tcp dport 179 reject with icmpx admin-prohibited; tcp sport 179 drop"
)


class CalicoWithBird(CalicoBgp):
    runs_bird = True

    def connect(self, node, peers):
        """BIRD does."""


class Bird:
    def __init__(self, node, peers):
        self._node, self._directory = node, sandbox.scratch()
        sessions = [
            f"protocol bgp Mesh_{str(peer.addresses[4]).replace('.', '_')} {{ local as 64512; direct;"
            f" neighbor {peer.addresses[4]} as 64512; export where source = RTS_STATIC;"
            " hold time 6; keepalive time 1;"
            " start delay time 1; connect retry time 1; error wait time 1,1; }"
            for peer in peers
        ]
        own = f"protocol static {{ route {block(node, 4)} blackhole; }}"
        kernel = "protocol device {} protocol kernel { export where source = RTS_BGP; }"
        (self._directory / "bird.conf").write_text(
            "\n".join([f"router id {node.addresses[4]};", own, kernel, *sessions])
        )
        node.path("/run/calico").mkdir()
        node.path("/var/run").symlink_to("../run")
        self.start()

    def start(self):
        command = [prepare.bird(), "-f", "-c", self._directory / "bird.conf", "-s", "bird.ctl"]
        self._process = self._node.namespace.call(
            lambda: Process(command, self._directory / "log", cwd=self._node.path("/run/calico"))
        )

    def close(self):
        self._process.stop()


@pytest.mark.parametrize("mounted", [True, False], ids=["by its socket", "by the kernel's table"])
def test_only_the_node_that_has_lost_bgp_is_gated(lab, mounted):
    if not prepare.bird():
        pytest.skip("BIRD comes from Debian, and is fetched by a run of all tests.")
    nodes = node, peer, _ = lab.add_nodes(3, CalicoWithBird())
    environment = None if mounted else {"NETREADY_HOST_MOUNTS": ":".join(default_mounts())}
    with contextlib.ExitStack() as stack:
        birds = [stack.enter_context(contextlib.closing(Bird(one, lab.peers(one)))) for one in nodes]
        for one in (node, peer):
            assert measure(one, lab.peers(one), patience=30).outcome is Outcome.WORKS
        agents = [lab.start_agent(one, POLLING, environment=environment) for one in (node, peer)]
        for agent in agents:
            wait_for_probe(agent, "calico/bgp", "pass")

        with peer.object.watch() as history:
            with firewall(node, CLOSE_BGP):
                node.object.wait_for_condition("RoutesReady", "False", "BGPSessionsDown")
                assert measure(node, [peer], patience=0.5).outcome is Outcome.NO_TRAFFIC
            node.object.wait_for_taints()

            birds[0].close()
            node.object.wait_for_condition("RoutesReady", "False", "DaemonUnreachable")
            node.object.wait_for_taints(DATAPATH)
            birds[0].start()
            node.object.wait_for_taints()
            assert measure(node, [peer], patience=30).outcome is Outcome.WORKS
        assert not any(event["object"]["spec"].get("taints") for event in history)
