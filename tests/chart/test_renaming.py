"""The manifests as kustomize renames them, and `preflight`'s test of the policies, on a real API server."""

import contextlib
import json
import shutil
from types import SimpleNamespace

import pytest
import yaml

from fulllab import helm
from fulllab.prepare import REPOSITORY
from fulllab.tokens import ALLOWED, Token, slot
from integration.operating import existing, netready, report
from lab import sandbox, tools
from lab.api import MERGE_PATCH
from lab.controlplane import ControlPlane
from lab.nodeobject import NODES
from lab.process import run
from lab.switch import Switch
from lab.waiting import wait_for

pytestmark = pytest.mark.xdist_group("renaming")

RBAC = "/apis/rbac.authorization.k8s.io/v1"
BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
EVENTS = "/api/v1/namespaces/default/events"
ENDPOINTS = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
EVICTING = {"spec": {"taints": [{"key": "example.com/out", "effect": "NoExecute"}]}}
GATING = {"spec": {"taints": [{"key": "netready/cni", "effect": "NoSchedule"}]}}
REFUSED = "a netready agent"
WRITER = {
    "apiGroups": ["", "coordination.k8s.io"],
    "resources": ["nodes", "leases", "events"],
    "verbs": ["*"],
}
READER = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
# Each with the namespace and the name that the agents' account then has.
OVERLAYS = {
    "namespace": ({"namespace": "infra"}, "infra", "netready"),
    "prefix": ({"namePrefix": "a-"}, "netready", "a-netready"),
    "all": ({"namespace": "net", "namePrefix": "b-", "nameSuffix": "-z"}, "net", "b-netready-z"),
}


def built(overlay):
    directory = sandbox.scratch()
    shutil.copytree(REPOSITORY / "daemonset/manifests", directory / "base")
    (directory / "kustomization.yaml").write_text(json.dumps({"resources": ["base"], **overlay}))
    return run(tools.path("kubectl"), "kustomize", directory).stdout


def binding(role, name, namespace=None):
    subject = {"kind": "ServiceAccount", "namespace": namespace} if namespace else {"kind": "User"}
    return {
        "metadata": {"name": f"{role}-{name}"},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [subject | {"name": name}],
    }


def leases(namespace):
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def writes_for(node, token, namespace):
    """What becomes of a write that each of the three policies judges."""
    event = {"metadata": {"name": "event"}, "involvedObject": {"kind": "Node", "name": node}}
    outcomes = [
        token.patch(GATING, node),
        token.attempt("POST", leases(namespace), slot(node)),
        token.attempt("POST", EVENTS, event),
    ]
    return [REFUSED if REFUSED in outcome else outcome for outcome in outcomes]


@pytest.fixture(scope="module")
def plane():
    with contextlib.closing(Switch()) as switch, contextlib.closing(ControlPlane(switch).start()) as plane:
        for name in ("own", "other"):
            plane.api.create(NODES, {"metadata": {"name": name}})
        for name, rule in (("writer", WRITER), ("reader", READER)):
            plane.api.create(f"{RBAC}/clusterroles", {"metadata": {"name": name}, "rules": [rule]})
        plane.kubectl("apply", "--filename", REPOSITORY / "daemonset/manifests/namespace.yaml")
        yield plane


@contextlib.contextmanager
def applied(plane, text, namespace, account):
    plane.kubectl("apply", "--filename=-", input=text)
    try:
        token = Token(plane, "own", namespace, account)
        yield SimpleNamespace(
            control_plane=plane,
            api=plane.api,
            forks=False,
            token=token,
            namespace=namespace,
            account=account,
            text=text,
        )
    finally:
        plane.api.delete(f"/api/v1/namespaces/{namespace}/pods/own?gracePeriodSeconds=0")
        # No controller runs that would finish deleting a namespace.
        rest = [one for one in yaml.safe_load_all(text) if one and one["kind"] != "Namespace"]
        plane.kubectl(
            "delete", "--wait=false", "--ignore-not-found", "--filename=-", input=yaml.safe_dump_all(rest)
        )


def wait_for_writes(site, *outcomes):
    def latest():
        return writes_for("other", site.token, site.namespace)

    wait_for(lambda: latest() == list(outcomes), f"the outcomes {outcomes}", explain=lambda: str(latest()))


@contextlib.contextmanager
def renamed(plane, which):
    overlay, namespace, account = OVERLAYS[which]
    with applied(plane, built(overlay), namespace, account) as site:
        wait_for_writes(site, REFUSED, REFUSED, REFUSED)
        yield site


def confinement(site, *flags, code):
    found = report(site, "preflight", *flags, code=code)
    return [one for one in found["findings"] if "ServiceAccount" in one["subject"]], found["notTested"]


@pytest.mark.parametrize("which", OVERLAYS)
def test_a_renamed_agent_is_confined_and_can_do_its_work(plane, which):
    with renamed(plane, which) as site:
        assert "only the Node that it runs on" in site.token.patch(EVICTING, "other")
        assert "only its own taints" in site.token.patch(EVICTING)
        assert writes_for("own", site.token, site.namespace) == [ALLOWED] * 3
        assert "cannot get" in site.token.attempt("GET", ENDPOINTS)
        assert confinement(site, code=0) == ([], [])

        schemas = [one["spec"] for one in yaml.safe_load_all(site.text) if one["kind"] == "FlowSchema"]
        assert [
            (one["priorityLevelConfiguration"]["name"], one["rules"][0]["subjects"][0]["serviceAccount"])
            for one in schemas
        ] == [(site.account, {"name": site.account, "namespace": site.namespace})] * 2


@pytest.mark.parametrize("role", ["cluster-admin", "writer"])
def test_other_accounts_are_left_alone_even_under_the_agents_former_name(plane, role):
    with renamed(plane, "namespace") as site, contextlib.ExitStack() as stack:
        assert plane.api.patch(f"{NODES}/other?dryRun=All", EVICTING)["spec"]["taints"]
        for namespace, name in (("netready", "netready"), ("infra", "operator")):
            accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
            stack.enter_context(existing(site, accounts, {"metadata": {"name": name}}))
            stack.enter_context(existing(site, f"{RBAC}/clusterrolebindings", binding(role, name, namespace)))
            token = Token(plane, None, namespace, name)

            wait_for(lambda token=token: token.patch(EVICTING, "other") == ALLOWED, f"{name} to get its role")
            assert writes_for("other", token, "infra") == [ALLOWED] * 3


def test_a_wider_role_frees_the_agent_only_if_it_allows_everything_and_preflight_says_so(plane):
    with renamed(plane, "namespace") as site:
        wider = [binding(role, "netready", "infra") for role in ("writer", "reader")]
        with existing(site, f"{RBAC}/clusterrolebindings", *wider):
            wait_for(lambda: site.token.attempt("GET", "/api/v1/secrets") == ALLOWED, "the wider roles")
            assert writes_for("other", site.token, "infra") == [REFUSED] * 3

        with existing(site, f"{RBAC}/clusterrolebindings", binding("cluster-admin", "netready", "infra")):
            wait_for_writes(site, ALLOWED, ALLOWED, ALLOWED)
            (finding,), _ = confinement(site, code=1)
            assert finding["subject"] == "ServiceAccount infra/netready"
            assert "change any Node" in finding["message"] and "cluster-admin" in finding["remedy"]


def test_preflight_names_the_policy_that_does_not_bind_and_writes_nothing(plane):
    with renamed(plane, "prefix") as site:
        before = plane.api.items(NODES)
        plane.api.patch(f"{BINDINGS}/a-netready-own-slot", {"spec": {"policyName": "netready-own-slot"}})
        wait_for_writes(site, REFUSED, ALLOWED, REFUSED)

        (finding,), _ = confinement(site, code=1)

        assert finding["message"].endswith("token can write any Lease in its namespace")
        assert (plane.api.items(leases("netready")), plane.api.items(NODES)) == ([], before)


def test_preflight_tries_each_of_the_controllers_policies_and_writes_nothing(plane):
    def stored():
        paths = NODES, EVENTS, leases("netready"), "/api/v1/namespaces/netready/configmaps"
        return [plane.api.items(path) for path in paths]

    with renamed(plane, "prefix") as site:
        before = stored()
        for policy in ("nodes", "leases", "events", "addresses"):
            plane.api.delete(f"{BINDINGS}/a-netready-controller-{policy}")
        token = Token(plane, None, "netready", "a-netready-controller")
        path = "/api/v1/namespaces/netready/configmaps/a-netready-api-servers"
        wait_for(
            lambda: token.attempt("PATCH", path, {"data": {"a": "b"}}, MERGE_PATCH) == ALLOWED,
            "the last policy to go",
        )

        (finding,), _ = confinement(site, code=1)

        assert finding["subject"] == "ServiceAccount netready/a-netready-controller"
        assert finding["message"].partition("the controller's token can ")[2].split("; ") == [
            "change any Node, and evict its pods",
            "write any Lease in its namespace",
            "record Events about any object",
            "make its ConfigMap a source of profiles",
        ]
        assert stored() == before


def test_preflight_says_when_it_could_not_test(plane):
    with renamed(plane, "namespace") as site:
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        with (
            existing(site, accounts, {"metadata": {"name": "viewer"}}),
            existing(site, f"{RBAC}/clusterrolebindings", binding("reader", "viewer", "default")),
        ):
            viewer = Token(plane, None, "default", "viewer")
            wait_for(lambda: viewer.attempt("GET", NODES) == ALLOWED, "the viewer's role")

            said = " ".join(netready(site, "preflight", f"--token={viewer.text}", code=3).stdout.split())
            _, (why, _) = confinement(site, "--as=system:serviceaccount:default:viewer", code=3)

        assert "confine infra/netready: you may not impersonate that service account" in said
        assert "confine infra/netready-controller: you may not impersonate" in said
        assert "Found nothing" not in said
        assert "you impersonate someone already" in why


def test_policies_that_are_off_by_choice_only_warn_and_another_release_keeps_its_own(plane):
    flags = ("--no-hooks", "--namespace=netready", "--set=admissionPolicy.enabled=false")
    second = helm.helm("template", "second", helm.CHART, *flags)
    with renamed(plane, "namespace"), applied(plane, second, "netready", "second-netready") as site:
        wait_for_writes(site, ALLOWED, ALLOWED, ALLOWED)

        findings, _ = confinement(site, code=0)

        assert [(finding["severity"], finding["subject"]) for finding in findings] == [
            ("warning", "ServiceAccount netready/second-netready"),
            ("warning", "ServiceAccount netready/second-netready-controller"),
        ]
