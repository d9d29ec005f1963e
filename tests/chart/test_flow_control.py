"""The agents' priority level, on an API server of its own."""

import contextlib
import http.client
import re
import ssl

import pytest

from fulllab import helm
from fulllab.helm import NAMESPACE
from fulllab.tokens import Token
from lab.accounts import LEASES
from lab.api import MERGE_PATCH
from lab.controlplane import ControlPlane
from lab.nodeobject import NODES
from lab.switch import Switch
from lab.waiting import wait_for

pytestmark = pytest.mark.xdist_group("flow-control")

SCHEMAS = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"
EVENTS = "/api/v1/namespaces/default/events"
HEARTBEATS = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
SOFT = b'{"spec": {"taints": [{"key": "netready/suspect", "effect": "PreferNoSchedule"}]}}'
# Of the API server's 600 seats, and in the two queues of one schema.
SEATS, QUEUED = 24, 100


class Cluster:
    def __init__(self, plane):
        self.plane, self.token = plane, Token(plane, "own").text
        self._tls = ssl.create_default_context(cafile=plane.ca_file)

    def begin(self, method, path, body=b"", token=None, finished=True):
        """A request that is not finished keeps its seat, as the API server waits for its body."""
        address = str(self.plane.addresses[4]), self.plane.port
        connection = http.client.HTTPSConnection(*address, context=self._tls, timeout=30)
        headers = {
            "Authorization": f"Bearer {token or self.token}",
            "Content-Type": MERGE_PATCH if method == "PATCH" else "application/json",
            "Content-Length": str(len(body) + (not finished)),
        }
        connection.request(method, path, body, headers)
        return connection

    def answer(self, *arguments, **options):
        with contextlib.closing(self.begin(*arguments, **options)) as connection:
            return connection.getresponse()

    def schema_of(self, method, path):
        uid = self.answer(method, path).getheader("X-Kubernetes-PF-FlowSchema-UID")
        return {one["metadata"]["uid"]: one["metadata"]["name"] for one in self.plane.api.items(SCHEMAS)}.get(
            uid
        )

    def load(self):
        """How many of the agents' requests are running, and how many are waiting."""
        dump = self.plane.api.get("/debug/api_priority_and_fairness/dump_priority_levels")
        header, *rows = (re.split(r",\s*", line.strip()) for line in dump.splitlines())
        level = dict(zip(header, next(row for row in rows if row[0] == "netready"), strict=True))
        return int(level["ExecutingRequests"]), int(level["WaitingRequests"])


@pytest.fixture(scope="module")
def cluster():
    kubelet = {"system:node:own": ["system:nodes"]}
    with (
        contextlib.closing(Switch()) as switch,
        contextlib.closing(ControlPlane(switch, kubelet).start()) as plane,
    ):
        plane.api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
        plane.api.create(NODES, {"metadata": {"name": "own"}})
        helm.install(plane, {})
        cluster = Cluster(plane)
        wait_for(lambda: cluster.schema_of("GET", NODES) == "netready-nodes", "the schema for Nodes")
        wait_for(lambda: cluster.schema_of("GET", LEASES) == "netready", "the schema for the rest")
        yield cluster


def test_open_watches_take_no_seat(cluster):
    path = f"{NODES}?watch=true&resourceVersion=0&fieldSelector=metadata.name=own"
    with contextlib.ExitStack() as stack:
        for _ in range(SEATS + 1):
            assert (
                stack.enter_context(contextlib.closing(cluster.begin("GET", path))).getresponse().status
                == 200
            )
        wait_for(lambda: cluster.load() == (0, 0), "every seat to be free")


def test_a_flood_is_shed_and_holds_up_neither_a_heartbeat_nor_a_taint(cluster):
    with contextlib.ExitStack() as stack:

        def stall(count):
            begun = (cluster.begin("POST", EVENTS, finished=False) for _ in range(count))
            return [stack.enter_context(contextlib.closing(connection)) for connection in begun]

        running = stall(SEATS)
        wait_for(lambda: cluster.load() == (SEATS, 0), "every seat to be taken")
        stall(QUEUED)
        wait_for(lambda: cluster.load() == (SEATS, QUEUED), "the queues to fill")

        shed = cluster.answer("GET", LEASES)
        assert (shed.status, shed.getheader("Retry-After")) == (429, "1")
        heartbeat = b'{"metadata": {"name": "own"}}'
        assert (
            cluster.answer("POST", HEARTBEATS, heartbeat, cluster.plane.tokens["system:node:own"]).status
            == 201
        )

        taint = stack.enter_context(contextlib.closing(cluster.begin("PATCH", f"{NODES}/own", SOFT)))
        wait_for(lambda: cluster.load() == (SEATS, QUEUED + 1), "the taint to be queued")
        # Far fewer seats than there are requests before it.
        for connection in running:
            connection.close()
        assert taint.getresponse().status == 200
        assert cluster.load()[1] >= QUEUED - SEATS


def test_it_can_be_turned_off():
    kinds = {one["kind"] for one in helm.render({"flowControl": {"enabled": False}})}
    assert kinds.isdisjoint({"FlowSchema", "PriorityLevelConfiguration"})
