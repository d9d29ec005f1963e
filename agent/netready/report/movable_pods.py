"""Says which pods may be evicted from a broken node: those that come back elsewhere, and lose nothing."""

from collections.abc import Iterable, Iterator, Sequence

from netready.model import Json, is_windows
from netready.policy.node import annotation_of
from netready.report import scheduling

REPLACE_THEIR_PODS = frozenset({"ReplicaSet", "ReplicationController", "StatefulSet"})
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_DO_NOT_EVICT = ("karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict")
_PREFERS_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"


def has_no_successor_elsewhere(pod: Json) -> str:
    """Says why an evicted pod would not be replaced on another node, or returns "" if it would be."""
    if not (owner := scheduling.controller_of(pod)):
        return "it has no controller to make another"
    return "its successor would come to this node too" if owner["kind"] in ("DaemonSet", "Node") else ""


def is_best_left(pod: Json, has_run: bool) -> str:
    """Says why an automatic eviction could harm the pod's workload or data, or returns "" if it is safe."""
    kind, annotations = scheduling.controller_of(pod).get("kind"), pod["metadata"].get("annotations") or {}
    is_marked = any(annotations.get(key, "false") != "false" for key in _DO_NOT_EVICT)
    if is_marked or annotations.get(_SAFE_TO_EVICT) == "false" or _PREFERS_NO_EVICTION in annotations:
        return "it is marked as not to be evicted"
    if kind not in REPLACE_THEIR_PODS:
        return f"a {kind} may fail when its pod goes"
    if volume := next(_local_volumes(pod, has_run), None):
        return f"its volume {volume} holds data on this node"
    return ""


def _local_volumes(pod: Json, has_run: bool) -> Iterator[str]:
    """Yields the names of the volumes whose data is lost if the pod leaves its node.

    cluster-autoscaler's safe-to-evict annotations are honoured, so that users need not mark a pod twice.
    """
    if annotation_of(pod, _SAFE_TO_EVICT) == "true":
        return
    expendable = annotation_of(pod, f"{_SAFE_TO_EVICT}-local-volumes").split(",")
    for volume in pod["spec"].get("volumes") or ():
        is_scratch = "ephemeral" in volume or (
            "emptyDir" in volume and volume["emptyDir"].get("medium") != "Memory"
        )
        if ("hostPath" in volume or (is_scratch and has_run)) and volume["name"] not in expendable:
            yield volume["name"]


def claims_of(pod: Json) -> list[str]:
    volumes = pod["spec"].get("volumes") or ()
    return [one["persistentVolumeClaim"]["claimName"] for one in volumes if "persistentVolumeClaim" in one]


def has_nowhere_to_go(pod: Json, volumes: Sequence[Json], own: Json, healthy: Iterable[Json]) -> str:
    """Says why an evicted pod's replacement would not start on a healthy node, or returns "" if it would.

    `own` is the pod's present Node, and `volumes` are its PersistentVolumes. Whether a node has room for the
    pod is not checked.
    """
    spec = pod["spec"]
    if not scheduling.untolerated(spec, own):
        return "nothing keeps its successor off this node"
    required = (one["spec"]["nodeAffinity"]["required"] for one in volumes if "nodeAffinity" in one["spec"])
    demands = [spec, *({"affinity": {"nodeAffinity": {scheduling.REQUIRED: one}}} for one in required)]
    on_windows = is_windows(own["metadata"].get("labels"))
    # The scheduler may place a pod on a node of the other operating system, but it cannot start there.
    for node in (node for node in healthy if is_windows(node["metadata"].get("labels")) == on_windows):
        if not (
            scheduling.untolerated(spec, node) or any(scheduling.unmet_labels(one, node) for one in demands)
        ):
            return ""
    return "no healthy node would take its successor"


def is_behind(pod: Json, service: Json) -> bool:
    selector, labels = service["spec"].get("selector"), pod["metadata"].get("labels") or {}
    return bool(selector) and selector.items() <= labels.items()
