"""Reads pods and workloads, and works out where they can run by the scheduler's rules."""

import json
from collections.abc import Iterator

from netready import names
from netready.model import Json
from netready.policy.node import annotation_of, taints_of
from netready.profiles.settings import NetworkSettings
from netready.util.timetext import parse_timestamp

OUR_LABEL = "app.kubernetes.io/name=netready"
MULTUS_ANNOTATION = "k8s.v1.cni.cncf.io/networks"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Taints with these prefixes never keep a DaemonSet's pod off a node for long: Kubernetes either lifts them in
# time, or adds a toleration for them to the pod.
_TRANSIENT_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/uninitialized")
# The DaemonSet controller adds these tolerations to every pod that it creates.
_DAEMONS_TOLERATE = [
    {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": effect}
    for effect, keys in {
        "NoSchedule": ("unschedulable", "disk-pressure", "memory-pressure", "pid-pressure"),
        "NoExecute": ("not-ready", "unreachable"),
    }.items()
    for key in keys
]
_ON_THE_HOSTS_NETWORK = {"key": "node.kubernetes.io/network-unavailable", "operator": "Exists"}


def pod_spec(item: Json) -> Json:
    """Returns a pod's spec, or the spec in a workload's pod template."""
    spec: Json = item["spec"]
    return spec.get("template", {"spec": spec}).get("spec") or {}


def full_name(item: Json) -> str:
    """Returns NAMESPACE/NAME, or the name alone for an object that is in no namespace."""
    return "/".join(filter(None, (item["metadata"].get("namespace"), item["metadata"]["name"])))


def controller_of(item: Json) -> Json:
    owners = item["metadata"].get("ownerReferences") or ()
    return next((owner for owner in owners if owner.get("controller")), {})


def all_containers(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def container_statuses(pod: Json) -> list[Json]:
    status = pod.get("status") or {}
    return [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]


def is_agent(item: Json) -> bool:
    return is_selected(item, names.AGENT_SELECTOR)


def is_canary_or_trial(pod: Json) -> bool:
    return is_selected(pod, names.CANARY_SELECTOR) or is_selected(pod, names.TRIAL_SELECTOR)


def is_selected(item: Json, selector: str) -> bool:
    """Says whether an object's labels match a selector, which must be a comma-separated list of KEY=VALUE."""
    labels = {f"{key}={value}" for key, value in (item["metadata"].get("labels") or {}).items()}
    return labels.issuperset(selector.split(","))


def selector_text(selector: Json) -> str:
    """Writes a workload's label selector in the form that the API takes in a URL."""
    forms = {
        "In": "{key} in ({values})",
        "NotIn": "{key} notin ({values})",
        "Exists": "{key}",
        "DoesNotExist": "!{key}",
    }
    expressions = [
        forms[expression["operator"]].format(
            key=expression["key"], values=",".join(expression.get("values") or ())
        )
        for expression in selector.get("matchExpressions") or ()
    ]
    return ",".join([*map("=".join, (selector.get("matchLabels") or {}).items()), *expressions])


def command_words(spec: Json) -> list[str]:
    containers = spec.get("containers", ())
    return [
        word
        for container in containers
        for word in (*container.get("command", ()), *container.get("args", ()))
    ]


def tolerates(spec: Json, taint: Json) -> bool:
    """Says whether a pod spec tolerates a taint.

    A toleration with no key matches every key, and one with no effect matches every effect.
    """
    value = taint.get("value", "")
    return any(
        toleration.get("key") in (None, "", taint["key"])
        and toleration.get("effect") in (None, "", taint["effect"])
        and (toleration.get("operator") == "Exists" or (toleration.get("value") or "") == value)
        for toleration in spec.get("tolerations") or ()
    )


def tolerates_no_schedule(spec: Json, key: str) -> bool:
    return tolerates(spec, {"key": key, "effect": "NoSchedule"})


def untolerated(spec: Json, node: Json) -> list[Json]:
    taints = taints_of(node)
    return [taint for taint in taints if taint["effect"] != "PreferNoSchedule" and not tolerates(spec, taint)]


def as_a_daemon(spec: Json) -> Json:
    """Returns the spec with the tolerations that Kubernetes gives each pod of a DaemonSet."""
    added = _DAEMONS_TOLERATE + [_ON_THE_HOSTS_NETWORK] * bool(spec.get("hostNetwork"))
    return spec | {"tolerations": [*(spec.get("tolerations") or ()), *added]}


def required_terms(spec: Json) -> list[Json]:
    affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = affinity.get(REQUIRED) or {}
    return required.get("nodeSelectorTerms") or []


def selected_keys(spec: Json) -> list[str]:
    expressions = [
        expression for term in required_terms(spec) for expression in term.get("matchExpressions") or ()
    ]
    return [*(spec.get("nodeSelector") or ()), *(expression["key"] for expression in expressions)]


def unmet_labels(spec: Json, node: Json) -> list[str]:
    """Returns the label keys on which the node fails the pod's selector or node affinity.

    Any term of an affinity is enough for the scheduler, so only the term that is nearest to matching counts.
    """
    labels = node["metadata"].get("labels") or {}
    unmet = [key for key, value in (spec.get("nodeSelector") or {}).items() if labels.get(key) != value]
    facts = labels | {"metadata.name": node["metadata"]["name"]}
    terms = required_terms(spec)
    # For the scheduler, a term with no requirements matches no node.
    by_term = [list(_unmet_in(term, facts)) for term in terms if any(term.values())]
    nearest = min(by_term, key=len, default=["nodeSelectorTerms"] if terms else [])
    return list(dict.fromkeys(unmet + nearest))


def _unmet_in(term: Json, facts: dict[str, str]) -> Iterator[str]:
    for expression in (*(term.get("matchExpressions") or ()), *(term.get("matchFields") or ())):
        if not _holds(expression["operator"], facts.get(expression["key"]), expression.get("values") or []):
            yield expression["key"]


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
    """Returns the attachments that the pod's Multus annotation names, each as namespace/name."""
    text = annotation_of(pod, MULTUS_ANNOTATION)
    namespace = pod["metadata"]["namespace"]
    try:
        return {f"{entry.get('namespace') or namespace}/{entry['name']}" for entry in json.loads(text)}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        # The annotation is not a JSON list, so it is in Multus's other form: NAME@INTERFACE, with commas.
        listed = [part.partition("@")[0].strip() for part in text.split(",")]
        return {name if "/" in name else f"{namespace}/{name}" for name in listed if name}


def asks_for(pod: Json, network: NetworkSettings) -> bool:
    named = attachments(pod)
    if network.attachment in named or (
        not network.attachment and any(name.endswith(f"/{network.name}") for name in named)
    ):
        return True
    containers = all_containers(pod["spec"])
    return any(
        network.resource in (container.get("resources", {}).get("limits") or ()) for container in containers
    )


def is_active(item: Json, now: float) -> bool:
    """Says whether this DaemonSet or pod may still be running and able to use the API.

    A deleted pod on a node that is down never goes, but its token stops working after a minute.
    """
    deleted_by = parse_timestamp(item["metadata"].get("deletionTimestamp"))
    abandoned = deleted_by is not None and now > deleted_by + 65
    return item.get("status", {}).get("phase") not in ("Succeeded", "Failed") and not abandoned


def agent_writes(item: Json) -> bool:
    """Says whether the agent of this pod or DaemonSet writes to the cluster. In a dry run it does not."""
    return "--dry-run" not in command_words(pod_spec(item))


def is_writing_agent(pod: Json, now: float) -> bool:
    """Says whether an agent's pod may still write to its Node, and so can still lift the Node's taints."""
    return is_active(pod, now) and agent_writes(pod)


def puts_a_writing_agent_on(daemon_set: Json, node: Json) -> bool:
    return agent_writes(daemon_set) and puts_a_pod_on(daemon_set, node)


def puts_a_pod_on(daemon_set: Json, node: Json) -> bool:
    spec = pod_spec(daemon_set)
    kept_off = any(not taint["key"].startswith(_TRANSIENT_TAINTS) for taint in untolerated(spec, node))
    return not kept_off and not unmet_labels(spec, node)
