"""The agents as a laptop reaches them: through the real API server, and a stand-in for each kubelet."""

import asyncio
import contextlib
from unittest.mock import AsyncMock

import pytest

from lab.relays import Relay
from netready.commands.shared import dry_runs, remote_agent
from netready.kube.client import Api
from netready.kube.credentials import Kubeconfig
from netready.util.errors import UserError


@pytest.fixture(autouse=True)
def no_proxy_of_the_machines(monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)


def on_the_laptop(lab, work):
    async def connected():
        credentials = Kubeconfig(str(lab.control_plane.kubeconfig))
        await credentials.load()
        async with Api(credentials) as api:
            return await work(api)

    return asyncio.run(connected())


def test_twenty_at_a_time_through_a_proxy_each_get_their_own_agent(lab, monkeypatch):
    agents = [lab.start_agent(node, flags=["--dry-run"]) for node in lab.add_nodes(2)]
    for agent in agents:
        lab.give_pod(agent)
        agent.wait_for_publishing("dry-run")
    asked = [agent.node.name for agent in agents] * 10

    async def ask(api):
        pods = await remote_agent.agent_pods(api)
        return await asyncio.gather(*(remote_agent.fetch(api, pods[name], "/status") for name in asked))

    with contextlib.closing(Relay(lab.control_plane, "connect")) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.address)
        assert [status["node"] for status in on_the_laptop(lab, ask)] == asked
    assert len(proxy.asked) >= len(asked)


def test_only_running_agents_count_and_those_of_a_trusted_namespace_first(lab):
    first, second, third = lab.add_nodes(3)
    lab.kubelet(first).add_pod("elsewhere", namespace="kube-public")
    assert list(on_the_laptop(lab, remote_agent.agent_pods)) == [first.name]

    lab.kubelet(second).add_pod("ours")
    lab.kubelet(third).add_pod("starting", status={"phase": "Pending"})
    assert list(on_the_laptop(lab, remote_agent.agent_pods)) == [second.name]
    with pytest.raises(UserError, match=f"no agent runs on {first.name}"):
        on_the_laptop(lab, lambda api: remote_agent.agent_on(api, first.name))
    with pytest.raises(UserError, match="netready/starting is Pending"):
        on_the_laptop(lab, lambda api: remote_agent.agent_on(api, third.name))


@pytest.mark.parametrize(
    "answer",
    [{"probes": []}, {"schemaVersion": 1, "cni": {}, "conditions": [], "probes": [{}], "problems": []}],
)
def test_a_dry_runs_answer_that_is_no_report_is_named_as_such(lab, node, monkeypatch, answer):
    lab.kubelet(node).add_pod("netready-other", args=["run", "--dry-run"])
    monkeypatch.setattr(remote_agent, "fetch", AsyncMock(return_value=answer))

    assert on_the_laptop(lab, dry_runs.reports) == {node.name: "its answer is not a netready report"}


def test_each_failure_names_its_cause(lab, node, agent, monkeypatch):
    pod = lab.give_pod(agent)

    def fails(cause, route="/status"):
        with pytest.raises(UserError, match=f"cannot ask the agent on {node.name}: .*{cause}"):
            on_the_laptop(lab, lambda api: remote_agent.fetch(api, pod, route))

    fails("release that has no /later", "/later")
    fails("not a netready agent", "/healthz")
    with monkeypatch.context() as patch:
        patch.setattr(remote_agent, "_MAX_ANSWER_BYTES", 100)
        fails("larger than the limit")
        patch.setattr(remote_agent, "_TIMEOUT", 0.3)
        with agent.paused():
            fails("no answer in")
    agent.stop()
    fails("nothing listens on port 20260")
    lab.kubelet(node).stop()
    fails("error dialing backend")
