"""/healthz tells a stuck agent from one that waits, and no client can starve the agent."""

import contextlib
import resource
import socket
from pathlib import Path

import pytest

from integration.faults import break_cni, wait_until_gated
from lab import sandbox
from lab.agent import PORT
from lab.proxy import Proxy
from lab.waiting import holds, wait_for

OK = (200, "ok\n")


@pytest.fixture
def proxy(lab):
    with contextlib.closing(Proxy(lab.control_plane)) as proxy:
        yield proxy


@pytest.fixture
def stick_file():
    return sandbox.scratch() / "stick"


@pytest.fixture
def agent(lab, node, proxy, stick_file):
    environment = {"PYTHONPATH": str(Path(__file__).with_name("impatient")), "STICK_FILE": str(stick_file)}
    config = {"cluster": {"apiServer": proxy.url}}
    return lab.start_agent(node, config, port=proxy.port, environment=environment).wait_until_ready()


def test_healthz_fails_while_publishing_is_stuck_and_not_while_it_is_idle(agent, stick_file):
    holds(lambda: agent.probe() == OK, "health", seconds=4)
    stick_file.touch()
    wait_for(lambda: agent.probe() == (503, "publishing has stalled\n"), "the stall to show")
    stick_file.unlink()
    wait_for(lambda: agent.probe() == OK, "health")


@pytest.mark.parametrize(("status", "headers"), [(503, {}), (429, {"Retry-After": 120})])
def test_an_outage_is_no_stall(node, agent, proxy, status, headers):
    refusal = proxy.refuse("^(PATCH|POST|PUT) /(?!.*events)", status, float("inf"), headers)
    break_cni(node)
    wait_for(lambda: refusal.hits, "a refusal")
    holds(lambda: agent.get("/healthz") == OK, "health", seconds=5)


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET /healthz HT", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"],
    ids=["silent", "slow", "kept alive"],
)
def test_a_burst_of_idle_clients_on_every_listener_leaves_the_agent_its_descriptors(lab, node, sent):
    agent = lab.agent(node, flags=["--metrics-listen=127.0.0.1:20261"])
    limit = ["prlimit", "--nofile=64"]
    agent.start(limit).wait_for_publishing("ok")
    assert resource.prlimit(agent.process.pid, resource.RLIMIT_NOFILE) == (64, 64)
    with contextlib.ExitStack() as stack:
        clients = node.namespace.call(lambda: [stack.enter_context(socket.socket()) for _ in range(300)])
        # Paused, so that it meets them all at once.
        with agent.paused():
            for index, client in enumerate(clients):
                client.connect(("127.0.0.1", PORT + index % 2))
                client.sendall(sent)
        assert agent.probe() == OK
        break_cni(node)
        wait_until_gated(node)
    assert "open files" not in agent.log()
