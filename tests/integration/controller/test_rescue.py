"""Rescues, by the controller and by hand, with a real API server's evictions and disruption budgets."""

import pytest

from integration.canary_fleet import fleet_in
from integration.faults import break_cni, wait_until_gated
from integration.operating import netready
from integration.test_release import add_pod, remaining
from lab import packet_faults
from lab.nodeobject import ago
from lab.waiting import holds, wait_for

RUNNING = {"phase": "Running", "podIP": "10.244.2.9", "conditions": [{"type": "Ready", "status": "True"}]}
BOTH = ("--rescue-stuck-pods", "--rescue-running-pods", "--rescue-after=1s")
NAMESPACE = "/api/v1/namespaces/default"
BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


def evicted_from(node):
    events = sorted(node.object.events(), key=lambda event: event["metadata"]["name"])
    return [
        one["message"].split()[3].removeprefix("default/")[:-1]
        for one in events
        if one["reason"] == "PodEvicted"
    ]


@pytest.fixture
def tidy(lab):
    yield
    for path in (BUDGETS, f"{NAMESPACE}/services/web"):
        lab.api.delete(path)


def add_volume(lab, node, is_local):
    name = f"{'local' if is_local else 'remote'}-{node.name}"
    term = {
        "key": "kubernetes.io/hostname",
        "operator": "In" if is_local else "NotIn",
        "values": [node.name * is_local or "x"],
    }
    size = {"accessModes": ["ReadWriteOnce"]}
    volume = {"capacity": {"storage": "1Gi"}, "local": {"path": "/data"}}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}}
    lab.api.create("/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": size | volume})
    claim = {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    lab.api.create(f"{NAMESPACE}/persistentvolumeclaims", {"metadata": {"name": name}, "spec": size | claim})
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def test_running_pods_go_once_packets_prove_the_fault_and_only_if_they_lose_nothing(lab, tidy):
    with fleet_in(lab) as fleet:
        fleet.start(nodes := lab.add_nodes(3))
        node, marked = nodes[0], {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}
        staying = {
            "bare": {"kind": None},
            "daemon": {"kind": "DaemonSet"},
            "job": {"kind": "Job"},
            "static": {"kind": "Node"},
            "on-the-host": {"hostNetwork": True},
            "scratch": {"volumes": [{"name": "data", "emptyDir": {}}]},
            "local": {"volumes": add_volume(lab, node, is_local=True)},
            "marked": {"metadata": marked},
            "pinned": {"nodeSelector": {"kubernetes.io/hostname": node.name}},
            "tolerant": {"tolerations": [{"operator": "Exists"}]},
        }
        going = {
            "a-worker": {"volumes": add_volume(lab, node, is_local=False)},
            "guarded": {"metadata": {"labels": {"app": "guarded"}}},
            "web": {"metadata": {"labels": {"app": "web"}}},
        }
        for name, options in (staying | going).items():
            add_pod(lab, node, name, status=RUNNING, **options)
        service = {"selector": {"app": "web"}, "ports": [{"port": 80}]}
        lab.api.create(f"{NAMESPACE}/services", {"metadata": {"name": "web"}, "spec": service})
        budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
        lab.api.create(BUDGETS, {"metadata": {"name": "guarded"}, "spec": budget})
        assert "kubectl drain" in netready(lab, "release", node.name, "--running", "--yes", code=2).stderr

        with packet_faults.forwards_nothing(node):
            fleet.wait_until_gated(node, "NoPath")
            listed = netready(lab, "release", "--all", "--running", "--dry-run").stdout
            assert "would evict 3 pods" in listed
            assert "default/local  stays, as no healthy node would take its successor" in listed
            assert remaining(lab) == {*staying, *going}

            fleet.controller.stop()
            lab.start_controller(nodes[1], flags=BOTH)
            wait_for(lambda: len(evicted_from(node)) == 2, "two evictions")
            assert (evicted_from(node), remaining(lab)) == (["web", "a-worker"], {*staying, "guarded"})
            lab.api.delete(f"{BUDGETS}/guarded")
            wait_for(lambda: remaining(lab) == set(staying), "the last eviction")


def test_inference_moves_only_stuck_pods_and_an_override_or_a_wide_fault_stops_it(lab):
    first, second, _ = nodes = lab.add_nodes(3)
    for node in nodes:
        lab.start_agent(node, {"taints": {"budget": "100%"}}).wait_until_ready()
    add_pod(lab, first, "running", status=RUNNING)
    add_pod(lab, first, "stuck", volumes=[{"name": "data", "emptyDir": {}}])
    for node in (first, second):
        break_cni(node)
        wait_until_gated(node)
    lab.start_controller(nodes[2], flags=BOTH).wait_until_leading()
    assert "2 of 3 nodes are broken" in netready(lab, "release", "--all", "--yes", code=2).stderr
    first.object.patch({"metadata": {"annotations": {"netready/override-until": ago(-3600)}}})
    lab.restore(second)
    second.object.wait_for_taints()
    holds(lambda: remaining(lab) == {"running", "stuck"}, "no eviction", 2)

    first.object.patch({"metadata": {"annotations": {"netready/override-until": None}}})
    wait_for(lambda: evicted_from(first) == ["stuck"], "the eviction")
    holds(lambda: remaining(lab) == {"running"}, "the running pod stays", 2)
