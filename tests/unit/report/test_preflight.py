"""What preflight makes of settings that would take the soft taint for a hard one."""

import json
from pathlib import Path

import pytest
import yaml

from netready.config.settings import Settings, TaintKeys, TaintSettings
from netready.report.fleet import mounts, preflight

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

    assert about(SUSPECT, preflight.descheduler_policy(config_map, settings)) == found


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

    assert about(SUSPECT, preflight.workload("Deployment", deployment, USUAL, False, {})) == found


@pytest.mark.parametrize(
    ("key", "listed", "found"),
    [(SUSPECT, [], []), (SUSPECT, [SUSPECT], ["problem"]), ("readiness.k8s.io/suspect", [], ["problem"])],
)
def test_a_node_pool_that_does(key, listed, found):
    settings = Settings(taints=TaintSettings(keys=TaintKeys(suspect=key)))
    pool = owner(startupTaints=[{"key": one} for one in listed])

    assert about(key, preflight.node_pool(pool, settings)) == found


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
    found = preflight.workload("DaemonSet", owner(containers=[{"image": image}]), USUAL, False, {})

    assert ("problem" in about("blocks its own cure", found)) is needed


def test_each_mount_that_it_suggests_is_one_of_the_charts():
    platforms = yaml.safe_load((Path(__file__).parents[3] / "daemonset/chart/platforms.yaml").read_text())

    assert {name: one["path"] for name, one in mounts.DAEMONS.items()}.items() <= platforms["daemons"].items()
