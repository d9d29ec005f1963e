from fulllab.power import UNREACHABLE, power_cut
from fulllab.release import PATIENCE, PODS
from lab.accounts import LEASES
from lab.manual_pages import Reader, commands_under
from lab.nodeobject import NODES
from lab.waiting import wait_for

RENAMED, FOREIGN = "status.example.com/cni", "example.com/dedicated"
AGENT = "netready/agent"


def version(event):
    return int(event["object"]["metadata"]["resourceVersion"])


def is_the_end_of_a_replica(event):
    component = event["object"]["metadata"]["labels"]["app.kubernetes.io/component"]
    return (event["type"], component) == ("DELETED", "controller")


def test_uninstalling_leaves_nothing_of_ours_and_everything_else(cluster):
    broken, healthy = cluster.nodes
    cluster.release.deploy({"config": {"taints": {"keys": {"cni": RENAMED}}}})
    broken.remove("/opt/cni/bin/ptp")
    broken.ip(f"route delete {healthy.pod_cidrs[4]}")
    healthy.object.add_taint(FOREIGN)
    healthy.object.patch({"metadata": {"annotations": {"netready/override-until": "2000-01-01T00:00:00Z"}}})
    try:
        wait_for(lambda: RENAMED in broken.object.taints(), "the renamed taint")
        assert cluster.release.slot_holders() == [broken.name]
        cluster.release.wait_for_leader()

        (uninstall,) = commands_under("install.md", "Remove")
        cluster.release.values = None
        with cluster.api.watch(PODS) as pods, cluster.api.watch(NODES) as nodes:
            Reader("install.md", cluster.control_plane.kubeconfig).paste(uninstall)

        # One etcd holds both kinds, so their versions give the order of the writes.
        stopped = [version(event) for event in pods if is_the_end_of_a_replica(event)]
        cleaned = [
            version(event) for event in nodes if AGENT not in event["object"]["metadata"]["annotations"]
        ]
        assert len(stopped) >= 2
        assert max(stopped) < min(cleaned)
        assert (broken.object.taints(), healthy.object.taints()) == (set(), {FOREIGN})
    finally:
        healthy.object.remove_taint(FOREIGN)
    for node in cluster.nodes:
        assert "netready/" not in node.manifest_text()
        assert node.object.conditions()["Ready"]["status"] == "True"
    assert cluster.api.items(LEASES) == []
    assert cluster.release.leftovers() == ""
    # The kubelet cannot remove a pod while its plugin is missing.
    cluster.restore(broken)
    wait_for(lambda: not cluster.api.items(PODS), "the pods to go")


def test_uninstalling_passes_a_dead_node_and_one_that_has_just_died(cluster):
    broken, just_died = cluster.nodes
    long_dead = cluster.add_node()
    cluster.release.wait_for_rollout()
    long_dead.object.wait_for_condition("PodNetworkReady", "True")
    # The one node that can run the Job is the one that the scheduler likes least.
    broken.remove("/opt/cni/bin/ptp")
    broken.object.wait_for_taints("netready/cni")

    def evicts():
        taints = long_dead.object.get()["spec"]["taints"]
        return (UNREACHABLE, "NoExecute") in {(taint["key"], taint["effect"]) for taint in taints}

    with power_cut(long_dead):
        wait_for(evicts, "the node controller to give the node up", PATIENCE)
        just_died.power_off()
        try:
            with cluster.api.watch(f"{PODS}?labelSelector=app.kubernetes.io/component=cleanup") as events:
                cluster.release.uninstall()

            placed = {event["object"]["spec"].get("nodeName") for event in events}
            assert placed - {None} == {broken.name, just_died.name}
            assert not any("netready/" in node.manifest_text() for node in cluster.nodes)
            assert (cluster.api.items(LEASES), cluster.release.leftovers()) == ([], "")
            wait_for(lambda: not cluster.release.pods("cleanup"), "the Job's pods to go", PATIENCE)
        finally:
            just_died.power_on()
    cluster.restore(broken)
    wait_for(lambda: not cluster.api.items(PODS), "the pods to go", PATIENCE)
