"""Fills a cluster with running pods, twenty for each Node.

The API server makes one pod of each workload. Its copies go straight into etcd, because a pod with a status
takes two requests, and the API server would need far longer for those than the benchmark does. A copy is
the stored protobuf with other names and ids of the same length, so it is as quick to read as a real pod.
"""

import base64
import hashlib
import http.client
import json
import uuid
from contextlib import closing
from typing import NamedTuple

from bench.kubelets import Client, running_status
from lab.accounts import NAMESPACE
from lab.waiting import wait_for

PODS_PER_NODE = 20
# This Deployment has two pods on each Node.
SHOP, WEB = "shop", "web"

_APPS = "/apis/apps/v1/namespaces"
_HOST_DAEMONS = (("kube-system", "kube-proxy"), ("kube-system", "calico-node"), ("metrics", "node-exporter"))
_REPLICAS = 20
# By default etcd takes 128 writes and 1.5 MiB in one transaction.
_BATCH = 50


def prepare(lab):
    for namespace in (SHOP, "metrics"):
        lab.api.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    for namespace in (SHOP, "metrics", "kube-system", NAMESPACE):
        lab.api.create(f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
    for namespace, name in _HOST_DAEMONS:
        daemon_set = _workload(name, hostNetwork=True, tolerations=[{"operator": "Exists"}])
        lab.api.create(f"{_APPS}/{namespace}/daemonsets", daemon_set)
    lab.api.create(f"{_APPS}/{SHOP}/deployments", _workload(WEB))


def add_pods(lab, nodes):
    """Gives each Node an agent, a canary, three daemons on the host's network, and pods of Deployments."""
    daemons = [(NAMESPACE, "netready"), (NAMESPACE, "netready-canary"), *_HOST_DAEMONS]
    for namespace, name in daemons:
        owner = lab.api.get(f"{_APPS}/{namespace}/daemonsets/{name}")
        _store(lab, [(owner, node) for node in nodes])
    web = lab.api.get(f"{_APPS}/{SHOP}/deployments/{WEB}")
    _store(lab, [(web, node) for node in nodes * 2])

    places = nodes * (PODS_PER_NODE - len(daemons) - 2)
    deployments = [_workload(f"app-{first:06}") for first in range(0, len(places), _REPLICAS)]
    created = Client(lab).create_all(f"{_APPS}/{SHOP}/deployments", deployments)
    owners = [
        one | {"kind": "Deployment", "metadata": made} for one, made in zip(deployments, created, strict=True)
    ]
    last = _store(lab, [(owners[number // _REPLICAS], node) for number, node in enumerate(places)])
    cached = f"/api/v1/namespaces/{SHOP}/pods?resourceVersion=0&fieldSelector=metadata.name={last}"
    wait_for(lambda: lab.api.items(cached), "the API server to read the pods", timeout=600, every=1)


def remove_pods(lab, namespace):
    # etcd takes a range of keys, and "0" is the character after "/".
    folder = f"/registry/pods/{namespace}".encode()
    _ask_etcd(lab, "deleterange", _encoded(key=folder + b"/", range_end=folder + b"0"))
    cached = f"/api/v1/namespaces/{namespace}/pods?limit=1"
    wait_for(lambda: not lab.api.items(cached), "the pods to go", timeout=600, every=1)


def _workload(name, **pod):
    container = {
        "name": "main",
        "image": f"registry.example.com/team/{name}:v1.2.3",
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(10)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **pod}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"metadata": {"name": name}, "spec": spec}


class _Identity(NamedTuple):
    """What differs between copies. A name comes before the names that it contains."""

    name: str
    controller: str
    workload: str
    workload_uid: str
    node: str
    uid: str


def _identity(owner, node):
    controller = workload = owner["metadata"]["name"]
    if owner["kind"] == "Deployment":
        controller += f"-{hashlib.sha256(workload.encode()).hexdigest()[:10]}"
    uid = uuid.uuid4()
    return _Identity(
        f"{controller}-{uid.hex[:12]}", controller, workload, owner["metadata"]["uid"], node, str(uid)
    )


def _key(owner, pod):
    return f"/registry/pods/{owner['metadata']['namespace']}/{pod.name}".encode()


def _model(lab, owner, node):
    """Returns the identity of a running pod of this workload, and the pod as the API server stores it."""
    template, pods = owner["spec"]["template"], f"/api/v1/namespaces/{owner['metadata']['namespace']}/pods"
    pod, spec = _identity(owner, node), template["spec"] | {"nodeName": node}
    reference = {
        "apiVersion": "apps/v1",
        "kind": owner["kind"].replace("Deployment", "ReplicaSet"),
        "name": pod.controller,
        "uid": pod.workload_uid,
        "controller": True,
    }
    metadata = template["metadata"] | {"name": pod.name, "ownerReferences": [reference]}
    lab.api.create(pods, {"metadata": metadata, "spec": spec})
    made = lab.api.patch(f"{pods}/{pod.name}/status", {"status": running_status(spec)})
    (stored,) = _ask_etcd(lab, "range", _encoded(key=_key(owner, pod)))["kvs"]
    lab.api.delete(f"{pods}/{pod.name}?gracePeriodSeconds=0")
    return pod._replace(uid=made["metadata"]["uid"]), base64.b64decode(stored["value"])


def _store(lab, places):
    """Stores a pod for each pair of an owner and a Node. Returns the name of the last pod."""
    model, stored = _model(lab, *places[0])
    for first in range(0, len(places), _BATCH):
        puts = []
        for owner, node in places[first : first + _BATCH]:
            pod, value = _identity(owner, node), stored
            for old, new in zip(model, pod, strict=True):
                value = value.replace(old.encode(), new.encode())
            assert len(value) == len(stored), "protobuf holds the length of each string"
            puts.append({"requestPut": _encoded(key=_key(owner, pod), value=value)})
        _ask_etcd(lab, "txn", {"success": puts})
    return pod.name


def _encoded(**fields):
    return {name: base64.b64encode(data).decode() for name, data in fields.items()}


def _ask_etcd(lab, method, body):
    with closing(http.client.HTTPConnection("127.0.0.1", lab.control_plane.etcd_port)) as etcd:
        etcd.request("POST", f"/v3/kv/{method}", json.dumps(body))
        if (answer := etcd.getresponse()).status != 200:
            raise RuntimeError(f"etcd answers {answer.status}: {answer.read()}")
        return json.load(answer)
