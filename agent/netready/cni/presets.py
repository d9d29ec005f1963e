"""Chooses the chart's preset for a node, by the labels and annotations that its platform puts on the Node."""

from netready.model import Node

_DEFAULT = "kubeadm"
# Each key is that of a label or an annotation. The first match wins, because OpenShift also runs on the
# clouds and then has their labels too.
MARKS = {
    "node.openshift.io/os_id": "openshift",
    "rke2.io/node-config-hash": "rke2",
    "k3s.io/node-config-hash": "k3s",
    "microk8s.io/cluster": "microk8s",
    "talos.dev/owned-labels": "talos",
    "cloud.google.com/gke-nodepool": "gke",
    "eks.amazonaws.com/nodegroup": "eks",
    "kubernetes.azure.com/cluster": "aks",
}
# RKE2 runs k3s's build of containerd, so the runtime's version counts only if no key has matched.
_IN_RUNTIME_VERSION = {"k3s": "k3s", "rhaos": "openshift"}


def fitting(node: Node | None) -> str:
    if node is None:
        return _DEFAULT
    marked = [preset for key, preset in MARKS.items() if key in node.labels or key in node.annotations]
    by_runtime = [preset for part, preset in _IN_RUNTIME_VERSION.items() if part in node.runtime]
    return [*marked, *by_runtime, _DEFAULT][0]
