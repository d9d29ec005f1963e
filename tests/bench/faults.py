"""How soon each kind of fault that only packets show makes its node suspect, gates it, and lets it go."""

import contextlib
import math
import os
import random
import time

from bench.gauges import show
from fulllab import field
from fulllab.cluster import Cluster
from fulllab.proof import SUSPECT, hard_taints_seen, side_by_side, wait_on, wait_until_settled
from fulllab.release import IMAGE
from lab import packet_faults
from lab.networks import FLANNEL_VXLAN

NODES, AT_ONCE, REPAIR = 7, 2, 20
SAMPLES = int(os.environ.get("BENCH_SAMPLES", 2))
# Each row has the fault, and the seconds within which its node should be suspect and gated. A fault whose
# node must never be gated has infinity there.
ROWS = {
    "forwarding is dropped": (field.on_the_node(packet_faults.forwards_nothing), 5, 20),
    "TCP is lost, and UDP passes": (field.on_the_node(packet_faults.loses_tcp), 5, 20),
    "nobody gets in": (field.on_the_node(packet_faults.lets_nobody_in), 5, 20),
    "pods reach nothing": (field.on_the_node(packet_faults.pods_reach_nothing), 5, 20),
    "the kubelet cannot probe": (field.on_the_node(packet_faults.cannot_probe_its_pods), 5, 20),
    "large packets are lost": (field.on_the_node(packet_faults.loses_large_packets), None, 20),
    "DNS is dead": (field.dns_queries_are_dropped, 30, None),
    "Services are dead": (field.services_are_dead, 30, None),
    "5% loss": (field.on_the_node(packet_faults.loses, 5), 60, math.inf),
    "20% loss": (field.on_the_node(packet_faults.loses, 20), None, 60),
    "the proxy's rules are stale": (field.kube_proxy_cannot_write_rules, None, 100),
    "the bridge skips netfilter": (field.the_bridge_skips_netfilter, None, None),
}


def faults():
    """With real kubelets and kube-proxy, flannel's VXLAN, and the chart's defaults."""
    samples, wrongly_gated = {name: [] for name in ROWS}, set()
    with contextlib.closing(Cluster("faults", IMAGE)) as cluster:
        cluster.serve_dns()
        nodes = cluster.add_nodes(NODES, FLANNEL_VXLAN)
        cluster.release.deploy()
        names = [name for _ in range(SAMPLES) for name in ROWS]
        for first in range(0, len(names), AT_ONCE):
            nodes = nodes[AT_ONCE:] + nodes[:AT_ONCE]
            # A node's recent faults and trials would lengthen its waits, and a new agent has none.
            cluster.release.replace_agents(*nodes[:AT_ONCE])
            for node in nodes:
                node.object.wait_for_condition("ConnectivityReady", "True")
                wait_until_settled(node)
            stories = [[_timing(*ROWS[name], samples[name])] for name in names[first : first + AT_ONCE]]
            with contextlib.ExitStack() as stack:
                histories = {node: stack.enter_context(node.object.watch()) for node in nodes[AT_ONCE:]}
                side_by_side(cluster, dict(zip(nodes, stories, strict=False)))
            wrongly_gated |= {node.name for node, history in histories.items() if hard_taints_seen(history)}
    for name, (_, *targets) in ROWS.items():
        columns = zip(
            ("suspect", "gated", "repaired"),
            zip(*samples[name], strict=True),
            (*targets, REPAIR),
            strict=True,
        )
        for what, seconds, target in columns:
            if target != math.inf:
                show(f"{name}: {what}, the slowest of {SAMPLES}", max(seconds), "s", at_most=target)
    show("healthy nodes that were gated", len(wrongly_gated), at_most=0)


def _timing(fault, _, gated_within, samples):
    def story(cluster, node):
        def seconds_until(accept, since):
            wait_on(node, lambda: accept(node.object.taints()), "the taints to change")
            return time.monotonic() - since

        # The fault comes at any point between two checks.
        time.sleep(random.uniform(0, 10))
        with fault(cluster, node):
            began = time.monotonic()
            suspect = seconds_until(bool, began)
            gated = (
                math.inf if gated_within == math.inf else seconds_until(lambda keys: keys - {SUSPECT}, began)
            )
            time.sleep(random.uniform(0, 5))
        samples.append((suspect, gated, seconds_until(lambda keys: not keys, time.monotonic())))

    return story
