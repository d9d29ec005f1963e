"""Workloads that a broken node harms, and how to measure that harm."""

import contextlib
import itertools
import socket
from concurrent.futures import ThreadPoolExecutor

from fulllab import acme, images
from fulllab.release import PATIENCE
from fulllab.workload import PODS
from lab.waiting import wait_for

ON = {"rescue": {"stuckPods": True, "runningPods": True}}
_DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
_SERVICES = "/api/v1/namespaces/default/services"
_PORT, _CONNECTIONS = 8080, 30
# For two minutes, conntrack sends a connection from the port of an unanswered one to the same pod, even if
# that has left the Service. So each connection has a port of its own, from below the kernel's range.
_SOURCE_PORTS = itertools.cycle(range(11_000, 20_000))


@contextlib.contextmanager
def _deployment(cluster, name, replicas, **spec):
    """Yields a function that lists its Running pods."""
    labels = {"app": name}
    container = {"name": "app", "image": images.BUSYBOX, "command": ["httpd", "-f", "-p", str(_PORT)]}
    template = {
        "metadata": {"labels": labels},
        "spec": spec | {"containers": [container], "terminationGracePeriodSeconds": 1},
    }
    body = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    cluster.api.create(_DEPLOYMENTS, {"metadata": {"name": name}, "spec": body})
    try:
        yield lambda: cluster.api.items(f"{PODS}?labelSelector=app={name}&fieldSelector=status.phase=Running")
    finally:
        cluster.api.delete(f"{_DEPLOYMENTS}/{name}")


@contextlib.contextmanager
def service(cluster, nodes, client):
    """Puts a replica on each node. Yields a function that gives the share of connections that fail."""
    others = [node for node in cluster.nodes if node not in nodes]
    spread = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": "Honor",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    for node in others:
        node.object.patch({"spec": {"unschedulable": True}})
    spec = {"selector": {"app": "web"}, "ports": [{"port": _PORT}]}
    address = cluster.api.create(_SERVICES, {"metadata": {"name": "web"}, "spec": spec})["spec"]["clusterIP"]

    def connects(_):
        with client.namespace.socket(4, socket.SOCK_STREAM) as connection:
            connection.bind(("", next(_SOURCE_PORTS)))
            # BusyBox's httpd queues nine connections, so a healthy replica may need a second SYN.
            connection.settimeout(1.9)
            return connection.connect_ex((address, _PORT)) == 0

    def failing_share():
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            return 1 - sum(pool.map(connects, range(_CONNECTIONS))) / _CONNECTIONS

    def is_served_by_all(pods):
        # Every connection also works while the client's kube-proxy knows only some of the replicas.
        rules = client.run("nft list ruleset")
        known = [pod for pod in pods if f"dnat to {pod['status'].get('podIP')}:{_PORT}" in rules]
        return len(known) == len(nodes) and failing_share() == 0

    try:
        with _deployment(cluster, "web", len(nodes), topologySpreadConstraints=[spread]) as running:
            wait_for(lambda: is_served_by_all(running()), "the Service to work", PATIENCE)
            for node in others:
                node.object.patch({"spec": {"unschedulable": False}})
            yield failing_share
    finally:
        cluster.api.delete(f"{_SERVICES}/web")


@contextlib.contextmanager
def burst_onto_a_failing_cni(cluster, node, count):
    """The node has the Acme CNI. Yields a function that counts the pods that run."""
    acme.spoil(node, "fail")
    try:
        with _deployment(cluster, "burst", count) as running:
            yield lambda: len(running())
    finally:
        acme.mend(node)


@contextlib.contextmanager
def nothing_is_evicted(cluster):
    def living():
        return {
            pod["metadata"]["uid"]
            for pod in cluster.api.items(PODS)
            if "deletionTimestamp" not in pod["metadata"]
        }

    before = living()
    yield
    assert before <= living()
