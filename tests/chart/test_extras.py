"""The values that most charts have, and what the config's pools change in the chart."""

import pytest

from fulllab.helm import only, render

EVERYTHING = {
    "metrics": {"enabled": True} | {part: {"enabled": True} for part in ("podMonitor", "rules", "dashboard")},
    "implicitTolerations": {"enabled": True, "apiVersion": "v1"},
    "runtimeClasses": {"enabled": True},
    "admissionPolicy": {"oneSlotPerNode": True},
    "preset": "gke",
    "profiles": {"acme": {}},
    "config": {"networks": [{"name": "storage", "attachment": "infra/storage"}]},
}


def pod_of(manifests, name="netready"):
    return only(manifests, "DaemonSet", name)["spec"]["template"]


def without_labels(value):
    if isinstance(value, dict):
        return {key: without_labels(item) for key, item in value.items() if key != "labels"}
    return [without_labels(item) for item in value] if isinstance(value, list) else value


def test_common_labels_are_on_every_object_and_pod_and_change_nothing_else():
    common = {"team": "net", "cost-centre": "123"}
    manifests = render(EVERYTHING | {"commonLabels": common})

    pods = [each["spec"]["template"] for each in manifests if each["kind"] in ("DaemonSet", "Job")]
    assert len(pods) == 4
    for each in (*manifests, *pods):
        assert common.items() <= each["metadata"]["labels"].items()
    assert without_labels(manifests) == without_labels(render(EVERYTHING))


def test_the_charts_labels_win_over_pod_labels_and_those_over_common_ones():
    pod_labels = {"team": "pod", "app.kubernetes.io/name": "other"}
    manifests = render(
        {"commonLabels": {"team": "net", "sidecar.istio.io/inject": "true"}, "podLabels": pod_labels}
    )

    for name in ("netready", "netready-canary", "netready-trial"):
        labels = pod_of(manifests, name)["metadata"]["labels"]
        assert (labels["team"], labels["app.kubernetes.io/name"]) == ("pod", "netready")
    assert labels["sidecar.istio.io/inject"] == "false"


def test_extra_arguments_and_volumes_reach_the_agent_and_a_host_path_is_read_only():
    volumes = [
        {"name": "more", "secret": {"secretName": "a"}},
        {"name": "log", "hostPath": {"path": "/var/log"}},
    ]
    mounts = [{"name": "more", "mountPath": "/more"}, {"name": "log", "mountPath": "/log"}]
    arguments = ["--probe-dir", "/more: #1"]
    values = {
        "logLevel": "debug",
        "extraArgs": arguments,
        "extraVolumes": volumes,
        "extraVolumeMounts": mounts,
    }

    pod = pod_of(render(values))["spec"]

    (container,) = pod["containers"]
    assert container["args"][-3:] == ["--log-level=debug", *arguments]
    assert pod["volumes"][-2:] == volumes
    read_only = {"readOnly": True, "recursiveReadOnly": "IfPossible"}
    assert container["volumeMounts"][-2:] == [mounts[0], mounts[1] | read_only]


def rolling(unavailable):
    return {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": unavailable}}


@pytest.mark.parametrize(
    ("values", "strategy"),
    [
        ({"maxUnavailable": 3}, rolling(3)),
        ({"maxUnavailable": 3, "updateStrategy": {"rollingUpdate": {"maxUnavailable": "5%"}}}, rolling("5%")),
        ({"updateStrategy": {"type": "OnDelete"}}, {"type": "OnDelete"}),
    ],
)
def test_the_update_strategy(values, strategy):
    manifests = render(values)
    for name in ("netready", "netready-canary"):
        assert only(manifests, "DaemonSet", name)["spec"]["updateStrategy"] == strategy


@pytest.mark.parametrize("in_pool", [True, False])
def test_what_one_pool_turns_on_is_provided_for(in_pool):
    on = {"taints": {"enabled": in_pool, "soft": in_pool}, "mirrorNetworkUnavailable": in_pool}
    config = {
        "taints": {"enabled": False, "soft": False},
        "pools": [{"name": "a", "nodeSelector": {"a": "b"}} | on],
    }

    manifests = render(EVERYTHING | {"config": config})

    own_node = only(manifests, "ValidatingAdmissionPolicy", "netready-own-node")
    variables = {variable["name"]: variable["expression"] for variable in own_node["spec"]["variables"]}
    assert ("NetworkUnavailable" in variables["mirroredConditions"]) is in_pool
    assert ("netready/suspect" in str(only(manifests, "RuntimeClass", "netready-host-network"))) is in_pool
