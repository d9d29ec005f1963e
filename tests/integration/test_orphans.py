"""Nodes that keep a taint or a slot after their agent has left, and `cleanup node/NAME`."""

import json

import pytest

from integration.faults import CNI_TAINT, break_cni, wait_until_gated
from integration.operating import (
    AGENT_LABELS,
    DAEMON_SETS,
    agents_daemon_set,
    existing,
    netready,
    report,
)
from lab.nodeobject import NODES

PODS = "/api/v1/namespaces/default/pods"
ELSEWHERE = {"nodeSelector": {"pool": "other"}}
DRY_RUN = {"args": ["run", "--dry-run"]}


def agent_pod(args):
    container = {"name": "agent", "image": "netready", "args": args}
    spec = {"nodeName": "left", "containers": [container], "terminationGracePeriodSeconds": 0}
    return {"metadata": {"name": "agent", "labels": AGENT_LABELS}, "spec": spec}


@pytest.mark.parametrize(
    ("template", "pod_args", "kept_by"),
    [
        pytest.param({}, None, "the DaemonSet", id="between two pods of a rollout"),
        pytest.param(ELSEWHERE, ["run"], "the pod", id="excluded, but its agent still runs"),
        pytest.param(DRY_RUN, ["run", "--dry-run"], None, id="rolled back to a dry run"),
    ],
)
def test_a_node_is_an_orphan_only_if_no_agent_will_write_to_it(lab, template, pod_args, kept_by):
    taints = [{"key": "netready/suspect", "effect": "PreferNoSchedule"}]
    lab.api.create(NODES, {"metadata": {"name": "left"}, "spec": {"taints": taints}})
    if pod_args:
        lab.api.create(PODS, agent_pod(pod_args))

    with existing(lab, DAEMON_SETS, agents_daemon_set(**template)):
        orphans = report(lab, "nodes")["orphans"]
        outcome = netready(lab, "cleanup", "node/left", code=1 if kept_by else 0)

    assert [one["node"] for one in orphans] == ([] if kept_by else ["left"])
    assert lab.api.get(f"{NODES}/left")["spec"].get("taints") == (taints if kept_by else None)
    assert (kept_by or "1 Node cleaned") in outcome.stderr + outcome.stdout


def test_the_remedy_cleans_an_excluded_node_and_its_slot_and_no_other(lab):
    excluded, served = lab.add_nodes(2)
    served.object.patch({"metadata": {"labels": ELSEWHERE["nodeSelector"]}})
    for node in lab.nodes:
        break_cni(node)
        lab.start_agent(node)
        wait_until_gated(node)
    lab.agents[0].stop()

    with existing(lab, DAEMON_SETS, agents_daemon_set(**ELSEWHERE)):
        (finding,) = [one for one in report(lab, "preflight")["findings"] if "cleanup" in one["remedy"]]
        assert f"the taint {CNI_TAINT} and a slot" in finding["message"]
        assert f"Remedy: {finding['remedy']}" in netready(lab, "nodes").stdout

        netready(lab, *finding["remedy"].split()[1:])

    left = excluded.object.get()
    del left["metadata"]["managedFields"]
    assert "netready/" not in json.dumps(left)
    assert (served.object.taints(), lab.slot_holders()) == ({CNI_TAINT}, [served.name])
