"""Whose fault a bad path is: with two nodes, with three, and with racks among sixteen."""

import json

import pytest

from integration.canary_fleet import CONFIG, DATAPATH, SUSPECT, fleet_in
from integration.operating import netready
from integration.vendoring import daemon, wait_for_probe
from lab import packet_faults
from lab.canary import dropping
from lab.networks import FLANNEL_VXLAN
from lab.packet_faults import together
from lab.waiting import holds, wait_for
from netready.model import ZONE_LABEL

# Without its probes of routes, the CNI is like one that no profile knows.
BY_PACKETS_ALONE = CONFIG | {"probes": {"disable": ["kindnet"]}}


@pytest.fixture
def fleet(lab):
    with fleet_in(lab) as made:
        yield made


def events(nodes, reason):
    return [event["message"] for node in nodes for event in node.object.events() if event["reason"] == reason]


def cluster_faults(lab):
    return [
        fault["message"] for fault in json.loads(netready(lab, "nodes", "-o", "json").stdout)["clusterFaults"]
    ]


def test_of_two_nodes_only_the_one_whose_pods_do_not_get_off_it_is_gated(lab, fleet):
    fleet.start(nodes := lab.add_nodes(2, FLANNEL_VXLAN))
    with fleet.gating_only(nodes[0], steering=()), packet_faults.forwards_nothing(nodes[0]):
        fleet.wait_until_gated(nodes[0], "NoPath", "this node does not forward its pods' packets")
        wait_for_probe(fleet.agents[1], "canary/peers", "warn", "NoPath")
        (path,) = fleet.agents[0].status()["canary"]
        assert (path["result"], path["roundTripMs"]) == ("lost", None)

    with fleet.gating_only(), dropping(nodes[0], "input", "udp dport 8472"):
        fleet.wait_for_all("canary/peers", "warn", "NoPath")
        fleet.stays_ungated(seconds=2)


def test_what_looks_like_a_fault_of_one_of_two_nodes(lab, fleet):
    one, other = nodes = lab.add_nodes(2)
    fleet.start(nodes, BY_PACKETS_ALONE)

    def is_nobodys_fault():
        fleet.wait_for_all("canary/peers", "warn", "NoPath")
        assert not any(
            "charges" in node.object.get()["metadata"]["annotations"].get("netready/blame", "")
            for node in nodes
        )

    # The other node has lost its route to this one's pods, and so drops their packets too.
    with fleet.gating_only():
        other.sysctl("net.ipv4.conf.all.rp_filter", 1)
        other.ip(f"route delete {one.pod_cidrs[4]}")
        is_nobodys_fault()
        lab.restore(other)
    # The other node cannot answer this one's pods. To them, that is like a drop on their own node.
    with fleet.gating_only(), dropping(other, "postrouting", f"ip daddr {one.pod_cidrs[4]}"):
        is_nobodys_fault()
    # A default-deny NetworkPolicy does this.
    with fleet.gating_only(), together(map(packet_faults.lets_nobody_out, nodes)):
        is_nobodys_fault()


def test_a_second_broken_node_does_not_free_the_first_and_a_fault_of_all_gates_no_more(lab, fleet):
    first, second, third = nodes = lab.add_nodes(3)
    fleet.start(nodes)
    with fleet.gating_only(first, second), packet_faults.forwards_nothing(first):
        fleet.wait_until_gated(first, "NoPath")
        with first.object.watch() as history, packet_faults.forwards_nothing(second):
            fleet.wait_until_gated(second, "NoPath")
            with packet_faults.forwards_nothing(third):
                wait_for(lambda: events(nodes, "ClusterNetworkFault"), "the Event")
                assert "on 3 of 3 nodes" in cluster_faults(lab)[0]
                third.object.wait_for_taints()
                assert second.object.taints() == {DATAPATH}
        assert all(DATAPATH in str(event["object"]["spec"]) for event in history)
    assert (len(events(nodes, "ClusterNetworkFault")), cluster_faults(lab)) == (1, [])


def test_new_pods_that_are_cut_off_gate_a_node_unless_they_are_cut_off_everywhere(lab, fleet):
    fleet.start(nodes := lab.add_nodes(4))

    def cut_off(node):
        return packet_faults.cuts_off_all_pods_but(node, fleet.canaries[nodes.index(node)].pod.addresses[4])

    def ask_for_a_trial(node):
        node.object.patch({"metadata": {"annotations": {"netready/trial-request": "now"}}})

    with fleet.gating_only(nodes[0], steering=()), cut_off(nodes[0]):
        ask_for_a_trial(nodes[0])
        fleet.wait_until_gated(nodes[0], "NewPodCutOff", "connections to other nodes' pods")

    asked = max(nodes[1:], key=lambda node: node.name)
    with fleet.gating_only(steering=[asked]), together(map(cut_off, nodes)):
        ask_for_a_trial(asked)
        wait_for_probe(fleet.agent_of(asked), "trial/new-pod", "warn", saying="it is the same on other nodes")
        asked.object.wait_for_taints()


def test_a_kube_proxy_that_has_gone_or_complains_while_services_work_gates_nothing(lab, fleet):
    fleet.start([node := lab.add_node()], CONFIG | {"timing": CONFIG["timing"] | {"resync": "300ms"}})
    (agent,), address = fleet.agents, ("127.0.0.1", 10256)
    wait_for_probe(agent, "canary/kube-proxy", "skipped")
    with fleet.gating_only():
        with daemon(node, address, body=b'{"lastUpdated": ""}') as server:
            wait_for_probe(agent, "canary/kube-proxy", "pass")
            server.status = 503
            node.object.wait_for_taints(SUSPECT)
            fleet.stays_ungated()
            server.body = b'{"lastUpdated": "", "nodeEligible": false}'
            wait_for_probe(agent, "canary/kube-proxy", "pass")
        wait_for_probe(agent, "canary/kube-proxy", "warn", saying="no longer answers")


def test_racks_among_sixteen_nodes(lab, fleet):
    nodes = sorted(lab.add_nodes(16), key=lambda node: node.name)
    rack, others = nodes[3:8], nodes[:3] + nodes[8:]
    for node in nodes:
        node.object.patch({"metadata": {"labels": {ZONE_LABEL: "b" if node in rack else "a"}}})
    config = BY_PACKETS_ALONE | {"timing": {"failAfter": "10s", "recoverAfter": "200ms"}}
    fleet.start([*rack, *others], config, interval="5s")

    # A rack of five loses its routes both ways.
    with fleet.gating_only(*rack, steering=()):
        for side, far in ((rack, others), (others, rack)):
            for node in side:
                node.ip(*(f"route delete {peer.pod_cidrs[4]}" for peer in far))
        for node in rack:
            fleet.wait_until_gated(node, "NoPath")
        (message,) = events(nodes, "NetworkPartition")
        assert "in zone b" in message
        assert "5 of 16 nodes in zone b" in netready(lab, "nodes").stdout
        for node in nodes:
            lab.restore(node)

    # Seven neighbours stop forwarding.
    with fleet.gating_only(*others[3:10]), together(map(packet_faults.forwards_nothing, others[3:10])):
        for node in others[3:10]:
            fleet.wait_until_gated(node, "NoPath")

    # Ten lose power, and their Nodes go on saying that all is well.
    dead, survivors = fleet.nodes[:10], fleet.nodes[10:]
    for node, agent in zip(dead, fleet.agents, strict=False):
        agent.process.stop()
        node.set_carrier(False)
    for agent in fleet.agents[10:]:
        wait_for_probe(agent, "canary/peers", "warn", "NoPath")
    holds(lambda: not any(node.object.taints() - {SUSPECT} for node in survivors), "no gate", 15)
