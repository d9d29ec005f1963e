"""Repairs by the commands that the agent has printed for a row's fault."""

import contextlib

from lab import pasting
from lab.networks import FlannelHostGateway

PODS = "/api/v1/namespaces/default/pods"
_DAEMON_SETS = "/apis/apps/v1/namespaces/default/daemonsets"
ANY_TAINT = ({"operator": "Exists"},)


@contextlib.contextmanager
def placed_pod(lab, node, name, labels, tolerations=ANY_TAINT):
    """A pod of a DaemonSet with those tolerations, or with None a pod that has no owner.

    The pod itself tolerates everything, as it may after admission.
    """
    spec = {"containers": [{"name": "main", "image": "main"}], "terminationGracePeriodSeconds": 0}
    metadata = {"name": name, "labels": labels}
    if tolerations is not None:
        template = {"metadata": {"labels": labels}, "spec": spec | {"tolerations": list(tolerations)}}
        wanted = {"selector": {"matchLabels": labels}, "template": template}
        made = lab.api.create(_DAEMON_SETS, {"metadata": {"name": f"of-{name}"}, "spec": wanted})["metadata"]
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": made["name"], "uid": made["uid"]}
        metadata["ownerReferences"] = [owner | {"controller": True}]
    spec |= {"nodeName": node.name, "tolerations": list(ANY_TAINT)}
    lab.api.create(PODS, {"metadata": metadata, "spec": spec})
    try:
        yield
    finally:
        if tolerations is not None:
            lab.api.delete(f"{_DAEMON_SETS}/of-{name}")


def as_printed(scene):
    """Pastes every command that is for the node."""
    commands = [text for place, text in pasting.commands_of(scene.remedy) if place == pasting.ON_NODE]
    assert commands, scene.remedy
    for command in commands:
        pasting.on_node(scene.node, command)


def restart_as_printed(scene):
    """The command must delete the CNI's pod on the node, and no other. The lab then acts as its successor."""
    (command,) = [text for _, text in pasting.commands_of(scene.remedy) if "kubectl delete" in text]
    # As the DaemonSets of flannel and of kind have them.
    labels = {
        "app": "flannel" if isinstance(scene.network, FlannelHostGateway) else "kindnet",
        "tier": "node",
    }
    pods = {
        "cni": (scene.node, labels),
        "peers-cni": (scene.peer, labels),
        "web": (scene.node, {"app": "web"}),
    }
    with contextlib.ExitStack() as stack:
        for name, (node, own) in pods.items():
            stack.enter_context(placed_pod(scene.lab, node, name, own))
        pasting.with_kubectl(scene.lab, command)
    assert {pod["metadata"]["name"] for pod in scene.lab.api.items(PODS)} == {"peers-cni", "web"}
    scene.lab.restore(scene.node)


def in_turn(*steps):
    def run(scene):
        for step in steps:
            step(scene)

    return run
