"""A cluster with more Nodes than an agent samples."""

from integration.faults import break_cni, mend_cni
from integration.vendoring import probes_of
from lab.nodeobject import NODES, kubelet_manifest


def register(lab, names, **labels):
    for name in names:
        number = len(lab.api.items(NODES))
        manifest = kubelet_manifest(name, [f"172.20.0.{100 + number}"], [f"10.245.{number}.0/24"], {}, ())
        manifest["metadata"]["labels"] |= labels
        lab.api.create(NODES, manifest)


def test_the_sample_is_the_linux_nodes_that_follow_by_name_and_wraps_round(lab, node):
    register(lab, [f"a{number}" for number in range(9)] + ["x1", "x3", "x4"])
    register(lab, ["x2"], **{"kubernetes.io/os": "windows"})
    _, report = lab.agent(node).check()
    assert probes_of(report)["kindnet/peer-routes"]["evidence"]["sampled"] == [
        "x1",
        "x3",
        "x4",
        *(f"a{n}" for n in range(5)),
    ]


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
