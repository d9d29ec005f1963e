"""When `netready nodes --fail` may tell an operator that taints can go on."""

import json

import pytest

from netready.commands import nodes
from netready.profiles.settings import Settings
from netready.report.node_summary import summary_of
from netready.util.timetext import timestamp

NOW = 1e9


def summary(canary="off", taints=False, connectivity=None, name="one", ready="True"):
    statuses = {"PodNetworkReady": ready, "ConnectivityReady": connectivity}
    conditions = [
        {"type": f"netready/{kind}", "status": status, "lastHeartbeatTime": timestamp(NOW)}
        for kind, status in statuses.items()
        if status
    ]
    annotations = {
        "netready/config": json.dumps({"digest": "0", "taints": taints}),
        "netready/proof": json.dumps({"canary": canary, "trials": True}),
    }
    node = {
        "metadata": {"name": name, "annotations": annotations},
        "spec": {},
        "status": {"conditions": [{"type": "Ready", "status": "True"}, *conditions]},
    }
    return summary_of(node, Settings(), NOW)


def complaint(canary, **more):
    return nodes._why_it_fails([summary(canary, **more)])


@pytest.mark.parametrize("canary", ["starting", "reporting"])
def test_it_fails_until_the_canary_has_tested_the_node(canary):
    assert complaint(canary) == "1 of 1 are not tested by packets yet: one"
    assert complaint(canary, connectivity="True") == ""


@pytest.mark.parametrize("canary", ["off", "absent", "silent"])
def test_it_does_not_wait_for_a_canary_that_will_not_report(canary):
    assert complaint(canary) == ""


def test_with_taints_on_it_goes_by_the_taints():
    assert complaint("starting", taints=True) == ""


def test_it_names_the_state_of_each_node_that_fails():
    fleet = [summary(name="a", ready="Unknown"), summary(name="b", ready=None), summary(name="c")]
    assert nodes._why_it_fails(fleet) == "the check fails on 2 of 3 nodes: a (unknown); b (no agent)"


@pytest.mark.parametrize(
    ("others_taint", "said"),
    [(True, "off on 1 of 2 nodes; among those, none of 1 would"), (False, "off; none of 2 would")],
)
def test_it_says_if_taints_are_off_on_only_some_nodes(others_taint, said):
    use = {"size": 2, "slotsInUse": 0, "tainted": 0, "heldBack": 0}
    overview = nodes._document([summary(), summary(name="two", taints=others_taint)], use, [], [])
    overview |= {"clusterFaults": [], "controller": None, "notInstalled": False}
    (line,) = (line for line in nodes._totals(overview) if line.label.strip() == "Taints")
    assert line.text.startswith(said)
