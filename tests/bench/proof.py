"""How long a trial takes to convict, to acquit and to find a repair. It needs the full lab, and so root."""

import contextlib
import statistics
import time

from bench.gauges import show
from fulllab import acme
from fulllab.cluster import Cluster
from fulllab.proof import SUSPECT, wait_on, wait_until_settled
from fulllab.release import IMAGE

NODES = 3


def proof():
    """With the chart's defaults. Each sample has its own node, as a node's history lengthens its waits."""
    with contextlib.closing(Cluster("acme", IMAGE)) as cluster:
        nodes = cluster.add_nodes(2 * NODES, acme.Acme())
        cluster.release.deploy()
        for node in nodes:
            wait_until_settled(node)
        acquittals = [_acquit(cluster, node) for node in nodes[:NODES]]
        suspicions, convictions, recoveries = zip(
            *(_convict(cluster, node) for node in nodes[NODES:]), strict=True
        )
    for what, seconds, target in (
        ("the first failed ADD to the soft taint", suspicions, None),
        ("to convict: that ADD to the hard taint", convictions, 25),
        ("to acquit: a lone failed ADD to no taint", acquittals, None),
        ("to recover: the repair to no taint", recoveries, None),
    ):
        show(f"{what}, median of {NODES}", statistics.median(seconds), "s", at_most=target)
        show("  the longest", max(seconds), "s")


def _when(node, accept):
    wait_on(node, lambda: accept(node.object.taints()), "the taints to change")
    return time.time()


def _acquit(cluster, node):
    acme.spoil(node, "fail-once")
    cluster.create_workload(f"on-{node.name}", node)
    _when(node, lambda taints: SUSPECT in taints)
    return _when(node, lambda taints: not taints) - acme.failures(node)[0]


def _convict(cluster, node):
    acme.spoil(node, "fail")
    victim = cluster.create_workload(f"on-{node.name}", node)
    suspected = _when(node, lambda taints: SUSPECT in taints)
    gated = _when(node, lambda taints: "netready/cni" in taints)
    victim.delete()
    acme.mend(node)
    mended = time.time()
    reopened = _when(node, lambda taints: not taints)
    first = acme.failures(node)[0]
    return suspected - first, gated - first, reopened - mended
