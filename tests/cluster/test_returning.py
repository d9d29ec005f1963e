"""Nodes that come back from a power cut, at the default timing."""

import pytest

from fulllab.power import power_cut
from fulllab.release import DEFAULT_TIMING
from lab.nodeobject import NODES, taint_keys
from lab.waiting import wait_for

STARTING = "netready/starting"


def gates_new_nodes(cluster):
    body = {"metadata": {"name": "new", "labels": {"kubernetes.io/os": "linux"}}}
    return STARTING in taint_keys(cluster.api.create(f"{NODES}?dryRun=All", body))


@pytest.mark.mutating_policies
def test_a_node_that_comes_back_broken_gets_no_pod_and_a_healthy_one_is_opened(cluster):
    broken, healthy = cluster.nodes
    cluster.release.deploy(DEFAULT_TIMING | {"implicitTolerations": {"enabled": True}})
    wait_for(lambda: gates_new_nodes(cluster), "the policies")

    with healthy.object.watch() as history:
        with power_cut(broken, healthy):
            broken.remove("/opt/cni/bin/ptp")
            on_broken, on_healthy = (node.object.selector_from_now_on() for node in (broken, healthy))
            waiting = [cluster.create_workload(f"waiting-{n}", nodeSelector=on_broken) for n in range(10)]
            welcome = cluster.create_workload("welcome", nodeSelector=on_healthy)
            for pod in (*waiting, welcome):
                pod.wait_until_refused()

        welcome.wait_until_running()
        assert any(STARTING in taint_keys(event["object"]) for event in history)

    broken.object.wait_for_condition("PodNetworkReady", "False")
    assert broken.object.taints() == {STARTING}
    assert [pod.placement() for pod in waiting] == [None] * 10

    cluster.delete_workloads()
    cluster.restore(broken)
    broken.object.wait_for_taints()
