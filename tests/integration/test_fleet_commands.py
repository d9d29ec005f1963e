"""nodes, explain and preflight."""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import yaml

from integration.faults import CNI_TAINT, LABEL, STARTUP_TAINT, break_cni, wait_until_gated
from integration.operating import (
    DAEMON_SETS,
    agents_daemon_set,
    custom_kind,
    existing,
    netready,
    report,
    workload,
)
from lab import tools
from lab.accounts import LEASES
from lab.agent import NETREADY
from lab.nodeobject import NODES
from lab.process import run

PODS = "/api/v1/namespaces/default/pods"
APPS = "/apis/apps/v1/namespaces/kube-system"
SUSPECT = "netready/suspect"
EVERYTHING = [{"operator": "Exists"}]


def bare_node(name, status=None, heartbeat="2020-01-01T00:00:00Z", labels=None):
    conditions = [
        {"type": "netready/PodNetworkReady", "status": status, "lastHeartbeatTime": heartbeat}
    ] * bool(status)
    return {"metadata": {"name": name, "labels": labels}, "status": {"conditions": conditions}}


def pod(name, annotations=None, **spec):
    spec = {"containers": [{"name": "app", "image": "app"}], "terminationGracePeriodSeconds": 0, **spec}
    return {"metadata": {"name": name, "annotations": annotations}, "spec": spec}


def test_nodes_groups_causes_and_does_not_believe_a_dead_agent(lab):
    healthy, *broken = lab.add_nodes(3)
    config = {"taints": {"budget": 1}}
    lab.start_agent(healthy, config).wait_until_ready()
    for node in broken:
        break_cni(node)
        agent = lab.start_agent(node, config)
        node.object.wait_for_condition("PodNetworkReady", "False")
    for manifest in (
        bare_node("dead", "True"),
        bare_node("bare"),
        bare_node("win", labels={"kubernetes.io/os": "windows"}),
    ):
        lab.api.create(NODES, manifest)

    fleet = report(lab, "nodes", "--config", agent.config_file)
    assert fleet["counts"] == {
        "not ready": 2,
        "unknown": 0,
        "stale": 1,
        "no agent": 1,
        "ready": 1,
        "not covered": 1,
    }
    assert fleet["budget"] == {"size": 1, "slotsInUse": 1, "tainted": 1, "heldBack": 1}
    assert {cause["reason"]: cause["nodes"] for cause in fleet["causes"]} == {
        "BinaryMissing": [node.name for node in broken],
        "AgentSilent": ["dead"],
        "AgentMissing": ["bare"],
    }
    path = os.pathsep.join([str(NETREADY.parent), os.environ["PATH"]])
    plugin = run(
        tools.path("kubectl"),
        "netready",
        "--kubeconfig",
        lab.control_plane.kubeconfig,
        "nodes",
        env={"PATH": path},
    )
    assert "BinaryMissing on 2" in plugin.stdout and "held back" in plugin.stdout


def test_a_suspect_node_is_still_ready_and_shows_its_cause(lab, node):
    lab.start_agent(node, {"timing": {"failAfter": "1h"}}).wait_until_ready()
    break_cni(node)
    node.object.wait_for_taints(SUSPECT)

    fleet = report(lab, "nodes")

    (one,), (cause,) = fleet["nodes"], fleet["suspects"]
    assert (one["state"], one["taints"], one["suspect"]) == ("ready", [], True)
    assert (fleet["causes"], fleet["orphans"], fleet["budget"]["tainted"]) == ([], [], 0)
    assert (cause["reason"], cause["nodes"]) == ("BinaryMissing", [node.name])
    for text in (netready(lab, "nodes").stdout, netready(lab, "explain", f"node/{node.name}").stdout):
        for part in ("suspect", "steered away", "portmap is not in", "Install portmap in"):
            assert part in text


def test_a_held_back_node_is_told_who_holds_the_slots_of_a_budget_sized_by_the_daemon_set(lab, node):
    break_cni(node)
    agent = lab.start_agent(node, {"taints": {"budget": 0}})
    node.object.wait_for_taints(SUSPECT)
    node.object.wait_for_condition("PodNetworkReady", "False")
    agent.stop()
    for index, (name, ready) in enumerate({"up": "True", "down": "Unknown", "deleted": "True"}.items()):
        condition = {"type": "Ready", "status": ready, "lastTransitionTime": "2020-01-01T00:00:00Z"}
        holder = lab.api.create(NODES, {"metadata": {"name": name}, "status": {"conditions": [condition]}})
        metadata = {
            "name": f"netready-slot-{index}",
            "labels": {"netready/holder": holder["metadata"]["uid"]},
        }
        lab.api.create(LEASES, {"metadata": metadata, "spec": {"holderIdentity": name}})
    lab.api.delete(f"{NODES}/deleted")

    with existing(lab, DAEMON_SETS, agents_daemon_set()):
        lab.api.patch(f"{DAEMON_SETS}/netready/status", {"status": {"desiredNumberScheduled": 10}})
        texts = netready(lab, "nodes").stdout, netready(lab, "explain", f"node/{node.name}").stdout

    for text in texts:
        assert "3 of 3 slots in use" in text
        assert "deleted (dead: its Node is gone), down (dead: not Ready for 5 minutes), up\n" in text
    assert "pods are only steered away" in texts[1]


def test_nodes_says_that_netready_is_not_installed_until_a_node_has_a_verdict(lab):
    lab.api.create(NODES, bare_node("bare"))
    text = netready(lab, "nodes").stdout
    assert text.startswith("netready is not installed") and "Budget" not in text and "Remedy" not in text

    lab.start_agent(lab.add_node()).wait_until_ready()
    text = netready(lab, "nodes").stdout
    assert "not installed" not in text and "kubectl get daemonset,pod" in text


def test_nodes_reads_page_after_page(lab):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: lab.api.create(NODES, bare_node(f"many-{number}")), range(520)))
    text = netready(lab, "nodes").stdout
    assert "520 no agent" in text and "and 490 more" in text


def test_explain_node_gives_the_cause_the_cure_and_what_a_removed_cni_left(lab, node, agent):
    break_cni(node)
    wait_until_gated(node)
    node.object.patch_conditions({"type": "NetworkUnavailable", "status": "True", "reason": "CalicoIsDown"})
    node.object.add_taint("node.cilium.io/agent-not-ready")
    text = netready(lab, "explain", f"node/{node.name}").stdout
    for part in (
        "portmap is not in",
        "Install portmap in",
        f"taint {CNI_TAINT}",
        "left behind by calico",
        "left behind by cilium",
    ):
        assert part in text

    lab.api.create(PODS, pod("cilium-abcde", nodeName=node.name))
    findings = report(lab, "explain", f"node/{node.name}")["findings"]
    assert [one["subject"] for one in findings if one.get("leftBehind")] == [
        "NetworkUnavailable is True (CalicoIsDown)"
    ]
    command = next(one["remedy"] for one in findings if one.get("leftBehind")).partition("kubectl ")[2]
    lab.control_plane.kubectl(*shlex.split(command))
    assert "NetworkUnavailable" not in node.object.conditions()


def test_explain_pod_says_what_keeps_it_off_where_and_whose_wish_that_is(lab):
    broken, other = lab.add_nodes(2)
    storage = {
        "name": "storage",
        "attachment": "default/san",
        "probes": [{"name": "attachment", "link": {"name": "stor0"}}],
    }
    config = {
        "networks": [storage],
        "probes": {"disable": [f"network.storage/{n}" for n in ("binaries", "master", "dhcp", "functions")]},
    }
    break_cni(broken)
    agents = [lab.start_agent(node, config) for node in (broken, other)]
    wait_until_gated(broken)
    agents[1].wait_until_ready()
    needs_storage = {"netready/network.storage": "ready"}
    runtime_class = {
        "metadata": {"name": "netready-storage"},
        "handler": "runc",
        "scheduling": {"nodeSelector": needs_storage},
    }

    def explained(manifest):
        lab.api.create(PODS, manifest)
        found = report(
            lab, "explain", f"pod/{manifest['metadata']['name']}", "--config", agents[0].config_file
        )
        return found["openNodes"], {
            one["subject"]: (one["origin"], len(one["nodes"]), [cause["reason"] for cause in one["causes"]])
            for one in found["findings"]
        }

    tainted = {f"taint {CNI_TAINT}": ("spec", 1, ["BinaryMissing"])}
    assert explained(pod("plain")) == ([other.name], tainted)
    assert explained(pod("picky", tolerations=EVERYTHING, nodeSelector={LABEL: "ready", "zone": "x"})) == (
        [],
        {f"label {LABEL}": ("spec", 1, ["BinaryMissing"]), "label zone": ("spec", 2, [])},
    )
    asking = pod(
        "asking",
        {"k8s.v1.cni.cncf.io/networks": "san@net1"},
        tolerations=EVERYTHING,
        nodeSelector=needs_storage,
    )
    assert explained(asking) == ([], {"label netready/network.storage": ("networks", 2, ["LinkMissing"])})
    with existing(lab, "/apis/node.k8s.io/v1/runtimeclasses", runtime_class):
        classed = explained(pod("classed", tolerations=EVERYTHING, runtimeClassName="netready-storage"))
    assert classed == ([], {"label netready/network.storage": ("RuntimeClass", 2, ["LinkMissing"])})
    assert "Cause:  BinaryMissing on 1" in netready(lab, "-n", "default", "explain", "pod/plain").stdout


def test_errors_are_one_line(lab):
    for arguments, message in {
        ("explain", "pod/nope", "-n", "kube-system"): "no pod named nope in the namespace kube-system",
        ("explain", "node/nope"): "no Node named nope",
        ("cleanup", "node/nope"): "no Node named nope",
        ("explain", "svc/x"): "is not NAME, or KIND/NAME",
        ("nodes", "--context", "nope"): "nope",
        ("nodes", "--kubeconfig", "/no/such/file"): "no such file",
        ("override", "nope", "--for", "10"): "not a duration with a unit",
    }.items():
        *named, line = netready(lab, *arguments, code=2).stderr.splitlines()
        assert named == [f"netready: context lab, server {lab.control_plane.url}"] * ("cleanup" in arguments)
        assert message in line


def descheduler(**arguments):
    name = "RemovePodsViolatingNodeTaints"
    profile = {
        "name": "default",
        "plugins": {"deschedule": {"enabled": [name]}},
        "pluginConfig": [{"name": name, "args": arguments}],
    }
    return {
        "metadata": {"name": "descheduler"},
        "data": {"policy.yaml": yaml.safe_dump({"profiles": [profile]})},
    }


def test_preflight_finds_each_clash_and_passes_once_they_are_mended(lab):
    keys = [STARTUP_TAINT, "netready/host", CNI_TAINT, "netready/datapath"]

    def findings(mended, code):
        tolerations = EVERYTHING if mended else [{"key": "CriticalAddonsOnly", "operator": "Exists"}]
        flags = [f"--startup-taint={keys[0]}", *(f"--status-taint={key}" for key in keys[1:])] * mended
        deployments = [
            workload("calico-typha", hostNetwork=True, tolerations=tolerations),
            workload("scaler", "cluster-autoscaler:v1.34", args=flags),
            workload("coredns"),
        ]
        daemon_sets = [
            workload("calico-node", tolerations=EVERYTHING),
            workload("logs", nodeSelector={} if mended else {LABEL: "ready"}),
        ]
        taints = {"startupTaints" if mended else "taints": [{"key": STARTUP_TAINT, "effect": "NoSchedule"}]}
        pool = {
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": "p"},
            "spec": {"template": {"spec": taints}},
        }
        with (
            existing(lab, f"{APPS}/deployments", *deployments),
            existing(lab, f"{APPS}/daemonsets", *daemon_sets),
            existing(
                lab, "/api/v1/namespaces/kube-system/configmaps", descheduler(excludedTaints=keys * mended)
            ),
            existing(lab, "/apis/karpenter.sh/v1/nodepools", pool),
        ):
            return sorted(one["subject"] for one in report(lab, "preflight", code=code)["findings"])

    assert "Found nothing" in netready(lab, "preflight").stdout
    with custom_kind(lab, "karpenter.sh", "nodepools", "NodePool", "Cluster"):
        assert findings(mended=False, code=1) == [
            "ConfigMap kube-system/descheduler",
            "DaemonSet kube-system/logs",
            "Deployment kube-system/calico-typha",
            "Deployment kube-system/scaler",
            "NodePool p",
        ]
        assert findings(mended=True, code=0) == []


def test_preflight_names_the_mount_that_would_see_more(lab):
    cilium = workload("cilium", "cilium/cilium:v1.18.2", tolerations=EVERYTHING)
    thin_multus = workload("kube-multus-ds", "multus-cni:v4.2.1", tolerations=EVERYTHING)
    volumes = [{"name": "cilium", "hostPath": {"path": "/var/run/cilium"}}]

    with existing(lab, f"{APPS}/daemonsets", cilium, thin_multus):
        with existing(lab, DAEMON_SETS, agents_daemon_set()):
            assert [one["add"] for one in report(lab, "preflight")["mounts"]] == ["cilium"]
            assert "Add cilium to the chart's hostMounts.daemons" in netready(lab, "preflight").stdout
        with existing(lab, DAEMON_SETS, agents_daemon_set(volumes=volumes)):
            assert report(lab, "preflight")["mounts"] == []


def test_preflight_names_a_node_whose_agent_cannot_see_the_cni_config(lab):
    for name, reason in (("blind", "CNINotMounted"), ("starting", "Pending")):
        unknown = {"type": "netready/CNIConfigReady", "status": "Unknown", "reason": reason, "message": "why"}
        lab.api.create(NODES, {"metadata": {"name": name}, "status": {"conditions": [unknown]}})

    (finding,) = report(lab, "preflight", code=1)["findings"]

    assert finding["subject"] == "Node blind" and finding["message"].endswith("why")


def test_preflight_reads_what_a_runtime_class_selects_and_tolerates(lab):
    classes = [
        {"metadata": {"name": name}, "handler": "runc", "scheduling": scheduling}
        for name, scheduling in (
            ("netready-host-network", {"tolerations": EVERYTHING}),
            ("gated", {"nodeSelector": {LABEL: "ready"}}),
        )
    ]
    tolerant = {"runtimeClassName": "netready-host-network"}
    daemon_sets = [
        workload("calico-node", **tolerant),
        workload("logs", **tolerant),
        workload("shipper", runtimeClassName="gated"),
    ]
    with (
        existing(lab, "/apis/node.k8s.io/v1/runtimeclasses", *classes),
        existing(lab, f"{APPS}/deployments", workload("calico-typha", **tolerant)),
        existing(lab, f"{APPS}/daemonsets", *daemon_sets),
    ):
        found = [one["subject"] for one in report(lab, "preflight", code=1)["findings"]]
    assert found == ["DaemonSet kube-system/calico-node", "DaemonSet kube-system/shipper"]


def test_a_windows_node_lacks_an_agent_only_if_a_daemon_set_selects_it(lab):
    windows = {"kubernetes.io/os": "windows"}
    lab.api.create(NODES, bare_node("chosen", labels=windows | {"pool": "a"}))
    lab.api.create(NODES, bare_node("other", labels=windows))

    with existing(lab, DAEMON_SETS, agents_daemon_set(nodeSelector=windows | {"pool": "a"})):
        states = {node["name"]: node["state"] for node in report(lab, "nodes")["nodes"]}

    assert states == {"chosen": "no agent", "other": "not covered"}
