"""Does what the DaemonSet controller and a kubelet do for a trial. tests/cluster has the real ones."""

import contextlib
import threading

from lab import canary
from lab.accounts import NAMESPACE
from lab.api import ApiError
from lab.runtime import PodNotCreated
from lab.waiting import wait_for

LABEL = "netready/trial"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_EVENTS = f"/api/v1/namespaces/{NAMESPACE}/events"
_LABELS = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "trial"}
_RBAC = "/apis/rbac.authorization.k8s.io/v1"
AGENT_FLAGS = ("--trials",)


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

    def __init__(self, api, node, **options):
        """The options are those of a PodProgram."""
        self.node, self._api, self._options, self.program = node, api, options, None
        spec = {
            "nodeName": node.name,
            "serviceAccountName": "canary",
            "terminationGracePeriodSeconds": 0,
            "containers": [canary.CONTAINER],
        }
        created = api.create(PODS, {"metadata": {"generateName": "trial-", "labels": _LABELS}, "spec": spec})
        self.name, self.uid = created["metadata"]["name"], created["metadata"]["uid"]
        waiting = {"name": "canary", "image": "netready", "imageID": "", "ready": False, "restartCount": 0}
        self._set_status(
            {"containerStatuses": [waiting | {"state": {"waiting": {"reason": "ContainerCreating"}}}]}
        )

    @property
    def has_network(self):
        return self.program is not None

    def attempt(self):
        """One try of the kubelet's, with the node's real plugins and the real program."""
        try:
            pod = self.node.runtime.add_pod()
        except PodNotCreated as error:
            self._fail(str(error))
            return self
        self.program = canary.PodProgram(pod, self.uid, **self._options)
        status = canary.running_status(pod)
        status["containerStatuses"][0]["state"]["waiting"] = None
        self._set_status(status)
        return self

    def delete(self):
        if self.program:
            self.program.close()
            self.node.runtime.remove_pod(self.program.pod)
        self._api.delete(f"{PODS}/{self.name}")

    def _fail(self, error):
        subject = {"kind": "Pod", "namespace": NAMESPACE, "name": self.name, "uid": self.uid}
        message = f'Failed to create pod sandbox: failed to setup network for sandbox "{"0" * 64}": {error}'
        event = {"involvedObject": subject, "reason": "FailedCreatePodSandBox", "message": message}
        self._api.create(_EVENTS, {"metadata": {"generateName": "trial-"}, "count": 1} | event)

    def _set_status(self, status):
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


@contextlib.contextmanager
def on_demand(lab, nodes, **options):
    """Gives each of the nodes a trial pod for as long as it asks for one."""
    closing, pods, errors = threading.Event(), {}, []

    def tend():
        try:
            while not closing.wait(0.2):
                wanted = {
                    one["metadata"]["name"] for one in lab.api.items(f"/api/v1/nodes?labelSelector={LABEL}")
                }
                for node in nodes:
                    if node.name in wanted and node not in pods:
                        pods[node] = PlacedPod(lab.api, node, **options).attempt()
                    elif node.name not in wanted and node in pods:
                        pods.pop(node).delete()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=tend)
    thread.start()
    try:
        yield
    finally:
        closing.set()
        thread.join()
        for pod in pods.values():
            pod.delete()
    assert errors == []
