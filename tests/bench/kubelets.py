"""Stand-ins for the kubelets of a large cluster: their Nodes, their heartbeats and their trial pods."""

import contextlib
import hashlib
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

from bench.gauges import connect
from lab import trial
from lab.api import STRATEGIC_PATCH, ApiError
from lab.nodeobject import NODES, NodeObject, ago, kubelet_manifest
from lab.runtime import PodNotCreated

_HEARTBEATS = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
# The kubelet's own default for how many it reports.
_IMAGES = [
    {
        "names": [
            f"registry.example.com/team/service-{number}@sha256:{hashlib.sha256(bytes(number)).hexdigest()}",
            f"registry.example.com/team/service-{number}:v1.{number}.0",
        ],
        "sizeBytes": 50_000_000 + number,
    }
    for number in range(50)
]
_RENEWS_EVERY, _PLACED_AFTER, _RETRIES_EVERY = 10, 3, 14
# This is the default of both the kubelet and the agent, for conditions that have not changed.
STATUS_EVERY = 300
_PRESSURES = ("Memory", "Disk", "PID")


class Client:
    """Keeps a connection for each thread, as a handshake would cost more than the request."""

    def __init__(self, lab):
        self._lab, self._local = lab, threading.local()

    def send(self, method, path, body=None, user=None, group=None):
        if not hasattr(self._local, "connection"):
            self._local.connection = connect(self._lab)
        connection, headers = self._local.connection
        posing = {f"Impersonate-{part}": name for part, name in (("User", user), ("Group", group)) if name}
        connection.request(
            method, path, body and json.dumps(body), headers | posing | {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        text = response.read()
        if response.status >= 400:
            raise ApiError(response.status, text.decode())
        return json.loads(text)

    def create_all(self, path, bodies):
        """Returns the metadata of each."""
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda body: self.send("POST", path, body)["metadata"], bodies))


def manifest(name, addresses, pod_cidrs, annotations=None):
    """A Node of a kubelet's size."""
    node = kubelet_manifest(name, addresses, pod_cidrs, annotations or {}, ())
    conditions = node["status"]["conditions"]
    for kind in _PRESSURES:
        says = {"reason": f"KubeletHasNo{kind}Pressure", "message": f"kubelet has no {kind} pressure"}
        conditions.append(conditions[0] | says | {"type": f"{kind}Pressure", "status": "False"})
    node["status"]["images"] = _IMAGES
    return node


def running_status(spec):
    """The status of a pod whose containers have run for an hour."""
    running = {"ready": True, "started": True, "state": {"running": {"startedAt": ago(3600)}}}
    return {
        "phase": "Running",
        "conditions": [{"type": "Ready", "status": "True"}],
        "containerStatuses": [
            {"name": one["name"], "image": one["image"], **running} for one in spec["containers"]
        ],
    }


def register(lab, names, annotations=None):
    """Nodes with no machine behind them, and so no address or pod CIDR."""
    nodes = (manifest(name, [], ["10.0.0.0/24"], annotations) | {"spec": {}} for name in names)
    return Client(lab).create_all(NODES, nodes)


@contextlib.contextmanager
def status_heartbeats(lab, names, agents_conditions):
    """Writes each Node's unchanged conditions again, as its kubelet and its agent each do.

    Yields a list that grows with each write.
    """
    sent, stopped, started = [], threading.Event(), time.monotonic()
    kubelets_conditions = ["Ready", *(f"{kind}Pressure" for kind in _PRESSURES)]
    beats = [(name, kinds) for name in names for kinds in (kubelets_conditions, agents_conditions)]
    random.Random(1).shuffle(beats)

    def send(name, kinds):
        conditions = [{"type": kind, "lastHeartbeatTime": ago(0)} for kind in kinds]
        lab.api.patch(f"{NODES}/{name}/status", {"status": {"conditions": conditions}}, STRATEGIC_PATCH)
        sent.append(name)

    def schedule():
        writes = []
        with ThreadPoolExecutor(8) as pool:
            while not stopped.wait(started + len(writes) * STATUS_EVERY / len(beats) - time.monotonic()):
                writes.append(pool.submit(send, *beats[len(writes) % len(beats)]))
        for write in writes:
            write.result()

    with _in_background(schedule, stopped):
        yield sent


class Heartbeats:
    def __init__(self, lab, names):
        self._client = Client(lab)
        self._leases = self._client.create_all(_HEARTBEATS, ({"metadata": {"name": name}} for name in names))

    @contextlib.contextmanager
    def renewing(self):
        """Yields a list that grows by the delay of each renewal, from when it was due."""
        delays, stopped, started = [], threading.Event(), time.monotonic()

        def renew(index, due):
            metadata = self._leases[index]
            spec = {"renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
            path, user = f"{_HEARTBEATS}/{metadata['name']}", f"system:node:{metadata['name']}"
            renewed = self._client.send(
                "PUT", path, {"metadata": metadata, "spec": spec}, user, "system:nodes"
            )
            self._leases[index] = renewed["metadata"]
            delays.append(time.monotonic() - due)

        def schedule():
            count, renewals = len(self._leases), []
            with ThreadPoolExecutor(64) as pool:
                while not stopped.wait(
                    (due := started + len(renewals) * _RENEWS_EVERY / count) - time.monotonic()
                ):
                    renewals.append(pool.submit(renew, len(renewals) % count, due))
            for renewal in renewals:
                renewal.result()

        with _in_background(schedule, stopped):
            yield delays


@contextlib.contextmanager
def failing_trial_pods(lab):
    """Places a pod on each node that asks for one, and never gets it a network. Yields those nodes' names."""
    stopped, pods, due = threading.Event(), {}, {}

    def add_pod():
        raise PodNotCreated("the plugin has failed")

    def follow():
        while not stopped.wait(1):
            asking = {
                one["metadata"]["name"] for one in lab.api.items(f"{NODES}?labelSelector={trial.LABEL}")
            }
            for name in pods.keys() - asking:
                pods.pop(name).remove()
            for name in asking:
                if time.monotonic() < due.setdefault(name, time.monotonic() + _PLACED_AFTER):
                    continue
                if name not in pods:
                    runtime = SimpleNamespace(add_pod=add_pod)
                    node = SimpleNamespace(name=name, object=NodeObject(lab.api, name), runtime=runtime)
                    pods[name] = trial.TrialPod(lab, node)
                pods[name].attempt()
                due[name] = time.monotonic() + _RETRIES_EVERY

    with _in_background(follow, stopped):
        yield due.keys()
    lab.api.delete(trial.PODS)


@contextlib.contextmanager
def _in_background(work, stopped):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        try:
            yield
        finally:
            stopped.set()
        running.result()
