"""Which of the chart's presets fits a node, by the marks that its platform leaves on the Node."""

from netready.model import Node

_DEFAULT = "kubeadm"
# The key of a label or an annotation. The first that matches counts: OpenShift also runs on the clouds.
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
# RKE2's containerd is k3s's, so this comes after the marks.
_IN_RUNTIME_VERSION = {"k3s": "k3s", "rhaos": "openshift"}


def fitting(node: Node | None) -> str:
    if node is None:
        return _DEFAULT
    marked = [preset for key, preset in MARKS.items() if key in node.labels or key in node.annotations]
    by_runtime = [preset for part, preset in _IN_RUNTIME_VERSION.items() if part in node.runtime]
    return [*marked, *by_runtime, _DEFAULT][0]
