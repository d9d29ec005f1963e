"""An agent that cannot see the CNI says so, and says what would help."""

import json

from integration.faults import STARTUP_TAINT
from lab import sandbox
from lab.agent import NETREADY
from lab.process import run
from lab.runtime import BIN_DIR, CONF_DIR
from lab.waiting import wait_for

SNAP = "/var/snap/microk8s/current/args/cni-network"


def test_the_wrong_preset_shows_everywhere_and_adds_no_taint(lab):
    node = lab.add_node(taints=[STARTUP_TAINT])
    node.object.patch({"metadata": {"labels": {"microk8s.io/cluster": "true"}}})
    node.path(SNAP).parent.mkdir(parents=True)
    node.path(CONF_DIR).rename(node.path(SNAP))
    node.path(CONF_DIR).mkdir()
    mounts = {"NETREADY_HOST_MOUNTS": f"{CONF_DIR}:{BIN_DIR}"}
    agent = lab.start_agent(node, environment=mounts)
    found = node.object.wait_for_condition("PodNetworkReady", "Unknown", "CNINotMounted", "preset=microk8s")
    message = found["message"]
    wait_for(lambda: f"WARNING {message}" in agent.log(), "the warning")
    assert node.object.taints() == {STARTUP_TAINT}

    stored = sandbox.scratch() / "snapshot.json"
    stored.write_text(agent.command("snapshot").stdout)
    replayed = json.loads(run(NETREADY, "check", "--from", stored, "-o", "json", check=False).stdout)
    assert replayed["conditions"][0]["message"] == message

    agent.stop()
    agent.configure({"timing": {"startupTimeout": "1s"}})
    agent.start()
    node.object.wait_for_taints()
    wait_for(lambda: agent.log().count(f"WARNING {message}") == 2, "a warning after the restart")

    agent.stop()
    agent.configure({"cni": {"binDirs": [BIN_DIR]}})
    agent.environment = {"NETREADY_HOST_MOUNTS": f"{SNAP}:{BIN_DIR}"}
    agent.start().wait_until_ready()
