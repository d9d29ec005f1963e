"""Going back to a dry run, through the chart's own RBAC and admission policies."""

import re

from fulllab.release import PATIENCE
from lab.waiting import wait_for

RENAMED, FOREIGN = "status.example.com/cni", "example.com/dedicated"
OVERRIDE = "netready/override-until"


def our_names_on(node):
    return set(re.findall(r"netready/[\w.-]+|Netready\w+", node.manifest_text()))


def test_a_return_to_a_dry_run_removes_all_that_the_agents_left(cluster):
    broken, healthy = cluster.nodes
    release = cluster.release
    release.deploy({"config": {"mirrorNetworkUnavailable": True, "taints": {"keys": {"cni": RENAMED}}}})
    release.replace_agents()
    healthy.object.add_taint(FOREIGN)
    healthy.object.patch({"metadata": {"annotations": {OVERRIDE: "2000-01-01T00:00:00Z"}}})
    try:
        broken.remove("/opt/cni/bin/ptp")
        wait_for(
            lambda: {RENAMED, "node.kubernetes.io/network-unavailable"} <= broken.object.taints(),
            "the renamed taint and the mirror's",
            PATIENCE,
        )
        wait_for(lambda: release.pods("trial", broken), "a trial pod", PATIENCE)
        assert release.slot_holders() == [broken.name]

        # As `helm upgrade --set dryRun=true` does, this also forgets the renamed key and the mirror.
        release.deploy({"dryRun": True})

        broken.object.wait_for_taints()
        wait_for(lambda: not our_names_on(broken), "a clean Node", explain=broken.manifest_text)
        wait_for(lambda: our_names_on(healthy) == {OVERRIDE}, "a clean Node", explain=healthy.manifest_text)
        wait_for(lambda: release.slot_holders() + release.turn_holders() == [], "the Leases to go")
        assert healthy.object.taints() == {FOREIGN}
        release.agent(broken).wait_for_status(lambda status: status["ready"] is False, "the same verdict")

        # A pool goes on registering its new nodes with the start-up taint.
        healthy.object.add_taint("netready/starting")
        healthy.object.wait_for_taints(FOREIGN)
    finally:
        healthy.object.remove_taint(FOREIGN)
        healthy.object.patch({"metadata": {"annotations": {OVERRIDE: None}}})
    # The kubelet cannot remove a pod while its plugin is missing.
    cluster.restore(broken)
    wait_for(lambda: not release.pods("trial"), "the trial pod to go", PATIENCE)
