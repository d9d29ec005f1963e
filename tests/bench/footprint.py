"""Memory and CPU."""

import contextlib
import json
import time

from bench.gauges import UNDAMPED, Subject, cpu_seconds, rss_mib, show
from bench.installed import Installed
from lab.networks import FLANNEL_VXLAN

AGENT_MIB, AGENT_MILLICORES, CANARY_MIB = 52, 0.4, 22
# An agent reads its peers less and less often, until it is every five minutes.
_SETTLING, _MEASURED = 150, 300
# The chart's readiness and liveness probes.
_PROBE_PERIODS = (5, 20)


def idle(lab):
    """Nine nodes as the chart runs them, so each has a full sample of peers. One has a kubelet's probes."""
    with contextlib.ExitStack() as stack:
        nodes = lab.add_nodes(9, FLANNEL_VXLAN)
        own, *_ = [stack.enter_context(contextlib.closing(Installed(lab, node))) for node in nodes]
        own.wait_for_canaries(8)
        time.sleep(_SETTLING)
        pids = own.pid, own.canary.process.pid
        before, started = list(map(cpu_seconds, pids)), time.monotonic()
        sent = _bytes_sent(nodes[0])
        for second in range(_MEASURED):
            for period in _PROBE_PERIODS:
                if second % period == 0:
                    own.agent.probe()
            time.sleep(max(0, started + second + 1 - time.monotonic()))
        agent, canary = (
            1000 * (cpu_seconds(pid) - was) / _MEASURED for pid, was in zip(pids, before, strict=True)
        )
        show("sent through the tunnel", (_bytes_sent(nodes[0]) - sent) / _MEASURED / 1000, "kB/s")
        show("the agent's CPU over five minutes", agent, "millicores", at_most=AGENT_MILLICORES)
        show("its RSS", rss_mib(own.pid), "MiB", at_most=AGENT_MIB)
        own.agent.get("/metrics")
        show("its RSS once it has been scraped", rss_mib(own.pid), "MiB", at_most=AGENT_MIB)
        show("the canary's CPU", canary, "millicores")
        show("its RSS", rss_mib(own.canary.process.pid), "MiB", at_most=CANARY_MIB)


def _bytes_sent(node):
    return json.loads(node.run("ip -json -statistics link show flannel.1"))[0]["stats64"]["tx"]["bytes"]


def soak(lab):
    """A transition is a fault or its repair, with its taints, conditions and budget slot.

    With damping, ten thousand would take days.
    """
    with contextlib.closing(Subject(lab)) as subject:
        subject.start_agent(UNDAMPED)
        sizes = []
        for thousand in range(1, 11):
            subject.delays("route" if thousand % 2 else "binary", 500, pause=(0, 0))
            sizes.append(rss_mib(subject.pid))
            show(f"RSS after {thousand * 1000:,} transitions", sizes[-1], "MiB", at_most=AGENT_MIB)
        show("growth from 2,000 to 10,000", sizes[-1] - sizes[1], "MiB", at_most=0.5)
