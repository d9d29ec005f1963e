"""What the mutating policies make of pods and Nodes on a real API server. Every attempt is a dry run."""

import json

import pytest

from fulllab import helm
from fulllab.helm import NAMESPACE
from lab.api import ApiError
from lab.controlplane import ControlPlane
from lab.nodeobject import NODES
from lab.switch import Switch
from lab.waiting import wait_for
from netready.engine.formats import parse_settings
from netready.report import scheduling

pytestmark = [pytest.mark.xdist_group("mutation"), pytest.mark.mutating_policies]

STARTING, RENAMED = "startup.example.com/netready", "status.example.com/cni"
SUSPECT = "status.example.com/suspect"
PROBES = [{"name": "link", "link": {"name": "net0"}}]
CONFIG = {
    "taints": {"keys": {"cni": RENAMED, "suspect": SUSPECT}, "startupKeys": [STARTING]},
    "networks": [
        {"name": "storage", "taint": True, "attachment": "default/san"},
        {"name": "fast", "taint": True, "resource": "example.com/vf", "probes": PROBES},
        {"name": "backup", "attachment": "kube-public/tape"},
    ],
}
TERMS = [
    {
        "matchExpressions": [
            {"key": "zone", "operator": "In", "values": ["a", "b"]},
            {"key": "type", "operator": "NotIn", "values": ["virtual"]},
            {"key": "skip", "operator": "DoesNotExist"},
        ]
    },
    {"matchExpressions": [{"key": "edge", "operator": "Exists"}]},
    {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["8"]}]},
    {"matchExpressions": [{"key": "rack", "operator": "Lt", "values": ["3"]}]},
    {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["special"]}]},
    {},
]
VALUES = {
    "preset": "eks",
    "config": CONFIG,
    "implicitTolerations": {"enabled": True, "startupKey": STARTING},
    "runtimeClasses": {"enabled": True},
    "canary": {"enabled": True, "service": "[fd00::1]:443"},
    "nodeSelector": {"managed": "true"},
    "affinity": {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": TERMS}}
    },
    "tolerations": [{"key": STARTING, "operator": "Exists"}, {"key": "team", "value": "a"}],
}
SELECTED = {"kubernetes.io/os": "linux", "managed": "true", "zone": "a"}
FARGATE = {"eks.amazonaws.com/compute-type": "fargate"}
CONTAINER = {"name": "app", "image": "app"}
WITH_LIMIT = {"name": "vf", "image": "app", "resources": {"limits": {"example.com/vf": 1}}}


def create_pod(api, annotation=None, namespace="default", **spec):
    metadata = {
        "name": "pod",
        "annotations": {scheduling.MULTUS_ANNOTATION: annotation} if annotation else {},
    }
    body = {"metadata": metadata, "spec": {"containers": [CONTAINER], **spec}}
    return api.create(f"/api/v1/namespaces/{namespace}/pods?dryRun=All", body)


def new_taints(api, labels, taints=(), name="node"):
    body = {"metadata": {"name": name, "labels": labels}, "spec": {"taints": list(taints)}}
    return api.create(f"{NODES}?dryRun=All", body)["spec"].get("taints", [])[len(taints) :]


def tolerated(pod):
    return sorted(one["key"] for one in pod["spec"].get("tolerations", []))


def steered_to(pod):
    return {key.removeprefix("netready/network.") for key in pod["spec"].get("nodeSelector", {})}


@pytest.fixture(scope="module")
def api():
    switch = Switch()
    # Without the plugins that add a taint or tolerations, so that the policies also meet absent lists.
    flags = ["--disable-admission-plugins=TaintNodesByCondition,DefaultTolerationSeconds,ServiceAccount"]
    control_plane = ControlPlane(switch, flags=flags).start()
    api = control_plane.api
    api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    helm.install(control_plane, VALUES)

    def gates_new_nodes():
        try:
            return new_taints(api, SELECTED)
        except ApiError as error:
            # A mutating policy answers 503 until the API server has read its own OpenAPI schemas.
            if error.status != 503:
                raise
            return False

    wait_for(gates_new_nodes, "the policy for Nodes")
    wait_for(lambda: steered_to(create_pod(api, "san")), "the policy for networks")
    wait_for(lambda: RENAMED in tolerated(create_pod(api, hostNetwork=True)), "the host-network policy")
    yield api
    control_plane.close()
    switch.close()


@pytest.mark.parametrize(
    ("annotation", "spec", "asked"),
    [
        (None, {}, set()),
        ("san", {}, {"storage"}),
        ("default/san@net1", {}, {"storage"}),
        (" other , san@net1 ,kube-public/tape,", {}, {"storage", "backup"}),
        ("elsewhere/san, tape, san2, storage, other@san", {}, set()),
        ("fast", {}, {"fast"}),
        ("elsewhere/fast@net2", {}, {"fast"}),
        ("breakfast", {}, set()),
        ('[{"name":"san"}]', {}, {"storage"}),
        ('[{"name": "san", "namespace": ""}]', {}, {"storage"}),
        ('[{"name": "san", "namespace": "elsewhere"}, {"name": "tape"}]', {}, set()),
        ('[{"name": "tape"}, {"name": "other", "namespace": "kube-public"}]', {}, set()),
        (
            json.dumps([{"namespace": "kube-public", "name": "tape"}, {"name": "fast"}], indent=2),
            {},
            {"backup", "fast"},
        ),
        ('[{"name": "other", "interface": "san", "cni-args": {"name": "san"}}]', {}, set()),
        ('[{"cni-args": {"a": {"namespace": "x"}}, "ips": ["name"], "name": "san"}]', {}, {"storage"}),
        (r'[{"mac": "}\"{", "name": "san"}]', {}, {"storage"}),
        ('[{"name": "san"', {}, set()),
        ("[]", {}, set()),
        (None, {"containers": [CONTAINER, WITH_LIMIT]}, {"fast"}),
        ("san", {"initContainers": [WITH_LIMIT]}, {"storage", "fast"}),
    ],
)
def test_a_pod_is_steered_to_the_networks_it_asks_for_and_tolerates_the_others(api, annotation, spec, asked):
    networks = parse_settings(json.dumps(CONFIG).encode(), "config").networks

    pod = create_pod(api, annotation, **spec)

    assert steered_to(pod) == asked
    assert tolerated(pod) == sorted(f"netready/network.{name}" for name in {"storage", "fast"} - asked)
    # `netready explain` must tell the same story.
    assert {network.name for network in networks if scheduling.asks_for(pod, network)} == asked


def test_a_bare_name_is_in_the_pods_own_namespace(api):
    assert steered_to(create_pod(api, "san,tape", "kube-public")) == {"backup"}


def test_a_pods_own_selector_and_tolerations_stay_and_none_is_doubled(api):
    everything = [{"operator": "Exists"}]

    spec = create_pod(api, "san", hostNetwork=True, nodeSelector={"a": "b"}, tolerations=everything)["spec"]

    assert spec["nodeSelector"] == {"a": "b", "netready/network.storage": "ready"}
    assert spec["tolerations"] == everything


def test_a_host_network_pod_tolerates_all_but_the_host_taint(api):
    pod = create_pod(api, hostNetwork=True)

    ours = {f"netready/{key}" for key in ("starting", "datapath", "network.storage", "network.fast")}
    effects = dict.fromkeys({STARTING, RENAMED, *ours}, "NoSchedule") | {SUSPECT: "PreferNoSchedule"}
    assert tolerated(pod) == sorted(effects)
    assert {one["key"]: one["effect"] for one in pod["spec"]["tolerations"]} == effects


def test_tolerating_every_hard_taint_does_not_cover_the_soft_one(api):
    hard = {"operator": "Exists", "effect": "NoSchedule"}

    pod = create_pod(api, hostNetwork=True, tolerations=[hard])

    assert pod["spec"]["tolerations"] == [hard, hard | {"key": SUSPECT, "effect": "PreferNoSchedule"}]


@pytest.mark.parametrize(
    "spec",
    [
        {"nodeName": "node", "hostNetwork": True},
        {"os": {"name": "windows"}},
        {"nodeSelector": {"kubernetes.io/os": "windows"}},
    ],
    ids=str,
)
def test_placed_pods_and_windows_pods_are_left_alone(api, spec):
    pod = create_pod(api, "san", **spec)

    assert (pod["spec"].get("nodeSelector"), tolerated(pod)) == (spec.get("nodeSelector"), [])


@pytest.mark.parametrize(
    ("changes", "tainted"),
    [
        ({}, True),
        ({"kubernetes.io/os": "windows"}, False),
        ({"kubernetes.io/os": None}, False),
        ({"managed": "false"}, False),
        (dict.fromkeys(SELECTED), False),
        ({"zone": "c"}, False),
        ({"zone": None}, False),
        ({"type": "virtual"}, False),
        ({"type": "metal"}, True),
        ({"skip": ""}, False),
        (FARGATE, False),
        (FARGATE | {"zone": "c", "edge": ""}, False),
        ({"zone": "c", "edge": ""}, True),
        ({"zone": "c", "cores": "16"}, True),
        ({"zone": "c", "cores": "8", "rack": "3"}, False),
        ({"zone": "c", "cores": "many", "rack": "2"}, True),
    ],
    ids=str,
)
def test_a_new_node_is_tainted_only_if_the_daemonset_selects_it(api, changes, tainted):
    labels = {key: value for key, value in (SELECTED | changes).items() if value is not None}

    assert new_taints(api, labels) == [{"key": STARTING, "effect": "NoSchedule"}] * tainted


def test_the_affinity_may_name_a_node(api):
    assert new_taints(api, SELECTED | {"zone": "c"}, name="special")


@pytest.mark.parametrize(
    ("taint", "tainted"),
    [
        ({"key": "team", "value": "a"}, True),
        ({"key": "team", "value": "b"}, False),
        ({"key": "other", "effect": "NoExecute"}, False),
        ({"key": "other", "effect": "PreferNoSchedule"}, True),
        ({"key": "node.kubernetes.io/not-ready"}, True),
        ({"key": STARTING}, False),
    ],
    ids=str,
)
def test_a_new_node_is_tainted_once_and_only_if_the_agent_tolerates_it(api, taint, tainted):
    assert len(new_taints(api, SELECTED, [{"effect": "NoSchedule"} | taint])) == tainted


@pytest.mark.parametrize(
    ("verb", "resource", "namespace", "name", "allowed"),
    [
        ("get", "network-attachment-definitions", "default", "san", True),
        ("get", "network-attachment-definitions", "kube-public", "tape", True),
        ("get", "network-attachment-definitions", "default", "tape", False),
        ("list", "network-attachment-definitions", "default", "", False),
        ("list", "pods", NAMESPACE, "", True),
        ("list", "pods", "default", "", False),
    ],
)
def test_attachments_and_the_canary_add_narrow_permissions(api, verb, resource, namespace, name, allowed):
    group = "" if resource == "pods" else "k8s.cni.cncf.io"
    attributes = {"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name}
    review = {
        "spec": {"user": f"system:serviceaccount:{NAMESPACE}:netready", "resourceAttributes": attributes}
    }

    assert (
        api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]
        is allowed
    )
