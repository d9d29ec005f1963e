"""The agent against troubles that take a proxy to produce."""

import contextlib

import pytest

from integration.faults import CNI_TAINT, STARTUP_TAINT, break_cni, mend_cni, wait_until_gated
from lab.proxy import Proxy
from lab.waiting import holds, wait_for

TAINT_PATCH = r"^PATCH /api/v1/nodes/.*taints"
STATUS_PATCH = r"^PATCH /api/v1/nodes/.*/status"


@pytest.fixture
def proxy(lab):
    with contextlib.closing(Proxy(lab.control_plane)) as proxy:
        yield proxy


@pytest.fixture
def agent(lab, node, proxy):
    # Naming the address keeps the agent from going round the proxy to endpoints that it has learned.
    agent = lab.start_agent(node, {"cluster": {"apiServer": proxy.url}}, port=proxy.port).wait_until_ready()
    wait_for(lambda: proxy.watches, "the agent's watch")
    return agent


def test_retry_after_is_honoured_even_when_the_node_changes(node, agent, proxy):
    throttling = proxy.refuse(TAINT_PATCH, 429, headers={"Retry-After": 2})
    break_cni(node)
    wait_for(lambda: throttling.hits, "the first attempt")
    node.object.patch({"metadata": {"labels": {"example.com/news": "no-excuse"}}})
    wait_until_gated(node)
    refused, retried, *_ = proxy.times_of(TAINT_PATCH)
    assert throttling.hits == [refused]
    assert retried - refused >= 2


def test_server_errors_are_retried(node, agent, proxy):
    faults = [proxy.refuse(TAINT_PATCH, status) for status in (500, 502, 503, 504)]
    break_cni(node)
    wait_until_gated(node)
    assert [len(fault.hits) for fault in faults] == [1, 1, 1, 1]
    agent.wait_for_publishing("ok")


def test_a_lasting_server_error_is_met_with_back_off(node, agent, proxy):
    refusal = proxy.refuse(TAINT_PATCH, 503, times=float("inf"))
    break_cni(node)
    wait_for(lambda: refusal.hits, "the first attempt")
    # News may cut the first few pauses short. A loop with no pauses would make hundreds of attempts.
    holds(lambda: len(refusal.hits) < 20, "few attempts", seconds=3)
    refusal.times = 0
    wait_until_gated(node)


@pytest.mark.parametrize("deliver", [False, True], ids=["request lost", "answer lost"])
def test_dropped_connections_lose_and_repeat_nothing(lab, node, agent, proxy, deliver):
    faults = [
        proxy.drop(pattern, deliver=deliver) for pattern in (TAINT_PATCH, STATUS_PATCH, "^POST .*/leases")
    ]
    break_cni(node)
    wait_until_gated(node)
    assert all(fault.hits for fault in faults)

    mend_cni(node)
    agent.wait_until_ready()
    node.object.wait_for_taints()
    wait_for(lambda: not lab.slot_holders(), "the slot to be released")


def test_a_lost_race_neither_loses_nor_brings_back_a_rival_taint(node, agent, proxy):
    proxy.precede(TAINT_PATCH, lambda: node.object.add_taint("example.com/rival"))
    break_cni(node)
    node.object.wait_for_taints(CNI_TAINT, "example.com/rival")

    proxy.precede(TAINT_PATCH, lambda: node.object.remove_taint("example.com/rival"))
    mend_cni(node)
    node.object.wait_for_taints()


def test_a_rival_condition_written_just_before_ours_survives(node, agent, proxy):
    proxy.precede(STATUS_PATCH, lambda: node.object.patch_conditions({"type": "Ready", "status": "False"}))
    break_cni(node)
    wait_until_gated(node)
    assert node.object.conditions()["Ready"]["status"] == "False"


def test_a_410_in_the_stream_leads_to_a_fresh_look(node, agent, proxy):
    proxy.withhold_watch_events()
    node.object.add_taint(STARTUP_TAINT)
    proxy.compact(node.object.get()["metadata"]["resourceVersion"])
    node.object.wait_for_taints()

    node.object.add_taint(STARTUP_TAINT)
    node.object.wait_for_taints()


def test_a_watch_that_ends_is_resumed(node, agent, proxy):
    refusal = proxy.refuse("watch=", 503)
    proxy.end_watches()
    wait_for(lambda: refusal.hits, "the agent to watch again")
    node.object.add_taint(STARTUP_TAINT)
    node.object.wait_for_taints()


def test_refused_events_hold_up_no_taint(node, agent, proxy):
    refusal = proxy.refuse("^POST .*/events", 500, times=float("inf"))
    break_cni(node)
    wait_until_gated(node)
    wait_for(lambda: refusal.hits, "an attempt at an Event")
    mend_cni(node)
    node.object.wait_for_taints()
