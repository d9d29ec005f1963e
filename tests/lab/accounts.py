"""Service accounts for the agents, with no more permissions than the agent needs."""

import contextlib

from lab.waiting import wait_for

NAMESPACE = "netready"
LEASES = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"

_GROUP = f"system:serviceaccounts:{NAMESPACE}"
_RBAC = "rbac.authorization.k8s.io"
_ACCOUNTS = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts"


def _rule(group, resource, verbs, **more):
    return {"apiGroups": [group], "resources": [resource], "verbs": verbs.split(), **more}


_CLUSTER_RULES = [
    _rule("", "nodes", "get list watch patch"),
    _rule("", "nodes/status", "patch"),
    _rule("networking.k8s.io", "servicecidrs", "list"),
]
_NAMESPACE_RULES = {
    "default": [
        _rule("", "events", "create"),
        _rule("discovery.k8s.io", "endpointslices", "get", resourceNames=["kubernetes"]),
    ],
    NAMESPACE: [
        _rule("coordination.k8s.io", "leases", "get list create update delete"),
        _rule("apps", "daemonsets", "list"),
        _rule("", "configmaps", "list watch"),
    ],
}

_CONTROLLER_CLUSTER_RULES = [
    _rule("discovery.k8s.io", "endpointslices", "list watch", resourceNames=["kubernetes"]),
    _rule("", "pods", "list watch"),
    _rule("", "events", "list watch"),
    _rule("apps", "daemonsets", "list watch"),
    _rule("", "nodes", "list watch patch"),
    # The chart grants these only with a rescue.
    _rule("", "pods/eviction", "create"),
    _rule("", "services", "list"),
    *(_rule("", kind, "get") for kind in ("pods", "persistentvolumeclaims", "persistentvolumes")),
]
_CONTROLLER_RULES = [
    _rule("", "configmaps", "patch", resourceNames=["netready-api-servers"]),
    _rule("coordination.k8s.io", "leases", "get list watch create update delete"),
    _rule("apps", "daemonsets", "list watch"),
    _rule("", "pods", "list watch"),
]


def wait_until_accepted(api, token):
    """The API server checks a token against a cache, which may still hold an older object of that name."""

    def accepted():
        review = api.create("/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}})
        return review["status"].get("authenticated")

    wait_for(accepted, "the API server to accept a new token")


class Accounts:
    def __init__(self, api):
        self._api = api
        api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        self._grant("ClusterRole", f"/apis/{_RBAC}/v1", _CLUSTER_RULES)
        for namespace, rules in _NAMESPACE_RULES.items():
            self._grant("Role", f"/apis/{_RBAC}/v1/namespaces/{namespace}", rules)
        self._controllers = set()

    def make_controller(self, name):
        """Give this account the controller's permissions besides an agent's."""
        if name not in self._controllers:
            self._controllers.add(name)
            subject = {"kind": "ServiceAccount", "name": name, "namespace": NAMESPACE}
            self._grant("ClusterRole", f"/apis/{_RBAC}/v1", _CONTROLLER_CLUSTER_RULES, name, subject)
            self._grant("Role", f"/apis/{_RBAC}/v1/namespaces/{NAMESPACE}", _CONTROLLER_RULES, name, subject)

    @staticmethod
    def user(name):
        return f"system:serviceaccount:{NAMESPACE}:{name}"

    def issue_token(self, name):
        """Make the account afresh, which revokes its earlier tokens, and return a new one."""
        self._api.delete(f"{_ACCOUNTS}/{name}")
        self._api.create(_ACCOUNTS, {"metadata": {"name": name}})
        request = {"spec": {"expirationSeconds": 7 * 24 * 3600}}
        token = self._api.create(f"{_ACCOUNTS}/{name}/token", request)["status"]["token"]
        wait_until_accepted(self._api, token)
        return token

    @contextlib.contextmanager
    def forbidding(self, verb, resource):
        """Take one cluster-wide permission from every agent for a while."""
        reduced = [
            {
                **rule,
                "verbs": [kept for kept in rule["verbs"] if [resource, verb] != [*rule["resources"], kept]],
            }
            for rule in _CLUSTER_RULES
        ]
        self._set_cluster_rules([rule for rule in reduced if rule["verbs"]])
        try:
            wait_for(lambda: not self._allowed(verb, resource), "the permission to go")
            yield
        finally:
            self._set_cluster_rules(_CLUSTER_RULES)
            wait_for(lambda: self._allowed(verb, resource), "the permission to return")

    def _set_cluster_rules(self, rules):
        self._api.patch(f"/apis/{_RBAC}/v1/clusterroles/lab-agent", {"rules": rules})

    def _allowed(self, verb, resource):
        (group,) = next(rule["apiGroups"] for rule in _CLUSTER_RULES if rule["resources"] == [resource])
        kind, _, subresource = resource.partition("/")
        attributes = {"verb": verb, "group": group, "resource": kind, "subresource": subresource}
        review = {"spec": {"groups": [_GROUP], "resourceAttributes": attributes}}
        return self._api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
            "allowed"
        ]

    def _grant(self, kind, base, rules, name="lab-agent", subject=None):
        metadata = {"name": name}
        binding = {
            "metadata": metadata,
            "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": name},
            "subjects": [subject or {"apiGroup": _RBAC, "kind": "Group", "name": _GROUP}],
        }
        self._api.create(f"{base}/{kind.lower()}s", {"metadata": metadata, "rules": rules})
        self._api.create(f"{base}/{kind.lower()}bindings", binding)
