"""trial, and what the other commands say of proof. The test plays the agent: tests/cluster has real ones."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.operating import netready, report
from lab.nodeobject import NODES, NodeObject
from lab.waiting import wait_for
from netready.util.timetext import timestamp

REQUEST = "netready/trial-request"
THEN = "2030-01-01T00:00:00Z"
WORKING = {"canary": "reporting", "trials": True}
OVERRULED = [{"probe": "node/binaries", "finding": "0", "time": THEN}]


def judged_node(lab, name, proof, ready="True", heartbeat=None):
    verdict = {"status": "True", "lastHeartbeatTime": heartbeat or timestamp(time.time())}
    conditions = [{"type": "Ready", "status": ready}, {"type": "netready/PodNetworkReady", **verdict}]
    lab.api.create(NODES, {"metadata": {"name": name}, "status": {"conditions": conditions}})
    node = NodeObject(lab.api, name)
    if proof:
        annotate(node, "netready/proof", json.dumps(proof))
    return node


def annotate(node, key, value):
    node.patch({"metadata": {"annotations": {key: value}}})


def trial(phase, **more):
    return {"phase": phase, "cause": "it was asked for", "time": THEN, **more}


def answer(node, request, found, **more):
    annotate(node, "netready/proof", json.dumps(WORKING | {"request": request, "trial": found, **more}))


def ask(lab, node, respond, *flags, code):
    """Runs the command, and calls `respond` with its request."""
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(netready, lab, "trial", f"node/{node.name}", *flags, code=code)
        respond(wait_for(lambda: node.get()["metadata"]["annotations"].get(REQUEST), "the request"))
        return outcome.result()


@pytest.mark.parametrize(("phase", "code"), [("passed", 0), ("failed", 1), ("inconclusive", 3)])
def test_it_exits_with_the_result_of_its_own_trial_and_not_an_earlier_one(lab, phase, code):
    earlier = trial("failed" if phase == "passed" else "passed")
    node = judged_node(lab, "one", WORKING | {"request": "earlier", "trial": earlier})

    def respond(request):
        time.sleep(1)  # so that the command sees the earlier result first
        answer(node, request, trial(phase, message="so it went"), overruled=OVERRULED)

    found = json.loads(ask(lab, node, respond, "-o", "json", code=code).stdout)

    assert (found["node"], found["result"], found["message"]) == ("one", phase, "so it went")
    assert found["overruled"] == [{"probe": "node/binaries", "time": THEN}]


def test_a_later_request_answers_ours_too_and_the_plugins_words_stay_text(lab):
    node = judged_node(lab, "one", WORKING)

    def respond(_):
        annotate(node, REQUEST, "later")
        answer(node, "later", trial("failed", reason="PodSandboxFailing", message="\x1b[2J\nPASSED {0}"))

    text = ask(lab, node, respond, code=1).stdout

    assert text.startswith("FAILED  one: PodSandboxFailing: \\x1b[2J\\nPASSED {0}\n  Remedy: ")


def test_a_trial_that_outlasts_the_timeout_proves_nothing(lab):
    node = judged_node(lab, "one", WORKING)
    waiting = trial("waiting", message="for a\x1bturn")

    outcome = ask(lab, node, lambda request: answer(node, request, waiting), "--timeout=5s", code=3)

    cluster = f"netready: context lab, server {lab.control_plane.url}"
    assert outcome.stderr.splitlines() == [cluster, "one: waiting: for a\\x1bturn"]
    assert outcome.stdout.startswith("INCONCLUSIVE  one: no result within 5")


@pytest.mark.parametrize(("phase", "labels"), [("running", {}), ("failed", {"netready/trial": "true"})])
def test_it_waits_for_a_trial_that_is_under_way_or_keeps_its_failing_pod(lab, phase, labels):
    judged_node(lab, "busy", WORKING | {"trial": trial(phase)}).patch({"metadata": {"labels": labels}})

    assert "an earlier trial" in netready(lab, "trial", "busy", "--timeout=2s", code=3).stderr


def test_it_says_why_it_cannot_ask_and_leaves_no_request(lab):
    nodes = {
        "trials are off": judged_node(lab, "off", {"canary": "reporting"}),
        "from before them": judged_node(lab, "old", None),
        "has been silent": judged_node(lab, "silent", WORKING, heartbeat="2020-01-01T00:00:00Z"),
        "not Ready": judged_node(lab, "down", WORKING, ready="False"),
    }
    for message, node in nodes.items():
        _cluster, line = netready(lab, "trial", f"node/{node.name}", code=2).stderr.splitlines()
        assert message in line and REQUEST not in json.dumps(node.get())
    assert "no Node named nope" in netready(lab, "trial", "node/nope", code=2).stderr

    judged_node(lab, "deaf", WORKING)
    assert "has not taken up" in netready(lab, "trial", "deaf", "--timeout=1s", code=2).stderr


def test_the_fleet_commands_say_where_proof_is_unavailable_and_what_it_overruled(lab):
    no_room = trial("inconclusive", reason="TrialUnavailable", message="exceeded quota")
    for name, proof in {
        "fine": WORKING | {"trial": trial("passed")},
        "new": WORKING | {"canary": "starting", "trial": trial("running")},
        "acquitted": WORKING | {"overruled": OVERRULED},
        "old": None,
        "garbled": ["not", "a", "proof"],
        "full": WORKING | {"canary": "absent", "trial": no_room},
        "closed": {"canary": "silent"},
        "upgraded": {"trials": True},
    }.items():
        judged_node(lab, name, proof)
    judged_node(lab, "stale", {"canary": "absent", "overruled": OVERRULED}, heartbeat="2020-01-01T00:00:00Z")

    fleet, preflight = report(lab, "nodes"), report(lab, "preflight")

    assert {one["reason"]: one["nodes"] for one in fleet["proofUnavailable"]} == {
        "ProofOff": ["garbled", "old"],
        "CanaryAbsent": ["full"],
        "TrialUnavailable": ["full"],
        "CanaryNotReporting": ["closed"],
        "TrialsOff": ["closed"],
        "CanaryOff": ["upgraded"],
    }
    assert [(one["probe"], one["nodes"]) for one in fleet["overruled"]] == [("node/binaries", ["acquitted"])]
    assert [one["severity"] for one in preflight["findings"]] == ["warning"] * 7
    assert report(lab, "explain", "node/fine")["findings"] == []
    assert "a trial is running" in netready(lab, "explain", "node/new").stdout
    explained = "".join(netready(lab, "explain", f"node/{name}").stdout for name in ("full", "acquitted"))
    for text in (netready(lab, "nodes").stdout, netready(lab, "preflight").stdout, explained):
        assert "proved nothing: exceeded quota" in text
        assert f"node/binaries fails, but a trial pod worked at {THEN}" in text
