"""What agents cost the API server when all nodes of a large cluster fail at once.

The cluster has 5,000 Nodes, and real agents run for the first few hundred, in one process and on one node's
network. They pace themselves for the whole cluster, and get only their share of its slots and turns. So
what the whole fleet would do is what they do, times 5,000 over their number.
"""

import bisect
import contextlib
import json
import os
import random
import re
import statistics
import sys
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import msgspec

from bench import kubelets
from bench.gauges import show
from fulllab import helm
from lab import canary, sandbox, trial
from lab.accounts import LEASES, NAMESPACE
from lab.nodeobject import NODES, NodeObject, conditions_by_type, taint_keys
from lab.process import Process
from netready.names import CANARY_ANNOTATION, PEERS_ANNOTATION
from netready.policy.sampling import Candidate, assign_peers

FLEET, SLOTS, TURNS = 5000, 1500, 10
# Each takes two of the machine's inotify instances, of which there are often 1,024.
AGENTS = int(os.environ.get("BENCH_AGENTS", 400))
SCALE = FLEET / AGENTS
MOST_PER_SECOND, MOST_WHILE_BROKEN = 1500, 100
# The rest of the window is long enough for every agent's heartbeat.
FAILING_FOR, BROKEN_FOR = 150, 60 * float(os.environ.get("BENCH_MINUTES", 4.5))

_SOFT = "netready/suspect"
_PEERS_PODS = "10.245.0.0/24"
_CANARY_ADDRESS = "10.245.0.2"
_CANARY = json.dumps({"version": 2, "canary": {"addresses": [_CANARY_ADDRESS]}, "port": 20263})
# The agents share one routing table, so the Nodes cannot have pod CIDRs of their own.
_PROFILE = {
    "apiVersion": "netready/v1",
    "kind": "Profile",
    "name": "herd",
    "probes": [
        {
            "name": "peer-routes",
            "condition": "RoutesReady",
            "overruledBy": "pod",
            "peerRoutes": {"to": "${peer.annotations[example.com/pods]}", "router": True},
        }
    ],
}


class Herd:
    def __init__(self, lab, with_canaries=False):
        self.lab, self.node = lab, lab.add_node(register=False)
        self.user, self.directory = lab.accounts.user("netready"), sandbox.scratch()
        self.names = [f"herd-{number:04}" for number in range(FLEET)]
        self.install(flow_control=True)
        trial.prepare(lab)
        annotations = {"example.com/pods": _PEERS_PODS} | (
            {CANARY_ANNOTATION: _CANARY} if with_canaries else {}
        )
        nodes = kubelets.register(lab, self.names, annotations)
        if with_canaries:
            self._add_canaries()
        self._take_the_others_slots(nodes[AGENTS:])
        self._assign_peers()
        agents = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/netready/status"
        lab.api.patch(agents, {"status": {"desiredNumberScheduled": FLEET}})
        self.process = self._start()
        # They start in order.
        last = NodeObject(lab.api, self.names[AGENTS - 1])
        self.process.wait_until(lambda: time.sleep(1) or _verdict(last.get()), "the last agent", timeout=600)
        self.wait_until(_is_free, "every agent")
        show(f"agents, among {FLEET:,} Nodes", AGENTS)
        show("a Node, as JSON", len(json.dumps(self.nodes()[0], separators=",:")) / 1000, "kB")

    def install(self, flow_control):
        # The agents share one token, which the admission policy would refuse.
        values = {"admissionPolicy": {"enabled": False}, "flowControl": {"enabled": flow_control}}
        helm.install(self.lab.control_plane, values)

    def configure(self, config):
        (self.directory / "staged").write_text(json.dumps(config))
        (self.directory / "staged").replace(self.directory / "config.yaml")

    def nodes(self):
        return self.lab.api.items(f"{NODES}?limit={AGENTS}")

    def wait_until(self, accept, what):
        self.process.wait_until(lambda: time.sleep(2) or all(map(accept, self.nodes())), what, timeout=600)

    def requests(self, since, until=float("inf")):
        """From the audit log, with the time at which each arrived."""
        records = {one["auditID"]: one for one in self.lab.control_plane.audit(self.user)}.values()
        timed = (
            (datetime.fromisoformat(one["requestReceivedTimestamp"]).timestamp(), one) for one in records
        )
        return sorted(((at, one) for at, one in timed if since <= at < until), key=lambda pair: pair[0])

    def stalled(self, since, until):
        """For how many seconds the agents' process was too busy to run their timers."""
        stalls = (map(float, line.split()) for line in (self.directory / "stalls").read_text().splitlines())
        return sum(max(0, min(until, at + took) - max(since, at)) for at, took in stalls)

    def _assign_peers(self):
        """No controller runs here, because its requests must not be multiplied as the agents' are."""
        assigned = assign_peers(tuple(map(Candidate, self.names)))
        for name in self.names[:AGENTS]:
            annotations = {PEERS_ANNOTATION: msgspec.json.encode(assigned[name]).decode()}
            self.lab.api.patch(f"{NODES}/{name}", {"metadata": {"annotations": annotations}})

    def _add_canaries(self):
        (self.directory / "paths").touch()
        status = canary.running_status(SimpleNamespace(addresses={4: _CANARY_ADDRESS}))
        for name in self.names[:AGENTS]:
            path, _ = canary.create_pod(self.lab.api, name)
            self.lab.api.patch(f"{path}/status", {"status": status})

    def _take_the_others_slots(self, holders):
        """From the start, which makes a free one harder to find than it would be."""
        taken = random.Random(1).sample(range(SLOTS), SLOTS - round(SLOTS / SCALE))
        leases = (
            {
                "metadata": {"name": f"netready-slot-{index}", "labels": {"netready/holder": holder["uid"]}},
                "spec": {"holderIdentity": holder["name"]},
            }
            for index, holder in zip(taken, holders, strict=False)
        )
        kubelets.Client(self.lab).create_all(LEASES, leases)

    def _start(self):
        lab, directory = self.lab, self.directory
        account = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/netready"
        token = lab.api.create(f"{account}/token", {"spec": {"expirationSeconds": 86400}})["status"]["token"]
        lab.control_plane.write_kubeconfig(directory / "kubeconfig", token, namespace=NAMESPACE)
        self.configure({})
        (directory / "profiles").mkdir()
        (directory / "profiles/herd.yaml").write_text(json.dumps(_PROFILE))
        self.node.path("/var/lib/cni/results").mkdir(parents=True)
        crowd, turns = Path(__file__).with_name("crowd.py"), max(1, round(TURNS / SCALE))
        command = [sys.executable, crowd, directory, self.node.root, turns, *self.names[:AGENTS]]
        return self.node.namespace.call(lambda: Process(command, directory / "log"))


def herd(lab):
    """A fault on the node itself, which every agent sees in the same instant."""
    with _running(lab) as crowd:
        fault = "link set lo down", "link set lo up"
        # No trial can overrule this fault, so none is wanted.
        _fail_and_recover(crowd, *fault, least_trials=None)
        _shedding(crowd, *fault)


def herd_routes(lab):
    """A fault that makes every agent read its peers again. Then an outage of the API server."""
    with _running(lab) as crowd:
        _fail_and_recover(crowd, f"route add blackhole {_PEERS_PODS}", f"route delete {_PEERS_PODS}")
        lab.control_plane.stop()
        time.sleep(30)
        started = time.time()
        lab.control_plane.start()
        time.sleep(30)
        _report(crowd, "the API server is back", crowd.requests(started))


def herd_paths(lab):
    """Every canary loses all of its paths. No controller runs, whose writes would add 50 a second at most."""
    with _running(lab, with_canaries=True) as crowd:
        time.sleep(30)
        for title, paths, accept in (("every path fails", "dead", taint_keys), ("all recover", "", _is_free)):
            began = time.time()
            (crowd.directory / "paths").write_text(paths)
            crowd.wait_until(accept, title)
            show(f"{title}: every node shows it, within", time.time() - began, "s")
            time.sleep(max(0, began + 60 - time.time()))
            _report(crowd, title, crowd.requests(began), MOST_PER_SECOND)


@contextlib.contextmanager
def _running(lab, with_canaries=False):
    crowd = Herd(lab, with_canaries)
    try:
        yield crowd
    finally:
        crowd.process.stop()


def _fail_and_recover(crowd, fault, repair, least_trials=1):
    with kubelets.failing_trial_pods(crowd.lab) as tried:
        failed_at = time.time()
        crowd.node.ip(fault)
        crowd.wait_until(taint_keys, "a taint on every node")
        show("every node has a taint, within", time.time() - failed_at, "s")
        settled_at = failed_at + FAILING_FOR
        time.sleep(settled_at - time.time())
        _report(crowd, "every node fails", crowd.requests(failed_at, settled_at), MOST_PER_SECOND)
        time.sleep(max(0, settled_at + BROKEN_FOR - time.time()))
        requests = crowd.requests(settled_at, settled_at + BROKEN_FOR)
        _report(crowd, "they stay broken", requests)
        average = len(requests) * SCALE / BROKEN_FOR
        show(f"they stay broken: on average, over {BROKEN_FOR:.0f} s", average, "a second", MOST_WHILE_BROKEN)
        taints = [taint_keys(node) for node in crowd.nodes()]
        show("nodes that have had a trial pod", len(tried), at_least=least_trials)
        show("nodes with no taint", taints.count(set()), at_most=0)
        show("nodes with a hard taint", sum(bool(one - {_SOFT}) for one in taints), "", round(SLOTS / SCALE))
        _seats(crowd)

    repaired_at = time.time()
    crowd.node.ip(repair)
    # Only a pod that works clears a node whose trial pod has failed, and the stand-in kubelets run none.
    crowd.wait_until(lambda node: _is_free(node) or node["metadata"]["name"] in tried, "every recovery")
    show("every node that had no trial pod is free, within", time.time() - repaired_at, "s")
    _report(crowd, "every node recovers", crowd.requests(repaired_at), MOST_PER_SECOND)


def _report(crowd, title, requests, at_most=None):
    times = [at for at, _ in requests]

    def densest(seconds):
        spans = (requests[index : bisect.bisect(times, start + seconds)] for index, start in enumerate(times))
        return max(spans, key=len)

    busiest = densest(1)
    show(f"{title}: requests", len(times) / AGENTS, "an agent")
    print("   ", _by_kind(requests, 1 / AGENTS))
    show(f"{title}: in the busiest second, of {FLEET:,}", len(busiest) * SCALE, "", at_most)
    print(f"    after {busiest[0][0] - times[0]:.0f} s:", _by_kind(busiest, SCALE))
    stalled = crowd.stalled(busiest[0][0] - 10, busiest[0][0])
    print(f"    of the 10 s before it, the agents' process was stalled for {stalled:.1f}")
    # Scaling magnifies chance peaks, which would even out among all 5,000 agents.
    show(f"{title}: in the busiest five seconds", len(densest(5)) * SCALE / 5, "a second")


def _by_kind(requests, scale):
    kinds = Counter(_kind(one) for _, one in requests)
    return ", ".join(f"{kind} {number * scale:.4g}" for kind, number in kinds.most_common())


def _seats(crowd):
    """Repeats one list of each form as another service account, whose level has a higher cap on seats."""
    forms = {}
    for _, one in crowd.requests(0):
        if one["verb"] == "list":
            query = sorted(parse_qs(urlsplit(one["requestURI"]).query))
            forms[f"{one['objectRef']['resource']} by {', '.join(query)}"] = one["requestURI"]
    client, user = kubelets.Client(crowd.lab), crowd.lab.accounts.user("other")

    def charged():
        pattern = r'work_estimated_seats_sum\{flow_schema="service-accounts".*\} (\S+)'
        return sum(map(float, re.findall(pattern, crowd.lab.api.get("/metrics"))))

    def seats(uri):
        before = charged()
        client.send("GET", uri, user=user)
        return round(charged() - before)

    # With an old etcd, the API server learns the size of a kind of object only while those keep changing.
    leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
    crowd.lab.api.create(leases, {"metadata": {"name": "bystander"}})

    def knows_their_size():
        for path in (f"{NODES}/{crowd.names[-1]}", f"{leases}/bystander"):
            crowd.lab.api.patch(path, {"metadata": {"annotations": {"bench": str(time.time())}}})
        time.sleep(0.5)
        return seats(f"{NODES}?limit=1") == seats(f"{LEASES}?limit=1") == 1

    crowd.process.wait_until(knows_their_size, "the size of Nodes and Leases to be known", timeout=300)
    # What a selector costs depends on whether etcd is new enough for the API server to read from its cache,
    # and on whether that knows the size of such objects. If not, it takes each for 1.5 MB, or 15 seats.
    for form, uri in sorted(forms.items()):
        show(f"seats: {form}"[:61], seats(uri), at_most=None if "Selector" in uri else 1)


def _shedding(crowd, fault, repair):
    """With a failAfter of nothing the agents do not spread their requests, and overload the API server."""
    heartbeats = kubelets.Heartbeats(crowd.lab, crowd.names[:AGENTS])
    crowd.configure({"timing": {"failAfter": "0s", "recoverAfter": "0s"}})
    for title, flow_control in (("with the FlowSchema", True), ("without it", False)):
        crowd.install(flow_control)
        time.sleep(2)
        started = time.time()
        with heartbeats.renewing() as delays:
            crowd.node.ip(fault)
            time.sleep(10)
        crowd.wait_until(taint_keys, "a taint on every node")
        requests = crowd.requests(started)
        codes = [one["responseStatus"]["code"] for _, one in requests]
        patches = (at for at, one in requests if _kind(one) == "patch nodes")
        show(f"all at once, {title}: answers of 429", codes.count(429), at_least=1 if flow_control else None)
        show(f"all at once, {title}: the last taint is sent after", max(patches) - started, "s")
        show(f"all at once, {title}: a heartbeat takes, in 9 of 10", _ninth_decile(delays) * 1000, "ms")
        show(f"all at once, {title}: the slowest takes", max(delays) * 1000, "ms")
        crowd.node.ip(repair)
        crowd.wait_until(_is_free, "every recovery")


def _ninth_decile(values):
    return statistics.quantiles(values, n=10)[-1]


def _kind(request):
    target = request["objectRef"]
    return f"{request['verb']} {'/'.join(filter(None, (target['resource'], target.get('subresource'))))}"


def _verdict(node):
    return conditions_by_type(node["status"]).get("netready/PodNetworkReady", {}).get("status")


def _is_free(node):
    return _verdict(node) == "True" and not taint_keys(node)
