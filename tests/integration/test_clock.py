"""A token is judged by the API server's clock, however wrong the node's is."""

import base64
import json
import time
from pathlib import Path

import pytest

from lab import sandbox
from lab.agent import NETREADY
from lab.nodeobject import taint_keys
from lab.process import run

DAY = 86400


def write_token(node, seconds_left):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + seconds_left}).encode())
    node.write("/etc/acme/kubeconfig", f"token: e30.{claims.decode().rstrip('=')}.c2ln\n")


def set_clock(agent, offset):
    (agent.directory / "clock.new").write_text(str(offset))
    (agent.directory / "clock.new").replace(agent.directory / "clock")


@pytest.fixture
def agent(lab, node):
    probe = {"name": "token", "condition": "KernelReady", "token": {"kubeconfig": "/etc/acme/kubeconfig"}}
    profile = {"apiVersion": "netready/v1", "kind": "Profile", "name": "acme", "probes": [probe]}
    node.write("/etc/netready/profiles.d/acme.yaml", profile)
    agent = lab.agent(node)
    agent.environment = {
        "PYTHONPATH": str(Path(__file__).parent / "chaos/clock"),
        "CHAOS_CLOCK_FILE": str(agent.directory / "clock"),
    }
    return agent


@pytest.mark.parametrize("offset", [DAY, -DAY], ids=["ahead", "behind"])
def test_a_wrong_clock_neither_fails_a_good_token_nor_passes_an_old_one(node, agent, offset):
    set_clock(agent, offset)
    write_token(node, 3600)
    with node.object.watch() as history:
        agent.start().wait_until_ready()
        assert agent.check()[0] == 0
    assert "TokenExpired" not in str(history)
    assert not any(taint_keys(event["object"]) for event in history)
    write_token(node, -3600)
    node.object.wait_for_condition("KernelReady", "False", "TokenExpired")
    set_clock(agent, 2 * DAY)
    write_token(node, 3600)
    agent.wait_until_ready()


def test_a_token_is_seen_to_expire_with_no_event(node, agent):
    set_clock(agent, -DAY)
    write_token(node, -57)
    agent.start()
    node.object.wait_for_condition("KernelReady", "False", "TokenExpired")


@pytest.mark.parametrize("read", ["server_reached", "reached"], ids=["new", "of release 0.1.0"])
@pytest.mark.parametrize(("seconds_left", "code"), [(3600, 0), (-3600, 1)])
def test_a_snapshot_replays_the_same(node, agent, seconds_left, code, read):
    set_clock(agent, DAY)
    write_token(node, seconds_left)
    stored = sandbox.scratch() / "snapshot.json"
    stored.write_text(agent.command("snapshot").stdout.replace("server_reached", read))
    replayed = run(NETREADY, "check", "--from", stored, check=False)
    assert (replayed.returncode, replayed.stderr) == (code, "")
