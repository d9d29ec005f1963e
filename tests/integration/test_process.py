"""The agent as a process: its routes, its logs, its exit, and `netready check`."""

import json

import pytest

from integration.faults import CNI_TAINT, break_cni, mend_cni, wait_until_gated
from lab.nodeobject import conditions_by_type
from lab.waiting import wait_for

pytestmark = pytest.mark.unforked


def test_routes_follow_the_verdict(node, agent):
    assert [agent.get(route)[0] for route in ("/healthz", "/readyz", "/nowhere")] == [200, 200, 404]

    break_cni(node)
    wait_until_gated(node)
    assert agent.get("/healthz")[0] == 200
    code, body = agent.get("/readyz")
    assert code == 503
    assert "BinaryMissing" in body

    status = agent.wait_for_publishing("ok")
    assert (status["schemaVersion"], status["node"], status["ready"]) == (1, node.name, False)
    assert status["cni"]["configFile"] == node.network.config_file
    assert CNI_TAINT in [taint["key"] for taint in status["taints"]]
    assert "BinaryMissing" in json.dumps(status["transitions"])
    assert str(node.root) not in json.dumps(status), "paths must be the host's own"


def test_the_agent_listens_on_loopback_only(node, agent):
    listeners = [
        line.split()[3] for line in node.run("ss --no-header --listening --tcp --numeric").splitlines()
    ]
    assert listeners == ["127.0.0.1:20260"]


def test_json_logs_have_one_line_a_transition(lab, node):
    agent = lab.start_agent(node, {"timing": {"resync": "100ms"}}, flags=["--log-format", "json"])
    agent.wait_until_ready()
    for _ in range(2):
        break_cni(node)
        wait_until_gated(node)
        mend_cni(node)
        agent.wait_until_ready()
    agent.stop()

    lines = agent.log().splitlines()
    assert all(isinstance(json.loads(line), dict) for line in lines)
    assert sum("CNIConfigReady" in line and "BinaryMissing" in line for line in lines) == 2


def test_sigterm_ends_the_agent_cleanly_and_leaves_the_taint(node, agent):
    break_cni(node)
    wait_until_gated(node)
    wait_for(lambda: "BinaryMissing" in agent.log(), "a log line")
    assert agent.stop() == 0
    assert node.object.taints() == {CNI_TAINT}


def test_sigterm_is_not_held_up_by_a_silent_api_server(node, agent):
    node.silence_connections()
    break_cni(node)
    agent.wait_for_verdict("CNIConfigReady", "False")
    assert agent.stop() == 0


def test_check_agrees_with_the_running_agent(node, agent):
    def verdicts(report):
        return {
            name: (found["status"], found["reason"]) for name, found in conditions_by_type(report).items()
        }

    break_cni(node)
    wait_until_gated(node)
    code, report = agent.check()
    assert code == 1
    assert verdicts(report) == verdicts(agent.status())


def test_check_needs_no_cluster(lab):
    node = lab.add_node(register=False)
    offline = lab.agent(node, credentials=None)
    assert offline.check()[0] == 0

    break_cni(node)
    outcome = offline.command("check")
    assert outcome.returncode == 1
    assert "portmap" in outcome.stdout


def test_a_misspelt_key_is_refused_with_a_suggestion(lab, node):
    outcome = lab.agent(node, {"timing": {"failAftr": "1s"}}).command("check")
    assert outcome.returncode == 2
    assert all(word in outcome.stderr for word in ("config.yaml", "failAftr", "failAfter"))
