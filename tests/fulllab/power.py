"""A power cut that lasts until Kubernetes has noticed it."""

import contextlib

from fulllab.release import PATIENCE
from lab.nodeobject import ago
from lab.waiting import wait_for

UNREACHABLE = "node.kubernetes.io/unreachable"


@contextlib.contextmanager
def power_cut(*nodes):
    """The nodes are off and unreachable inside the block. After it they have booted, and are Ready."""
    for node in nodes:
        node.power_off()
    try:
        for node in nodes:
            _wait_until_unreachable(node)
        yield
    finally:
        for node in nodes:
            node.power_on()
    for node in nodes:
        _wait_until_back(node)


def _wait_until_unreachable(node):
    # The node controller would write this after 50 seconds. It still does the tainting.
    silent = {"status": "Unknown", "reason": "NodeStatusUnknown", "lastTransitionTime": ago(0)}
    node.object.patch_conditions({"type": "Ready", **silent})
    gate = {"key": UNREACHABLE, "effect": "NoSchedule"}.items()
    wait_for(
        lambda: any(gate <= taint.items() for taint in node.object.get()["spec"].get("taints", [])),
        f"{node.name} to be unreachable",
        PATIENCE,
    )


def _wait_until_back(node):
    def is_back():
        return not any(key.startswith("node.kubernetes.io/") for key in node.object.taints())

    wait_for(is_back, f"{node.name} to come back", PATIENCE, explain=node.logs)
