"""The parts of the chart that are off by default, as rendered."""

import shutil

import pytest
import yaml

from fulllab import helm
from fulllab.helm import CHART, only, render

POLICIES = {"enabled": True, "apiVersion": "v1beta1"}
NETWORKS = [
    {"name": "storage", "taint": True, "attachment": "infra/storage"},
    {"name": "Fast_1", "taint": True, "attachment": "infra/fast"},
    {"name": "backup", "attachment": "tenant/backup"},
]
STEERED = {
    "implicitTolerations": POLICIES,
    "runtimeClasses": {"enabled": True},
    "config": {"networks": NETWORKS},
}


def of_kind(manifests, kind):
    return {each["metadata"]["name"]: each for each in manifests if each["kind"] == kind}


def test_by_default_nothing_is_scraped_or_mutated():
    manifests = render()

    assert "--metrics-listen" not in str(manifests)
    assert not {each["kind"] for each in manifests} & {
        "MutatingAdmissionPolicy",
        "RuntimeClass",
        "PodMonitor",
        "PrometheusRule",
    }


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"metrics": {"podMonitor": {"enabled": True}}}, "metrics.enabled.*true"),
        ({"metrics": {"enabled": True, "port": 20260}}, "must differ"),
        ({"canary": {"interval": "1h"}}, "interval"),
        ({"canary": {"service": "no-port"}}, "service"),
        ({"canary": {"external": "no-port"}}, "external"),
        ({"canary": {"enabled": False, "agentPort": 20263}}, "must differ"),
        ({"trial": {"interval": "59s"}}, "interval"),
        ({"trial": {"interval": "0m"}}, "interval"),
        ({"trial": {"turns": 0}}, "turns"),
        ({"trial": {"turns": 101}}, "turns"),
        ({"trial": {"watchPods": True}}, "watchPods"),
        ({"implicitTolerations": {"enabled": True}}, "does not serve MutatingAdmissionPolicy"),
        ({"implicitTolerations": POLICIES | {"startupKey": "example.com/new"}}, "nothing would lift"),
        (
            {"implicitTolerations": POLICIES, "tolerations": [{"key": "netready/cni", "operator": "Exists"}]},
            "must tolerate netready/starting",
        ),
        (
            STEERED | {"config": {"networks": [*NETWORKS, {"name": "fast-1", "attachment": "a/b"}]}},
            "both have the class",
        ),
    ],
)
def test_values_that_cannot_work_are_refused(values, named):
    with pytest.raises(RuntimeError, match=named):
        render(values)


@pytest.mark.parametrize(("served", "chosen"), [(["v1beta1"], "v1beta1"), (["v1beta1", "v1"], "v1")])
def test_the_policies_take_the_newest_version_that_is_served(served, chosen):
    flags = [f"--api-versions=admissionregistration.k8s.io/{one}/MutatingAdmissionPolicy" for one in served]

    text = helm.helm("template", CHART, *flags, values={"implicitTolerations": {"enabled": True}})

    versions = {each["apiVersion"] for each in yaml.safe_load_all(text) if "Mutating" in each["kind"]}
    assert versions == {f"admissionregistration.k8s.io/{chosen}"}


def test_a_dry_run_leaves_nothing_waiting_for_the_agent_to_write():
    manifests = render(STEERED | {"dryRun": True})

    assert list(of_kind(manifests, "MutatingAdmissionPolicy")) == ["netready-host-network"]
    assert [each["scheduling"]["nodeSelector"] for each in of_kind(manifests, "RuntimeClass").values()] == [
        {"kubernetes.io/os": "linux"}
    ] * 5


def test_each_runtime_class_selects_what_it_needs_and_tolerates_the_rest():
    def ours(keys):
        return {key.removeprefix("netready/") for key in keys} - {"kubernetes.io/os"}

    classes = of_kind(render(STEERED, release="gate"), "RuntimeClass")

    storage, fast = "network.storage", "network.Fast_1"
    assert {
        name: (
            ours(each["scheduling"]["nodeSelector"]),
            ours(one["key"] for one in each["scheduling"]["tolerations"]),
        )
        for name, each in classes.items()
    } == {
        "netready-gate-pod-network": ({"pod-network"}, {storage, fast}),
        "netready-gate-host-network": (set(), {"starting", "cni", "datapath", "suspect", storage, fast}),
        "netready-gate-network-storage": ({"pod-network", storage}, {fast}),
        "netready-gate-network-fast-1": ({"pod-network", fast}, {storage}),
        "netready-gate-network-backup": ({"pod-network", "network.backup"}, {storage, fast}),
    }


def test_a_key_shared_with_the_host_scope_is_not_tolerated():
    keys = dict.fromkeys(("host", "cni"), "example.com/broken")

    manifests = render(STEERED | {"config": {"taints": {"keys": keys}}})

    scheduling = only(manifests, "RuntimeClass", "netready-host-network")["scheduling"]
    hard = [one["key"] for one in scheduling["tolerations"] if one["effect"] == "NoSchedule"]
    assert hard == ["netready/starting", "netready/datapath"]


@pytest.mark.parametrize(
    ("taints", "soft"),
    [
        ({}, ["netready/suspect"]),
        ({"keys": {"suspect": "example.com/suspect"}}, ["example.com/suspect"]),
        ({"soft": False}, []),
        ({"keys": {"host": "netready/suspect"}}, []),
    ],
    ids=str,
)
def test_the_host_network_class_tolerates_the_soft_taint_if_there_is_one(taints, soft):
    manifests = render(STEERED | {"config": {"taints": taints}})

    tolerations = only(manifests, "RuntimeClass", "netready-host-network")["scheduling"]["tolerations"]
    assert [one["key"] for one in tolerations if one["effect"] == "PreferNoSchedule"] == soft


@pytest.mark.parametrize(
    ("switches", "key"),
    [
        ({}, "netready/starting"),
        ({"startupKey": "a.example/b"}, "a.example/b"),
        ({"returningNodes": False}, ""),
    ],
    ids=str,
)
def test_the_controller_is_told_which_key_gates_returning_nodes(switches, key):
    controller = only(render({"implicitTolerations": switches}), "Deployment", "netready-controller")

    assert f"--startup-key={key}" in controller["spec"]["template"]["spec"]["containers"][0]["args"]


@pytest.mark.parametrize("key", ["trial", "flowControl", "labelledProfiles", "logLevel"])
def test_reused_values_that_lack_a_key_are_refused_by_its_name(tmp_path, key):
    """`helm upgrade --reuse-values` renders with the old chart's defaults in place of the new chart's."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    defaults = yaml.safe_load((CHART / "values.yaml").read_text())
    del defaults[key]
    (chart / "values.yaml").write_text(yaml.safe_dump(defaults))

    with pytest.raises(RuntimeError, match=f"missing property '{key}'"):
        helm.helm("template", "netready", chart)


@pytest.mark.parametrize(
    ("rescue", "evicts"), [({}, False), ({"stuckPods": True}, True), ({"runningPods": True}, True)], ids=str
)
def test_the_controller_may_evict_only_if_a_rescue_is_on(rescue, evicts):
    manifests = helm.render({"rescue": rescue})
    roles = [
        one for one in manifests if one["kind"].endswith("Role") and "pods/eviction" in str(one["rules"])
    ]
    assert [one["metadata"]["name"] for one in roles] == ["netready-controller"] * evicts
