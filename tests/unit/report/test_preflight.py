"""What preflight makes of settings that would take the soft taint for a hard one."""

import json
import re
from pathlib import Path

import pytest
import yaml

from netready.commands.preflight import taints, workloads
from netready.profiles.settings import NetworkSettings, Settings, TaintKeys, TaintSettings
from netready.report import scheduling

SUSPECT = "netready/suspect"
USUAL, NO_SOFT = Settings(), Settings(taints=TaintSettings(soft=False))


def owner(**spec):
    return {"metadata": {"name": "one"}, "spec": {"template": {"spec": spec}}}


def about(key, findings):
    return [one["severity"] for one in findings if key in one["message"] + one["remedy"]]


@pytest.mark.parametrize(
    ("arguments", "settings", "found"),
    [
        ({}, USUAL, []),
        ({"includePreferNoSchedule": True}, USUAL, ["problem"]),
        ({"includePreferNoSchedule": True}, NO_SOFT, []),
        ({"includePreferNoSchedule": True, "excludedTaints": [SUSPECT]}, USUAL, []),
        ({"includePreferNoSchedule": True, "includedTaints": ["other"]}, USUAL, []),
    ],
)
def test_a_descheduler_that_evicts_for_soft_taints(arguments, settings, found):
    policy = {"strategies": {"RemovePodsViolatingNodeTaints": {"enabled": True, "params": arguments}}}
    config_map = {"metadata": {"name": "descheduler"}, "data": {"policy.yaml": json.dumps(policy)}}

    assert about(SUSPECT, taints.descheduler_policy(config_map, settings)) == found


@pytest.mark.parametrize(
    ("flag", "found"),
    [
        ("--startup-taint=netready/starting", []),
        (f"--status-taint={SUSPECT}", []),
        (f"--startup-taint={SUSPECT}", ["problem"]),
        ("--startup-taint-prefix=netready/", ["problem"]),
    ],
)
def test_an_autoscaler_that_takes_it_for_a_start_up_taint(flag, found):
    deployment = owner(containers=[{"image": "cluster-autoscaler", "args": [flag]}])

    assert about(SUSPECT, taints.workload("Deployment", deployment, USUAL, False, {})) == found


@pytest.mark.parametrize(
    ("key", "listed", "found"),
    [(SUSPECT, [], []), (SUSPECT, [SUSPECT], ["problem"]), ("readiness.k8s.io/suspect", [], ["problem"])],
)
def test_a_node_pool_that_does(key, listed, found):
    settings = Settings(taints=TaintSettings(keys=TaintKeys(suspect=key)))
    pool = owner(startupTaints=[{"key": one} for one in listed])

    assert about(key, taints.node_pool(pool, settings)) == found


@pytest.mark.parametrize(
    ("image", "needed"),
    [
        ("squat/kilo:0.7.0", True),
        ("registry.example.com/acs/terway:v1", True),
        ("weaveworks/weave-kube:2.8.1", True),
        ("example.com/kilogram:1", False),
    ],
)
def test_a_cni_that_must_tolerate_the_taints(image, needed):
    found = taints.workload("DaemonSet", owner(containers=[{"image": image}]), USUAL, False, {})

    assert ("problem" in about("blocks its own cure", found)) is needed


def test_each_mount_that_it_suggests_is_one_of_the_charts():
    platforms = yaml.safe_load((Path(__file__).parents[3] / "daemonset/chart/platforms.yaml").read_text())

    assert workloads.DAEMONS.keys() <= platforms["daemons"].keys()


def named(name, *images, **spec):
    containers = spec.pop("containers", [{"image": image} for image in images])
    return owner(containers=containers, **spec) | {"metadata": {"name": name}}


def judged(kind, item, settings=USUAL):
    return list(taints.workload(kind, item, settings, False, {}))


def installer(path, **mount):
    return {
        "volumes": [{"name": "host", "hostPath": {"path": path}}],
        "initContainers": [{"volumeMounts": [{"name": "host", **mount}]}],
    }


NOT_READY = {"key": "node.kubernetes.io/not-ready", "operator": "Exists"}
EARLY = {"hostNetwork": True, "tolerations": [NOT_READY]}


@pytest.mark.parametrize(
    ("item", "found"),
    [
        (named("cilium-operator", "cilium/operator-generic:v1.18.2", **EARLY), ["problem"]),
        (named("operator", "cilium/operator-aws:v1.18.2", "acme/exporter:1"), ["problem"]),
        (named("hubble-relay", "cilium/hubble-relay:v1.18.2", **EARLY), []),
        (named("calico-metrics", "acme/calico-exporter:1"), []),
        (named("acme", "acme:1", **installer("/etc/cni/net.d/")), ["problem"]),
        (named("acme", "acme:1", **installer("/opt/cni/bin", readOnly=True)), []),
        (named("acme", "acme:1", **installer("/var/log")), []),
        (named("acme", "acme:1", **EARLY), ["warning"]),
        (named("ingress", "acme:1", hostNetwork=True, tolerations=[NOT_READY | {"effect": "NoExecute"}]), []),
        (named("cilium-install", "cli:1") | {"status": {"phase": "Succeeded"}}, ["warning"]),
    ],
)
def test_what_a_start_up_taint_would_keep_off(item, found):
    assert about("netready/starting", judged("Deployment", item)) == found


def test_an_operators_remedy_mends_it_and_still_lets_a_node_be_drained():
    settings = Settings(taints=TaintSettings(startup_keys=("example.com/starting",)))
    (finding,) = judged("Deployment", named("cilium-operator", **EARLY), settings)
    added = yaml.safe_load(re.search(r"\[.*\]", finding["remedy"])[0])

    assert judged("Deployment", named("cilium-operator", tolerations=added), settings) == []
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    assert not scheduling.tolerates({"tolerations": added}, cordon)


RELEASE_IMAGE = "registry.example.com/ocp-v4.0-art-dev@sha256:0a"


@pytest.mark.parametrize(
    ("name", "image", "program", "is_one"),
    [
        ("cluster-autoscaler-operator", RELEASE_IMAGE, "cluster-autoscaler-operator", False),
        ("operator", "openshift/origin-cluster-autoscaler-operator:v4.0", "", False),
        ("cluster-autoscaler-overprovisioning", "registry.example.com/cluster-autoscaler/pause:3", "", False),
        ("cluster-autoscaler-default", RELEASE_IMAGE, "cluster-autoscaler", True),
        ("scaler", "mirror:1", "./cluster-autoscaler", True),
        ("scaler", "registry.example.com:5000/cluster-autoscaler-arm64:v1.34.0@sha256:0a", "", True),
        ("prod-aws-cluster-autoscaler", "mirror:1", "", True),
    ],
)
def test_only_the_autoscaler_itself_needs_flags(name, image, program, is_one):
    item = named(name, containers=[{"image": image, "command": program.split()}])

    assert about("--status-taint", judged("Deployment", item)) == ["problem"] * is_one


def test_openshifts_autoscaler_takes_no_flags():
    item = named("cluster-autoscaler-default", containers=[{"command": ["cluster-autoscaler"]}])
    item["metadata"]["ownerReferences"] = [{"kind": "ClusterAutoscaler", "controller": True}]

    (finding,) = judged("Deployment", item)

    assert "taints.keys" in finding["remedy"] and "--status-taint" not in finding["remedy"]


BALANCE = "--balance-similar-node-groups"
OUR_LABELS = ["netready/pod-network", "netready/trial"]


def labels_to_ignore(*flags, settings=USUAL):
    item = named("cluster-autoscaler", containers=[{"command": ["cluster-autoscaler", *flags]}])
    remedies = " ".join(one["remedy"] for one in judged("Deployment", item, settings))
    return re.findall(r"--balancing-ignore-label=(\S+)", remedies)


@pytest.mark.parametrize(
    ("flags", "labels"),
    [
        ([], []),
        ([f"{BALANCE}=false"], []),
        ([BALANCE], OUR_LABELS),
        ([f"{BALANCE}=true", "--v=4"], OUR_LABELS),
        ([BALANCE, "--balancing-ignore-label", "netready/trial"], ["netready/pod-network"]),
        ([BALANCE, *(f"--balancing-ignore-label={label}" for label in OUR_LABELS)], []),
        ([BALANCE, "--balancing-label=example.com/pool"], []),
    ],
)
def test_an_autoscaler_that_balances_node_groups_must_ignore_our_labels(flags, labels):
    assert labels_to_ignore(*flags) == labels


def test_it_must_ignore_the_labels_of_secondary_networks_too():
    settings = Settings(networks=(NetworkSettings("storage", attachment="infra/storage"),))

    assert labels_to_ignore(BALANCE, settings=settings) == [*OUR_LABELS, "netready/network.storage"]


def test_openshifts_autoscaler_gets_the_labels_to_ignore_from_its_resource():
    item = named("cluster-autoscaler-default", containers=[{"command": ["cluster-autoscaler", BALANCE]}])
    item["metadata"]["ownerReferences"] = [{"kind": "ClusterAutoscaler", "controller": True}]

    assert about("netready/trial to the ClusterAutoscaler's", judged("Deployment", item)) == ["warning"]


def test_a_node_pool_is_told_that_the_start_up_taint_prevents_extra_nodes():
    assert about("launches another node", taints.node_pool(owner(), USUAL)) == ["warning"]
    assert not list(taints.node_pool(owner(startupTaints=[{"key": "netready/starting"}]), USUAL))


@pytest.mark.parametrize("pool", [owner(), owner(taints=[{"key": "netready/starting"}])])
def test_advice_to_change_a_node_pool_names_its_price(pool):
    assert about("replaces all", taints.node_pool(pool, USUAL))
