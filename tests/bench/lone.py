"""How soon one broken node among 5,000 is gated, with a real agent and a real controller."""

import time

from bench import kubelets
from bench.gauges import show
from bench.herd import FLEET, SLOTS
from integration.faults import CNI_TAINT, break_cni, mend_cni
from lab.accounts import LEASES
from lab.waiting import wait_for

_ROUNDS = 3
# The registered Nodes have no pod CIDRs to route. A quick recovery only shortens the run.
_CONFIG = {
    "probes": {"disable": ["kindnet/peer-routes"]},
    "timing": {"failAfter": "10s", "recoverAfter": "0s"},
}


def lone(lab):
    node = lab.add_node()
    # The controller would free a slot whose holder no agent has written to.
    written = {"netready/boot-id": "bench"}
    others = kubelets.register(lab, [f"other-{number:04}" for number in range(FLEET - 1)], written)
    _take_slots(lab, others[: SLOTS - 1])
    controller = lab.start_controller(node, _CONFIG).wait_until_leading()
    lab.start_agent(node, _CONFIG).wait_until_ready()
    wait_for(lambda: "netready/peers" in node.object.get()["metadata"]["annotations"], "a first pass", 300)

    def until_gated(change, *arguments):
        started = time.monotonic()
        change(*arguments)
        wait_for(lambda: CNI_TAINT in node.object.taints(), "the hard taint", 700)
        return time.monotonic() - started

    def recover():
        mend_cni(node)
        wait_for(lambda: not node.object.taints() and len(lab.slot_holders()) < SLOTS, "the repair", every=1)

    for _ in range(_ROUNDS):
        show(f"a fault to the hard taint, with one slot of {SLOTS:,} free", until_gated(break_cni, node), "s")
        recover()

    def free_the_last_slot(title):
        _take_slots(lab, others[SLOTS - 1 : SLOTS], first=SLOTS - 1)
        break_cni(node)
        node.object.wait_for_condition("PodNetworkReady", "False", saying="held back")
        show(title, until_gated(lab.api.delete, f"{LEASES}/netready-slot-{SLOTS - 1}"), "s")

    free_the_last_slot("a freed slot to the hard taint")
    recover()
    controller.stop()
    free_the_last_slot("the same with no controller")


def _take_slots(lab, holders, first=0):
    leases = (
        {
            "metadata": {"name": f"netready-slot-{index}", "labels": {"netready/holder": holder["uid"]}},
            "spec": {"holderIdentity": holder["name"]},
        }
        for index, holder in enumerate(holders, first)
    )
    kubelets.Client(lab).create_all(LEASES, leases)
