from fulllab.release import PODS
from lab.manual_pages import Reader, commands_under
from lab.waiting import wait_for

RENAMED, FOREIGN = "status.example.com/cni", "example.com/dedicated"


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
