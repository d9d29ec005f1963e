from fulllab import images
from fulllab.release import PODS
from lab.manual_pages import Reader, commands_under
from lab.nodeobject import conditions_by_type, taint_keys
from lab.waiting import holds, wait_for

RENAMED, FOREIGN = "status.example.com/cni", "example.com/dedicated"


def verdict(manifest):
    """All of a Node that a flap would show in, but for what follows its trials and its replaced canary."""
    labels = manifest["metadata"]["labels"].items() - {("netready/trial", "true")}
    conditions = {
        (name, condition["status"], condition["lastTransitionTime"])
        for name, condition in conditions_by_type(manifest["status"]).items()
        if name.startswith("netready/") and name != "netready/ConnectivityReady"
    }
    return taint_keys(manifest), conditions, labels


def test_a_rolling_upgrade_passes_a_broken_node_and_nothing_flaps(cluster):
    broken, healthy = cluster.nodes
    agents = [cluster.release.agent(node) for node in cluster.nodes]
    broken.ip(f"route delete {healthy.pod_cidrs[4]}")
    broken.object.wait_for_taints("netready/datapath")
    broken.object.wait_for_condition("PodNetworkReady", "False")
    before = {node.name: verdict(node.object.get()) for node in cluster.nodes}

    def unchanged():
        return all(
            verdict(event["object"]) == before[event["object"]["metadata"]["name"]] for event in events
        )

    with cluster.api.watch("/api/v1/nodes") as events:
        cluster.release.deploy({"image": {"tag": images.AGENT_TAGS[1]}})
        for agent in agents:
            agent.wait_for_status(lambda status: status["ready"] is not None, "the new agent's verdict")
        holds(unchanged, "the same taints, conditions and labels", seconds=3)

    assert all(
        agent.get()["spec"]["containers"][0]["image"].endswith(images.AGENT_TAGS[1]) for agent in agents
    )
    assert cluster.release.slot_holders() == [broken.name]

    # The new agent owns what the old one left.
    cluster.restore(broken)
    broken.object.wait_for_taints()
    wait_for(lambda: cluster.release.slot_holders() == [], "the slot to be released")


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

        (uninstall,) = commands_under("install.md", "Remove")
        cluster.release.values = None
        Reader("install.md", cluster.control_plane.kubeconfig).paste(uninstall)

        assert (broken.object.taints(), healthy.object.taints()) == (set(), {FOREIGN})
    finally:
        healthy.object.remove_taint(FOREIGN)
    for node in cluster.nodes:
        assert "netready/" not in node.manifest_text()
        assert node.object.conditions()["Ready"]["status"] == "True"
    assert cluster.release.slot_holders() == []
    assert cluster.release.leftovers() == ""
    # The kubelet cannot remove a pod while its plugin is missing.
    cluster.restore(broken)
    wait_for(lambda: not cluster.api.items(PODS), "the pods to go")
