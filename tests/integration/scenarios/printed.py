"""Repairs by the commands that the agent has printed for a row's fault."""

from lab import pasting
from lab.networks import FlannelHostGateway

_PODS = "/api/v1/namespaces/default/pods"


def as_printed(scene):
    """Pastes every command that is for the node."""
    commands = [text for place, text in pasting.commands_of(scene.remedy) if place == pasting.ON_NODE]
    assert commands, scene.remedy
    for command in commands:
        pasting.on_node(scene.node, command)


def restart_as_printed(scene):
    """The command must delete the CNI's pod on the node, and no other. The lab then acts as its successor."""
    (command,) = [text for _, text in pasting.commands_of(scene.remedy) if text.startswith("kubectl delete")]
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
    for name, (node, own) in pods.items():
        spec = {"containers": [{"name": "main", "image": "main"}], "terminationGracePeriodSeconds": 0}
        metadata = {"name": name, "labels": own}
        scene.lab.api.create(_PODS, {"metadata": metadata, "spec": spec | {"nodeName": node.name}})
    pasting.with_kubectl(scene.lab, command)
    assert {pod["metadata"]["name"] for pod in scene.lab.api.items(_PODS)} == {"peers-cni", "web"}
    scene.lab.restore(scene.node)


def in_turn(*steps):
    def run(scene):
        for step in steps:
            step(scene)

    return run
