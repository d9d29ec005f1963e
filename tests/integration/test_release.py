"""Pods that landed on a node before its taint."""

import subprocess

import pytest

from integration.faults import break_cni, wait_until_gated
from integration.operating import netready, report
from lab.agent import NETREADY

PODS = "/api/v1/namespaces/default/pods"
TRIAL_LABELS = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "trial"}
CREATING = {
    "name": "app",
    "image": "app",
    "imageID": "",
    "ready": False,
    "restartCount": 0,
    "state": {"waiting": {"reason": "ContainerCreating"}},
}


def add_pod(lab, node, name, kind="ReplicaSet", status=None, metadata=None, **spec):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "web", "uid": "1", "controller": True}
    spec |= {
        "nodeName": node.name,
        "containers": [{"name": "app", "image": "app"}],
        "terminationGracePeriodSeconds": 0,
    }
    lab.api.create(
        PODS,
        {
            "metadata": {"name": name, "ownerReferences": [owner] * bool(kind)} | (metadata or {}),
            "spec": spec,
        },
    )
    lab.api.patch(f"{PODS}/{name}/status", {"status": {"containerStatuses": [CREATING]} | (status or {})})


def remaining(lab):
    return {pod["metadata"]["name"] for pod in lab.api.items(PODS)}


@pytest.fixture
def gated(lab, node, agent):
    break_cni(node)
    wait_until_gated(node)
    return node


def asking(lab, node):
    command = [NETREADY, "release", f"node/{node.name}", "--kubeconfig", lab.control_plane.kubeconfig]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, text=True, env={}, **pipes)


def test_only_pods_that_never_started_and_would_be_replaced_elsewhere_are_evicted(lab, gated):
    add_pod(lab, gated, "stuck")
    add_pod(lab, gated, "bare", kind=None)
    add_pod(lab, gated, "daemon", kind="DaemonSet")
    add_pod(lab, gated, "on-the-host", hostNetwork=True)
    add_pod(lab, gated, "has-an-address", status={"podIP": "10.244.2.9"})
    add_pod(lab, gated, "restarting", status={"containerStatuses": [CREATING | {"restartCount": 1}]})
    add_pod(lab, gated, "running", status={"phase": "Running"})
    add_pod(lab, gated, "trial", kind="DaemonSet", metadata={"labels": TRIAL_LABELS})
    everything = remaining(lab)

    explained = report(lab, "explain", gated.name)
    assert {one["pod"]: bool(one["keptBecause"]) for one in explained["stuckPods"]} == {
        "default/stuck": False,
        "default/bare": True,
        "default/daemon": True,
    }
    assert any(one["remedy"].endswith(f"netready release node/{gated.name}") for one in explained["findings"])
    assert "would evict 1 pod" in netready(lab, "release", gated.name, "--dry-run").stdout
    for answer, code in (("n\n", 1), ("\n", 1), ("", 2)):
        with asking(lab, gated) as process:
            process.communicate(answer)
        assert (process.returncode, remaining(lab)) == (code, everything)

    assert "default/stuck  evicted" in netready(lab, "release", gated.name, "--yes").stdout
    assert remaining(lab) == everything - {"stuck"}


def test_a_pod_that_starts_while_the_question_is_open_is_spared(lab, gated):
    add_pod(lab, gated, "late")
    add_pod(lab, gated, "stuck")

    with asking(lab, gated) as process:
        said = ""
        while not said.endswith("[y/N] "):
            said += process.stdout.read(1) or pytest.fail(said + process.stderr.read())
        lab.api.patch(f"{PODS}/late/status", {"status": {"phase": "Running"}})
        output, _ = process.communicate("y\n")

    assert (process.returncode, remaining(lab)) == (0, {"late"})
    assert "default/late  is no longer stuck" in output


def test_on_a_healthy_node_a_new_pod_is_just_starting(lab, node, agent):
    add_pod(lab, node, "new")

    assert "nothing to evict" in netready(lab, "release", node.name, "--yes").stdout
    assert (report(lab, "explain", node.name)["stuckPods"], remaining(lab)) == ([], {"new"})
