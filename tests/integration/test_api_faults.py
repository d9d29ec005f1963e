"""The agent against troubles that take a proxy to produce."""

import contextlib
import itertools
import signal
import threading

import pytest

from integration.faults import CNI_TAINT, LABEL, STARTUP_TAINT, break_cni, mend_cni, wait_until_gated
from integration.test_slots import give_slot
from lab.accounts import LEASES
from lab.nodeobject import conditions_by_type, taint_keys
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
    (refused,) = throttling.hits
    retried = min(moment for moment in proxy.times_of(TAINT_PATCH) if moment > refused)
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


def test_a_verdict_that_passes_during_retry_after_is_never_written(lab, node, proxy):
    # With no slot to claim, the taint is the first request to meet the pause.
    config = {"cluster": {"apiServer": proxy.url}, "taints": {"budget": "100%"}}
    agent = lab.start_agent(node, config, port=proxy.port).wait_until_ready()
    throttling = proxy.refuse(TAINT_PATCH, 429, times=float("inf"), headers={"Retry-After": 4})
    with node.object.watch() as history:
        break_cni(node)
        wait_for(lambda: throttling.hits, "the first attempt")
        # Lets the retry begin, and so meet the pause.
        holds(lambda: not node.object.taints(), "no taint", seconds=0.7)
        mend_cni(node)
        agent.wait_for_verdict("PodNetworkReady", "True")
        throttling.times = 0
        agent.wait_for_publishing("ok")
    assert not any(taint_keys(event["object"]) for event in history)


def test_a_limit_on_events_holds_up_no_taint(node, agent, proxy):
    throttling = proxy.refuse("^POST .*/events", 429, headers={"Retry-After": 120})
    break_cni(node)
    wait_for(lambda: throttling.hits and "Event was not recorded" in agent.log(), "a refused Event")
    mend_cni(node)
    node.object.wait_for_taints()


def test_a_lasting_conflict_is_met_with_back_off(node, agent, proxy):
    refusal = proxy.refuse(TAINT_PATCH, 409, times=float("inf"))
    break_cni(node)
    wait_for(lambda: refusal.hits, "the first attempt")
    holds(lambda: len(refusal.hits) < 60, "few attempts", seconds=3)
    refusal.times = 0
    wait_until_gated(node)


@pytest.mark.parametrize(
    "body",
    [{}, {"metadata": {"resourceVersion": "1"}, "spec": None, "items": [None], "type": [], "object": 1}],
    ids=["empty", "nulls"],
)
def test_odd_answers_are_failed_requests(lab, node, proxy, body):
    reads = ["nodes.fieldSelector", "watch=", "nodes.limit", "servicecidrs", "endpointslices"]
    writes = ["^GET .*/leases", "^POST .*/leases", TAINT_PATCH, STATUS_PATCH]
    faults = [proxy.answer(pattern, body) for pattern in reads + writes]
    break_cni(node)
    agent = lab.start_agent(node, {"cluster": {"apiServer": proxy.url}}, port=proxy.port)
    wait_for(lambda: all(fault.hits for fault in faults), "every odd answer", explain=agent.log)
    wait_until_gated(node)
    assert agent.process.running


def test_a_fault_in_the_middle_of_a_round_is_still_tainted_first(lab, node, proxy):
    def fault():
        break_cni(node)
        agent.wait_for_verdict("CNIConfigReady", "False")

    agent = lab.start_agent(node, {"cluster": {"apiServer": proxy.url}}, port=proxy.port).wait_until_ready()
    proxy.precede(TAINT_PATCH, fault)
    with node.object.watch() as history:
        node.object.add_taint("netready/retired")
        wait_until_gated(node)
    assert not any("budget" in str(conditions_by_type(event["object"]["status"])) for event in history)
    assert "held back" not in agent.log()


@pytest.mark.parametrize("taint", [STARTUP_TAINT, CNI_TAINT])
def test_a_repair_in_the_middle_of_a_round_is_still_published_before_its_taint_goes(lab, proxy, taint):
    def repair():
        mend_cni(node)
        agent.wait_for_verdict("PodNetworkReady", "True")

    node = lab.add_node(taints=[STARTUP_TAINT] if taint == STARTUP_TAINT else [])
    break_cni(node)
    proxy.precede(STATUS_PATCH, repair)
    with node.object.watch() as history:
        agent = lab.start_agent(node, {"cluster": {"apiServer": proxy.url}}, port=proxy.port)

        def first_without_the_taint():
            since_tainted = itertools.dropwhile(
                lambda event: taint not in taint_keys(event["object"]), history
            )
            return next((event for event in since_tainted if taint not in taint_keys(event["object"])), None)

        opened = wait_for(first_without_the_taint, "the taint to go")["object"]
    assert conditions_by_type(opened["status"])["netready/PodNetworkReady"]["status"] == "True"
    assert LABEL in opened["metadata"]["labels"]


def test_refused_conditions_keep_no_taint_on_a_repaired_node(node, agent, proxy):
    break_cni(node)
    wait_until_gated(node)
    proxy.refuse(STATUS_PATCH, 500, times=float("inf"))
    mend_cni(node)
    node.object.wait_for_taints()
    assert node.object.conditions()["netready/PodNetworkReady"]["status"] == "False"


def test_a_claim_that_arrives_after_the_recovery_is_released(lab, node, agent, proxy):
    proxy.detain("^POST .*/leases")
    refusal = proxy.refuse("^POST .*/leases", 500, times=float("inf"))
    break_cni(node)
    wait_for(lambda: refusal.hits, "a second claim")
    mend_cni(node)
    agent.wait_until_ready().wait_for_publishing("ok")
    with lab.api.watch(LEASES) as history:
        proxy.deliver_detained()
        wait_for(lambda: [event["type"] for event in history] == ["ADDED", "DELETED"], "the release")


def test_a_release_that_arrives_after_the_next_fault_misses(lab, node, agent, proxy):
    break_cni(node)
    wait_until_gated(node)
    proxy.detain("^DELETE .*/leases", times=float("inf"))
    mend_cni(node)
    wait_for(lambda: proxy.detained, "the release")
    break_cni(node)
    wait_until_gated(node)
    proxy.deliver_detained()
    assert lab.slot_holders() == [node.name]


def test_a_slot_that_a_second_agent_renews_first_is_kept_and_no_other_is_taken(lab, node, proxy):
    give_slot(lab, 0, node.name)
    renewed = {"spec": {"renewTime": "2030-01-01T00:00:00.000000Z"}}
    race = proxy.precede("^PUT .*/leases", lambda: lab.api.patch(f"{LEASES}/netready-slot-0", renewed))
    break_cni(node)
    lab.start_agent(node, {"cluster": {"apiServer": proxy.url}, "taints": {"budget": 50}}, port=proxy.port)
    wait_until_gated(node)
    assert race.hits
    assert (lab.slot_holders(), proxy.times_of("^POST .*/leases")) == ([node.name], [])


def test_a_slot_that_someone_has_edited_is_still_released(lab, node, agent):
    break_cni(node)
    wait_until_gated(node)
    (lease,) = lab.api.items(LEASES)
    lab.api.patch(f"{LEASES}/{lease['metadata']['name']}", {"metadata": {"labels": {"backup": "yes"}}})
    mend_cni(node)
    wait_for(lambda: not lab.slot_holders(), "the slot to be released")


def test_a_killed_agents_taint_cannot_arrive_after_its_slot_is_released(lab, node, agent, proxy):
    killed = threading.Event()

    def kill():
        agent.stop(signal.SIGKILL)
        mend_cni(node)
        killed.set()
        wait_for(lambda: not lab.slot_holders(), "the slot to be released")

    proxy.precede(TAINT_PATCH, kill)
    with node.object.watch() as history:
        break_cni(node)
        wait_for(killed.is_set, "the kill")
        agent.start()

        def answers():
            return [one["responseStatus"]["code"] for one in agent.writes()]

        wait_for(lambda: 409 in answers(), "the late taint to be refused", explain=answers)
    assert not any(taint_keys(event["object"]) for event in history)


def test_a_kill_between_the_taint_and_its_conditions_lifts_nothing(node, agent, proxy):
    refusal = proxy.refuse(STATUS_PATCH, 500, times=float("inf"))
    break_cni(node)
    wait_for(lambda: refusal.hits, "the conditions")
    agent.stop(signal.SIGKILL)
    refusal.times = 0
    agent.configure({"cluster": {"apiServer": proxy.url}, "timing": {"failAfter": "1h"}})
    with node.object.watch() as history:
        agent.start()
        wait_until_gated(node)
    assert all(taint_keys(event["object"]) == {CNI_TAINT} for event in history)


def test_an_agent_that_needs_no_slot_does_not_keep_asking_for_leases(lab, node, proxy):
    refusal = proxy.refuse("/leases", 403, times=float("inf"))
    config = {"cluster": {"apiServer": proxy.url}, "taints": {"enabled": False}}
    lab.start_agent(node, config, port=proxy.port).wait_until_ready()
    for _ in range(10):
        node.object.add_taint(STARTUP_TAINT)
        node.object.wait_for_taints()
    assert 0 < len(refusal.hits) <= 3
