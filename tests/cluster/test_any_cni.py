"""Proof by real pods: the chart's defaults, the default timing, and a CNI that no profile knows.

At that timing a story takes a minute or two. So those that need only one node run side by side.
"""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from fulllab import acme, helm, prepare, stories
from fulllab.cluster import Cluster
from fulllab.proof import (
    hard_taints_seen,
    proof,
    trial,
    wait_for_trial,
    wait_on,
    wait_until_gated,
    wait_until_settled,
)
from fulllab.release import IMAGE, PATIENCE, PODS
from integration.operating import netready, report
from lab.accounts import LEASES
from lab.waiting import wait_for

pytestmark = pytest.mark.timeout(900)

# Several nodes are broken at once.
NO_BUDGET = {"config": {"taints": {"budget": "100%"}}}
QUOTAS = f"/api/v1/namespaces/{helm.NAMESPACE}/resourcequotas"


@pytest.fixture(scope="module")
def acme_cluster():
    if reason := prepare.obstacle():
        pytest.skip(reason)
    with contextlib.closing(Cluster("acme", IMAGE)) as cluster:
        cluster.add_nodes(2, acme.Acme())
        yield cluster


@pytest.fixture
def bare(acme_cluster):
    """The cluster, with whatever release the last test left."""
    try:
        yield acme_cluster
    finally:
        print(acme_cluster.describe())
        for node in acme_cluster.nodes:
            acme.mend(node)
        acme_cluster.delete_workloads()


@pytest.fixture
def cluster(bare):
    if bare.release.values is None:
        bare.release.deploy(NO_BUDGET)
    for node in bare.nodes:
        wait_on(node, lambda node=node: proof(node).get("canary") == "reporting", "the canary")
        wait_until_settled(node)
    return bare


def side_by_side(cluster, plots):
    """Takes the stories for each node, and tells those of one node in turn."""

    def tell(node):
        for story in plots[node]:
            story(cluster, node)
            wait_until_settled(node)

    with ThreadPoolExecutor(len(plots)) as pool:
        told = [pool.submit(tell, node) for node in plots]
    if errors := [one.exception() for one in told if one.exception()]:
        raise ExceptionGroup("stories failed", errors)


def grow(cluster, size):
    for node in cluster.add_nodes(max(0, size - len(cluster.nodes)), acme.Acme()):
        wait_until_settled(node)
    return cluster.nodes[:size]


def test_the_first_releases_chart_runs_the_new_image_and_upgrades_with_its_values_reused(bare):
    node = bare.nodes[0]
    bare.release.install_first_release({"config": {"timing": {"failAfter": "1s"}}, "minReadySeconds": 0})
    node.remove("/opt/cni/bin/acme")
    wait_until_gated(node, "netready/cni", "CNIConfigReady", "BinaryMissing")
    assert "trials are off" in netready(bare, "trial", node.name, code=2).stderr
    bare.restore(node)

    bare.release.upgrade_reusing_values()

    wait_on(node, lambda: proof(node).get("trials"), "trials to be on")
    found = report(bare, "trial", f"node/{node.name}")
    assert (found["result"], found["canary"]) == ("passed", "off")
    assert [one["reason"] for one in report(bare, "nodes")["proofUnavailable"]] == ["CanaryOff"]


def test_of_two_nodes_only_the_one_that_drops_in_its_forward_hook_is_gated(cluster):
    broken, healthy = cluster.nodes

    with healthy.object.watch() as history:
        stories.forwarded_packets_are_dropped(cluster, broken)
        wait_until_settled(healthy)

    assert hard_taints_seen(history) == set()


def test_nodes_whose_new_pods_fail_are_gated_and_their_healthy_twins_are_not(cluster):
    newcomer = cluster.add_node(network=acme.Acme("fail"), taints=["netready/starting"])
    others = [node for node in grow(cluster, 6) if node is not newcomer]
    plots = [
        [stories.add_hangs],
        [stories.add_fails_while_the_agent_is_killed],
        [stories.new_pods_are_cut_off],
        [stories.a_short_outage, stories.one_add_fails],
        [stories.a_tenants_pods_keep_failing, stories.the_runtime_has_not_read_its_new_config],
    ]

    side_by_side(
        cluster,
        {newcomer: [stories.no_pod_has_ever_started, stories.the_pool_is_full]}
        | dict(zip(others, plots, strict=True)),
    )


def test_among_many_nodes_each_fault_that_only_packets_show_gates_its_own(cluster):
    *broken, healthy, _, _ = grow(cluster, 6)
    plots = [stories.forwarded_packets_are_dropped, stories.large_packets_are_lost, stories.services_are_dead]

    with healthy.object.watch() as history:
        side_by_side(cluster, {node: [plot] for node, plot in zip(broken, plots, strict=True)})

    assert hard_taints_seen(history) == set()


def test_a_trial_proves_nothing_under_a_quota_outlasts_the_api_server_and_goes_with_an_uninstall(cluster):
    node, plane = cluster.nodes[0], cluster.control_plane
    cluster.api.create(QUOTAS, {"metadata": {"name": "full"}, "spec": {"hard": {"pods": "0"}}})
    try:
        wait_for(lambda: cluster.api.get(f"{QUOTAS}/full")["status"].get("used"), "the quota to count")
        with node.object.watch() as history:
            acme.spoil(node, "fail")
            cluster.create_workload("victim", node)
            found = report(cluster, "trial", node.name, code=3)
        assert found["reason"] == "TrialUnavailable"
        assert acme.failures(node) and hard_taints_seen(history) == set()
        assert found["message"] in netready(cluster, "preflight").stdout
    finally:
        cluster.api.delete(f"{QUOTAS}/full")

    earlier = trial(node)
    node.object.patch({"metadata": {"annotations": {"netready/trial-request": "again"}}})
    wait_for_trial(node, "running", after=earlier)
    plane.stop()
    try:
        agent = cluster.release.agent(node)
        agent.wait_for_status(lambda status: status["publishing"]["state"] != "ok", "the outage to show")
    finally:
        plane.start()
    wait_until_gated(node, "netready/cni", "CNIPluginReady", "PodSandboxFailing")
    assert [other.name for other in cluster.peers(node) if other.object.taints()] == []

    cluster.release.uninstall()

    for each in cluster.nodes:
        assert "netready/" not in each.manifest_text()
    assert cluster.api.items(LEASES) == []
    assert cluster.release.leftovers() == ""
    wait_for(lambda: not cluster.api.items(PODS), "the pods to go", PATIENCE)
