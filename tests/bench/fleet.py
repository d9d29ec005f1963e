"""What agents cost the API server: when idle in a large cluster, and when all act at once."""

import contextlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

from bench.gauges import UNDAMPED, show
from lab.cluster import Lab
from lab.nodeobject import NODES, kubelet_manifest


def register(lab, names):
    """Nodes with no machine behind them, and no pod CIDR that another could route."""

    def create(name):
        manifest = kubelet_manifest(name, ["172.21.0.1"], ["10.0.0.0/24"], {}, ())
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
