"""A cluster with more Nodes than an agent samples."""

import pytest

from integration.faults import break_cni, mend_cni
from integration.vendoring import probes_of
from lab.networks import FLANNEL_VXLAN
from lab.nodeobject import NODES, kubelet_manifest, taint_keys
from lab.waiting import holds
from netready.policy.sampling import Candidate, assign_peers


def register(lab, names, ready="True", **labels):
    for number, name in enumerate(names, len(lab.api.items(NODES))):
        address = f"{str(lab.switch.gateways[4]).rpartition('.')[0]}.{100 + number}"
        manifest = kubelet_manifest(name, [address], [f"10.245.{number}.0/24"], {}, ())
        manifest["metadata"]["labels"] |= labels
        manifest["status"]["conditions"][0]["status"] = ready
        lab.api.create(NODES, manifest)


def test_without_a_controller_the_sample_is_the_one_that_it_would_choose(lab, node):
    names = [f"a{number}" for number in range(30)]
    register(lab, names)
    register(lab, ["x2"], **{"kubernetes.io/os": "windows"})
    chosen = assign_peers(tuple(map(Candidate, [node.name, *names])))[node.name]
    _, report = lab.agent(node).check()
    # None of them is routed, so the spares are judged too.
    sampled = probes_of(report)["kindnet/peer-routes"]["evidence"]["sampled"]
    assert sampled == [*chosen.peers, *chosen.spares]


def test_a_share_is_of_all_nodes_and_a_staggered_change_still_arrives(lab, node):
    register(lab, [f"a{number}" for number in range(39)])
    config = {
        "probes": {"disable": ["kindnet/peer-routes"]},
        "taints": {"budget": "50%"},
        "timing": {"failAfter": "200ms"},
    }
    agent = lab.start_agent(node, config).wait_until_ready()
    slots = set()
    # Twenty slots, drawn at random: one beyond the least budget of two is all but certain.
    while slots <= {"netready-slot-0", "netready-slot-1"} and len(agent.writes()) < 200:
        break_cni(node)
        node.object.wait_for_taints("netready/cni")
        slots.add(
            agent.wait_for_status(lambda status: status["publishing"]["budgetSlot"], "a slot")["publishing"][
                "budgetSlot"
            ]
        )
        mend_cni(node)
        node.object.wait_for_taints()
    assert 2 <= max(int(slot.rpartition("-")[2]) for slot in slots) < 20


@pytest.mark.parametrize(("joining", "ready"), [(9, "False"), (30, "False"), (9, "True")])
def test_peers_that_cannot_be_judged_neither_lift_a_taint_nor_keep_it_after_the_repair(lab, joining, ready):
    node, peer = lab.add_nodes(2, FLANNEL_VXLAN)
    agent = lab.start_agent(node).wait_until_ready()
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    node.object.wait_for_taints("netready/datapath")
    with node.object.watch() as history:
        # None has flannel's annotations.
        register(lab, [f"{node.name}-{number:02}" for number in range(joining)], ready)
        agent.stop()
        agent.start().wait_for_publishing("ok")
        holds(lambda: node.object.taints() == {"netready/datapath"}, "the taint stays", seconds=2)
    assert all("netready/datapath" in taint_keys(event["object"]) for event in history)
    node.network.connect(node, [peer])
    node.object.wait_for_taints()


def test_a_healthy_node_among_nodes_that_are_not_ready_is_opened(lab):
    node = lab.add_node(taints=["netready/starting"])
    register(lab, [f"z{number:02}" for number in range(30)], ready="False")
    lab.start_agent(node).wait_until_ready()
    node.object.wait_for_taints()
