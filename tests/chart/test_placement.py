"""Which nodes the chart's pods may go to."""

import pytest

from fulllab.helm import CHART, helm, only, render
from netready.report import scheduling

REQUIRED, PREFERRED = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))
FARGATE, VIRTUAL_KUBELET = {"eks.amazonaws.com/compute-type": "fargate"}, {"type": "virtual-kubelet"}
IN_ZONE_A = {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}
BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["special"]}]}


def pod_specs(values):
    specs = [scheduling.pod_spec(one) for one in render(values) if one["kind"] in ("DaemonSet", "Job")]
    assert len(specs) == 4
    return specs


def may_run(specs, labels, name="node"):
    """A set of one answer if the agent, the canary, the trial and the cleanup agree."""
    labels = {"kubernetes.io/os": "linux", "netready/trial": "true", **labels}
    return {
        not scheduling.unmet_labels(spec, {"metadata": {"name": name, "labels": labels}}) for spec in specs
    }


@pytest.mark.parametrize(("preset", "virtual"), [("eks", FARGATE), ("aks", VIRTUAL_KUBELET)])
def test_a_preset_leaves_its_virtual_nodes_out(preset, virtual):
    specs = pod_specs({"preset": preset})

    assert may_run(specs, virtual) == {False}
    assert may_run(specs, {}) == may_run(specs, dict.fromkeys(virtual, "auto")) == {True}


@pytest.mark.parametrize("preset", ["kubeadm", "eks"])
def test_every_pod_keeps_to_each_term_of_the_affinity(preset):
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [IN_ZONE_A, BY_NAME]}}}
    specs = pod_specs({"preset": preset, "affinity": affinity})

    assert may_run(specs, {"zone": "a"}) == may_run(specs, {}, "special") == {True}
    assert may_run(specs, {"zone": "b"}) == {False}
    assert may_run(specs, {"zone": "a"} | FARGATE) == may_run(specs, FARGATE, "special") == {preset != "eks"}


def test_a_term_that_matches_no_node_stays_so():
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{}]}}}

    for spec in pod_specs({"preset": "eks", "affinity": affinity}):
        assert spec["affinity"]["nodeAffinity"][REQUIRED] == {"nodeSelectorTerms": [{}]}


def test_only_the_cleanup_prefers_a_healthy_node_as_well():
    wish = {"weight": 1, "preference": IN_ZONE_A}
    manifests = render({"preset": "eks", "affinity": {"nodeAffinity": {PREFERRED: [wish]}}})

    def preferences(*which):
        return scheduling.pod_spec(only(manifests, *which))["affinity"]["nodeAffinity"][PREFERRED]

    given, healthy = preferences("Job", "netready-cleanup")
    assert [given] == preferences("DaemonSet") == [wish]
    assert healthy["preference"]["matchExpressions"][0]["key"] == "netready/pod-network"


@pytest.mark.parametrize(
    ("preset", "trap"), [("aks", "--node-taints"), ("openshift", "MachineSet"), ("kubeadm", "control-plane")]
)
def test_the_notes_warn_of_the_platforms_trap_for_a_start_up_taint(preset, trap):
    printed = helm("install", "netready", CHART, "--dry-run=client", values={"preset": preset})

    assert trap in printed.partition("\nNOTES:\n")[2]


@pytest.mark.parametrize("enabled", [True, False])
def test_the_notes_give_the_next_step_while_taints_are_off(enabled):
    values = {"config": {"taints": {"enabled": enabled}}}
    notes = helm("install", "netready", CHART, "--dry-run=client", values=values).partition("\nNOTES:\n")[2]

    assert ("Taints are off" in notes, "helm upgrade netready " in notes) == (not enabled, not enabled)
