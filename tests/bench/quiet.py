"""An hour of troubles that must gate no node, at the default timing, with real packets and a controller."""

import os
import random
import signal
import time

from bench.gauges import show
from integration.canary_fleet import SUSPECT, fleet_in
from lab import packet_faults
from lab.networks import FLANNEL_VXLAN
from lab.nodeobject import NODES, taint_keys

MINUTES = float(os.environ.get("BENCH_MINUTES", 60))
_LOSS = 0.5


def quiet(lab):
    draw, counts = random.Random(1), {}
    with fleet_in(lab) as fleet:
        nodes = lab.add_nodes(5, FLANNEL_VXLAN)
        fleet.start(nodes, {"timing": None}, interval="5s")
        ends_at = time.monotonic() + 60 * MINUTES
        losing = packet_faults.together(packet_faults.loses(node, _LOSS) for node in nodes)
        gated, steered, was_steered = set(), 0, {}
        with losing:
            while time.monotonic() < ends_at:
                trouble = draw.choice((_starve, _replace_a_canary, _upgrade_the_cni))
                counts[trouble] = counts.get(trouble, 0) + 1
                with lab.api.watch(NODES) as events:
                    trouble(fleet, draw.randrange(len(nodes)), draw)
                    time.sleep(draw.uniform(10, 40))
                for event in events:
                    name, keys = event["object"]["metadata"]["name"], taint_keys(event["object"])
                    gated |= {name} if keys - {SUSPECT} else set()
                    steered += trouble is not _upgrade_the_cni and bool(keys) and not was_steered.get(name)
                    was_steered[name] = bool(keys)
    for trouble, count in counts.items():
        show(trouble.__doc__.rstrip("."), count, "times")
    show(f"nodes gated in {MINUTES:.0f} minutes, with {_LOSS}% loss on each", len(gated), at_most=0)
    show("soft taints, other than for an upgrade", steered)


def _starve(fleet, index, draw):
    """A node's agent and canary get a twentieth of the time for 30 s."""
    processes, ends_at = (fleet.agents[index].process, fleet.canaries[index].process), time.monotonic() + 30
    while time.monotonic() < ends_at:
        pause = draw.uniform(0.2, 3)
        for number, seconds in ((signal.SIGSTOP, pause), (signal.SIGCONT, pause / 19)):
            for process in processes:
                process.send(number)
            time.sleep(seconds)


def _replace_a_canary(fleet, index, draw):
    """A canary is replaced."""
    old = fleet.canaries[index]
    old.close()
    old.node.runtime.remove_pod(old.pod)
    time.sleep(draw.uniform(0, 30))
    fleet.canaries[index] = fleet.add_canary(old.node)


def _upgrade_the_cni(fleet, index, draw):
    """A CNI's restart stops a node's packets for up to 8 s."""
    with packet_faults.forwards_nothing(fleet.nodes[index]):
        time.sleep(draw.uniform(1, 8))
