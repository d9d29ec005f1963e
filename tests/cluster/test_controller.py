"""The controller's duties, with the chart's defaults and the default timing.

One cluster grows from one node to four. Long waits run side by side.
"""

import contextlib
import functools
import re

import pytest

from fulllab import acme, helm, images, prepare, rescuing, stories
from fulllab.cluster import Cluster
from fulllab.power import power_cut
from fulllab.proof import hard_taints_seen, proof, side_by_side, wait_on, wait_until_gated, wait_until_settled
from fulllab.release import DEPLOYMENTS, IMAGE, PATIENCE
from fulllab.stories import CNI, STARTING
from integration.operating import report
from lab import packet_faults
from lab.nodeobject import NODES, conditions_by_type
from lab.waiting import wait_for

# The tests share a cluster that only grows, and those that need few nodes come first.
pytestmark = [pytest.mark.xdist_group("controller"), pytest.mark.random_order(disabled=True)]

APPS = "/apis/apps/v1/namespaces/kube-system"
WAIT = ("--wait", f"--timeout={PATIENCE}s")


@pytest.fixture(scope="module")
def growing_cluster():
    if reason := prepare.obstacle():
        pytest.skip(reason)
    with contextlib.closing(Cluster("plain", IMAGE)) as cluster:
        # No replica has written the API server's addresses yet, so only the chart's seed lets one lead.
        with cluster.add_node().service_ip_dead():
            cluster.release.run_helm("install", helm.CHART, *WAIT, values=IMAGE)
            cluster.release.wait_for_leader()
        yield cluster


@pytest.fixture
def cluster(growing_cluster):
    try:
        yield growing_cluster
    finally:
        for node in growing_cluster.nodes:
            growing_cluster.restore(node)
        growing_cluster.delete_workloads()


def grow(cluster, size, **options):
    """Add nodes, and wait until all are well."""
    cluster.add_nodes(max(0, size - len(cluster.nodes)), **options)
    for node in cluster.nodes:
        wait_on(node, lambda node=node: proof(node).get("canary") == "reporting", "the canary")
        wait_until_settled(node)
    return cluster.nodes


def annotation(node, name):
    return node.object.get()["metadata"]["annotations"].get(f"netready/{name}", "")


def wait_until_all_are_peers(nodes):
    def is_assigned(node):
        others = {other.name for other in nodes if other is not node}
        return set(re.findall(r"plain-\d+", annotation(node, "peers"))) == others

    for node in nodes:
        wait_on(node, lambda node=node: is_assigned(node), f"the others of {nodes} as peers")


def effects(node):
    return {taint["key"]: taint["effect"] for taint in node.object.get()["spec"].get("taints", [])}


def event_reasons(node):
    return {event["reason"] for event in node.object.events()}


def verdicts(manifest):
    conditions = conditions_by_type(manifest["status"]).items()
    return {(one["status"], one["reason"]) for name, one in conditions if name.startswith("netready/")}


def roll_out(cluster, log_format):
    """Replace every agent and every replica, and see that no node is the worse for it."""
    release = cluster.release
    before = release.controllers().keys()

    with cluster.api.watch(NODES) as history:
        release.run_helm("upgrade", helm.CHART, *WAIT, values=IMAGE | {"logFormat": log_format})
        wait_for(lambda: not before & release.controllers().keys(), "the old replicas to go", PATIENCE)
        release.wait_for_leader()

    assert hard_taints_seen(history) == set()
    assert not any(("Unknown", "AgentSilent") in verdicts(event["object"]) for event in history)


def replicas_are_apart(cluster):
    return len(set(cluster.release.controllers().values())) == 2


def test_helm_waits_for_a_rollout_on_one_node_and_on_two(cluster):
    grow(cluster, 1)
    roll_out(cluster, "json")

    grow(cluster, 2)
    roll_out(cluster, "text")

    wait_for(lambda: replicas_are_apart(cluster), "a replica on each node", PATIENCE)


@contextlib.contextmanager
def no_controller(cluster):
    scale = f"{DEPLOYMENTS}/netready-controller/scale"
    cluster.api.patch(scale, {"spec": {"replicas": 0}})
    try:
        wait_for(lambda: not cluster.release.pods("controller"), "the replicas to go", PATIENCE)
        yield
    finally:
        cluster.api.patch(scale, {"spec": {"replicas": 2}})
    cluster.release.wait_for_leader()


def test_with_no_controller_an_agent_starts_gates_its_node_lifts_the_taint_and_runs_a_trial(cluster):
    broken, healthy, *_ = grow(cluster, 2)

    with no_controller(cluster), healthy.object.watch() as history:
        cluster.release.replace_agents(broken)
        broken.remove("/opt/cni/bin/portmap")
        wait_until_gated(broken, CNI, "CNIConfigReady", "BinaryMissing")
        assert cluster.release.slot_holders() == [broken.name]
        assert report(cluster, "trial", healthy.name)["result"] == "passed"

        cluster.restore(broken)
        wait_until_settled(broken)

    assert hard_taints_seen(history) == set()


@contextlib.contextmanager
def network_workload(cluster, kind, name, **spec):
    """Yields a function that names the nodes to which its pods are bound."""
    labels = {"k8s-app": name}
    spec |= {"containers": [{"name": name, "image": images.BUSYBOX}], "terminationGracePeriodSeconds": 0}
    template = {"metadata": {"labels": labels}, "spec": spec}
    body = {"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}}
    pods = f"/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app={name}"
    cluster.api.create(f"{APPS}/{kind}", body)
    try:
        yield lambda: {pod["spec"].get("nodeName") for pod in cluster.api.items(pods)} - {None}
    finally:
        cluster.api.delete(f"{APPS}/{kind}/{name}")


def test_with_every_node_gated_the_networks_own_pods_get_a_node_and_the_nodes_close_again(cluster):
    nodes = grow(cluster, 2)

    def wait_until_closed():
        for node in nodes:
            wait_on(node, lambda node=node: effects(node).get(CNI) == "NoSchedule", "the hard taint")

    def opened_for(name):
        events = [one for node in nodes for one in node.object.events() if one["reason"] == "OpenedForCure"]
        return {one["involvedObject"]["name"] for one in events if name in one["message"]}

    for node in nodes:
        node.remove("/opt/cni/bin/portmap")
    wait_until_closed()

    with network_workload(cluster, "deployments", "calico-kube-controllers") as placed:
        wait_for(placed, "the CNI's controller to get a node", PATIENCE)
        wait_for(lambda: opened_for("calico-kube-controllers") == placed(), "an Event on that node alone")
        wait_until_closed()

    critical = {"hostNetwork": True, "priorityClassName": "system-node-critical"}
    with network_workload(cluster, "daemonsets", "acme-installer", **critical) as placed:
        wait_for(lambda: len(placed()) == len(nodes), "the DaemonSet's pods to be bound", PATIENCE)
        wait_for(lambda: opened_for("acme-installer") == placed(), "an Event on each node")
        wait_until_closed()


def the_leaders_node_comes_back_broken(cluster, node):
    with power_cut(node):
        node.remove("/opt/cni/bin/host-local")
        cluster.release.wait_for_leader(other_than=node.name)
        wait_on(node, lambda: STARTING in node.object.taints(), "the start-up taint")
        for peer in cluster.peers(node):
            wait_on(peer, lambda peer=peer: node.name not in annotation(peer, "peers"), "a dead peer to go")
        selector = node.object.selector_from_now_on()
        waiting = [cluster.create_workload(f"waiting-{n}", nodeSelector=selector) for n in range(10)]
        for pod in waiting:
            pod.wait_until_refused()

    wait_until_gated(node, STARTING, "CNIConfigReady", "BinaryMissing")
    # The scheduler refuses this pod only once it has seen the node Ready.
    late = cluster.create_workload("late", nodeSelector=node.object.selector_from_now_on())
    late.wait_until_refused("untolerated taint")
    assert [pod.placement() for pod in waiting] == [None] * 10

    for pod in waiting[1:]:
        pod.delete()
    cluster.restore(node)
    waiting[0].wait_until_running()


def a_healthy_node_comes_back(cluster, node):
    with power_cut(node):
        wait_on(node, lambda: STARTING in node.object.taints(), "the start-up taint")
        welcome = cluster.create_workload("welcome", node)
    welcome.wait_until_running()


def two_dead_agents_hold_the_budget(cluster, third, abandoned):
    release = cluster.release
    for node in abandoned:
        node.remove("/opt/cni/bin/host-local")
    for node in abandoned:
        node.object.wait_for_taints(CNI)
    third.remove("/opt/cni/bin/host-local")
    wait_on(third, lambda: "TaintHeldBack" in event_reasons(third), "the budget to refuse a third node")
    assert release.slot_holders() == sorted(node.name for node in abandoned)
    assert "NoSchedule" not in effects(third).values()
    # Only the time for which a leader has watched counts.
    watching = {node.name for node in (third, *abandoned)}
    wait_for(lambda: release.wait_for_leader() in watching, "the other replica to take over", PATIENCE)

    def has_expired(node):
        return (
            verdicts(node.object.get()) == {("Unknown", "AgentSilent")}
            and set(effects(node).values()) == {"PreferNoSchedule"}
            and node.name not in release.slot_holders()
        )

    with contextlib.ExitStack() as stack:
        for node in abandoned:
            stack.enter_context(node.without_image(images.agent_image()))
            release.agent(node).kill()
            cluster.restore(node)
        wait_for(lambda: all(map(has_expired, abandoned)), "both verdicts to expire", 120, node.manifest_text)

        for pod in [cluster.create_workload(f"on-{node.name}", node) for node in abandoned]:
            pod.wait_until_running()
        wait_on(third, lambda: effects(third).get(CNI) == "NoSchedule", "a freed slot to be taken")

    cluster.restore(third)
    # The kubelet would wait out its back-off first.
    for node in abandoned:
        release.delete_pod(release.agent(node).get())
    for node in abandoned:
        wait_until_settled(node)


def an_agent_starts_while_services_are_dead(cluster, node):
    release = cluster.release
    with node.service_ip_dead():
        # A new pod has none of the addresses that the old one had learned.
        old = release.agent(node).get()
        release.delete_pod(old)
        wait_on(node, lambda: old["metadata"]["name"] not in agents_on(cluster, node), "the old agent to go")
        stories.services_are_dead(cluster, node)


def agents_on(cluster, node):
    return [pod["metadata"]["name"] for pod in cluster.release.pods("agent", node)]


def add_fails_and_leaves_no_trace(cluster, node):
    def traces():
        return set(node.path("/var/lib/cni/results").glob("cni-loopback-*"))

    earlier = traces()
    acme.spoil(node, "fail")
    victim = cluster.create_workload("refused", node)

    assert acme.ERROR in wait_until_gated(node, CNI, "CNIPluginReady", "PodSandboxFailing")
    assert traces() <= earlier
    assert "SandboxFailed" in event_reasons(node)

    acme.mend(node)
    victim.wait_until_running()


def a_tenants_pods_leave_no_trace(cluster, node):
    stories.a_tenants_pods_keep_failing(cluster, node)
    assert "SandboxFailed" in event_reasons(node)


def four_nodes(cluster):
    """The last two have the Acme CNI."""
    grow(cluster, 2)
    return grow(cluster, 4, network=acme.Acme())


def test_dead_services_and_traceless_failures_gate_a_node_and_a_tenants_pods_do_not(cluster):
    first, _, third, fourth = four_nodes(cluster)
    for node in (third, fourth):
        node.use_internal_loopback()

    side_by_side(
        cluster,
        {
            first: [an_agent_starts_while_services_are_dead],
            third: [add_fails_and_leaves_no_trace],
            fourth: [a_tenants_pods_leave_no_trace],
        },
    )


def test_the_controller_stands_in_for_dead_nodes_and_agents_and_outlives_its_own_node(cluster):
    nodes = four_nodes(cluster)
    # When this test runs alone, both replicas are still on the first node.
    if not replicas_are_apart(cluster):
        cluster.release.delete_pod(cluster.release.pods("controller")[0])
        wait_for(lambda: replicas_are_apart(cluster), "a replica on each node", PATIENCE)
    wait_until_all_are_peers(nodes)
    leader = cluster.release.wait_for_leader()
    third, *abandoned, leading = sorted(nodes, key=lambda node: node.name == leader)

    side_by_side(
        cluster,
        {
            leading: [the_leaders_node_comes_back_broken, a_healthy_node_comes_back],
            third: [functools.partial(two_dead_agents_hold_the_budget, abandoned=abandoned)],
        },
    )

    wait_until_all_are_peers(nodes)


def test_a_rescue_ends_a_services_failures_and_starts_stuck_pods_elsewhere(cluster):
    first, second, third, fourth = four_nodes(cluster)
    cluster.release.run_helm("upgrade", helm.CHART, *WAIT, values=IMAGE | rescuing.ON)
    grow(cluster, 4)

    def cluster_faults():
        events = (event for node in cluster.nodes for event in node.object.events())
        return {event["metadata"]["name"] for event in events if event["reason"] == "ClusterNetworkFault"}

    with rescuing.service(cluster, [first, second, third], client=second) as failing_share:
        earlier = cluster_faults()
        with (
            rescuing.nothing_is_evicted(cluster),
            packet_faults.together(map(packet_faults.forwards_nothing, cluster.nodes)),
        ):
            wait_for(lambda: cluster_faults() - earlier, "the Event")
        grow(cluster, 4)
        with packet_faults.forwards_nothing(first):
            assert failing_share() > 0
            wait_on(first, lambda: "PodEvicted" in event_reasons(first), "an eviction")
            wait_for(lambda: failing_share() == 0, "every connection to work", PATIENCE)
    wait_until_settled(first)

    with rescuing.burst_onto_a_failing_cni(cluster, fourth, 12) as running:
        wait_for(lambda: running() == 12, "every pod to run", PATIENCE)
    assert "PodEvicted" in event_reasons(fourth)
