"""netready as helm installs it in the full lab, and the pods that result."""

import http.client
import json
import os
import re
import signal
from contextlib import closing, contextmanager

from fulllab import helm
from fulllab.helm import NAMESPACE
from lab.accounts import LEASES
from lab.agent import PORT
from lab.waiting import wait_for

PATIENCE = 180
DAEMONSET = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/netready"
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"
_CONFIG_MAP = f"/api/v1/namespaces/{NAMESPACE}/configmaps/netready"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"

# Lab nodes hold the image that the chart names by default, and there is no registry to ask.
IMAGE = {"image": {"pullPolicy": "Never"}}
# The chart's defaults but for the image, quick rollouts and shorter waits.
LAB_VALUES = IMAGE | {
    "preset": "kind",
    "minReadySeconds": 0,
    "maxUnavailable": "100%",
    "config": {"timing": {"failAfter": "1s", "recoverAfter": "0s"}},
}
# All that differs from the defaults: rollouts are quick, and several nodes may be gated at once.
SIDE_BY_SIDE = IMAGE | {
    "minReadySeconds": 0,
    "maxUnavailable": "100%",
    "config": {"taints": {"budget": "100%"}},
}
# Undoes the shorter waits of LAB_VALUES.
DEFAULT_TIMING = {"config": {"timing": {"failAfter": "10s", "recoverAfter": "5s"}}}


def _is_ready(pod):
    return any(container["ready"] for container in pod["status"].get("containerStatuses", []))


class Release:
    """`values` are those last deployed over the base values, or None if the cluster no longer has them."""

    def __init__(self, control_plane, base_values):
        self._control_plane = control_plane
        self._base = base_values
        self._api = control_plane.api
        self.values = None
        enforced = {"pod-security.kubernetes.io/enforce": "privileged"}
        self._api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": enforced}})

    def deploy(self, values=None):
        """Install or upgrade, and wait for the rollout. Running agents see a new config a little later."""
        self.values = values or {}
        # --force-conflicts takes back whatever a test has edited by hand.
        flags = ["--install", "--force-conflicts", "--server-side=true"]
        self._helm("upgrade", "netready", helm.CHART, *flags, values=helm.merged(self._base, self.values))
        self.wait_for_rollout()

    def run_helm(self, verb, *arguments, values=None):
        """Run a helm command on the release as an operator would type it, and wait for the rollout."""
        self.values = None
        self._helm(verb, "netready", *arguments, values=values)
        self.wait_for_rollout()

    def leftovers(self):
        """The names of the chart's objects that the cluster holds."""
        kinds = (
            "clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,configmaps,daemonsets,"
            "deployments,poddisruptionbudgets,networkpolicies,priorityclasses,validatingadmissionpolicies"
        )
        ours = ("--all-namespaces", "--selector=app.kubernetes.io/name=netready", "--output=name")
        return self._control_plane.kubectl("get", kinds, *ours).stdout

    def pods(self, component, node=None):
        on_the_node = f"&fieldSelector=spec.nodeName={node.name}" if node else ""
        return self._api.items(f"{PODS}?labelSelector=app.kubernetes.io/component={component}{on_the_node}")

    def delete_pod(self, pod):
        self._api.delete(f"{PODS}/{pod['metadata']['name']}")

    def uninstall(self):
        self.values = None
        self._helm("uninstall", "netready", f"--timeout={PATIENCE}s")

    def wait_for_rollout(self):
        def complete():
            daemonset = self._api.get(DAEMONSET)
            status, nodes = daemonset["status"], len(self._api.items("/api/v1/nodes"))
            counts = ("desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable")
            current = status.get("observedGeneration") == daemonset["metadata"]["generation"]
            return current and all(status.get(count) == nodes for count in counts)

        def is_current(deployment):
            status = deployment["status"]
            return (
                status.get("observedGeneration") == deployment["metadata"]["generation"]
                and status.get("availableReplicas")
                and status.get("updatedReplicas") == status.get("replicas")
            )

        wait_for(complete, "the agents to roll out", PATIENCE, explain=self.describe)
        # The last release has no Deployment.
        wait_for(
            lambda: all(map(is_current, self._api.items(DEPLOYMENTS))),
            "the controller to roll out",
            PATIENCE,
            explain=self.describe,
        )

    def controllers(self):
        """The node of each replica that is ready, by the name of its pod."""
        return {
            pod["metadata"]["name"]: pod["spec"]["nodeName"]
            for pod in self.pods("controller")
            if _is_ready(pod) and "deletionTimestamp" not in pod["metadata"]
        }

    def wait_for_leader(self, other_than=None):
        """Wait until a replica holds the Lease, and return the name of its node."""

        def leader():
            leases = self._api.items(f"{LEASES}?fieldSelector=metadata.name=netready-controller")
            # On the host's network, a replica's host name is its node's.
            holders = {lease["spec"].get("holderIdentity", "").partition("_")[0] for lease in leases}
            return next(iter((holders - {other_than}) & set(self.controllers().values())), None)

        return wait_for(leader, "a replica to lead", PATIENCE, explain=self.describe)

    def overwrite_config(self, text):
        """Edit the ConfigMap behind helm's back, and so past the values schema."""
        self.values = None
        self._api.patch(_CONFIG_MAP, {"data": {"config.yaml": text}})

    def replace_agents(self, *nodes):
        """Delete the agent pods on these nodes, or on all, and wait until their successors are ready."""
        names = {node.name for node in nodes}
        doomed = [pod for pod in self.pods("agent") if not names or pod["spec"]["nodeName"] in names]
        for pod in doomed:
            self.delete_pod(pod)

        def replaced():
            pods = self.pods("agent")
            gone = not {pod["metadata"]["uid"] for pod in pods} & {pod["metadata"]["uid"] for pod in doomed}
            return gone and sum(map(_is_ready, pods)) == len(self._api.items("/api/v1/nodes"))

        wait_for(replaced, "new agent pods", PATIENCE, explain=self.describe)

    def slot_holders(self):
        return self._holders("netready/holder")

    def turn_holders(self):
        return self._holders("netready/trial-holder")

    def agent(self, node):
        return AgentPod(self._control_plane, self, node)

    def describe(self):
        """The namespace's pods, with their Events and the ends of their logs."""
        commands = [("get", "pods", "--output=wide"), ("get", "events", "--field-selector=type=Warning")]
        commands.append(("get", "deployments,leases"))
        for pod in self._api.items(PODS):
            commands.append(("logs", "--tail=40", "--prefix", pod["metadata"]["name"]))
        kubectl = self._control_plane.kubectl
        return "".join(kubectl(f"--namespace={NAMESPACE}", *words, check=False).stdout for words in commands)

    def _holders(self, label):
        leases = self._api.items(f"{LEASES}?labelSelector={label}")
        return sorted(lease["spec"]["holderIdentity"] for lease in leases)

    def _helm(self, *arguments, **options):
        helm.helm(
            *arguments, f"--namespace={NAMESPACE}", kubeconfig=self._control_plane.kubeconfig, **options
        )


class AgentPod:
    """Whichever agent pod is on a node at the moment."""

    def __init__(self, control_plane, release, node):
        self._control_plane = control_plane
        self._release = release
        self.node = node

    def get(self):
        (pod,) = self._release.pods("agent", self.node)
        return pod

    def container(self):
        return self.get()["status"]["containerStatuses"][0]

    def incarnation(self):
        """Changes when the pod is replaced or its container restarts."""
        return self.get()["metadata"]["uid"], self.container()["restartCount"]

    def restart(self):
        """End the agent, and wait until the kubelet has started it again in the same pod."""
        before = self.incarnation()
        self.execute("sh", "-c", "kill 1", check=False)  # the shell may go down with the container
        wait_for(lambda: self.incarnation() != before, "the container to restart", PATIENCE, explain=self.log)
        self.wait_for_status(bool, "the restarted agent")

    def kill(self):
        """With SIGKILL, which its own container cannot send to process 1."""
        os.kill(self._pid(), signal.SIGKILL)

    @contextmanager
    def paused(self):
        os.kill(pid := self._pid(), signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def _pid(self):
        listener = self.node.run(f"ss --no-header --listening --tcp --processes sport = :{PORT}")
        return int(re.search(r"pid=(\d+)", listener)[1])

    def log(self):
        return self._kubectl("logs", check=False).stdout

    def execute(self, *command, **options):
        return self._kubectl("exec", "--", *command, **options)

    def token(self):
        return self.execute("cat", "/var/run/secrets/kubernetes.io/serviceaccount/token").stdout

    def status(self):
        def fetch():
            with closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=30)) as connection:
                connection.request("GET", "/status")
                return json.load(connection.getresponse())

        return self.node.namespace.call(fetch)

    def wait_for_status(self, accept, what):
        """Wait, across restarts, until `accept(status)` is truthy, and return that status."""

        latest = {}

        def accepted():
            try:
                status = self.status()
            except ConnectionError:
                return None
            latest.update(status)
            return accept(status) and status

        return wait_for(accepted, f"{what} on {self.node.name}", PATIENCE, lambda: f"{self.log()}{latest}")

    def _kubectl(self, verb, *arguments, **options):
        name = self.get()["metadata"]["name"]
        return self._control_plane.kubectl(verb, f"--namespace={NAMESPACE}", name, *arguments, **options)
