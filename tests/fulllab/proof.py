"""What a node's agent has published of its canary and trials, and waits that allow for the default timing."""

import json
from concurrent.futures import ThreadPoolExecutor

from fulllab.release import PATIENCE
from lab.nodeobject import conditions_by_type, taint_keys
from lab.waiting import wait_for

SUSPECT = "netready/suspect"


def proof(node):
    return _proof_in(node.object.get())


def _proof_in(manifest):
    return json.loads(manifest["metadata"].get("annotations", {}).get("netready/proof", "{}"))


def trial(node):
    return proof(node).get("trial", {})


def hard_taints_seen(history):
    return {key for event in history for key in taint_keys(event["object"])} - {SUSPECT}


def wait_on(node, condition, what):
    return wait_for(condition, f"{what} on {node.name}", PATIENCE, lambda: _describe(node))


def wait_for_a_working_trial(node, after):
    """`after` is an earlier trial. The new one may miss a peer whose canary another story is replacing."""

    def worked():
        found = trial(node)
        return found != after and "got a network; connections work from the node, to a Service" in found.get(
            "message", ""
        )

    wait_on(node, worked, "a trial pod that works")


def wait_until_gated(node, taint, name, reason):
    """Wait for the taint, and for `netready/NAME` to be False for that reason. Returns its message."""

    def gated():
        manifest = node.object.get()
        found = conditions_by_type(manifest["status"]).get(f"netready/{name}", {})
        is_false = (found.get("status"), found.get("reason")) == ("False", reason)
        return is_false and taint in taint_keys(manifest) and found["message"]

    return wait_on(node, gated, f"{taint} for {reason}")


def wait_until_settled(node):
    """Ready, untainted, with no trial under way, and with a canary that reports if there is one."""

    def settled():
        manifest = node.object.get()
        labels, found = manifest["metadata"].get("labels", {}), _proof_in(manifest)
        return (
            "netready/pod-network" in labels
            and "netready/trial" not in labels
            and not taint_keys(manifest)
            and found.get("canary", "off") in ("reporting", "off")
            and found.get("trial", {}).get("phase") not in ("waiting", "running")
        )

    wait_on(node, settled, "all to be well")


def side_by_side(cluster, plots):
    """Takes the stories for each node, and tells those of one node in turn."""

    def tell(node):
        for story in plots[node]:
            story(cluster, node)
            wait_until_settled(node)

    with ThreadPoolExecutor(len(plots)) as pool:
        told = [pool.submit(tell, node) for node in plots]
    if errors := [one.exception() for one in told if one.exception()]:
        raise ExceptionGroup("stories failed", errors)


def _describe(node):
    return f"{proof(node)}\n{node.object._describe()}"
