"""What an idle agent costs the API server in a large cluster."""

import contextlib
import json
import os
import time

from bench.gauges import show
from bench.installed import Installed
from bench.kubelets import register
from integration.operating import report
from lab.cluster import Lab


def requests(lab):
    minutes = float(os.environ.get("BENCH_MINUTES", 60))
    with contextlib.closing(Lab()) as other, contextlib.ExitStack() as stack:
        agents = {}
        for size, cluster in ((50, lab), (5000, other)):
            register(cluster, [f"fleet-{number:04}" for number in range(size - 1)])
            # The controller has a machine of its own, so that its traffic is not counted as the agent's.
            cluster.start_controller(cluster.add_node(register=False))
            installed = Installed(cluster, cluster.add_node())
            agents[size] = stack.enter_context(contextlib.closing(installed)).agent

        started = time.monotonic()
        listed = len(report(other, "nodes")["nodes"])
        show(f"`netready nodes` lists {listed:,} Nodes", time.monotonic() - started, "s")

        def totals(agent):
            asked = len({request["auditID"] for request in agent.requests()})
            counters = json.loads(agent.node.run("ip -json -statistics link show eth0"))[0]["stats64"]
            return asked, counters["rx"]["bytes"] + counters["tx"]["bytes"]

        time.sleep(120)
        before = {size: totals(agent) for size, agent in agents.items()}
        time.sleep(minutes * 60)
        for size, agent in agents.items():
            asked, sent = (
                (now - then) * 60 / minutes for now, then in zip(totals(agent), before[size], strict=True)
            )
            show(f"{size:,} Nodes: requests, over {minutes:g} minutes", asked, "an hour", at_most=60)
            show(f"{size:,} Nodes: bytes on the node's link", sent / 1024, "KiB an hour")
