"""Which of the kubelet's Events reach an agent, and how often."""

import itertools
import random

import pytest

from netready import names
from netready.controller import sandboxes
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.policy.damping import Now
from netready.proof.trial.adds import FailedAdds
from netready.util.timetext import timestamp

NOW = 1_800_000_000
ADD = 'rpc error: code = Unknown desc = failed to setup network for sandbox "ab": no addresses'


def event(message=ADD, node="n", created=NOW, last=NOW, namespace="tenant", pod="web", by="kubelet"):
    return {
        "metadata": {"creationTimestamp": timestamp(created)},
        "lastTimestamp": timestamp(last),
        "involvedObject": {"namespace": namespace, "name": pod},
        "source": {"component": by, "host": node},
        "message": message,
    }


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({}, True),
        ({"message": "failed to create pod network sandbox k8s_web(ab): no addresses"}, True),
        ({"message": "failed to get network status for pod sandbox k8s_web(ab): no route"}, True),
        ({"message": f"(combined from similar events): {ADD}", "created": NOW - 900}, True),
        ({"last": NOW - 900}, True),
        ({"pod": "netready-trial-x"}, True),
        ({"pod": "netready-trial-x", "namespace": "netready"}, False),
        ({"message": 'failed to get sandbox image "pause": DeadlineExceeded'}, False),
        ({"message": 'no runtime for "gvisor" is configured'}, False),
        ({"created": NOW - 900, "last": NOW - 100}, False),
        ({"created": NOW - 900, "last": NOW + 900}, False),
        ({"by": "someone"}, False),
    ],
    ids=str,
)
def test_only_a_fresh_failure_of_the_network_counts(fields, counts):
    failures = sandboxes.SandboxFailures("netready", lambda: NOW, lambda: None)
    failures.note(event(**fields))
    assert failures.recent() == ({"n": NOW} if counts else {})


@pytest.mark.parametrize("seed", range(10))
def test_each_failing_node_is_told_at_once_and_then_once_a_minute_at_most(seed):
    chance, now, failures = random.Random(seed), NOW, None
    nodes = {
        name: {"metadata": {"name": name, "annotations": {names.BOOT_ID_ANNOTATION: "a"}}}
        for name in "abcdef"
    }
    told, first, events = {}, {}, []
    for now in range(NOW, NOW + 300, 3):
        new = [event(node=chance.choice("abcxy"), created=now, last=now) for _ in range(chance.randrange(9))]
        events += new
        if not failures or chance.random() < 0.05:
            failures, new = sandboxes.SandboxFailures("netready", lambda: now, lambda: None), events  # noqa: B023
        for one in new:
            failures.note(one)
            first.setdefault(one["source"]["host"], now)
        for is_second in (False, True):
            plan = FleetPlan(Fleet(Now(0, now), nodes=nodes, sandbox_failures=failures.recent()))
            sandboxes.decide(plan.fleet, plan)
            assert not (is_second and plan.edits)
            for name, edit in plan.edits.items():
                nodes[name]["metadata"]["annotations"] |= edit.annotations
                told.setdefault(name, []).append(plan.fleet.sandbox_failures[name])
    assert {name: times[0] for name, times in told.items()} == {name: first[name] for name in "abc"}
    pauses = [after - before for times in told.values() for before, after in itertools.pairwise(times)]
    assert min(pauses) >= sandboxes.PAUSE


def test_a_failure_that_the_host_has_shown_or_a_trial_has_followed_is_not_counted_again():
    adds = FailedAdds()
    assert not adds.covers(100)
    adds.failed("failed", 100)
    assert (adds.covers(101), adds.covers(115)) == (True, False)
    adds.cleared(120, is_the_pods_fault=True)
    assert (adds.covers(115), adds.covers(121)) == (True, False)
