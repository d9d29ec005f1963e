"""A real kubelet that joins before its CNI, with no start-up taint and at the default timing."""

from fulllab.release import DEFAULT_TIMING
from lab.accounts import LEASES
from lab.nodeobject import NODES, conditions_by_type, taint_keys
from lab.waiting import holds


def test_a_node_that_joins_before_its_cni_is_never_tainted(cluster):
    cluster.release.deploy(DEFAULT_TIMING)
    with cluster.api.watch(NODES) as history, cluster.api.watch(LEASES) as leases:
        node = cluster.add_node(with_cni=False)
        cluster.release.wait_for_rollout()
        node.object.wait_for_condition("CNIConfigReady", "False")
        cluster.release.agent(node).restart()
        assert node.object.conditions()["Ready"]["status"] == "False"

        cluster.restore(node)

        cluster.create_workload("first", node).wait_until_running()
        node.object.wait_for_condition("ConnectivityReady", "True")
        node.object.wait_for_condition("PodNetworkReady", "True")
        # Kubernetes may be slower to lift its own taint than the agent is to judge.
        node.object.wait_for_taints()
        holds(lambda: node.object.taints() == set(), "no taint", seconds=3)

    versions = [event["object"] for event in history if event["object"]["metadata"]["name"] == node.name]
    assert {conditions_by_type(one["status"])["Ready"]["status"] for one in versions} == {"False", "True"}
    assert {key for one in versions for key in taint_keys(one)} == {"node.kubernetes.io/not-ready"}
    assert not [one for one in leases if one["object"]["metadata"]["name"].startswith("netready-slot-")]
    ours = [event for event in node.object.events() if event["source"].get("component") == "netready"]
    assert {event["type"] for event in ours} == {"Normal"}, ours
