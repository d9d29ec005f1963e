"""What `preflight` finds on particular platforms, from objects shaped as theirs are."""

import contextlib

from fulllab.helm import only, render
from integration.operating import DAEMON_SETS, custom_kind, existing, report, workload
from lab.nodeobject import NODES

GATE = {"key": "netready/starting", "effect": "NoSchedule"}
OPENSHIFT = "machine.openshift.io"
APPS = "/apis/apps/v1/namespaces/kube-system"


def subjects(lab, code):
    return sorted(one["subject"] for one in report(lab, "preflight", code=code)["findings"])


def test_a_start_up_taint_that_openshift_would_put_back(lab):
    with contextlib.ExitStack() as stack:
        for kind in ("MachineSet", "Machine"):
            plural = f"{kind.lower()}s"
            stack.enter_context(custom_kind(lab, OPENSHIFT, plural, kind, "Namespaced", "v1beta1"))
            for name, taints in (("closed", [GATE]), ("gpu", [GATE | {"key": "gpu"}]), ("plain", None)):
                spec = {"taints": taints} if kind == "Machine" else {"template": {"spec": {"taints": taints}}}
                item = {
                    "apiVersion": f"{OPENSHIFT}/v1beta1",
                    "kind": kind,
                    "metadata": {"name": name},
                    "spec": spec,
                }
                stack.enter_context(
                    existing(lab, f"/apis/{OPENSHIFT}/v1beta1/namespaces/default/{plural}", item)
                )

        assert subjects(lab, code=1) == ["Machine closed", "MachineSet default/closed"]


def test_a_fargate_node_that_the_agent_would_be_sent_to(lab):
    labels = {"kubernetes.io/os": "linux", "eks.amazonaws.com/compute-type": "fargate"}
    lab.api.create(NODES, {"metadata": {"name": "fargate", "labels": labels}})

    for preset, found in (("kubeadm", ["Node fargate"]), ("eks", [])):
        with existing(lab, DAEMON_SETS, only(render({"preset": preset}), "DaemonSet")):
            assert subjects(lab, code=0) == found


def test_an_installers_pod_is_not_taken_for_one_of_the_daemon_that_it_is_named_after(lab):
    def pod(name, kind, owner):
        reference = {"apiVersion": "v1", "kind": kind, "name": owner, "uid": "1", "controller": True}
        spec = workload(name, serviceAccountName="installer")["spec"]["template"]["spec"]
        return {"metadata": {"name": name, "ownerReferences": [reference]}, "spec": spec}

    pods = [
        pod("cilium-install-x7k2p", "Job", "cilium-install"),
        pod("cilium-x7k2p", "DaemonSet", "cilium"),
        pod("cilium-operator-5d9c-x7k2p", "ReplicaSet", "cilium-operator-5d9c"),
    ]
    with (
        existing(lab, "/api/v1/namespaces/kube-system/serviceaccounts", {"metadata": {"name": "installer"}}),
        existing(lab, f"{APPS}/daemonsets", workload("cilium", tolerations=[{"operator": "Exists"}])),
        existing(lab, f"{APPS}/deployments", workload("cilium-operator", hostNetwork=True)),
        existing(lab, "/api/v1/namespaces/kube-system/pods", *pods),
    ):
        found = subjects(lab, code=1)

    assert found == ["Deployment kube-system/cilium-operator", "Pod kube-system/cilium-install-x7k2p"]
