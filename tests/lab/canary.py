"""A canary in a pod that the node's real plugins made, with the Pod object by which its agent knows it."""

import contextlib
import itertools
import os
import socket
import threading
from functools import partial

from lab import sandbox
from lab.accounts import NAMESPACE
from lab.agent import NETREADY
from lab.api import ApiError
from lab.process import Process
from lab.waiting import wait_for
from netready.proof.pod.orders import AGENT_PORT, PEER_PORT

_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_LABELS = {"app.kubernetes.io/name": "netready", "app.kubernetes.io/component": "canary"}
_ROLES = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}"
_RESOLV_CONF = f"""\
search {NAMESPACE}.svc.cluster.local svc.cluster.local cluster.local
nameserver {{}}
options ndots:5
"""
CONTAINER = {
    "name": "canary",
    "image": "netready",
    "ports": [{"name": "peers", "containerPort": PEER_PORT}, {"name": "agent", "containerPort": AGENT_PORT}],
}
_TABLES = (f"fault{serial}" for serial in itertools.count())


@contextlib.contextmanager
def firewall(node, chain):
    """One nftables chain on the node, for a while."""
    table = next(_TABLES)
    node.run("nft --file -", input=f"table inet {table} {{ chain c {{ {chain}; }}; }}")
    try:
        yield
    finally:
        node.run(f"nft delete table inet {table}")


def dropping(node, hook, *matches):
    return firewall(
        node, "; ".join([f"type filter hook {hook} priority 0", *(f"{one} drop" for one in matches)])
    )


def serving_dns(pod):
    return serving_dns_at(pod.addresses[4], partial(pod.namespace.socket, 4))


@contextlib.contextmanager
def serving_dns_at(address, new_socket):
    """Answers every query for an IPv4 address, and accepts TCP connections."""

    def serve(receive):
        with contextlib.suppress(OSError, TypeError):  # a socket that is shut down gives no sender
            while True:
                receive()

    def answer():
        query, client = udp.recvfrom(512)
        wants_ipv4 = query[-4:-2] == b"\0\1"
        record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + address.packed
        header = query[:2] + b"\x85\x80\0\1\0" + bytes([wants_ipv4]) + bytes(4)
        # No route may lead back to a pod whose node has stopped masquerading.
        with contextlib.suppress(OSError):
            udp.sendto(header + query[12:] + record * wants_ipv4, client)

    with new_socket(socket.SOCK_DGRAM) as udp, new_socket(socket.SOCK_STREAM) as tcp:
        for server in (udp, tcp):
            server.bind((str(address), 53))
        tcp.listen()
        for receive in (answer, lambda: tcp.accept()[0].close()):
            threading.Thread(target=serve, args=(receive,), daemon=True).start()
        yield address
        for server in (udp, tcp):
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)


def agent_flags(interval="200ms"):
    """With None, the interval is the agent's default."""
    return ["--canary", f"--canary-interval={interval}"] if interval else ["--canary"]


def prepare(lab):
    """What the chart adds when the canary is on. Harmless to repeat."""
    metadata = {"name": "canary"}
    binding = {
        "roleRef": {"kind": "Role", "name": "canary"},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    }
    for path, body in {
        f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts": {},
        f"{_ROLES}/roles": {
            "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]
        },
        f"{_ROLES}/rolebindings": binding,
    }.items():
        try:
            lab.api.create(path, {"metadata": metadata} | body)
        except ApiError as error:
            if error.status != 409:
                raise


class PodProgram:
    """`netready canary` in a pod's network namespace, as in a canary and in a trial pod."""

    def __init__(self, pod, uid, nameserver=None, service=None):
        """`service` is what the kubelet would give as the kubernetes Service."""
        self.pod, self.uid = pod, uid
        directory = sandbox.scratch()
        # This is a kubelet's resolv.conf. The machine's own would aim queries outside the lab.
        (directory / "resolv.conf").write_text(_RESOLV_CONF.format(nameserver) if nameserver else "")
        environment = {"PATH": os.environ["PATH"], "POD_UID": uid}
        if service:
            environment |= {"KUBERNETES_SERVICE_HOST": service[0], "KUBERNETES_SERVICE_PORT": str(service[1])}
        self._launch = partial(Process, [NETREADY, "canary"], directory / "log", env=environment)
        self._binds = {"/etc/resolv.conf": directory / "resolv.conf"}
        self.start()

    def start(self):
        """Also after its process has ended, as the kubelet would, in the same pod."""
        self.process = self.pod.namespace.call(self._launch, self._binds)
        listening = partial(self.pod.namespace.run, f"ss -Hltn sport = {AGENT_PORT}")
        wait_for(lambda: listening().strip(), "the pod's program to listen")

    def close(self):
        self.process.stop()


def running_status(pod):
    """What the kubelet says of a pod whose only container has started."""
    addresses = [{"ip": str(address)} for address in pod.addresses.values()]
    container = {"name": "canary", "image": "netready", "imageID": "", "ready": True, "restartCount": 0}
    return {
        "phase": "Running",
        "podIP": addresses[0]["ip"],
        "podIPs": addresses,
        "conditions": [{"type": kind, "status": "True"} for kind in ("PodReadyToStartContainers", "Ready")],
        "containerStatuses": [container | {"started": True, "state": {"running": {}}}],
    }


def create_pod(api, node_name):
    """Returns the path and the uid of a canary's Pod object."""
    spec = {
        "nodeName": node_name,
        "serviceAccountName": "canary",
        "terminationGracePeriodSeconds": 0,
        "containers": [CONTAINER],
    }
    body = {"metadata": {"generateName": "canary-", "labels": _LABELS}, "spec": spec}
    metadata = api.create(_PODS, body)["metadata"]
    return f"{_PODS}/{metadata['name']}", metadata["uid"]


class Canary(PodProgram):
    def __init__(self, lab, node, nameserver=None, service=None):
        self.node, self._api = node, lab.api
        pod = node.runtime.add_pod()
        self._path, uid = create_pod(lab.api, node.name)
        super().__init__(pod, uid, nameserver, service)
        lab.api.patch(f"{self._path}/status", {"status": running_status(pod)})

    def close(self):
        self._api.delete(self._path)
        super().close()
