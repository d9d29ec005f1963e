"""An ordinary pod: on the pod network, with no tolerations."""

from fulllab import images
from fulllab.release import PATIENCE
from lab.waiting import wait_for

PODS = "/api/v1/namespaces/default/pods"

_PORT = 8080


class Workload:
    """Serves its own name over HTTP. `spec` is laid over the pod's."""

    def __init__(self, control_plane, name, node=None, **spec):
        self._control_plane = control_plane
        self.name = name
        serve = f"hostname > /index.html; exec httpd -f -p {_PORT}"
        container = {"name": "app", "image": images.BUSYBOX, "command": ["sh", "-c", serve]}
        usual = {"containers": [container], "terminationGracePeriodSeconds": 1}
        if node:
            usual["nodeSelector"] = {"kubernetes.io/hostname": node.name}
        control_plane.api.create(PODS, {"metadata": {"name": name}, "spec": usual | spec})

    def get(self):
        return self._control_plane.api.get(f"{PODS}/{self.name}")

    def delete(self):
        self._control_plane.api.delete(f"{PODS}/{self.name}")

    def placement(self):
        """The node that the scheduler chose, or None."""
        return self.get()["spec"].get("nodeName")

    def wait_until_refused(self, why=""):
        """Wait until the scheduler has found no node for it, with `why` in its message."""

        def refused():
            conditions = self.get()["status"].get("conditions", [])
            return any(one.get("reason") == "Unschedulable" and why in one["message"] for one in conditions)

        wait_for(refused, f"the scheduler to refuse {self.name}", PATIENCE, explain=self._describe)

    def wait_until_running(self):
        def running():
            status = self.get()["status"]
            return status["phase"] == "Running" and status.get("podIP")

        wait_for(running, f"{self.name} to run", PATIENCE, explain=self._describe)
        return self

    def reaches(self, other):
        url = f"http://{other.get()['status']['podIP']}:{_PORT}/"
        fetch = ("timeout", "3", "wget", "-qO-", url)
        return (
            self._control_plane.kubectl("exec", self.name, "--", *fetch, check=False).stdout.strip()
            == other.name
        )

    def _describe(self):
        return self._control_plane.kubectl("describe", "pod", self.name, check=False).stdout
