"""Memory and CPU."""

import contextlib
import time

from bench.gauges import Subject, cpu_share, rss_mib, show
from lab import canary
from lab.agent import DEFAULTS
from lab.networks import FLANNEL_VXLAN
from lab.waiting import wait_for

AGENT_MIB, AGENT_MILLICORES, CANARY_MIB = 47, 0.4, 18


def idle(lab):
    """With the canary on, a full sample of eight peers, and the kubelet's probe every five seconds."""
    node, *peers = lab.add_nodes(9, FLANNEL_VXLAN)
    node.runtime.add_pod()
    agent = lab.start_agent(node, DEFAULTS).wait_until_ready()
    canary.prepare(lab)
    with contextlib.ExitStack() as stack:
        pods = [
            stack.enter_context(contextlib.closing(canary.Canary(lab, one, interval="5s")))
            for one in peers[:3]
        ]
        hosts = [lab.start_agent(one, DEFAULTS, flags=canary.agent_flags(one)) for one in peers[:3]]
        hosts[0].wait_until_ready()
        wait_for(
            lambda: [one["result"] for one in hosts[0].status()["canary"]] == ["ok", "ok"], "the canaries"
        )
        time.sleep(30)

        def be_probed():
            for _ in range(24):
                agent.get("/healthz")
                hosts[0].get("/healthz")
                time.sleep(5)

        shares = []
        shares.append(
            cpu_share(hosts[0].process.pid, lambda: shares.append(cpu_share(agent.process.pid, be_probed)))
        )
        show("CPU over two minutes", 1000 * shares[1], "millicores", at_most=AGENT_MILLICORES)
        show("RSS", rss_mib(hosts[0].process.pid), "MiB", at_most=AGENT_MIB)
        hosts[0].get("/metrics")
        show("RSS once it has been scraped", rss_mib(hosts[0].process.pid), "MiB", at_most=AGENT_MIB)
        show("CPU of an agent that has no canary", 1000 * shares[0], "millicores")
        show("RSS of an agent that has no canary", rss_mib(agent.process.pid), "MiB")
        show("RSS of the canary", rss_mib(pods[0].process.pid), "MiB", at_most=CANARY_MIB)


def soak(lab):
    """A transition here is a fault or its repair: the taint, two conditions, the label and a budget slot."""
    with contextlib.closing(Subject(lab)) as subject:
        subject.start_agent()
        sizes = []
        for thousand in range(1, 11):
            subject.delays("route" if thousand % 2 else "binary", 500, pause=(0, 0))
            sizes.append(rss_mib(subject.pid))
            show(f"RSS after {thousand * 1000:,} transitions", sizes[-1], "MiB", at_most=AGENT_MIB)
        show("growth from 2,000 to 10,000", sizes[-1] - sizes[1], "MiB", at_most=0.5)
