"""A node with huge tables, and one in constant change."""

import contextlib
import itertools
import threading
import time
from ipaddress import ip_address

from bench.gauges import Batch, Subject, cpu_share, median_ms, rss_mib, show
from lab.cluster import Lab
from lab.networks import FLANNEL_VXLAN
from lab.rebuilt.calico import CALICO_VXLAN


def _routes(node, verb, count):
    first = ip_address("100.64.0.0")
    return [f"route {verb} {first + number}/32 via {node.gateways[4]}" for number in range(count)]


def large(lab):
    for title, network, pod_link in (("flannel", FLANNEL_VXLAN, _port), ("Calico", CALICO_VXLAN, _routed)):
        print(f"  {title}")
        # Two clusters, so that each node has a single peer, whose lost route is a fault.
        with contextlib.closing(Lab()) as other:
            _compare((lab, other), network, pod_link)
        lab.reset()


def _port(node, number):
    return [f"link add veth{number} up master cni0 type veth peer name pod{number}"]


def _routed(node, number):
    return [
        f"link add cali{number} up type veth peer name pod{number}",
        f"link set pod{number} up",
        f"route add {ip_address('100.127.0.1') + number} dev cali{number}",
    ]


def _compare(labs, network, pod_link):
    with contextlib.ExitStack() as stack:
        bare, full = (
            stack.enter_context(contextlib.closing(Subject(lab, lab.add_nodes(2, network)))) for lab in labs
        )
        # The first pod makes the bridge.
        full.node.runtime.add_pod()
        full.node.ip(*_routes(full.node, "add", 100_000))
        full.node.ip(*(command for number in range(500) for command in pod_link(full.node, number)))
        time.sleep(5)
        delays = {bare.start_agent(): [], full.start_agent(): []}
        for _ in range(6):
            for subject, found in delays.items():
                found += subject.delays_to_steering("route", 5)
        for name, subject in (("a bare node", bare), ("100,000 routes and 500 veths", full)):
            show(f"{name}: a deleted route to the soft taint", median_ms(delays[subject]), "ms")
            show(f"{name}: RSS", rss_mib(subject.pid), "MiB")
        show("  times the delay", median_ms(delays[full]) / median_ms(delays[bare]), at_most=2)
        show("  times the RSS", rss_mib(full.pid) / rss_mib(bare.pid), at_most=1.15)


@contextlib.contextmanager
def _meanwhile(step):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def storm(lab):
    with contextlib.closing(Subject(lab)) as subject:
        node = subject.start_agent().node
        events = _routes(node, "add", 15_000) + _routes(node, "delete", 15_000)
        with _meanwhile(lambda: node.ip(*events)):
            worst = max(subject.delays_to_steering("route", 20))
        show("in storms of 30,000 route events: the worst of 20 faults", worst * 1000, "ms", at_most=1000)

        with contextlib.closing(Batch(node)) as ip, _meanwhile(_pod_churn(node, ip)):
            time.sleep(5)
            share = cpu_share(subject.pid, lambda: time.sleep(30))
            worst = max(subject.delays_to_steering("route", 20))
        show("with 10 pods a second: the worst of 20 faults", worst * 1000, "ms", at_most=1000)
        show("with 10 pods a second: CPU", share * 100, "% of a core", at_most=4)


def _pod_churn(node, ip):
    """The link, address, route and lease events of a pod, without the CPU that real plugins take."""
    leases, numbers, started = node.path(node.network.lease_dir), itertools.count(), time.monotonic()

    def one_comes_and_one_goes():
        number = next(numbers)
        new, old = number % 50 + 10, (number - 20) % 50 + 10
        address = node.pod_cidrs[4][new]
        (leases / str(address)).write_text("id")
        ip.send(
            f"link add veth{new} type veth peer name pod{new}",
            f"link set veth{new} master cni0 up",
            f"link set pod{new} up",
            f"route add {address} dev cni0",
        )
        if number >= 20:
            (leases / str(node.pod_cidrs[4][old])).unlink()
            ip.send(f"route delete {node.pod_cidrs[4][old]}", f"link delete veth{old}")
        time.sleep(max(0, started + (number + 1) / 10 - time.monotonic()))

    return one_comes_and_one_goes
