"""A canary in a pod that the node's real plugins made, with the Pod object by which its agent knows it."""

import contextlib
import itertools
import os
from functools import partial

from lab import sandbox
from lab.accounts import NAMESPACE
from lab.agent import NETREADY
from lab.api import ApiError
from lab.process import Process

AGENT_PORT, ECHO_PORT = 20262, 20263
_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_LABELS = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "canary"}
_ROLES = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}"
_TABLES = (f"fault{serial}" for serial in itertools.count())


@contextlib.contextmanager
def firewall(node, chain):
    """One nftables chain on the node, for a while."""
    table = next(_TABLES)
    node.run("nft --file -", input=f"table inet {table} {{ chain c {{ {chain}; }}; }}")
    yield
    node.run(f"nft delete table inet {table}")


def dropping(node, hook, *matches):
    return firewall(
        node, "; ".join([f"type filter hook {hook} priority 0", *(f"{one} drop" for one in matches)])
    )


def agent_flags(node):
    return [f"--canary-listen={node.addresses[node.families[0]]}:{AGENT_PORT}"]


def prepare(lab):
    """What the chart adds when the canary is on. Harmless to repeat."""
    metadata = {"name": "canary"}
    binding = {
        "roleRef": {"kind": "Role", "name": "canary"},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    }
    for path, body in {
        f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts": {},
        f"{_ROLES}/roles": {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]},
        f"{_ROLES}/rolebindings": binding,
    }.items():
        try:
            lab.api.create(path, {"metadata": metadata} | body)
        except ApiError as error:
            if error.status != 409:
                raise


class Canary:
    def __init__(self, lab, node, nameserver=None, interval="200ms", service=None, flags=()):
        """`service` is what the kubelet would give as the kubernetes Service."""
        self.node, self._api = node, lab.api
        self.pod = node.runtime.add_pod()
        spec = {
            "nodeName": node.name,
            "serviceAccountName": "canary",
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "canary", "image": "netready"}],
        }
        metadata = lab.api.create(
            _PODS, {"metadata": {"generateName": "canary-", "labels": _LABELS}, "spec": spec}
        )["metadata"]
        self.uid, self._path = metadata["uid"], f"{_PODS}/{metadata['name']}"
        addresses = [{"ip": str(self.pod.addresses[family])} for family in node.families]
        lab.api.patch(f"{self._path}/status", {"status": {"podIP": addresses[0]["ip"], "podIPs": addresses}})

        directory = sandbox.scratch()
        # Never the machine's own, so that no query is aimed outside the lab.
        (directory / "resolv.conf").write_text(
            f"nameserver {nameserver}\noptions timeout:1 attempts:1\n" if nameserver else ""
        )
        command = [
            NETREADY,
            "canary",
            f"--agent={node.addresses[node.families[0]]}:{AGENT_PORT}",
            f"--interval={interval}",
            *flags,
        ]
        environment = {"PATH": os.environ["PATH"], "POD_UID": self.uid}
        if service:
            environment |= {"KUBERNETES_SERVICE_HOST": service[0], "KUBERNETES_SERVICE_PORT": str(service[1])}
        self._launch = partial(Process, command, directory / "log", env=environment)
        self._binds = {"/etc/resolv.conf": directory / "resolv.conf"}
        self.start()

    def start(self):
        """Also after its process has ended, as the kubelet would, in the same pod."""
        self.process = self.pod.namespace.call(self._launch, self._binds)

    def close(self):
        self.process.stop()
        self._api.delete(self._path)
