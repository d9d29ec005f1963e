"""What the operator's commands say of a controller that is at work, absent, or not installed."""

import time

from integration.operating import existing, netready, report, workload
from lab.controller import LEASE
from netready.util.timetext import timestamp

DEPLOYMENTS = "/apis/apps/v1/namespaces/netready/deployments"


def test_nodes_and_preflight_miss_the_controller_only_while_it_is_installed_and_has_no_leader(lab, node):
    def told(is_absent=False):
        findings = report(lab, "preflight", code=int(is_absent))["findings"]
        subjects = [finding["subject"] for finding in findings]
        assert ("The controller" in subjects) == is_absent
        assert ("The controller has no leader" in netready(lab, "nodes").stdout) == is_absent
        return report(lab, "nodes")["controller"]

    # Another test may have made the account `default`, which preflight would then find unconfined.
    deployment = workload(
        "netready-controller", serviceAccountName="none", tolerations=[{"operator": "Exists"}]
    )
    labels = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "controller"}
    deployment["metadata"]["labels"] = labels
    lab.start_agent(node).wait_until_ready()

    with existing(lab, DEPLOYMENTS, deployment):
        controller = lab.start_controller(node).wait_until_leading()
        assert told() == "running"

        assert controller.stop() == 0
        two_minutes_ago = timestamp(time.time() - 120).replace("Z", ".000000Z")
        lab.api.patch(LEASE, {"spec": {"renewTime": two_minutes_ago}})
        assert told(is_absent=True) == "absent"

    assert told() == "not installed"
