"""What the commands say of a fault's harm, and that they claim no more than was checked."""

import hashlib
import re
import time

import pytest

from integration.canary_fleet import CONFIG, DATAPATH, fleet_in
from integration.faults import STARTUP_TAINT, break_cni
from integration.operating import existing, netready, report, workload
from lab import packet_faults
from lab.agent import NETREADY
from lab.manual_pages import blocks
from lab.nodeobject import NODES
from lab.process import run
from lab.waiting import wait_for
from netready.util.timetext import timestamp
from netready.version import __version__

PODS, SERVICES = "/api/v1/namespaces/default/pods", "/api/v1/namespaces/default/services"
DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
CNI_DAEMON_SETS = "/apis/apps/v1/namespaces/kube-system/daemonsets"
RELEASE, DRAIN = "netready release node/bad --running", "kubectl drain bad --ignore-daemonsets"


def run_pod(lab, name, node, app="web", phase="Running", **spec):
    spec |= {"containers": [{"name": "app", "image": "app"}], "terminationGracePeriodSeconds": 0}
    lab.api.create(
        PODS, {"metadata": {"name": name, "labels": {"app": app}}, "spec": spec | {"nodeName": node}}
    )
    lab.api.patch(f"{PODS}/{name}/status", {"status": {"phase": phase}})


def service(name):
    spec = {"clusterIP": "None", "selector": {"app": name}, "ports": [{"port": 80}]}
    return {"metadata": {"name": name}, "spec": spec}


def gated_node(lab, name, condition, reason):
    verdict = {"status": "False", "reason": reason, "lastHeartbeatTime": timestamp(time.time())}
    conditions = [verdict | {"type": f"netready/{one}"} for one in ("PodNetworkReady", condition)]
    spec = {"taints": [{"key": DATAPATH, "effect": "NoSchedule"}]}
    lab.api.create(NODES, {"metadata": {"name": name}, "spec": spec, "status": {"conditions": conditions}})


def bare_check(node):
    command = [NETREADY, "check", "--host-root", node.root]
    return node.namespace.call(lambda: run(*command, env={"PATH": "/usr/bin"}, check=False))


@pytest.mark.parametrize(
    ("condition", "reason", "pods", "command"),
    [
        ("ConnectivityReady", "NoPath", ["web-1"], RELEASE),
        ("ConnectivityReady", "DNSFailing", ["web-1"], DRAIN),
        ("HostNetworkReady", "LinkDown", ["host", "web-1"], DRAIN),
        ("ConnectivityReady", "NewPodCutOff", [], None),
        ("CNIConfigReady", "BinaryMissing", [], None),
    ],
)
def test_explain_lists_the_running_pods_and_services_that_a_fault_hurts(
    lab, condition, reason, pods, command
):
    gated_node(lab, "bad", condition, reason)
    lab.api.create(NODES, {"metadata": {"name": "good"}})
    run_pod(lab, "web-1", "bad")
    run_pod(lab, "web-2", "good")
    run_pod(lab, "host", "bad", "logs", hostNetwork=True)
    run_pod(lab, "done", "bad", "batch", "Succeeded")

    with (
        existing(lab, SERVICES, service("web"), service("batch")),
        existing(lab, DEPLOYMENTS, workload("web")),
    ):
        node, deployment = (netready(lab, "explain", name).stdout for name in ("node/bad", "deploy/web"))
        harm = report(lab, "explain", "node/bad")["harm"]

    assert "running on gated nodes: 1 of 2" in deployment and f"it is gated ({reason})" in deployment
    if command:
        assert (harm["pods"], harm["services"]) == ([f"default/{name}" for name in pods], ["default/web"])
        assert "behind the Service default/web" in node and command in node and command in deployment
        assert ("may be hurt" in node) == (command == DRAIN)
    else:
        assert harm is None and "No fault is known there" in deployment


def test_explain_counts_replicas_on_more_nodes_than_it_reads_singly(lab):
    for number in range(22):
        run_pod(lab, f"web-{number}", f"n{number}")
    gated_node(lab, "n7", "ConnectivityReady", "NoPath")
    gated_node(lab, "unused", "ConnectivityReady", "NoPath")
    with existing(lab, DEPLOYMENTS, workload("web")):
        found = report(lab, "explain", "deploy/web")
    assert found["pods"] == {"all": 22, "pending": 0, "running": 22, "onGatedNodes": 1}
    assert [one["node"] for one in found["brokenNodes"]] == ["n7"]


def test_explain_names_the_toleration_that_a_new_nodes_cni_lacks_and_not_its_absent_pod(lab, node):
    node.object.add_taint(STARTUP_TAINT)
    node.path(node.network.config_file).unlink()
    lab.start_agent(node)
    node.object.wait_for_condition("CNIConfigReady", "False")
    assert "read its log" in netready(lab, "explain", node.name).stdout

    others = [
        workload("kube-proxy", tolerations=[{"operator": "Exists"}]),
        workload("sriov", nodeSelector={"sriov": "true"}),
        workload("logs"),
    ]
    with existing(lab, CNI_DAEMON_SETS, workload("kindnet"), *others):
        text = netready(lab, "explain", node.name).stdout

    assert text.count("has no pod on this node") == 1 and "read its log" not in text
    assert f"kindnet: has no pod on this node, because it does not tolerate {STARTUP_TAINT}" in text


def test_nodes_shows_each_agents_version_and_config(lab):
    agents = [lab.start_agent(node).wait_until_ready() for node in lab.add_nodes(2)]
    changed = agents[1]
    changed.configure(
        {"pools": [{"name": "one", "nodeSelector": changed.node.object.selector_from_now_on()}]}
    )
    digests = [hashlib.sha256(agent.config_file.read_bytes()).hexdigest()[:8] for agent in agents]
    wait_for(
        lambda: '"one"' in changed.node.object.get()["metadata"]["annotations"]["netready/config"], "the pool"
    )

    text = netready(lab, "nodes", "-o", "wide").stdout

    assert all(f"1 on {__version__}, config {digest}" in text for digest in digests)
    assert [line.split()[-3:-1] for line in text.splitlines()[-2:]] == [
        [__version__, digests[0]],
        [__version__, f"{digests[1]}+one"],
    ]


def test_with_no_agent_check_says_what_it_left_out(lab, node):
    outcome = bare_check(node)
    assert outcome.returncode == 0 and "would get a working network" not in outcome.stdout
    assert outcome.stdout.count("Left out") == 3 and "whether pods reach other nodes" in outcome.stdout


def test_with_taints_off_a_failing_probe_is_listed_before_its_condition_turns(lab, node):
    lab.start_agent(node, {"taints": {"enabled": False}, "timing": {"failAfter": "1h", "heartbeat": "1s"}})
    node.object.wait_for_condition("PodNetworkReady", "True")
    assert "none of 1 would be tainted; 1 not tested by packets" in netready(lab, "nodes", "--fail").stdout
    break_cni(node)
    wait_for(lambda: "netready/findings" in node.object.get()["metadata"]["annotations"], "the note")
    assert report(lab, "nodes", "--fail", code=1)["taintsOff"]["wouldBeSuspect"] == [node.name]
    assert "Probe:  node/binaries" in netready(lab, "explain", node.name).stdout


def lines_of(text):
    """Leaves out the numbers, since those of nodes and nftables tables depend on earlier tests."""
    return {re.sub(r"\d+", "", line.strip()) for line in text.splitlines()}


def lines_of_the_worked_incident():
    explained, checked = (one.text for one in blocks("conditions.md") if one.heading == "A worked incident")
    return lines_of(explained + checked)


def test_every_command_tells_of_a_node_that_forwards_nothing(lab):
    with fleet_in(lab) as fleet:
        fleet.start(nodes := lab.add_nodes(3), CONFIG | {"taints": {"enabled": False}})
        broken = nodes[0]
        assert "off; none of 3 would be tainted\n" in netready(lab, "nodes", "--fail").stdout
        healthy = bare_check(broken)
        assert healthy.returncode == 0 and "Left out" not in healthy.stdout

        with packet_faults.forwards_nothing(broken):
            broken.object.wait_for_condition("ConnectivityReady", "False", "NoPath")
            text = netready(lab, "nodes", "--fail", code=1).stdout
            assert f"1 of 3 would be tainted: {broken.name}" in text and f"would get {DATAPATH}" in text
            assert broken.object.taints() == set()
            assert f"{broken.name} would be tainted (NoPath)" in netready(lab, "preflight").stdout

            fleet.agents[0].configure(CONFIG)
            fleet.wait_until_gated(broken, "NoPath")
            assert "would be tainted" not in netready(lab, "preflight").stdout
            checked = bare_check(broken)
            assert checked.returncode == 1 and "canary/peers (NoPath)" in checked.stdout
            said = netready(lab, "explain", broken.name).stdout + checked.stdout
            assert lines_of_the_worked_incident() - lines_of(said) == set(), said
            tried = report(lab, "trial", broken.name, code=1)
            assert (tried["result"], tried["reason"]) == ("failed", "NoPath")
