"""Does what the DaemonSet controller and a kubelet do for a trial. tests/cluster has the real ones."""

import os

from lab import canary, sandbox
from lab.accounts import NAMESPACE
from lab.agent import NETREADY
from lab.api import ApiError
from lab.canary import AGENT_PORT
from lab.process import run
from lab.runtime import PodNotCreated
from lab.waiting import wait_for

LABEL = "netready/trial"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_EVENTS = f"/api/v1/namespaces/{NAMESPACE}/events"
_LABELS = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "trial"}
_RBAC = "/apis/rbac.authorization.k8s.io/v1"


def agent_flags(node):
    return [f"--trial-listen={node.addresses[node.families[0]]}:{AGENT_PORT}"]


def prepare(lab):
    """What the chart adds for trials. Harmless to repeat."""
    canary.prepare(lab)
    rules = [{"apiGroups": [""], "resources": ["pods", "events"], "verbs": ["list", "watch"]}]
    binding = {
        "roleRef": {"kind": "ClusterRole", "name": "trial"},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    }
    for path, body in {"clusterroles": {"rules": rules}, "clusterrolebindings": binding}.items():
        try:
            lab.api.create(f"{_RBAC}/{path}", {"metadata": {"name": "trial"}} | body)
        except ApiError as error:
            if error.status != 409:
                raise


def is_wanted(node):
    return LABEL in node.object.labels()


class PlacedPod:
    """A trial pod that is bound to its node, and has no network yet."""

    def __init__(self, api, node):
        self.node, self._api, self._pod = node, api, None
        spec = {
            "nodeName": node.name,
            "serviceAccountName": "canary",
            "terminationGracePeriodSeconds": 0,
            "initContainers": [{"name": "trial", "image": "netready"}],
            "containers": [{"name": "idle", "image": "netready"}],
        }
        created = api.create(PODS, {"metadata": {"generateName": "trial-", "labels": _LABELS}, "spec": spec})
        self.name, self.uid = created["metadata"]["name"], created["metadata"]["uid"]
        self._set_status({"waiting": {"reason": "PodInitializing"}})

    @property
    def has_network(self):
        return self._pod is not None

    def attempt(self):
        """One try of the kubelet's, with the node's real plugins and the real trial."""
        try:
            self._pod = self.node.runtime.add_pod()
        except PodNotCreated as error:
            self._fail(str(error))
            return self
        result = sandbox.scratch() / "termination-log"
        agent = f"--agent={self.node.addresses[self.node.families[0]]}:{AGENT_PORT}"
        environment = {"PATH": os.environ["PATH"], "POD_UID": self.uid}
        self._pod.namespace.call(
            lambda: run(NETREADY, "trial-pod", agent, f"--result-file={result}", env=environment)
        )
        addresses = [{"ip": str(address)} for address in self._pod.addresses.values()]
        ended = {"terminated": {"exitCode": 0, "reason": "Completed", "message": result.read_text()}}
        self._set_status(ended, podIP=addresses[0]["ip"], podIPs=addresses)
        return self

    def delete(self):
        if self._pod:
            self.node.runtime.remove_pod(self._pod)
        self._api.delete(f"{PODS}/{self.name}")

    def _fail(self, error):
        subject = {"kind": "Pod", "namespace": NAMESPACE, "name": self.name, "uid": self.uid}
        message = f'Failed to create pod sandbox: failed to setup network for sandbox "{"0" * 64}": {error}'
        event = {"involvedObject": subject, "reason": "FailedCreatePodSandBox", "message": message}
        self._api.create(_EVENTS, {"metadata": {"generateName": "trial-"}, "count": 1} | event)

    def _set_status(self, state, **more):
        container = {"name": "trial", "image": "netready", "imageID": "", "ready": False, "state": state}
        status = {"initContainerStatuses": [container | {"restartCount": 0}]} | more
        self._api.patch(f"{PODS}/{self.name}/status", {"status": status})


class TrialPod(PlacedPod):
    """Made once the agent has asked for it."""

    def __init__(self, lab, node):
        wait_for(lambda: is_wanted(node), f"{node.name} to ask for a trial pod")
        super().__init__(lab.api, node)

    def remove(self):
        """Once the agent no longer wants it."""
        wait_for(lambda: not is_wanted(self.node), f"{self.node.name} to let its trial pod go")
        self.delete()
