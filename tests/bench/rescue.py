"""What a broken node does to a workload, with the controller's rescue on and off."""

import contextlib
import math
import time

from bench.gauges import show
from fulllab import acme, rescuing
from fulllab.cluster import Cluster
from fulllab.proof import wait_until_settled
from fulllab.release import IMAGE
from fulllab.workload import PODS
from lab import packet_faults

WITHIN, BURST = 60, 30


def rescue():
    """With real kubelets and kube-proxy, a CNI that no profile knows, and otherwise the chart's defaults."""
    for title, values in (("on", rescuing.ON), ("off", {})):
        with contextlib.closing(Cluster("rescue", IMAGE | values)) as cluster:
            nodes = cluster.add_nodes(4, acme.Acme())
            cluster.release.deploy()
            for node in nodes:
                wait_until_settled(node)
            # The burst comes first. After other faults a trial may be due, which would find the failing CNI
            # before any pod is bound there.
            with (
                cluster.api.watch(f"{PODS}?fieldSelector=spec.nodeName={nodes[3].name}") as events,
                rescuing.burst_onto_a_failing_cni(cluster, nodes[3], BURST) as running,
            ):
                seconds, waiting = _watch(lambda: BURST - running())
            pods = {event["object"]["metadata"]["name"] for event in events}
            landed = sum(name.startswith("burst") for name in pods)
            show(f"{title}: of {BURST} pods, bound to the node whose CNI fails", landed, at_least=1)
            _show(
                f"{title}: {BURST} pods onto a failing CNI", "not Running", seconds, waiting, "pods", values
            )
            wait_until_settled(nodes[3])
            with rescuing.service(cluster, nodes[:3], client=nodes[1]) as failing_share:
                with packet_faults.forwards_nothing(nodes[0]):
                    seconds, share = _watch(failing_share)
                _show(f"{title}: a dead datapath", "connections that fail", seconds, 100 * share, "%", values)
                wait_until_settled(nodes[0])
                if values:
                    _no_false_rescue(cluster, nodes)


def _watch(harm):
    """Returns the seconds after which the harm had ended for good, and the harm at the end."""
    began, ended_at = time.monotonic(), math.inf
    while time.monotonic() < began + WITHIN:
        ended_at = math.inf if (found := harm()) else min(ended_at, time.monotonic() - began)
        time.sleep(0.5)
    return ended_at, found


def _show(what, measure, seconds, harm, unit, is_on):
    show(f"{what}: {measure} after {WITHIN} s", harm, unit, at_most=0 if is_on else None)
    if not harm:
        show(f"{what}: over after", seconds, "s")


def _no_false_rescue(cluster, nodes):
    """Each trouble lasts longer than a rescue takes. An eviction ends the benchmark with an error."""
    with rescuing.nothing_is_evicted(cluster):
        # While a CNI is upgraded its ADDs fail, and its running pods work.
        acme.spoil(nodes[2], "fail")
        nodes[2].object.patch({"metadata": {"annotations": {"netready/trial-request": "now"}}})
        with packet_faults.forwards_nothing(nodes[2]):
            time.sleep(5)
        time.sleep(WITHIN)
        acme.mend(nodes[2])
        wait_until_settled(nodes[2])
        cluster.control_plane.stop()
        time.sleep(WITHIN)
        cluster.control_plane.start()
        with packet_faults.together(map(packet_faults.forwards_nothing, nodes)):
            time.sleep(WITHIN + 10)
        for node in nodes:
            wait_until_settled(node)
    print("  on: a CNI's upgrade, an API outage and a fault on every node have evicted nothing")
