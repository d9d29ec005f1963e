"""Fills a cluster with running pods, twenty for each Node.

The API server makes one pod of each workload. Its copies go straight into etcd, because a pod with a status
takes two requests, and the API server would need far longer for those than the benchmark does.
"""

import base64
import hashlib
import http.client
import itertools
import json
import uuid
from contextlib import closing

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
        model = _model(lab, owner, nodes[0])
        _store(lab, (_copy(model, owner, node) for node in nodes))
    web = lab.api.get(f"{_APPS}/{SHOP}/deployments/{WEB}")
    model = _model(lab, web, nodes[0])
    _store(lab, (_copy(model, web, node) for node in nodes * 2))

    places = nodes * (PODS_PER_NODE - len(daemons) - 2)
    deployments = [_workload(f"app-{nodes[0]}-{first}") for first in range(0, len(places), _REPLICAS)]
    created = Client(lab).create_all(f"{_APPS}/{SHOP}/deployments", deployments)
    owners = [
        one | {"kind": "Deployment", "metadata": made} for one, made in zip(deployments, created, strict=True)
    ]
    last = _store(
        lab, (_copy(model, owners[number // _REPLICAS], node) for number, node in enumerate(places))
    )
    cached = f"/api/v1/namespaces/{SHOP}/pods?resourceVersion=0&fieldSelector=metadata.name={last}"
    wait_for(lambda: lab.api.items(cached), "the API server to read the pods", timeout=600, every=1)


def remove_pods(lab, namespace):
    # etcd takes a range of keys, and "0" is the character after "/".
    folder = f"/registry/pods/{namespace}"
    _ask_etcd(lab, "deleterange", _encoded(key=f"{folder}/", range_end=f"{folder}0"))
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


def _model(lab, owner, node):
    """A running pod of this workload, as the API server would store it."""
    template, pods = owner["spec"]["template"], f"/api/v1/namespaces/{owner['metadata']['namespace']}/pods"
    spec = template["spec"] | {"nodeName": node}
    lab.api.create(pods, {"metadata": template["metadata"] | {"name": "model"}, "spec": spec})
    model = lab.api.patch(f"{pods}/model/status", {"status": running_status(spec)})
    lab.api.delete(f"{pods}/model?gracePeriodSeconds=0")
    del model["metadata"]["resourceVersion"]
    return model


def _copy(model, owner, node):
    kind, name, uid = owner["kind"], owner["metadata"]["name"], uuid.uuid4()
    if kind == "Deployment":
        kind, name = "ReplicaSet", f"{name}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": owner["metadata"]["uid"]}
    metadata = {
        "name": f"{name}-{uid.hex[:12]}",
        "uid": str(uid),
        "labels": owner["spec"]["template"]["metadata"]["labels"],
        "ownerReferences": [reference | {"controller": True}],
    }
    return model | {"metadata": model["metadata"] | metadata, "spec": model["spec"] | {"nodeName": node}}


def _store(lab, pods):
    """Returns the name of the last pod."""

    def put(pod):
        key = "/registry/pods/{namespace}/{name}".format_map(pod["metadata"])
        return {"requestPut": _encoded(key=key, value=json.dumps(pod, separators=",:"))}

    while batch := list(itertools.islice(pods, _BATCH)):
        _ask_etcd(lab, "txn", {"success": list(map(put, batch))})
        last = batch[-1]["metadata"]["name"]
    return last


def _encoded(**fields):
    return {name: base64.b64encode(text.encode()).decode() for name, text in fields.items()}


def _ask_etcd(lab, method, body):
    with closing(http.client.HTTPConnection("127.0.0.1", lab.control_plane.etcd_port)) as etcd:
        etcd.request("POST", f"/v3/kv/{method}", json.dumps(body))
        if (answer := etcd.getresponse()).status != 200:
            raise RuntimeError(f"etcd answers {answer.status}: {answer.read()}")
