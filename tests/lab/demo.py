"""A throwaway three-node cluster with netready on it, and a guided tour of two faults."""

import argparse
import contextlib
import signal
import sys
import time
from collections import Counter

import msgspec

from lab import packet_faults, sandbox, tools
from lab.agent import DEFAULTS
from lab.cluster import Lab
from lab.demo_terminal import say, show, step, way_in, write_helpers
from lab.fleet import Fleet
from lab.networks import FLANNEL_VXLAN
from lab.nodeobject import NODES, taint_keys
from lab.runtime import BIN_DIR
from lab.truth import measure
from lab.waiting import wait_for
from netready import names
from netready.policy.node import annotation_of, taints_of
from netready.policy.notes import published_on
from netready.proof.surveys import Blame

_WHAT_IS_REAL = """\
Real:       netready's agents, canary pods and controller, at their default settings.
            etcd, the API server and the scheduler; the kernel's network, and every packet.
Stand-ins:  There is no kubelet and no container. A node or a pod is a network namespace.
            This script does the work of the kubelet and of flannel, with real CNI plugins.
            Application pods are scheduled, but never run.
Left out:   kube-proxy and DNS, and so netready's checks of them.
Every time and verdict below is measured in this run. Three dots mark where output is cut short."""


def main():
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stay up afterwards, to be explored")
    keep = parser.parse_args().keep
    tools.require_system("ip", "bridge", "nft", "openssl")
    tools.install([*tools.ESSENTIAL, *(["kubernetes-client"] if keep else [])])
    sandbox.enter()

    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    step("Starting a cluster, in namespaces that vanish afterwards")
    say(_WHAT_IS_REAL)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        lab = stack.enter_context(contextlib.closing(Lab()))
        lab.control_plane.start_scheduler()
        write_helpers(lab)
        fleet = Fleet(lab, stack)
        first, second, third = start_nodes(lab, fleet)
        drop_packets(lab, fleet, second)
        delete_routes(lab, fleet, third)
        if keep:
            invite(lab, first)
            signal.pause()
        else:
            print("\nThat is the tour. To break the cluster yourself: scripts/demo --keep")


def start_nodes(lab, fleet):
    step("Three nodes join, and each gets an agent and a canary pod")
    say("A canary is a small pod that keeps making TCP connections to other nodes' canaries.")
    nodes = lab.add_nodes(3, FLANNEL_VXLAN, taints=["netready/starting"])
    say("The nodes register with the taint netready/starting, which goes once their network works.")
    fleet.start(nodes, DEFAULTS)
    for agent in fleet.agents:
        lab.give_pod(agent)
    print()
    show("netready nodes")
    return nodes


def drop_packets(lab, fleet, node):
    step(f"Fault 1: a firewall rule on {node.name} drops every packet that it should forward")
    say("Its links, routes and CNI config are untouched, so only real packets can show the fault.")
    with naming_the_tainted(lab):
        clock = Stopwatch()
        with packet_faults.forwards_nothing(node):
            wait_until_suspect(node, clock)
            blamed = wait_for(lambda: [one.name for one in lab.nodes if is_blamed(one)], "the blame")
            clock.note(f"The controller compares all nodes' results, and blames {', '.join(blamed)}.")
            fleet.agent_of(node).wait_for_status(has_failed_a_trial, "a failed trial")
            clock.note(f"A fresh trial pod on {node.name} fails too, which confirms the fault.")
            wait_until_gated(node, clock)
            show_truth(lab, node, patience=1)
            diagnose(lab, node)
            schedule_pods(lab, node)
            step(f"The rule is removed from {node.name}")
            clock = Stopwatch()
        wait_until_open(lab, fleet, node, clock)
        placed = wait_for(lambda: lab.placement("web"), "the scheduler")
        say(f"The pod that was Pending is scheduled to {placed}.")
    # Nothing runs these pods, so a later `netready explain` would report them as stuck.
    lab.delete_pods()


def diagnose(lab, node):
    step("The other nodes have lost their paths to it, and only warn")
    for peer in lab.peers(node):
        wait_for(lambda peer=peer: published_on(peer.object.get()).current, f"a warning on {peer.name}")
    show("netready nodes", only=r"(not )?ready ")
    step("netready explain names the cause")
    show(f"netready explain {node.name}")
    step(f"On {node.name} itself, netready check also finds the rule")
    show(f"netready check --host-root {node.root}", node, only="True|False|Hint| +Rule:", code=1)


def schedule_pods(lab, node):
    step("Meanwhile, the scheduler places new pods")
    lab.wait_for_scheduler(lab.peers(node)[0])
    placed = Counter(lab.stream_pods("app", 10, per_second=20))
    shares = ", ".join(f"{placed[one.name]} to {one.name}" for one in lab.nodes)
    say(f"Of {placed.total()} pods, it sends {shares}.")
    lab.create_pod("web", node)
    refusal = wait_for(lambda: lab.scheduling_refusal("web"), "the scheduler")
    say(f"A pod that asks for {node.name} is Pending: {refusal.split('. ')[0]}.")


def delete_routes(lab, fleet, node):
    step(f"Fault 2: {node.name} loses its routes to the other nodes' pods")
    say("The kernel tells the agent of this fault, so it need not wait for a packet to be lost.")
    with naming_the_tainted(lab):
        clock = change(node, [f"route delete {peer.pod_cidrs[4]}" for peer in lab.peers(node)])
        wait_until_suspect(node, clock)
        wait_until_gated(node, clock)
        show_truth(lab, node, patience=1)
        print()
        show("netready nodes")
        step(f"The routes come back on {node.name}")
        clock = change(node, [node.network.route(peer, 4) for peer in lab.peers(node)])
        wait_until_open(lab, fleet, node, clock)


class Stopwatch:
    def __init__(self):
        self._started = time.monotonic()

    def note(self, event):
        seconds = time.monotonic() - self._started
        elapsed = f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
        say(f"After {elapsed}: {event}")


def change(node, ip_commands):
    """Returns a stopwatch that began just before the change."""
    for command in ip_commands:
        say(f"{node.name}$ ip {command}")
    clock = Stopwatch()
    node.ip(*ip_commands)
    return clock


def wait_until_suspect(node, clock):
    taint = wait_for_taint(node, "netready/suspect")
    clock.note(f"{node.name} is suspect, so new pods avoid it ({taint}).")


def wait_until_gated(node, clock):
    taint = wait_for_taint(node, "netready/datapath")
    clock.note(f"{node.name} is gated, and takes no new pods ({taint}).")
    node.object.wait_for_condition("PodNetworkReady", "False")


def wait_until_open(lab, fleet, node, clock):
    node.object.wait_for_taints()
    clock.note(f"{node.name} has no taint.")
    fleet.wait_until_all_is_well()
    show_truth(lab, node)


@contextlib.contextmanager
def naming_the_tainted(lab):
    """A watch sees even a taint that lasts for a moment."""
    with lab.api.watch(NODES) as events:
        yield
    tainted = {event["object"]["metadata"]["name"] for event in events if taint_keys(event["object"])}
    say(f"Nodes that had a taint at any time during this fault: {', '.join(sorted(tainted))}.")


def wait_for_taint(node, key):
    """Returns the taint as KEY:EFFECT."""

    def effect():
        return next((one["effect"] for one in taints_of(node.object.get()) if one["key"] == key), None)

    return f"{key}:{wait_for(effect, f'{key} on {node.name}')}"


def has_failed_a_trial(status):
    return (status.get("trial") or {}).get("phase") == "failed"


def is_blamed(node):
    text = annotation_of(node.object.get(), names.BLAME_ANNOTATION)
    return bool(text and msgspec.json.decode(text, type=Blame).charges)


def show_truth(lab, node, **options):
    outcome = measure(node, lab.peers(node), **options).outcome
    say(f"Checked without netready: on {node.name}, {outcome.value}.")


def invite(lab, node):
    plugin, peer = node.path(f"{BIN_DIR}/host-local"), lab.peers(node)[0]
    rules = "type filter hook forward priority 0; meta length > 1300 drop;"
    print(f"""
The cluster stays up until Ctrl-C. In another terminal, define this way in:

  {way_in()}

Look around:

  lab netready nodes
  lab netready explain {node.name}
  lab netready status node/{node.name}
  lab kubectl describe node {node.name}
  lab on {node.name} netready check --host-root {node.root}

Break {node.name} with the first command of a pair, look again, and mend it with the second:

  # Large packets are lost, as with a wrong MTU.
  lab on {node.name} nft 'table inet fault {{ chain c {{ {rules} }}; }}'
  lab on {node.name} nft delete table inet fault

  # The route to one peer's pods is gone.
  lab on {node.name} ip route delete {peer.pod_cidrs[4]}
  lab on {node.name} ip {node.network.route(peer, 4)}

  # A CNI plugin cannot run.
  lab chmod -x {plugin}
  lab chmod +x {plugin}

Ready.""")


if __name__ == "__main__":
    main()
