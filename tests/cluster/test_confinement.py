"""The agent's container and token, as the kubelet really makes them."""

import pytest

from fulllab import helm
from lab.api import Api, ApiError
from lab.nodeobject import conditions_by_type
from lab.waiting import wait_for


def test_the_agent_has_no_capabilities_and_runs_under_seccomp(cluster):
    text = cluster.release.agent(cluster.nodes[0]).execute("cat", "/proc/1/status").stdout
    status = dict(line.split(":\t", 1) for line in text.splitlines() if ":\t" in line)

    assert int(status["CapEff"], 16) == int(status["CapBnd"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_the_root_and_every_host_directory_are_mounted_read_only(cluster):
    lines = cluster.release.agent(cluster.nodes[0]).execute("cat", "/proc/1/mounts").stdout.splitlines()
    modes = {target: options.split(",")[0] for _, target, _, options, *_ in map(str.split, lines)}

    assert {mode for target, mode in modes.items() if target == "/" or target.startswith("/host")} == {"ro"}
    assert "/host/etc/cni/net.d" in modes


def test_the_image_has_bytecode_for_the_agent_and_no_installer(cluster):
    listing = cluster.release.agent(cluster.nodes[0]).execute("find", "/opt").stdout

    assert "/netready/daemon/__pycache__/agent." in listing
    assert "/pip/" not in listing


def test_the_confined_agent_can_still_judge_everything(cluster):
    node = cluster.nodes[0]
    cluster.create_workload("lease-holder", node).wait_until_running()

    status = cluster.release.agent(node).wait_for_status(
        lambda status: "netready/ConnectivityReady" in conditions_by_type(status), "the canary's verdict"
    )

    assert status["problems"] == []
    assert [probe for probe in status["probes"] if probe["result"] in ("fail", "unknown")] == []
    assert [condition["status"] for condition in status["conditions"]] == ["True"] * 9


def test_an_agents_token_cannot_touch_the_other_node_or_a_foreign_taint(cluster):
    own, other = cluster.nodes
    plane = cluster.control_plane
    api = Api(plane.addresses[4], plane.port, plane.ca_file, cluster.release.agent(own).token())

    def set_taints(node, *keys):
        taints = [{"key": key, "effect": "NoSchedule"} for key in keys]
        return api.patch(f"{node.object.path}?dryRun=All", {"spec": {"taints": taints}})

    assert set_taints(own, "netready/cni")["spec"]["taints"]
    with pytest.raises(ApiError, match="only the Node that it runs on"):
        set_taints(other, "netready/cni")
    with pytest.raises(ApiError, match="only its own taints"):
        set_taints(own, "example.com/foreign")


def test_the_controller_manager_finds_no_type_error_in_the_policies(cluster):
    shipped = [one for one in helm.render() if one["kind"] == "ValidatingAdmissionPolicy"]

    def checked():
        policies = cluster.api.items("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies")
        results = [policy["status"].get("typeChecking") for policy in policies]
        return None not in results and results

    assert wait_for(checked, "the policies to be checked") == [{}] * len(shipped)
