"""Proof by real pods: the chart's defaults, the default timing, and a CNI that no profile knows.

At that timing a story takes a minute or two. So those that need only one node run side by side.
"""

import contextlib

import pytest

from fulllab import acme, helm, prepare, stories
from fulllab.cluster import Cluster
from fulllab.proof import (
    SUSPECT,
    hard_taints_seen,
    proof,
    side_by_side,
    wait_on,
    wait_until_gated,
    wait_until_settled,
)
from fulllab.release import PATIENCE, PODS, SIDE_BY_SIDE
from fulllab.tokens import turn
from lab.accounts import LEASES
from lab.waiting import wait_for

# The tests share a cluster that only grows, and those that need few nodes come first.
pytestmark = [pytest.mark.xdist_group("seven-nodes"), pytest.mark.random_order(disabled=True)]

QUOTAS = f"/api/v1/namespaces/{helm.NAMESPACE}/resourcequotas"


@pytest.fixture(scope="module")
def acme_cluster():
    if reason := prepare.obstacle():
        pytest.skip(reason)
    with contextlib.closing(Cluster("acme", SIDE_BY_SIDE)) as cluster:
        cluster.add_nodes(2, acme.Acme())
        yield cluster


@pytest.fixture
def bare(acme_cluster):
    """The cluster, with whatever release the last test left."""
    try:
        yield acme_cluster
    finally:
        for node in acme_cluster.nodes:
            acme.mend(node)
        acme_cluster.delete_workloads()


@pytest.fixture
def cluster(bare):
    if bare.release.values is None:
        bare.release.deploy()
    for node in bare.nodes:
        wait_on(node, lambda node=node: proof(node).get("canary") == "reporting", "the canary")
        wait_until_settled(node)
    return bare


@contextlib.contextmanager
def no_more_pods(cluster):
    cluster.api.create(QUOTAS, {"metadata": {"name": "full"}, "spec": {"hard": {"pods": "0"}}})
    try:
        wait_for(lambda: cluster.api.get(f"{QUOTAS}/full")["status"].get("used"), "the quota to count")
        yield
    finally:
        cluster.api.delete(f"{QUOTAS}/full")


def grow(cluster, size):
    for node in cluster.add_nodes(max(0, size - len(cluster.nodes)), acme.Acme()):
        wait_until_settled(node)
    return cluster.nodes[:size]


def test_of_two_nodes_only_the_one_that_drops_in_its_forward_hook_is_gated(cluster):
    broken, healthy = cluster.nodes

    with healthy.object.watch() as history:
        side_by_side(cluster, {broken: [stories.forwarded_packets_are_dropped]})
        wait_until_settled(healthy)

    assert hard_taints_seen(history) == set()


def test_nodes_whose_new_pods_fail_are_gated_and_their_healthy_twins_are_not(cluster):
    newcomer = cluster.add_node(network=acme.Acme("fail"), taints=["netready/starting"])
    others = [node for node in grow(cluster, 7) if node is not newcomer]
    # A node remembers a failed ADD for ten minutes, so no node has two stories of one.
    plots = [
        [stories.add_hangs],
        [stories.add_fails_while_the_agent_is_killed],
        [stories.the_pool_is_full],
        [stories.one_add_fails, stories.new_pods_are_cut_off],
        [stories.a_short_outage, stories.the_runtime_has_not_read_its_new_config],
        [stories.a_tenants_pods_keep_failing],
    ]

    side_by_side(
        cluster, {newcomer: [stories.no_pod_has_ever_started]} | dict(zip(others, plots, strict=True))
    )


def test_under_a_quota_no_suspicion_is_cleared_and_none_is_confirmed(cluster):
    plots = [[stories.no_trial_pod_is_admitted], [stories.a_bad_path_has_no_second_witness]]
    nodes = grow(cluster, 7)

    with no_more_pods(cluster), nodes[-1].object.watch() as history:
        side_by_side(cluster, dict(zip(nodes, plots, strict=False)))

    assert hard_taints_seen(history) == set()


def test_a_trial_outlasts_the_api_server_and_goes_with_an_uninstall(cluster):
    node, plane = cluster.nodes[-1], cluster.control_plane
    acme.spoil(node, "fail")
    node.object.patch({"metadata": {"annotations": {"netready/trial-request": "now"}}})
    wait_on(node, lambda: cluster.release.pods("trial", node), "the trial pod")

    plane.stop()
    try:
        agent = cluster.release.agent(node)
        agent.wait_for_status(lambda status: status["publishing"]["state"] != "ok", "the outage to show")
    finally:
        plane.start()

    wait_until_gated(node, "netready/cni", "CNIPluginReady", "PodSandboxFailing")
    assert [other for other in cluster.peers(node) if other.object.taints() - {SUSPECT}] == []
    # As from an agent that is stopped in mid-trial.
    cluster.api.create(LEASES, turn(node.name, "netready-trial-99", ownerReferences=[]))

    cluster.release.uninstall()

    assert [each for each in cluster.nodes if "netready/" in each.manifest_text()] == []
    assert (cluster.api.items(LEASES), cluster.release.leftovers()) == ([], "")
    wait_for(lambda: not cluster.api.items(PODS), "the pods to go", PATIENCE)
