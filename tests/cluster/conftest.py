import contextlib

import pytest

from fulllab import prepare
from fulllab.cluster import Cluster
from fulllab.release import PATIENCE
from lab.api import ApiError
from lab.waiting import wait_for


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds the cluster's pods and logs to a failure. Fetching them after every test would take too long."""
    report = yield
    if report.failed:
        for cluster in {value for value in (item.funcargs or {}).values() if isinstance(value, Cluster)}:
            with contextlib.suppress(OSError, ApiError):
                report.sections.append(("the cluster", cluster.describe()))
    return report


# Not for the session: the worker goes on to other tests, and idle kubelets would take CPU from them.
@pytest.fixture(scope="package")
def shared_cluster():
    if reason := prepare.obstacle():
        pytest.skip(reason)
    cluster = Cluster()
    try:
        for node in cluster.add_nodes(2, taints=["netready/starting"]):
            assert node.runtime_version().startswith("2.")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(shared_cluster):
    """Two healthy, untainted nodes under the lab's usual release, whatever the last test left."""
    cluster = shared_cluster
    try:
        if cluster.release.values != {}:
            cluster.release.deploy()
        cluster.release.wait_for_rollout()
        for node in cluster.nodes:
            wait_until_open(node)
        yield cluster
    finally:
        cluster.delete_workloads()
        for node in cluster.nodes[2:]:
            cluster.remove_node(node)
        for node in cluster.nodes:
            cluster.restore(node)


def wait_until_open(node):
    node.object.wait_for_condition("PodNetworkReady", "True")
    node.object.wait_for_taints()
    wait_for(lambda: "netready/pod-network" in node.object.labels(), "the label", PATIENCE)
