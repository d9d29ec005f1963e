"""Memory and CPU."""

import contextlib
import time

from bench.gauges import Subject, cpu_share, rss_mib, show
from bench.installed import Installed
from lab.networks import FLANNEL_VXLAN

AGENT_MIB, AGENT_MILLICORES, CANARY_MIB = 47, 0.4, 18


def idle(lab):
    """As the chart runs it, with a full sample of eight peers, and the kubelet's probe every five seconds."""
    nodes = lab.add_nodes(9, FLANNEL_VXLAN)
    with contextlib.ExitStack() as stack:
        own, *_ = [stack.enter_context(contextlib.closing(Installed(lab, node))) for node in nodes[:3]]
        own.wait_for_canaries(2)
        time.sleep(30)

        def be_probed():
            for _ in range(24):
                own.agent.get("/healthz")
                time.sleep(5)

        share = cpu_share(own.pid, be_probed)
        show("CPU over two minutes", 1000 * share, "millicores", at_most=AGENT_MILLICORES)
        show("RSS", rss_mib(own.pid), "MiB", at_most=AGENT_MIB)
        own.agent.get("/metrics")
        show("RSS once it has been scraped", rss_mib(own.pid), "MiB", at_most=AGENT_MIB)
        show("RSS of the canary", rss_mib(own.canary.process.pid), "MiB", at_most=CANARY_MIB)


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
