"""The canary, the policy for new Nodes, a RuntimeClass and the metrics listener, on real kubelets."""

import urllib.request

import pytest

from fulllab.helm import NAMESPACE
from lab.nodeobject import NODES, taint_keys
from lab.waiting import holds, wait_for

SERVICES = f"/api/v1/namespaces/{NAMESPACE}/services"
# The lab has no cluster DNS, so the canaries get a Service in front of the agents' metrics.
SERVICE = {
    "clusterIP": "10.96.0.10",
    "selector": {"app.kubernetes.io/component": "agent"},
    "ports": [{"port": 80, "targetPort": "metrics"}],
}
VALUES = {
    "canary": {"interval": "1s", "service": f"{SERVICE['clusterIP']}:80", "dnsName": ""},
    "metrics": {"enabled": True},
    "implicitTolerations": {"enabled": True},
    "runtimeClasses": {"enabled": True},
}
DROP = "table inet fault {\nchain forward { type filter hook forward priority 0; policy drop; }\n}\n"


def taints_at_creation(cluster):
    body = {"metadata": {"name": "new", "labels": {"kubernetes.io/os": "linux"}}}
    return taint_keys(cluster.api.create(f"{NODES}?dryRun=All", body))


@pytest.fixture
def equipped(cluster):
    try:
        cluster.api.create(SERVICES, {"metadata": {"name": "metrics"}, "spec": SERVICE})
        cluster.release.deploy(VALUES)
        wait_for(lambda: "netready/starting" in taints_at_creation(cluster), "the policy for new Nodes")
        yield cluster
    finally:
        cluster.api.delete(f"{SERVICES}/metrics")
        cluster.release.deploy()


@pytest.mark.mutating_policies
def test_a_third_node_joins_gated_and_then_takes_the_blame_for_its_forward_drop_alone(equipped):
    cluster = equipped
    others = list(cluster.nodes)

    def all_answer(status):
        results = {target["name"]: target["result"] for target in status.get("canary") or ()}
        return results == dict.fromkeys(
            {"Service", *(n.name for n in cluster.nodes)} - {status["node"]}, "ok"
        )

    def others_untainted():
        names = {node.name for node in others}
        return not any(taint_keys(e["object"]) for e in history if e["object"]["metadata"]["name"] in names)

    with cluster.api.watch(NODES) as history:
        node = cluster.add_node()
        cluster.release.wait_for_rollout()
        for each in cluster.nodes:
            cluster.release.agent(each).wait_for_status(all_answer, "an answer from every target")
        node.object.wait_for_taints()
        born = next(event["object"] for event in history if event["object"]["metadata"]["name"] == node.name)
        assert "netready/starting" in taint_keys(born)

        node.run("nft -f -", input=DROP)

        node.object.wait_for_taints("netready/datapath")
        node.object.wait_for_condition("ConnectivityReady", "False", "NoPath")
        workload = cluster.create_workload(
            "classed",
            nodeSelector=node.object.selector_from_now_on(),
            runtimeClassName="netready-pod-network",
        )
        workload.wait_until_refused("untolerated taint")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://{node.addresses[4]}:20261/metrics", timeout=30
        ) as response:
            assert 'netready_taint{key="netready/datapath"} 1.0' in response.read().decode()

        node.run("nft delete table inet fault")

        node.object.wait_for_taints()
        node.object.wait_for_condition("ConnectivityReady", "True")
        workload.wait_until_running()
        holds(others_untainted, "no taint on the other two, now or earlier")
