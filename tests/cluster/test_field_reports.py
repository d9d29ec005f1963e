"""Faults that only packets show, on an overlay, with the chart's defaults and the default timing.

Three of seven nodes break at once, which leaves each of them a majority of healthy peers.
"""

import contextlib

import pytest

from fulllab import field, prepare
from fulllab.cluster import Cluster
from fulllab.proof import hard_taints_seen, proof, side_by_side, wait_on, wait_until_gated, wait_until_settled
from fulllab.release import SIDE_BY_SIDE
from integration.operating import report
from lab import packet_faults
from lab.networks import FLANNEL_VXLAN

# Each node holds its images in memory, so the two large clusters take turns.
pytestmark = pytest.mark.xdist_group("seven-nodes")

ROUNDS = {
    "firewalls": {
        field.docker_sets_forward_to_drop: "NoPath",
        field.ufw_lets_in_tcp_only: "NoPath",
        field.the_masquerade_rule_is_lost: "ServiceUnreachable",
    },
    "other filters": {
        field.flannel_forwards_another_network: "NoPath",
        field.an_ipsec_policy_is_left: "PodUnreachableFromNode",
        field.a_bpf_filter_on_the_tunnel_drops: "NoPath",
    },
    "the tunnel": {
        field.the_uplinks_mtu_is_under_the_tunnels: "LargePacketsLost",
        field.the_tunnel_is_on_another_port: "NoPath",
        field.replies_come_by_a_second_nic_under_strict_rp_filter: "NoPath",
    },
    "Services": {
        field.kube_proxy_cannot_write_rules: "KubeProxyUnhealthy",
        field.the_bridge_skips_netfilter: "NewServiceUnreachable",
        field.dns_queries_are_dropped: "DNSFailing",
    },
    "the node and its pods": {
        field.on_the_node(packet_faults.cannot_probe_its_pods): "PodUnreachableFromNode",
        field.on_the_node(packet_faults.lets_nobody_in): "NoPath",
        field.on_the_node(packet_faults.loses, 20): "PacketLoss",
    },
    "flannel's own state": {
        field.flannel_on_etcd_loses_its_routes: "NoPath",
        field.the_public_ip_is_an_old_address: "NoPath",
        field.on_the_node(packet_faults.loses_tcp): "NoPath",
    },
}


@pytest.fixture(scope="module")
def overlay_cluster():
    if reason := prepare.obstacle():
        pytest.skip(reason)
    with contextlib.closing(Cluster("overlay", SIDE_BY_SIDE)) as cluster:
        cluster.serve_dns()
        cluster.add_nodes(7, FLANNEL_VXLAN)
        cluster.release.deploy()
        yield cluster


@pytest.fixture
def cluster(overlay_cluster):
    for node in overlay_cluster.nodes:
        wait_on(node, lambda node=node: proof(node).get("canary") == "reporting", "the canary")
        wait_until_settled(node)
    # The next round takes other nodes, since one that has just flapped is slow to reopen.
    overlay_cluster.nodes[:] = overlay_cluster.nodes[3:] + overlay_cluster.nodes[:3]
    return overlay_cluster


def gated_by(fault, reason):
    def story(cluster, node):
        with fault(cluster, node):
            wait_until_gated(node, "netready/datapath", "ConnectivityReady", reason)

    return story


@pytest.mark.parametrize("faults", ROUNDS.values(), ids=ROUNDS)
def test_each_broken_node_is_gated_and_freed_and_no_other_is_gated(cluster, faults):
    stories = [[gated_by(fault, reason)] for fault, reason in faults.items()]

    with contextlib.ExitStack() as stack:
        histories = [stack.enter_context(node.object.watch()) for node in cluster.nodes[len(faults) :]]
        side_by_side(cluster, dict(zip(cluster.nodes, stories, strict=False)))

    assert [hard_taints_seen(history) for history in histories] == [set()] * len(histories)


def test_firewalls_that_spare_pod_traffic_pass_a_trial_and_gate_nothing(cluster):
    def spared_by(firewall):
        def story(cluster, node):
            with node.object.watch() as history, firewall(cluster, node):
                # The second is made 20 s after the first, by when a false alarm would have ripened.
                for _ in range(2):
                    assert report(cluster, "trial", node.name)["result"] == "passed"
            assert hard_taints_seen(history) == set()

        return [story]

    firewalls = (field.flannel_accepts_after_dockers_drop, field.a_firewall_lets_in_only_the_tunnel_and_tcp)
    side_by_side(cluster, dict(zip(cluster.nodes, map(spared_by, firewalls), strict=False)))
