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
    """Says why evicting the pod could never help, or returns an empty string."""
    if not (owner := scheduling.controller_of(pod)):
        return "it has no controller to make another"
    return "its successor would come to this node too" if owner["kind"] in ("DaemonSet", "Node") else ""


def is_best_left(pod: Json, has_run: bool) -> str:
    """Says why the pod should stay unless a person names it, or returns an empty string."""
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
    """Follows cluster-autoscaler, so the annotations that let it evict a pod let netready do so too."""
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
    """Says why no successor would start on a healthy node, or returns an empty string.

    `volumes` are the pod's PersistentVolumes. Whether a node has room for the pod is not checked.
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
