"""What an agent's token can and cannot do, under the chart's RBAC and policies on a real API server."""

import msgspec
import pytest

from fulllab import helm
from fulllab.helm import CHART, NAMESPACE
from fulllab.prepare import REPOSITORY
from fulllab.tokens import ALLOWED, Token, slot, turn
from lab import tools
from lab.accounts import LEASES
from lab.api import STRATEGIC_PATCH, Api, ApiError
from lab.controlplane import ControlPlane
from lab.nodeobject import NODES, kubelet_manifest
from lab.switch import Switch
from lab.waiting import wait_for
from netready.controller import expiry, watches
from netready.controller.fleet import Fleet
from netready.controller.plan import Edit, FleetPlan
from netready.policy import mirror
from netready.policy.damping import Now
from netready.profiles.settings import Settings
from unit.controller.support import agent_daemon_set

pytestmark = pytest.mark.xdist_group("admission")

RENAMED, ADOPTED, FOREIGN = "status.example.com/cni", "example.com/agent-not-ready", "example.com/dedicated"
SUSPECT, FORMER, RECORD = "status.example.com/suspect", "former.example.com/cni", "netready/renamed-taints"
CONFIG = {"taints": {"keys": {"cni": RENAMED, "suspect": SUSPECT}, "startupKeys": [ADOPTED]}}
BOTH_LABELS = {"netready/holder": "1", "netready/trial-holder": "1"}
EVENTS = "/api/v1/namespaces/default/events"


def taint(key, effect="NoSchedule", **more):
    return {"key": key, "effect": effect, **more}


TAINTS = [
    taint(FOREIGN, "NoExecute", value="gpu"),
    taint("netready/starting"),
    taint(ADOPTED, "NoExecute"),
    taint("netready/host"),
    taint(FORMER),
]


class Installation:
    """The chart, a Node `own` that has a bit of everything, and a bare Node `other`."""

    def __init__(self, control_plane):
        self.control_plane, self.admin = control_plane, control_plane.api
        self.admin.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        self.configure(CONFIG)
        annotations = {"example.com/note": "kept", "netready/override-until": "2030-01-01T00:00:00Z"}
        annotations[RECORD] = f"cni={FORMER}"
        own = kubelet_manifest("own", ["192.0.2.1"], ["10.244.1.0/24"], annotations, [])
        own["spec"]["taints"] = TAINTS
        own["metadata"]["labels"]["netready/pod-network"] = "ready"
        own["status"]["conditions"].append({"type": "netready/RoutesReady", "status": "True"})
        self.admin.create(NODES, own)
        self.admin.create(NODES, {"metadata": {"name": "other"}})
        for lease in (
            slot("own", "netready-slot-0"),
            slot("other", "netready-slot-1"),
            slot("own", "leader"),
            turn("own", "netready-trial-0"),
            turn("other", "netready-trial-1"),
        ):
            self.admin.create(LEASES, lease)
        self.own, self.other, self.unbound = (Token(control_plane, node) for node in ("own", "other", None))
        token = control_plane.tokens["system:node:own"]
        self.kubelet = Api(control_plane.addresses[4], control_plane.port, control_plane.ca_file, token)

    def annotate_as_kubelet(self, key):
        patch = {"metadata": {"annotations": {key: f"cni={FOREIGN}"}}}
        return self.kubelet.patch(f"{NODES}/own/status?dryRun=All", patch)

    def configure(self, config):
        helm.install(self.control_plane, {"config": config})


def event(name, kind="Node"):
    return {"metadata": {"name": "event"}, "involvedObject": {"kind": kind, "name": name}, "reason": "Tested"}


def condition(kind, **fields):
    return {"status": {"conditions": [{"type": kind, **(fields or {"status": "False"})}]}}


def without(key):
    return [each for each in TAINTS if each["key"] != key]


@pytest.fixture(scope="module")
def installed():
    switch = Switch()
    control_plane = ControlPlane(switch, {"system:node:own": ["system:nodes"]}).start()
    installation = Installation(control_plane)
    agent = installation.own

    def enforced():
        attempts = [
            agent.patch({}, "other"),
            agent.attempt("POST", LEASES, slot("other")),
            agent.attempt("POST", EVENTS, event("other")),
        ]
        return all("a netready agent" in outcome for outcome in attempts)

    def enforced_on_kubelets():
        try:
            installation.annotate_as_kubelet(RECORD)
        except ApiError as error:
            return "a kubelet may not write" in str(error)
        return False

    wait_for(lambda: enforced() and enforced_on_kubelets(), "the policies to take effect")
    yield installation
    control_plane.close()
    switch.close()


@pytest.mark.parametrize(
    ("taints", "outcome"),
    [
        pytest.param([*TAINTS, taint("netready/datapath")], ALLOWED, id="add its own"),
        pytest.param([*TAINTS, taint("netready/network.storage")], ALLOWED, id="add a network's"),
        pytest.param([*TAINTS, taint(RENAMED)], ALLOWED, id="add a renamed one"),
        pytest.param(without("netready/host"), ALLOWED, id="lift its own"),
        pytest.param(without("netready/starting"), ALLOWED, id="lift the start-up taint"),
        pytest.param(without(ADOPTED), ALLOWED, id="lift an adopted NoExecute one"),
        pytest.param([*TAINTS, taint("example.com/new")], "only its own taints", id="add a foreign one"),
        pytest.param([*TAINTS, taint("netready.example.com/x")], "only its own taints", id="add a lookalike"),
        pytest.param(without(FOREIGN), "only its own taints", id="lift a foreign one"),
        pytest.param(
            [taint(FOREIGN, "NoExecute"), *without(FOREIGN)], "only its own taints", id="edit a foreign one"
        ),
        pytest.param(None, "only its own taints", id="wipe the list"),
        pytest.param([*TAINTS, taint("netready/cni", "NoExecute")], "only NoSchedule", id="evict"),
        pytest.param([*TAINTS, taint(RENAMED, "PreferNoSchedule")], "only NoSchedule", id="another effect"),
        pytest.param([*TAINTS, taint("netready/cni", value="x")], "with no value", id="a value"),
        pytest.param([*TAINTS, taint("netready/suspect", "PreferNoSchedule")], ALLOWED, id="steer"),
        pytest.param([*TAINTS, taint(SUSPECT, "PreferNoSchedule")], ALLOWED, id="steer by a renamed key"),
        pytest.param([*TAINTS, taint("netready/suspect")], "as PreferNoSchedule", id="a hard suspect"),
        pytest.param([*TAINTS, taint(SUSPECT, "NoExecute")], "as PreferNoSchedule", id="an evicting suspect"),
        pytest.param(
            [*TAINTS, taint("netready/cni", "PreferNoSchedule")], "only NoSchedule", id="a soft cni"
        ),
        pytest.param(without(FORMER), ALLOWED, id="lift a recorded one"),
        pytest.param([*TAINTS, taint(FORMER, "NoExecute")], "only its own taints", id="add a recorded one"),
    ],
)
def test_taints(installed, taints, outcome):
    assert outcome in installed.own.patch({"spec": {"taints": taints}})


def test_an_agent_may_soften_its_taints_only_while_its_node_is_opened(installed):
    def soften(key):
        return installed.own.patch({"spec": {"taints": [*without(key), taint(key, "PreferNoSchedule")]}})

    def annotate(value):
        installed.admin.patch(f"{NODES}/own", {"metadata": {"annotations": {"netready/open-for": value}}})

    assert "but not add them" in soften("netready/starting")
    annotate("Pod a/b until 2030-01-01T00:00:00Z")
    try:
        assert ALLOWED in soften("netready/starting")
        assert ALLOWED in soften("netready/host")
        assert "but not add them" in soften(ADOPTED)
        assert "only its own taints" in soften(FOREIGN)
    finally:
        annotate(None)


@pytest.mark.parametrize("route", ["patch", "patch_status"])
@pytest.mark.parametrize(
    ("record", "outcome"),
    [
        (None, ALLOWED),
        (f"cni={RENAMED},suspect={SUSPECT}", ALLOWED),
        (f"host={FORMER},cni={RENAMED}", ALLOWED),
        (f"cni={FOREIGN}", "may record only"),
        (f"cni={RENAMED},host={FOREIGN}", "may record only"),
        (f"cni={FOREIGN}={RENAMED}", "may record only"),
        (FOREIGN, "may record only"),
    ],
)
def test_the_record_takes_only_keys_that_are_configured_or_in_it_already(installed, route, record, outcome):
    assert outcome in getattr(installed.own, route)({"metadata": {"annotations": {RECORD: record}}})


def test_a_rename_is_one_patch(installed):
    metadata = {"annotations": {RECORD: f"cni={RENAMED}"}}
    taints = [*without(FORMER), taint(RENAMED)]

    assert installed.own.patch({"metadata": metadata, "spec": {"taints": taints}}) == ALLOWED


def test_a_kubelet_writes_its_node_but_not_the_record(installed):
    kubelet, annotate = installed.kubelet, installed.annotate_as_kubelet

    assert "example.com/other" in annotate("example.com/other")["metadata"]["annotations"]
    with pytest.raises(ApiError, match="a kubelet may not write"):
        annotate(RECORD)
    with pytest.raises(ApiError, match="a kubelet may not write"):
        kubelet.create(f"{NODES}?dryRun=All", {"metadata": {"name": "new", "annotations": {RECORD: FOREIGN}}})


@pytest.mark.parametrize("key", ["netready/starting", ADOPTED])
def test_start_up_taints_cannot_be_added(installed, key):
    assert "but not add them" in installed.other.patch({"spec": {"taints": [taint(key)]}})


def test_a_bare_node_can_be_tainted_and_given_its_first_condition_label_and_annotation(installed):
    metadata = {"labels": {"netready/pod-network": "ready"}, "annotations": {"netready/boot-id": "1"}}

    assert installed.other.patch({"spec": {"taints": [taint("netready/cni")]}}) == ALLOWED
    assert installed.other.patch_status({"metadata": metadata, **condition("netready/IPAMReady")}) == ALLOWED


@pytest.mark.parametrize(
    ("change", "outcome"),
    [
        (condition("netready/IPAMReady"), ALLOWED),
        (condition("netready/RoutesReady"), ALLOWED),
        (condition("netready/RoutesReady", **{"$patch": "delete"}), ALLOWED),
        (condition("Ready"), "only its own conditions"),
        (condition("Ready", **{"$patch": "delete"}), "only its own conditions"),
        (condition("NetworkUnavailable"), "only its own conditions"),
        ({"status": {"capacity": {"pods": "1"}}}, "only taints, conditions"),
        ({"status": {"addresses": None}}, "only taints, conditions"),
    ],
    ids=str,
)
def test_status(installed, change, outcome):
    assert outcome in installed.own.patch_status(change)


@pytest.mark.parametrize("route", ["patch", "patch_status"])
@pytest.mark.parametrize(
    ("metadata", "outcome"),
    [
        ({"labels": {"netready/pod-network": None, "netready/network.storage": "ready"}}, ALLOWED),
        ({"annotations": {"netready/boot-id": "2"}}, ALLOWED),
        ({"labels": {"netready/trial": "true"}, "annotations": {"netready/proof": "{}"}}, ALLOWED),
        ({"labels": {"example.com/pool": "gpu"}}, "only its own labels"),
        ({"labels": {"kubernetes.io/os": "windows"}}, "only its own labels"),
        ({"labels": None}, "only its own labels"),
        ({"annotations": {"example.com/note": None}}, "only its own annotations"),
        ({"annotations": {"netready/override-until": "2040-01-01T00:00:00Z"}}, "override-until"),
        ({"annotations": {"netready/override-until": None}}, "override-until"),
        ({"finalizers": ["example.com/stay"]}, "only taints, conditions"),
    ],
    ids=str,
)
def test_metadata(installed, route, metadata, outcome):
    assert outcome in getattr(installed.own, route)({"metadata": metadata})


def test_an_agent_cannot_cordon_its_node(installed):
    assert "only taints, conditions" in installed.own.patch({"spec": {"unschedulable": True}})


@pytest.mark.parametrize("holder", ["own", "unbound"])
def test_no_token_reaches_a_node_that_it_is_not_bound_to(installed, holder):
    token = getattr(installed, holder)

    assert "the Node that it runs on" in token.patch({"spec": {"taints": [taint("netready/cni")]}}, "other")
    assert "the Node that it runs on" in token.patch_status(condition("netready/IPAMReady"), "other")


def test_the_mirror_opens_network_unavailable_and_nothing_else(installed):
    def mirror_allowed():
        return installed.own.patch_status(condition("NetworkUnavailable")) == ALLOWED

    installed.configure(CONFIG | {"mirrorNetworkUnavailable": True})
    try:
        wait_for(mirror_allowed, "the changed policy")
        assert "only its own conditions" in installed.own.patch_status(condition("Ready"))
    finally:
        installed.configure(CONFIG)
        wait_for(lambda: not mirror_allowed(), "the restored policy")


@pytest.mark.parametrize(
    ("lease", "outcome"),
    [
        pytest.param(slot("own"), ALLOWED, id="its own"),
        pytest.param(slot("other"), "its own Node's name", id="for another node"),
        pytest.param(slot("own", "scheduler"), "but a budget slot", id="not a slot"),
        pytest.param(slot("own", owner="other"), "go when its Node does", id="owned by another node"),
        pytest.param(slot("own", ownerReferences=[]), "go when its Node does", id="with no owner"),
        pytest.param(slot("own", labels={}), "must have the label", id="with no label"),
        pytest.param(
            slot("own", finalizers=["example.com/stay"]), "go when its Node does", id="with a finalizer"
        ),
        pytest.param(turn("own", "netready-slot-7"), "must have the label", id="labelled as a turn"),
        pytest.param(slot("own", labels=BOTH_LABELS), "must have the label", id="labelled as both"),
        pytest.param(turn("own"), ALLOWED, id="a turn"),
        pytest.param(turn("other"), "its own Node's name", id="a turn for another node"),
        pytest.param(turn("own", "netready-trial-1000"), "but a budget slot", id="a turn out of range"),
        pytest.param(turn("own", ownerReferences=[]), "go when its Node does", id="a turn with no owner"),
        pytest.param(slot("own", "netready-trial-7"), "must have the label", id="a turn labelled as a slot"),
        pytest.param(turn("own", labels=BOTH_LABELS), "must have the label", id="a turn labelled as both"),
    ],
)
def test_claiming_a_slot_or_a_turn(installed, lease, outcome):
    assert outcome in installed.own.attempt("POST", LEASES, lease)


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("netready-slot-0", ALLOWED),
        ("netready-slot-1", "its own Node's name"),
        ("leader", "but a budget slot"),
        ("netready-trial-0", ALLOWED),
        ("netready-trial-1", "its own Node's name"),
    ],
)
def test_releasing_a_slot_or_a_turn(installed, name, outcome):
    assert outcome in installed.own.attempt("DELETE", f"{LEASES}/{name}")


@pytest.mark.parametrize(
    ("lease", "name", "holder", "outcome"),
    [
        (slot, "netready-slot-1", "own", ALLOWED),
        (slot, "netready-slot-0", "other", "its own Node's name"),
        (slot, "leader", "own", "but a budget slot"),
        (turn, "netready-trial-1", "own", ALLOWED),
        (turn, "netready-trial-0", "other", "its own Node's name"),
    ],
)
def test_taking_a_slot_or_a_turn_over(installed, lease, name, holder, outcome):
    version = installed.admin.get(f"{LEASES}/{name}")["metadata"]["resourceVersion"]

    assert outcome in installed.own.attempt(
        "PUT", f"{LEASES}/{name}", lease(holder, name, resourceVersion=version)
    )


def test_events_are_about_the_agents_own_node(installed):
    assert installed.own.attempt("POST", EVENTS, event("own")) == ALLOWED
    assert "only about the Node" in installed.own.attempt("POST", EVENTS, event("other"))
    assert "only about the Node" in installed.own.attempt("POST", EVENTS, event("own", "Service"))
    elsewhere = event("own")
    elsewhere["involvedObject"]["namespace"] = "kube-system"
    assert "only in the namespace default" in installed.own.attempt(
        "POST", "/api/v1/namespaces/kube-system/events", elsewhere
    )


@pytest.mark.parametrize(
    ("method", "path", "outcome"),
    [
        ("GET", NODES, ALLOWED),
        ("GET", LEASES, ALLOWED),
        ("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets", ALLOWED),
        ("GET", "/apis/apps/v1/daemonsets", "cannot list"),
        pytest.param(
            *("GET", "/apis/networking.k8s.io/v1/servicecidrs", ALLOWED),
            marks=pytest.mark.skipif(tools.KUBERNETES_MINOR < 33, reason="ServiceCIDR came with 1.33."),
        ),
        ("GET", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes", "cannot get"),
        ("GET", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", "cannot list"),
        ("GET", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", "cannot list"),
        ("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets", "cannot list"),
        ("GET", "/api/v1/pods", "cannot list"),
        ("GET", f"/api/v1/namespaces/{NAMESPACE}/pods", ALLOWED),
        ("GET", f"/api/v1/namespaces/{NAMESPACE}/events", ALLOWED),
        ("GET", EVENTS, "cannot list"),
        ("POST", f"/api/v1/namespaces/{NAMESPACE}/pods", "cannot create"),
        ("DELETE", f"/api/v1/namespaces/{NAMESPACE}/pods/own", "cannot delete"),
        ("PATCH", f"/api/v1/namespaces/{NAMESPACE}/pods/own/status", "cannot patch"),
        ("PATCH", f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/netready-trial", "cannot patch"),
        ("DELETE", f"{NODES}/own", "cannot delete"),
        ("DELETE", LEASES, "cannot deletecollection"),
    ],
)
def test_permissions(installed, method, path, outcome):
    assert outcome in installed.own.attempt(method, path)


def test_the_policies_leave_other_users_alone(installed):
    assert (
        installed.admin.patch(f"{NODES}/own?dryRun=All", {"spec": {"taints": None}})["spec"].get("taints")
        is None
    )


@pytest.mark.parametrize("preset", ["k3s", "microk8s", "gke", "eks", "openshift"])
def test_the_api_server_accepts_the_presets_that_add_something(installed, preset):
    text = helm.helm("template", "another", CHART, f"--namespace={NAMESPACE}", values={"preset": preset})

    applied = installed.control_plane.kubectl("create", "--dry-run=server", "--filename=-", input=text)

    assert "daemonset.apps/another-netready created" in applied.stdout
    assert applied.stderr == ""


def test_the_api_server_accepts_the_plain_manifests(installed):
    manifests = REPOSITORY / "daemonset/manifests"

    applied = installed.control_plane.kubectl("apply", "--dry-run=server", "--kustomize", manifests)

    assert "daemonset.apps/netready" in applied.stdout


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [(mirror.CLOSED, ALLOWED), (mirror.OPEN, ALLOWED), ("NoRouteCreated", "only its own")],
)
def test_without_the_mirror_an_agent_may_only_remove_what_it_mirrored(installed, reason, outcome):
    path, kind = f"{NODES}/own/status", "NetworkUnavailable"
    removal = condition(kind, **{"$patch": "delete"})
    installed.admin.patch(path, condition(kind, status="True", reason=reason), STRATEGIC_PATCH)
    try:
        assert "only its own" in installed.own.patch_status(condition(kind))
        assert outcome in installed.own.patch_status(removal)
    finally:
        installed.admin.patch(path, removal, STRATEGIC_PATCH)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("other", {"netready/starting": "NoSchedule"}),
        ("other", {"netready/starting": "PreferNoSchedule"}),
        ("other", {ADOPTED: "NoSchedule"}),
        ("own", {"netready/starting": "NoSchedule"}),
        ("own", {"netready/starting": None}),
    ],
    ids=str,
)
def test_the_controller_may_add_and_withdraw_a_start_up_taint(installed, name, change):
    token = Token(installed.control_plane, None, account="netready-controller")
    patch = Edit(taints=change).node_patch(installed.admin.get(f"{NODES}/{name}"))

    assert token.patch(patch, name) == ALLOWED


def test_the_controller_is_confined(installed):
    token = Token(installed.control_plane, None, account="netready-controller")
    maps = f"/api/v1/namespaces/{NAMESPACE}/configmaps"

    def taints(*wanted):
        return token.patch({"spec": {"taints": wanted}}, "own")

    def annotate(key, value, by=token):
        return by.patch({"metadata": {"annotations": {key: value}}}, "own")

    def publish(patch, name="netready-api-servers"):
        return token.attempt("PATCH", f"{maps}/{name}", patch, STRATEGIC_PATCH)

    silent = condition("netready/RoutesReady", status="Unknown", reason="AgentSilent")
    assert taints(*without("netready/host"), taint("netready/host", "PreferNoSchedule")) == ALLOWED
    assert token.patch({"spec": {"taints": [taint("netready/starting")]}}, "other") == ALLOWED
    assert token.patch_status(silent, "own") == ALLOWED
    assert annotate("netready/peers", "other") == ALLOWED
    assert publish({"data": {"addresses": "192.0.2.1:6443 [2001:db8::1]:6443"}}) == ALLOWED
    assert token.attempt("POST", LEASES, {"metadata": {"name": "netready-controller"}}) == ALLOWED
    assert token.attempt("DELETE", f"{LEASES}/netready-slot-1") == ALLOWED
    assert token.attempt("POST", EVENTS, event("other")) == ALLOWED

    assert "may add only" in taints(*TAINTS, taint("netready/cni"))
    assert "may add only" in taints(*TAINTS, taint("netready/starting", "NoExecute"))
    assert "only netready's taints" in taints(*without(FOREIGN))
    assert "only to Unknown" in token.patch_status(condition("netready/RoutesReady"), "own")
    assert "may set only its own" in annotate(RECORD, f"cni={FOREIGN}")
    assert "may remove only" in annotate(RECORD, None)
    assert "may change only taints" in token.patch({"spec": {"unschedulable": True}}, "own")
    assert "only the key" in publish({"metadata": {"labels": {"netready/profile": "true"}}})
    assert "only the key" in publish({"data": {"profile.yaml": ""}})
    assert "only IP addresses" in publish({"data": {"addresses": "#!/bin/sh"}})
    assert "cannot patch" in publish({}, "netready")
    assert "cannot create" in token.attempt("POST", maps, {"metadata": {"name": "new"}})
    assert "only its own Lease" in token.attempt("POST", LEASES, slot("own"))
    assert "no Lease but" in token.attempt("DELETE", f"{LEASES}/leader")
    assert "only about Nodes" in token.attempt("POST", EVENTS, event("own", "Pod"))
    assert "but not set them" in annotate("netready/peers", "other", by=installed.own)


@pytest.mark.parametrize(
    ("selector", "reasons"),
    [({}, ["AgentSilent", "StartupTimeout"]), ({"pool": "other"}, ["OrphanCleared"])],
    ids=["a dead agent", "an orphan"],
)
def test_the_controller_may_write_what_an_expiry_plans(installed, selector, reasons):
    token = Token(installed.control_plane, None, account="netready-controller")
    call = {"metadata": {"annotations": {"netready/roll-call": "2026-01-01T00:00:00Z"}}}
    assert token.patch(call, "own") == ALLOWED
    assert "but not set them" in installed.own.patch(call)

    annotations = {RECORD: f"cni={FORMER}", "netready/findings": "[]"} | call["metadata"]["annotations"]
    manifest = kubelet_manifest("silent", ["192.0.2.2"], ["10.244.2.0/24"], annotations, [])
    manifest["spec"]["taints"] = TAINTS
    manifest["metadata"]["labels"]["netready/trial"] = "true"
    manifest["status"]["conditions"] += [
        {"type": "netready/RoutesReady", "status": "False"},
        {"type": "NetworkUnavailable", "status": "True", "reason": mirror.CLOSED},
    ]
    node = watches.trim_node(installed.admin.create(NODES, manifest))
    try:
        settings, waits = msgspec.convert(CONFIG, Settings), {}
        fields = {"nodes": {"silent": node}, "agent_daemon_sets": [agent_daemon_set(node_selector=selector)]}
        for now in (0, 100, 400):
            plan = FleetPlan(Fleet(Now(now, now), settings, waits=waits, **fields))
            expiry.decide(plan.fleet, plan)
            waits = plan.waits
        edit = plan.edits["silent"]
        assert [decision.reason for decision in edit.decisions] == reasons
        assert token.patch_status(edit.status_patch(node, 0), "silent") == ALLOWED
        assert token.patch(edit.node_patch(node), "silent") == ALLOWED
    finally:
        installed.admin.delete(f"{NODES}/silent")


def test_the_api_server_admits_the_windows_pod_and_the_same_policies_confine_it(installed):
    daemon_set = helm.only(helm.render({"windows": {"enabled": True}}), "DaemonSet", "netready-windows")
    strictly = "?dryRun=All&fieldValidation=Strict"
    template = daemon_set["spec"]["template"]

    installed.admin.create(f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets{strictly}", daemon_set)
    pod = installed.admin.create(
        f"/api/v1/namespaces/{NAMESPACE}/pods{strictly}", template | {"metadata": {"name": "windows"}}
    )

    # The other tests here use tokens of this account.
    assert (pod["spec"]["os"]["name"], pod["spec"]["serviceAccountName"]) == ("windows", "netready")
