"""Where the real scheduler puts pods under the chart's policies and RuntimeClasses, with real agents."""

import contextlib
import itertools

import pytest

from fulllab import helm
from integration.faults import STARTUP_TAINT, break_cni, mend_cni, wait_until_gated
from lab.nodeobject import NODES, conditions_by_type, kubelet_manifest, taint_keys
from lab.waiting import wait_for

PODS = "/api/v1/namespaces/default/pods"
BINDINGS = "/apis/admissionregistration.k8s.io/v1beta1/mutatingadmissionpolicybindings"
STORAGE = "netready/network.storage"
CONFIG = {
    "networks": [{"name": "storage", "taint": True, "probes": [{"name": "link", "link": {"name": "stor0"}}]}]
}
POLICIES = {"implicitTolerations": {"enabled": True}}
CLASSES = {"runtimeClasses": {"enabled": True}}
MULTUS = {"k8s.v1.cni.cncf.io/networks": "storage"}
LINUX = {"kubernetes.io/os": "linux"}

_names = (f"pod-{serial}" for serial in itertools.count())


def pod(annotations=None, node=None, **spec):
    spec |= {"containers": [{"name": "app", "image": "app"}], "terminationGracePeriodSeconds": 0}
    if node:
        spec["nodeSelector"] = {"kubernetes.io/hostname": node.name}
    return {"metadata": {"name": next(_names), "annotations": annotations}, "spec": spec}


def submit(lab, *arguments, **spec):
    return lab.api.create(PODS, pod(*arguments, **spec))["metadata"]["name"]


def placed(lab, name):
    return wait_for(lambda: lab.placement(name), f"{name} to be placed")


def refused(lab, name):
    return wait_for(lambda: lab.scheduling_refusal(name), f"{name} to be refused")


def taints_at_creation(lab, labels):
    return taint_keys(lab.api.create(f"{NODES}?dryRun=All", {"metadata": {"name": "new", "labels": labels}}))


def policies_at_work(lab):
    spec = lab.api.create(f"{PODS}?dryRun=All", pod(MULTUS, hostNetwork=True))["spec"]
    return {STARTUP_TAINT in str(spec), STORAGE in str(spec), bool(taints_at_creation(lab, LINUX))}


@contextlib.contextmanager
def chart(lab, values):
    """With no controller manager its DaemonSet and Job make no pods, so the lab runs the agents."""
    try:
        helm.install(lab.control_plane, {"config": CONFIG, "cleanup": {"enabled": False}} | values)
        wait_for(lambda: policies_at_work(lab) == {"implicitTolerations" in values}, "the policies")
        yield
    finally:
        arguments = ("uninstall", "netready", f"--namespace={helm.NAMESPACE}")
        helm.helm(*arguments, kubeconfig=lab.control_plane.kubeconfig)
        wait_for(lambda: policies_at_work(lab) == {False}, "the policies to go")


def start_agents(lab, nodes):
    for node in nodes:
        node.ip("link add stor0 type veth peer name switch0")
        node.ip("link set switch0 up")
        node.ip("link set stor0 up")
    for agent in [lab.start_agent(node, CONFIG) for node in nodes]:
        agent.wait_until_ready()
        wait_for(lambda node=agent.node: STORAGE in node.object.labels(), "the storage label")
        agent.node.object.wait_for_taints()


@pytest.mark.parametrize(
    ("values", "storage", "ordinary", "on_host"),
    [
        pytest.param(
            POLICIES, {"annotations": MULTUS}, {}, {}, id="by policy", marks=pytest.mark.mutating_policies
        ),
        pytest.param(
            CLASSES,
            {"runtimeClassName": "netready-network-storage"},
            {"runtimeClassName": "netready-pod-network"},
            {"runtimeClassName": "netready-host-network"},
            id="by RuntimeClass",
        ),
    ],
)
def test_a_fault_holds_back_only_the_pods_that_it_would_hurt(lab, values, storage, ordinary, on_host):
    with chart(lab, values):
        broken, healthy = lab.add_nodes(2)
        start_agents(lab, lab.nodes)
        broken.ip("link set switch0 down")
        broken.object.wait_for_taints(STORAGE)
        lab.control_plane.start_scheduler()

        assert {placed(lab, submit(lab, **storage)) for _ in range(4)} == {healthy.name}
        assert placed(lab, submit(lab, node=broken, **ordinary)) == broken.name
        waiting = submit(lab, node=broken, **storage)
        assert refused(lab, waiting)

        broken.ip("link set switch0 up")
        assert placed(lab, waiting) == broken.name

        break_cni(broken)
        wait_until_gated(broken)
        lab.wait_for_scheduler(healthy)

        assert "taint" in refused(lab, submit(lab, node=broken, **ordinary))
        assert placed(lab, submit(lab, node=broken, hostNetwork=True, **on_host)) == broken.name


@pytest.mark.mutating_policies
def test_a_new_node_is_never_schedulable_before_its_first_verdict(lab):
    with chart(lab, POLICIES), lab.api.watch(NODES) as history:
        lab.control_plane.start_scheduler()
        node = lab.add_node(register=False)
        early = submit(lab, node=node)
        break_cni(node)
        node.register()
        wait_for(lambda: "taint" in (lab.scheduling_refusal(early) or ""), "a refusal for the taint")
        lab.start_agent(node)
        node.object.wait_for_condition("PodNetworkReady", "False")
        assert lab.placement(early) is None

        mend_cni(node)

        assert placed(lab, early) == node.name
        wait_for(lambda: not taint_keys(history[-1]["object"]), "the watch to catch up")
        for manifest in (event["object"] for event in history):
            ready = conditions_by_type(manifest["status"]).get("netready/PodNetworkReady", {})
            assert STARTUP_TAINT in taint_keys(manifest) or ready.get("status") == "True"


@pytest.mark.mutating_policies
def test_a_windows_node_takes_pods_at_once_and_uninstalling_starts_with_the_node_policy(lab):
    windows = kubelet_manifest("windows", ["192.0.2.1"], ["10.244.200.0/24"], {}, [])
    windows["metadata"]["labels"]["kubernetes.io/os"] = "windows"

    def deleted_at(events, name):
        gone = (event["object"]["metadata"] for event in events if event["type"] == "DELETED")
        return next((int(found["resourceVersion"]) for found in gone if found["name"] == name), None)

    with lab.api.watch(BINDINGS) as bindings, lab.api.watch("/apis/apps/v1/daemonsets") as daemonsets:
        with chart(lab, POLICIES):
            assert taint_keys(lab.api.create(NODES, windows)) == set()
            lab.control_plane.start_scheduler()
            assert placed(lab, submit(lab, os={"name": "windows"})) == "windows"

        new_went = wait_for(lambda: deleted_at(bindings, "netready-new-nodes"), "the binding to go")
        agents_went = wait_for(lambda: deleted_at(daemonsets, "netready"), "the DaemonSet to go")

    # One etcd numbers all of the lab's writes.
    assert new_went < agents_went
    assert lab.api.items(BINDINGS) == []
