"""What agents cost the API server: when idle in a large cluster, and when all act at once."""

import bisect
import contextlib
import json
import os
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from bench.gauges import UNDAMPED, show
from integration.operating import report
from lab.cluster import Lab
from lab.nodeobject import NODES, conditions_by_type, kubelet_manifest, taint_keys
from lab.process import Process


def register(lab, names):
    """Nodes with no machine behind them, and so no address or pod CIDR."""

    def create(name):
        manifest = kubelet_manifest(name, [], ["10.0.0.0/24"], {}, ())
        lab.api.create(NODES, manifest | {"spec": {}})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, names))


def requests(lab):
    minutes = float(os.environ.get("BENCH_MINUTES", 60))
    with contextlib.closing(Lab()) as other:
        agents = {}
        for size, cluster in ((50, lab), (5000, other)):
            # Names of one length, half of them before the agent's own.
            register(cluster, [f"{'az'[number % 2]}-{number:04}" for number in range(size - 1)])
            agents[size] = cluster.start_agent(cluster.add_node(), UNDAMPED).wait_until_ready()

        started = time.monotonic()
        listed = len(report(other, "nodes")["nodes"])
        show(f"`netready nodes` lists {listed:,} Nodes", time.monotonic() - started, "s")

        def totals(agent):
            asked = len({request["auditID"] for request in agent.requests()})
            counters = json.loads(agent.node.run("ip -json -statistics link show eth0"))[0]["stats64"]
            return asked, counters["rx"]["bytes"] + counters["tx"]["bytes"]

        time.sleep(30)
        before = {size: totals(agent) for size, agent in agents.items()}
        time.sleep(minutes * 60)
        for size, agent in agents.items():
            asked, sent = (
                (now - then) * 60 / minutes for now, then in zip(totals(agent), before[size], strict=True)
            )
            show(f"{size:,} Nodes: requests, over {minutes:g} minutes", asked, "an hour", at_most=60)
            show(f"{size:,} Nodes: bytes on the node's link", sent / 1024, "KiB an hour")


def herd(lab):
    """200 agents, with the default config, share one node's network and so fail in the same instant."""
    count, node = 200, lab.add_node(register=False)
    names = [f"crowd-{number:03}" for number in range(count)]
    register(lab, names)
    handle = lab.agent(node, credentials="kubeconfig")
    command = [
        sys.executable,
        Path(__file__).with_name("crowd.py"),
        handle.directory / "kubeconfig",
        node.root,
        *names,
    ]
    crowd = node.namespace.call(lambda: Process(command, handle.directory / "log"))

    def all_say(status):
        time.sleep(1)
        found = [
            conditions_by_type(one["status"]).get("netready/PodNetworkReady", {})
            for one in lab.api.items(NODES)
        ]
        return [one.get("status") for one in found] == [status] * count

    def burst(title, action, seconds):
        known = {request["auditID"] for request in handle.requests()}
        action()
        time.sleep(seconds)
        arrivals = {one["auditID"]: one for one in handle.requests() if one["auditID"] not in known}.values()
        times = sorted(
            datetime.fromisoformat(one["requestReceivedTimestamp"]).timestamp() for one in arrivals
        )
        busiest = max(bisect.bisect(times, start + 1) - index for index, start in enumerate(times))
        show(f"{title}: requests in {seconds} s", len(times) / count, "an agent")
        show(f"{title}: in the busiest second", busiest / count, "an agent")
        kinds = Counter(f"{one['verb']} {one['objectRef']['resource']}" for one in arrivals)
        print("   ", ", ".join(f"{kind} {number / count:.2f}" for kind, number in kinds.most_common()))

    def outage():
        lab.control_plane.stop()
        time.sleep(60)
        lab.control_plane.start()

    crowd.wait_until(lambda: all_say("True"), "every agent")
    time.sleep(10)
    burst("the API server is back after a minute", outage, 30)
    burst("every node fails", lambda: node.ip("link set lo down"), 60)
    crowd.wait_until(lambda: all_say("False"), "every verdict")
    show(
        "nodes tainted, under a budget of 60",
        sum("netready/host" in taint_keys(one) for one in lab.api.items(NODES)),
        at_most=60,
    )
    burst("they stay broken", lambda: None, 60)
    burst("every node recovers", lambda: node.ip("link set lo up"), 30)
    crowd.wait_until(lambda: all_say("True"), "every recovery")
    crowd.stop()
