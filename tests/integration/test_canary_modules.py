"""The canary and the trial pod run on every node, so they load little. scripts/bench idle has the MiB."""

import contextlib
import re
import sys

import pytest

from integration.canary_fleet import fleet_in
from lab import canary, sandbox, trial
from lab.agent import NETREADY
from lab.networks import KIND
from lab.waiting import wait_for

LIBRARIES = {"msgspec", "netready"}
OWN_PARTS = {"canary", "cli", "config", "host", "model", "names", "util", "version"}
# Each of these takes from 0.4 to 3.5 MiB.
COSTLY = {"_hashlib", "asyncio", "email", "encodings.idna", "shutil", "ssl"}
if sys.version_info < (3, 14):
    # From then on, argparse's colours bring it.
    COSTLY.add("inspect")


@pytest.fixture
def trace(monkeypatch):
    """Where a canary or a trial pod says what it imports."""
    directory = sandbox.scratch()
    command = directory / "netready"
    command.write_text(f'#!/bin/sh\nPYTHONVERBOSE=1 exec {NETREADY} "$@" 2>{directory}/$POD_UID\n')
    command.chmod(0o755)
    monkeypatch.setattr("lab.canary.NETREADY", command)
    monkeypatch.setattr("lab.trial.NETREADY", command)
    return lambda pod: (directory / pod.uid).read_text()


def assert_lean(trace):
    # What comes before `site` has finished is up to the environment's .pth files.
    modules = set(re.findall(r"^import '([\w.]+)'", trace.partition("import 'site'")[2], re.MULTILINE))
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names == LIBRARIES
    assert {name.split(".")[1] for name in modules if name.startswith("netready.")} == OWN_PARTS
    assert modules & COSTLY == set()


def test_at_work_they_load_nothing_costly(lab, trace):
    node, peer = lab.add_nodes(2, KIND)
    trial.prepare(lab)
    with fleet_in(lab) as fleet, contextlib.ExitStack() as stack:
        stack.callback(lab.api.delete, trial.PODS)
        fleet.add_canary(peer)
        lab.start_agent(peer, flags=canary.agent_flags(peer))
        # /etc/hosts has the name, so the lookup works with no server.
        own = fleet.add_canary(node, nameserver="127.0.0.1", flags=["--dns-name=localhost"])
        flags = [*canary.agent_flags(node), *trial.agent_flags(node)]
        agent = lab.start_agent(node, flags=flags).wait_until_ready()
        wait_for(
            lambda: [one["result"] for one in agent.status()["canary"]] == ["ok", "ok"], "the peer and DNS"
        )
        node.path("/opt/cni/bin/portmap").rename(aside := node.path("/portmap"))
        pod = trial.TrialPod(lab, node)
        aside.rename(node.path("/opt/cni/bin/portmap"))
        pod.attempt()

        assert_lean(trace(own))
        assert_lean(trace(pod))
        assert "netready.proof.pod.protocol" in trace(pod)
