"""Gated nodes are opened for the network's own pods, with the real scheduler and real agents."""

from integration.faults import CNI_TAINT, STARTUP_TAINT, break_cni, wait_until_gated
from lab.waiting import holds, wait_for

PODS = "/api/v1/namespaces/kube-system/pods"
DAEMON_SETS = "/apis/apps/v1/namespaces/kube-system/daemonsets"
SPEC = {"containers": [{"name": "app", "image": "app"}], "terminationGracePeriodSeconds": 0}


def effects(node_object):
    return {taint["key"]: taint["effect"] for taint in node_object["spec"].get("taints", ())}


def was_opened(history):
    return any(effects(event["object"]).get(CNI_TAINT) == "PreferNoSchedule" for event in history)


def wait_for_effect(node, key, effect):
    wait_for(lambda: effects(node.object.get()) == {key: effect}, f"{key} to be {effect}")


def test_one_of_two_gated_nodes_takes_the_cure_and_none_is_opened_for_a_tenant(lab):
    nodes = lab.add_nodes(2)
    for node in nodes:
        lab.start_agent(node).wait_until_ready()
        break_cni(node)
        wait_until_gated(node)
    lab.control_plane.start_scheduler()
    lab.start_controller(nodes[0]).wait_until_leading()
    lab.create_pod("calico-impostor", node=nodes[1], priorityClassName="system-cluster-critical")
    wait_for(lambda: lab.scheduling_refusal("calico-impostor"), "the scheduler to refuse")
    lab.api.create("/api/v1/namespaces/kube-system/serviceaccounts", {"metadata": {"name": "cure"}})
    spec = SPEC | {"serviceAccountName": "cure", "nodeSelector": {"kubernetes.io/hostname": nodes[0].name}}
    try:
        with nodes[0].object.watch() as opened, nodes[1].object.watch() as other:
            lab.api.create(PODS, {"metadata": {"name": "calico-typha"}, "spec": spec})
            wait_for(lambda: lab.api.get(f"{PODS}/calico-typha")["spec"].get("nodeName"), "the cure to land")
            wait_for_effect(nodes[0], CNI_TAINT, "NoSchedule")
    finally:
        lab.api.delete(f"{PODS}/calico-typha")
        lab.api.delete("/api/v1/namespaces/kube-system/serviceaccounts/cure")
    assert (was_opened(opened), was_opened(other)) == (True, False)
    assert lab.placement("calico-impostor") is None
    assert lab.slot_holders() == sorted(node.name for node in nodes)
    wait_for(
        lambda: (
            {"OpenedForCure", "ClosedAfterCure"}
            <= {event["reason"] for event in lab.api.items("/api/v1/namespaces/default/events")}
        ),
        "both Events",
    )


def test_a_starting_node_is_open_until_it_has_the_daemon_sets_pod_and_then_rests(lab):
    node = lab.add_node(taints=[STARTUP_TAINT])
    break_cni(node)
    lab.start_agent(node)
    lab.start_controller(node).wait_until_leading()
    labels = {"app": "flannel"}
    template = {"metadata": {"labels": labels}, "spec": SPEC | {"hostNetwork": True}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    lab.api.create(DAEMON_SETS, {"metadata": {"name": "flannel"}, "spec": spec})
    lab.api.create("/api/v1/namespaces/kube-system/serviceaccounts", {"metadata": {"name": "flannel"}})
    try:
        soft = {STARTUP_TAINT: "PreferNoSchedule"}
        wait_for(lambda: effects(node.object.get()) == soft, "the node to be opened", timeout=60)
        # The lab has no DaemonSet controller, so the test makes the pod.
        bound = SPEC | {"nodeName": node.name, "serviceAccountName": "flannel"}
        lab.api.create(PODS, {"metadata": {"name": "flannel-a", "labels": labels}, "spec": bound})
        wait_for_effect(node, STARTUP_TAINT, "NoSchedule")
        lab.api.delete(f"{PODS}/flannel-a")
        holds(lambda: effects(node.object.get()) != soft, "the node stays closed")
    finally:
        lab.api.delete(f"{DAEMON_SETS}/flannel")
        lab.api.delete("/api/v1/namespaces/kube-system/serviceaccounts/flannel")
