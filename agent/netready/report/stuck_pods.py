"""Finds the pods on a node that have never started. A taint does not move them, as it stops only new pods."""

from netready import names
from netready.model import Json, condition_of
from netready.report import movable_pods, scheduling
from netready.report.node_summary import NodeSummary
from netready.util.timetext import parse_timestamp

# On a node with no known fault, a Pending pod counts as stuck only after this many seconds.
_STUCK_AFTER = 120.0


def pods_among(pods: list[Json], node: NodeSummary, now: float) -> list[Json]:
    of_the_pod_network = [key for key in node.taints if not key.startswith(names.NETWORK_PREFIX)]
    at_fault = node.state == "not ready" or of_the_pod_network or node.suspect_taint
    return [pod for pod in pods if has_no_network(pod) and (at_fault or _waited(pod, now) >= _STUCK_AFTER)]


def has_no_network(pod: Json) -> bool:
    status = pod.get("status") or {}
    has_run = any(
        container.get("restartCount")
        or {"running", "terminated"} & {*container.get("state", ()), *container.get("lastState", ())}
        for container in scheduling.container_statuses(pod)
    )
    has_sandbox = (
        status.get("podIP") or condition_of(pod, "PodReadyToStartContainers").get("status") == "True"
    )
    is_exempt = pod["spec"].get("hostNetwork") or pod["metadata"].get("deletionTimestamp")
    is_exempt = is_exempt or scheduling.is_canary_or_trial(pod)
    return status.get("phase") == "Pending" and not (has_run or has_sandbox or is_exempt)


def _waited(pod: Json, now: float) -> float:
    times = (
        condition_of(pod, "PodScheduled").get("lastTransitionTime"),
        pod["metadata"]["creationTimestamp"],
    )
    return now - max(parse_timestamp(time) or 0 for time in times)


def described(pod: Json) -> Json:
    """Describes a stuck pod. `keptBecause` says why evicting the pod would not help, or else is empty."""
    owner = scheduling.controller_of(pod)
    return {
        "pod": scheduling.full_name(pod),
        "controller": f"{owner['kind']}/{owner['name']}" if owner else None,
        "keptBecause": movable_pods.has_no_successor_elsewhere(pod),
    }
