"""When `netready nodes --fail` may tell an operator that taints can go on."""

import json

import pytest

from netready.commands import nodes
from netready.profiles.settings import Settings
from netready.report.node_summary import summary_of
from netready.util.timetext import timestamp

NOW = 1e9


def complaint(canary, taints=False, connectivity=None):
    statuses = {"PodNetworkReady": "True", "ConnectivityReady": connectivity}
    conditions = [
        {"type": f"netready/{name}", "status": status, "lastHeartbeatTime": timestamp(NOW)}
        for name, status in statuses.items()
        if status
    ]
    annotations = {
        "netready/config": json.dumps({"digest": "0", "taints": taints}),
        "netready/proof": json.dumps({"canary": canary, "trials": True}),
    }
    node = {
        "metadata": {"name": "one", "annotations": annotations},
        "spec": {},
        "status": {"conditions": [{"type": "Ready", "status": "True"}, *conditions]},
    }
    return nodes._why_it_fails([summary_of(node, Settings(), NOW)])


@pytest.mark.parametrize("canary", ["starting", "reporting"])
def test_it_fails_until_the_canary_has_tested_the_node(canary):
    assert complaint(canary) == "1 of 1 are not tested by packets yet: one"
    assert complaint(canary, connectivity="True") == ""


@pytest.mark.parametrize("canary", ["off", "absent", "silent"])
def test_it_does_not_wait_for_a_canary_that_will_not_report(canary):
    assert complaint(canary) == ""


def test_with_taints_on_it_goes_by_the_taints():
    assert complaint("starting", taints=True) == ""
