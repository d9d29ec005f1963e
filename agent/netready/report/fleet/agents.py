"""Where agents that write run, or are about to. An agent in a dry run puts nothing back."""

from netready.model import Json
from netready.report.fleet import scheduling
from netready.util.timetext import parse_timestamp

# Kubernetes lifts these in time, or has every DaemonSet's pods tolerate them.
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/uninitialized")


def is_active(item: Json, now: float) -> bool:
    """Whether this DaemonSet or pod may still act.

    A deleted pod on a node that is down never goes, but its token stops working after a minute.
    """
    deleted_by = parse_timestamp(item["metadata"].get("deletionTimestamp"))
    abandoned = deleted_by is not None and now > deleted_by + 65
    return item.get("status", {}).get("phase") not in ("Succeeded", "Failed") and not abandoned


def writes(item: Json) -> bool:
    return "--dry-run" not in scheduling.command_words(scheduling.pod_spec(item))


def puts_a_writer_on(daemon_set: Json, node: Json) -> bool:
    return writes(daemon_set) and puts_a_pod_on(daemon_set, node)


def puts_a_pod_on(daemon_set: Json, node: Json) -> bool:
    spec = scheduling.pod_spec(daemon_set)
    kept_off = any(
        not taint["key"].startswith(_PASSING_TAINTS) for taint in scheduling.untolerated(spec, node)
    )
    return not kept_off and not scheduling.unmet_labels(spec, node)
