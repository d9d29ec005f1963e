"""Pods bound to a node that comes back broken from a power cut. It needs the full lab, and so root."""

import contextlib
import time

from bench.gauges import show
from fulllab.cluster import Cluster
from fulllab.power import power_cut
from fulllab.release import DEFAULT_TIMING, PATIENCE
from lab.waiting import wait_for

PODS, _STAYS_OFF = 10, 5


def pods_bound(is_gating):
    """How many of PODS waiting pods the scheduler binds to the node, at the default timing."""
    with contextlib.closing(Cluster()) as cluster:
        # With no node Ready, the node controller would behave as in a partition.
        node, _ = cluster.add_nodes(2)
        values = {"implicitTolerations": {"returningNodes": is_gating}}
        cluster.release.deploy(DEFAULT_TIMING | values)
        node.object.wait_for_condition("PodNetworkReady", "True")
        with power_cut(node):
            node.remove("/opt/cni/bin/ptp")
            pods = [cluster.create_workload(f"waiting-{serial}", node) for serial in range(PODS)]
            for pod in pods:
                pod.wait_until_refused()
            # The lab skips the 50 s that Kubernetes needs to notice, in which another replica takes the lead.
            cluster.release.wait_for_leader(other_than=node.name)
            time.sleep(_STAYS_OFF)
        wait_for(
            lambda: node.object.conditions()["netready/PodNetworkReady"]["status"] == "False",
            "the agent's verdict",
            PATIENCE,
        )
        # The scheduler's longest back-off.
        time.sleep(10)
        return sum(pod.placement() == node.name for pod in pods)


def returning():
    show("back broken from a power cut, without returningNodes", pods_bound(False), f"of {PODS} pods")
    show("back broken from a power cut", pods_bound(True), f"of {PODS} pods", at_most=0)
