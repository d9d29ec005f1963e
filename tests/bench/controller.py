"""What the controller costs in a large cluster.

It runs under the chart's own account and policies. Each Node carries what a real agent wrote to one, and has
an agent's Pod. No kubelet or agent runs for them, so their heartbeats are sent from here.
"""

import contextlib
import json
import os
import re
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from types import SimpleNamespace

from bench import kubelets
from bench.gauges import Watcher, cpu_seconds, rss_mib, show
from bench.installed import AS_IN_THE_IMAGE, Installed
from fulllab import helm
from lab.accounts import NAMESPACE, wait_until_accepted
from lab.agent import DEFAULTS
from lab.api import STRATEGIC_PATCH
from lab.controller import Controller
from lab.nodeobject import NODES, ago, taint_keys

FLEET = int(os.environ.get("BENCH_NODES", 5000))
IDLE_FOR = 60 * float(os.environ.get("BENCH_MINUTES", 5))
MOST_MIB, MOST_PERCENT = 150, 5
# The controller may write 50 times a second, after a burst of 50.
MOST_IN_TEN_SECONDS = 550

_ACCOUNT = "netready-controller"
_PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
_AGENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/netready"
_CHANGES = 9


def controller(lab):
    helm.install(lab.control_plane, {})
    host, names = lab.add_node(), [f"fleet-{number:04}" for number in range(FLEET)]
    model = written_by_an_agent(lab, host)
    register(lab, names, model)
    _add_agent_pods(lab, names)
    with kubelets.status_heartbeats(lab, names, our_conditions(model)) as heartbeats:
        replica = start(lab, host)
        _first_pass(replica)
        for what, path in (("a Node", f"{NODES}/{names[0]}"), ("an agent's Pod", f"{_PODS}/{names[0]}")):
            show(f"{what}, as JSON", len(json.dumps(lab.api.get(path), separators=",:")) / 1000, "kB")
        _idle(replica, heartbeats)
        _changes(lab, replica, names)
    show("the highest RSS of the whole run", rss_mib(replica.process.pid, "VmHWM"), "MiB", at_most=MOST_MIB)
    show("warnings and errors in its log", len(re.findall(" WARNING | ERROR ", replica.log())), at_most=0)


def _is_ours(key):
    return key.startswith("netready/")


def our_conditions(node):
    return [found["type"] for found in node["status"]["conditions"] if _is_ours(found["type"])]


def register(lab, names, model):
    kubelets.Client(lab).create_all(NODES, (_node(*numbered, model) for numbered in enumerate(names)))


def written_by_an_agent(lab, host):
    with contextlib.closing(Installed(lab, host)):
        written = host.object.get()
    lab.api.delete(f"{_PODS}?gracePeriodSeconds=0")
    lab.api.delete(host.object.path)
    return written


def _node(number, name, model):
    """Three zones have a subnet each."""
    zone = number % 3
    address = ip_address(f"10.{zone}.0.1") + number // 3
    pods = f"{ip_address('100.64.0.0') + 256 * number}/24"
    node = kubelets.manifest(name, [address], [pods])
    for section in ("labels", "annotations"):
        written = model["metadata"][section]
        node["metadata"][section] |= {key: value for key, value in written.items() if _is_ours(key)}
    node["metadata"]["labels"] |= {
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "large",
        "topology.kubernetes.io/region": "region",
        "topology.kubernetes.io/zone": f"region-{zone}",
    }
    node["status"]["conditions"] += [one for one in model["status"]["conditions"] if _is_ours(one["type"])]
    return node


def _add_agent_pods(lab, names):
    template = lab.api.get(_AGENTS)["spec"]["template"]
    status = kubelets.running_status(template["spec"])

    def add(name):
        metadata, spec = template["metadata"] | {"name": name}, template["spec"] | {"nodeName": name}
        lab.api.create(_PODS, {"metadata": metadata, "spec": spec})
        lab.api.patch(f"{_PODS}/{name}/status", {"status": status})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, names))


def start(lab, host):
    path = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{_ACCOUNT}/token"
    token = lab.api.create(path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]
    wait_until_accepted(lab.api, token)
    replica = Controller(lab, host, DEFAULTS, environment=AS_IN_THE_IMAGE)
    lab.agents.append(replica)
    replica.install_token(token)
    replica.user = lab.accounts.user(_ACCOUNT)
    return replica.start()


def _metric(replica, name):
    found = re.search(rf"^netready_controller_{name} (\S+)", replica.get("/metrics")[1], re.MULTILINE)
    return found and float(found[1])


def _writes(replica):
    """All but the renewals of the leader's Lease."""
    return [one for one in replica.writes() if one["objectRef"].get("name") != "netready-controller"]


def wait_until_done(replica):
    def is_done():
        time.sleep(1)
        return _metric(replica, "pass_duration_seconds") is not None and _metric(replica, "backlog") == 0

    replica.process.wait_until(is_done, "the last write", timeout=1200)


def _first_pass(replica):
    started, pid = time.monotonic(), replica.process.pid
    replica.wait_until_leading()
    replica.process.wait_until(lambda: _metric(replica, "in_sync"), "the lists", timeout=600)
    show(f"start until {FLEET:,} Nodes and Pods are listed", time.monotonic() - started, "s")
    show("its CPU time until then", cpu_seconds(pid), "s")
    wait_until_done(replica)
    show("start until the first pass is written", time.monotonic() - started, "s")
    show("its CPU time until then", cpu_seconds(pid), "s")
    writes = _writes(replica)
    show("its writes", len(writes), at_least=FLEET)
    # A timestamp that is cut before the last digit of its seconds names a span of ten.
    spans = Counter(one["requestReceivedTimestamp"][:18] for one in writes)
    show("in the busiest ten seconds", max(spans.values()), at_most=MOST_IN_TEN_SECONDS)


def _idle(replica, heartbeats):
    pid, written = replica.process.pid, len(_writes(replica))
    sent, used, started = len(heartbeats), cpu_seconds(pid), time.monotonic()
    time.sleep(IDLE_FOR)
    took = time.monotonic() - started
    share, rate = 100 * (cpu_seconds(pid) - used) / took, (len(heartbeats) - sent) / took
    due = 2 * FLEET / kubelets.STATUS_EVERY
    show(f"idle for {IDLE_FOR / 60:g} minutes: heartbeats", rate, "a second", at_least=round(0.95 * due, 1))
    show("its CPU", share, "% of a core", at_most=MOST_PERCENT)
    show("its RSS", rss_mib(pid), "MiB", at_most=MOST_MIB)
    show("its writes, but for its own Lease", len(_writes(replica)) - written, at_most=0)


def _changes(lab, replica, names):
    """One node after another stops being Ready, which calls for the start-up taint and for new peers."""
    pid, written, delays = replica.process.pid, len(_writes(replica)), []
    used = cpu_seconds(pid)
    down = {"type": "Ready", "status": "False", "reason": "KubeletNotReady", "lastTransitionTime": ago(0)}
    for name in names[:_CHANGES]:

        def fail(name=name):
            lab.api.patch(f"{NODES}/{name}/status", {"status": {"conditions": [down]}}, STRATEGIC_PATCH)

        with contextlib.closing(Watcher(lab, SimpleNamespace(name=name))) as watcher:
            delays.append(watcher.time(fail, lambda node: "netready/starting" in taint_keys(node)))
        wait_until_done(replica)
        time.sleep(2)
    show(
        f"a node turns NotReady, to its start-up taint: median of {_CHANGES}", statistics.median(delays), "s"
    )
    show("the slowest", max(delays), "s")
    show("its CPU time for each, with the new peers", (cpu_seconds(pid) - used) / _CHANGES, "s")
    show("its writes for each", (len(_writes(replica)) - written) / _CHANGES)
