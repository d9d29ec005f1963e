"""The scheduler's rules for taints and node selectors, and which networks a pod asks for."""

import json
from collections.abc import Iterator

from netready.model import Json
from netready.policy.node import taints_of
from netready.profiles.settings import NetworkSettings
from netready.util.timetext import parse_timestamp

MULTUS_ANNOTATION = "k8s.v1.cni.cncf.io/networks"


def pod_spec(item: Json) -> Json:
    """A pod's own, or that of a workload's template."""
    spec: Json = item["spec"]
    return spec.get("template", {"spec": spec}).get("spec") or {}


def name_and_images(item: Json) -> str:
    images = [one.get("image", "") for one in pod_spec(item).get("containers", ())]
    return " ".join([item["metadata"]["name"], *images])


def is_selected(item: Json, selector: str) -> bool:
    """The selector is a list of KEY=VALUE."""
    labels = {f"{key}={value}" for key, value in (item["metadata"].get("labels") or {}).items()}
    return labels.issuperset(selector.split(","))


def selector_text(selector: Json) -> str:
    """A workload's label selector, as the API takes it in a URL."""
    forms = {
        "In": "{key} in ({values})",
        "NotIn": "{key} notin ({values})",
        "Exists": "{key}",
        "DoesNotExist": "!{key}",
    }
    expressions = [
        forms[one["operator"]].format(key=one["key"], values=",".join(one.get("values") or ()))
        for one in selector.get("matchExpressions") or ()
    ]
    return ",".join([*map("=".join, (selector.get("matchLabels") or {}).items()), *expressions])


def command_words(spec: Json) -> list[str]:
    containers = spec.get("containers", ())
    return [word for one in containers for word in (*one.get("command", ()), *one.get("args", ()))]


def tolerates(spec: Json, taint: Json) -> bool:
    def matches(toleration: Json) -> bool:
        if toleration.get("effect") not in (None, "", taint["effect"]) or toleration.get("key") not in (
            None,
            "",
            taint["key"],
        ):
            return False
        return toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", "")

    return any(map(matches, spec.get("tolerations") or ()))


def untolerated(spec: Json, node: Json) -> list[Json]:
    taints = taints_of(node)
    return [taint for taint in taints if taint["effect"] != "PreferNoSchedule" and not tolerates(spec, taint)]


def required_terms(spec: Json) -> list[Json]:
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    return (affinity.get("requiredDuringSchedulingIgnoredDuringExecution") or {}).get(
        "nodeSelectorTerms"
    ) or []


def selected_keys(spec: Json) -> list[str]:
    expressions = [one for term in required_terms(spec) for one in term.get("matchExpressions") or ()]
    return [*(spec.get("nodeSelector") or ()), *(one["key"] for one in expressions)]


def unmet_labels(spec: Json, node: Json) -> list[str]:
    """The keys on which the node fails the pod's selector, and the nearest term of its affinity."""
    labels = node["metadata"].get("labels") or {}
    unmet = [key for key, value in (spec.get("nodeSelector") or {}).items() if labels.get(key) != value]
    facts = labels | {"metadata.name": node["metadata"]["name"]}
    by_term = [list(_unmet_in(term, facts)) for term in required_terms(spec)]
    return list(dict.fromkeys(unmet + min(by_term, key=len, default=[])))


def _unmet_in(term: Json, facts: dict[str, str]) -> Iterator[str]:
    for one in (*(term.get("matchExpressions") or ()), *(term.get("matchFields") or ())):
        if not _holds(one["operator"], facts.get(one["key"]), one.get("values") or []):
            yield one["key"]


def _holds(operator: str, value: str | None, values: list[str]) -> bool:
    if operator in ("Gt", "Lt"):
        try:
            difference = int(value or "") - int(values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if operator == "Gt" else difference < 0
    outcomes = {"In": value in values, "NotIn": value not in values, "Exists": value is not None}
    return outcomes.get(operator, value is None)


def attachments(pod: Json) -> set[str]:
    """What its Multus annotation names, each as namespace/name."""
    text, namespace = (
        (pod["metadata"].get("annotations") or {}).get(MULTUS_ANNOTATION, ""),
        pod["metadata"]["namespace"],
    )
    try:
        return {f"{one.get('namespace') or namespace}/{one['name']}" for one in json.loads(text)}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        listed = [part.partition("@")[0].strip() for part in text.split(",")]
        return {name if "/" in name else f"{namespace}/{name}" for name in listed if name}


def asks_for(pod: Json, network: NetworkSettings) -> bool:
    named = attachments(pod)
    if network.attachment in named or (
        not network.attachment and any(one.endswith(f"/{network.name}") for one in named)
    ):
        return True
    containers = (*pod["spec"].get("containers", ()), *pod["spec"].get("initContainers", ()))
    return any(network.resource in (one.get("resources", {}).get("limits") or ()) for one in containers)


# MERGED: Where agents that write run, or are about to. An agent in a dry run puts nothing back.


# Kubernetes lifts these in time, or has every DaemonSet's pods tolerate them.
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/uninitialized")


def is_active(item: Json, now: float) -> bool:
    """Whether this DaemonSet or pod may still act.

    A deleted pod on a node that is down never goes, but its token stops working after a minute.
    """
    deleted_by = parse_timestamp(item["metadata"].get("deletionTimestamp"))
    abandoned = deleted_by is not None and now > deleted_by + 65
    return item.get("status", {}).get("phase") not in ("Succeeded", "Failed") and not abandoned


def agent_writes(item: Json) -> bool:
    return "--dry-run" not in command_words(pod_spec(item))


def puts_a_writing_agent_on(daemon_set: Json, node: Json) -> bool:
    return agent_writes(daemon_set) and puts_a_pod_on(daemon_set, node)


def puts_a_pod_on(daemon_set: Json, node: Json) -> bool:
    spec = pod_spec(daemon_set)
    kept_off = any(not taint["key"].startswith(_PASSING_TAINTS) for taint in untolerated(spec, node))
    return not kept_off and not unmet_labels(spec, node)
