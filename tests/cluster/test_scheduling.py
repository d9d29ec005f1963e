"""Where real pods go, and whether they then run, as nodes join, break and recover."""

import itertools

from fulllab.release import DEFAULT_TIMING, PATIENCE
from lab.nodeobject import taint_keys
from lab.waiting import wait_for

CUSTOM = "example.com/infra"


def test_a_new_node_with_a_custom_taint_holds_pods_back_until_its_cni_arrives(cluster):
    node = cluster.add_node(taints=["netready/starting", CUSTOM], with_cni=False)
    # With Kubernetes' own gate tolerated, only ours can be holding the pod back.
    tolerations = [{"key": key, "operator": "Exists"} for key in (CUSTOM, "node.kubernetes.io/not-ready")]
    workload = cluster.create_workload("early", node, tolerations=tolerations)

    cluster.release.wait_for_rollout()
    node.object.wait_for_condition("CNIConfigReady", "False")
    workload.wait_until_refused("untolerated taint")
    assert {key for key in node.object.taints() if key.startswith("netready/")} == {"netready/starting"}
    assert workload.placement() is None

    cluster.restore(node)

    workload.wait_until_running()
    node.object.wait_for_taints(CUSTOM)
    peer = cluster.create_workload("peer", cluster.nodes[0]).wait_until_running()
    wait_for(lambda: workload.reaches(peer), "the pod to reach its peer")


def test_at_the_default_timing_a_fault_steers_and_then_gates_and_running_pods_stay(cluster):
    broken, healthy = cluster.nodes
    cluster.release.deploy(DEFAULT_TIMING)
    cluster.release.replace_agents(broken)
    resident = cluster.create_workload("resident", broken).wait_until_running()

    with broken.object.watch() as history:
        broken.remove("/opt/cni/bin/host-local")
        wait_for(lambda: "netready/cni" in taint_keys(history[-1]["object"]), "the hard taint", PATIENCE)
    stages = [keys for keys, _ in itertools.groupby(taint_keys(event["object"]) for event in history)]
    assert stages == [set(), {"netready/suspect"}, {"netready/cni"}]
    # This also shows that the scheduler has heard of the taint.
    pinned = cluster.create_workload("pinned", nodeSelector=broken.object.selector_from_now_on())
    pinned.wait_until_refused("untolerated taint")
    free = [cluster.create_workload(f"free-{serial}") for serial in range(4)]

    assert {workload.wait_until_running().placement() for workload in free} == {healthy.name}
    assert broken.object.conditions()["Ready"]["status"] == "True"
    assert "deletionTimestamp" not in resident.get()["metadata"]

    cluster.restore(broken)

    pinned.wait_until_running()
    wait_for(lambda: pinned.reaches(free[0]), "the pod to reach its peer")


def test_a_lost_route_takes_a_budget_slot_and_records_an_event(cluster):
    node, peer = cluster.nodes
    earlier = {event["metadata"]["name"] for event in node.object.events()}

    def warned():
        fresh = [event for event in node.object.events() if event["metadata"]["name"] not in earlier]
        return any(event["type"] == "Warning" and "netready" in str(event["source"]) for event in fresh)

    node.ip(f"route delete {peer.pod_cidrs[4]}")

    node.object.wait_for_taints("netready/datapath")
    assert cluster.release.slot_holders() == [node.name]
    wait_for(warned, "a Warning Event from the agent")

    cluster.restore(node)

    node.object.wait_for_taints()
    wait_for(lambda: cluster.release.slot_holders() == [], "the slot to be released")
