"""The lab is the yardstick for the agent, so check the yardstick."""

import os
import subprocess
import sys

import pytest

from lab import sandbox
from lab.cluster import DUAL_STACK
from lab.networks import FLANNEL_HOST_GW, FLANNEL_VXLAN, KIND, KIND_BRIDGE
from lab.truth import Outcome, measure


@pytest.mark.parametrize(
    "network", [KIND, KIND_BRIDGE, FLANNEL_VXLAN, FLANNEL_HOST_GW], ids=lambda network: type(network).__name__
)
def test_pods_talk_only_over_their_own_routes_and_leave_state_on_their_node(lab, network):
    node, peer = lab.add_nodes(2, network, DUAL_STACK)
    truth = measure(node, [peer])
    assert truth.outcome is Outcome.WORKS, truth.detail
    assert peer.path(f"{network.lease_dir}/{peer.runtime.pods[0].addresses[4]}").exists()

    node.ip(f"route delete {peer.pod_cidrs[6]}")
    assert measure(node, [peer], patience=0.5).outcome is Outcome.NO_TRAFFIC


def test_the_lab_refuses_to_run_outside_its_sandbox():
    environment = {name: value for name, value in os.environ.items() if name != sandbox.OUTER_NETWORK}
    program = [sys.executable, "-c", "from lab.cluster import Lab; Lab()"]
    outcome = subprocess.run(program, env=environment, capture_output=True, text=True)
    assert "only inside its sandbox" in outcome.stderr
