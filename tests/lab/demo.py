"""A throwaway two-node cluster with netready on it, and a guided tour of one fault."""

import argparse
import contextlib
import os
import shlex
import signal
import sys
import time
from pathlib import Path

from lab import sandbox, tools
from lab.agent import DEFAULTS, NETREADY, PORT
from lab.cluster import Lab
from lab.networks import FLANNEL_VXLAN
from lab.runtime import BIN_DIR
from lab.truth import measure
from lab.waiting import wait_for

_HELPERS = Path("/run/demo")


def main():
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--keep", action="store_true", help="stay up afterwards, to be explored")
    keep = parser.parse_args().keep
    tools.require_system("ip", "bridge", "openssl")
    tools.install([*tools.ESSENTIAL, *(["kubernetes-client"] if keep else [])])
    sandbox.enter()

    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    step("Starting etcd, kube-apiserver and kube-scheduler, in namespaces that vanish afterwards")
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(Lab()) as lab:
        lab.control_plane.start_scheduler()
        node, peer = start_nodes(lab)
        break_route(lab, node, peer)
        repair_route(lab, node, peer)
        if keep:
            invite(lab, node, peer)
            signal.pause()
        else:
            print("\nThat is the tour. To explore the cluster yourself: scripts/demo --keep")


def start_nodes(lab):
    step("Two flannel nodes register with the start-up taint")
    nodes = lab.add_nodes(2, FLANNEL_VXLAN, taints=["netready/starting"])
    show_nodes(lab)

    step("netready starts on each, finds the network sound, and lifts the taint")
    for agent in [lab.start_agent(node, DEFAULTS) for node in nodes]:
        agent.wait_until_ready().node.object.wait_for_taints()
    show_nodes(lab)
    show_truth(*nodes)
    return nodes


def break_route(lab, node, peer):
    step(f"{node.name} loses its route to the pods of {peer.name}, and is suspect at once")
    started = change(node, f"route delete {peer.pod_cidrs[4]}")
    wait_for(node.object.taints, "a taint")
    say(f"netready/suspect:PreferNoSchedule within {(time.monotonic() - started) * 1000:.0f} ms")
    lab.wait_for_scheduler(peer)
    placed = lab.stream_pods("app", 10, per_second=20)
    on_peer, on_node = placed.count(peer.name), placed.count(node.name)
    say(f"Of 10 new pods, {on_peer} go to {peer.name} and {on_node} to {node.name}")
    show_truth(node, peer, patience=1)

    step("The fault lasts, so the node is gated")
    node.object.wait_for_taints("netready/datapath")
    say(f"netready/datapath:NoSchedule after {time.monotonic() - started:.0f} s")
    node.object.wait_for_condition("PodNetworkReady", "False")
    show_nodes(lab)
    routes = node.object.wait_for_condition("RoutesReady", "False")
    say(f"{routes['type']}: {routes['message']}")

    step(f"The scheduler holds back even a pod that asks for {node.name}")
    lab.wait_for_scheduler(peer)
    lab.create_pod("web", node)
    refusal = wait_for(lambda: lab.scheduling_refusal("web"), "the scheduler")
    say(f"pod/web is Pending: {refusal.split('. ')[0]}")


def repair_route(lab, node, peer):
    step("The route comes back, the taint goes, and the pod is placed")
    started = change(node, node.network.route(peer, 4))
    node.object.wait_for_taints()
    say(f"Lifted after {time.monotonic() - started:.0f} s")
    show_nodes(lab)
    show_truth(node, peer)
    say(f"pod/web is placed on {wait_for(lambda: lab.placement('web'), 'the scheduler')}")


def change(node, ip_command):
    """Returns the time at which it began."""
    say(f"{node.name}$ ip {ip_command}")
    started = time.monotonic()
    node.ip(ip_command)
    return started


def invite(lab, node, peer):
    write_helpers(lab)
    plugin = node.path(f"{BIN_DIR}/host-local")
    print(f"""
The cluster stays up until Ctrl-C. In another terminal, define this way in:

  lab() {{ {sandbox.join_command()} {_HELPERS}/enter "$@"; }}

Look around:

  lab kubectl describe node {node.name}
  lab kubectl get events
  lab on {node.name} curl -s 127.0.0.1:{PORT}/status
  lab on {node.name} netready check --host-root {node.root}

Break things, and mend them:

  lab on {node.name} ip route delete {peer.pod_cidrs[4]}
  lab on {node.name} ip {node.network.route(peer, 4)}

  lab chmod -x {plugin}
  lab chmod +x {plugin}

Ready.""")


def write_helpers(lab):
    search_path = f"{_HELPERS}:{tools.path('kubectl').parent}:{NETREADY.parent}:{os.environ['PATH']}"
    settings = shlex.join(
        [
            f"PATH={search_path}",
            f"KUBECONFIG={lab.control_plane.kubeconfig}",
            f"KUBECACHEDIR={_HELPERS}/cache",
            "no_proxy=*",
            "NO_PROXY=*",
        ]
    )
    scripts = {
        "enter": f'exec env {settings} "$@"',
        "on": 'node=$1; shift; exec nsenter --net="/run/netns/$node" "$@"',
    }
    _HELPERS.mkdir()
    for name, line in scripts.items():
        (_HELPERS / name).write_text(f"#!/bin/sh\n{line}\n")
        (_HELPERS / name).chmod(0o755)


def show_nodes(lab):
    rows = [("NODE", "KUBELET", "POD NETWORK", "TAINTS")]
    for node in lab.nodes:
        conditions = node.object.conditions()
        found = conditions.get("netready/PodNetworkReady", {"status": "", "reason": "not judged yet"})
        verdict = "Ready" if found["status"] == "True" else found["reason"]
        kubelet = "Ready" if conditions["Ready"]["status"] == "True" else "NotReady"
        rows.append((node.name, kubelet, verdict, ", ".join(sorted(node.object.taints())) or "none"))
    for row in rows:
        say("{:<8} {:<9} {:<19} {}".format(*row))


def show_truth(node, peer, **options):
    say(f"Tried on {node.name} with real CNI plugins: {measure(node, [peer], **options).outcome.value}")


def step(title):
    print(f"\n\033[1m==> {title}\033[0m" if sys.stdout.isatty() else f"\n==> {title}")


def say(line):
    print(f"    {line}")


if __name__ == "__main__":
    main()
