"""Finds the MachineHealthChecks and NodeHealthChecks that would replace or reboot the wrong nodes."""

from collections.abc import Iterator
from typing import NamedTuple

from netready import names
from netready.commands.preflight.taints import finding_on
from netready.model import Json
from netready.profiles.settings import Settings
from netready.util.timetext import Duration, span
from netready.util.yamlfile import suggestion

# These are the API paths at which a cluster may serve each kind, with the newest version first.
PATHS = {
    "MachineHealthCheck": [f"/apis/cluster.x-k8s.io/{v}/machinehealthchecks" for v in ("v1beta2", "v1beta1")],
    "NodeHealthCheck": ["/apis/remediation.medik8s.io/v1alpha1/nodehealthchecks"],
}
# A health check should wait this many seconds, so that a CNI's upgrade can finish or a person can look.
_SHORTEST_WAIT = 300


class _Trigger(NamedTuple):
    condition: str
    status: str
    # `seconds` is None if the duration is written in a form that Go accepts and our parser does not.
    seconds: float | None


def findings(kind: str, item: Json, settings: Settings) -> Iterator[Json]:
    spec = item.get("spec") or {}
    triggers = [trigger for trigger in _triggers(spec) if trigger.condition.startswith(names.PREFIX)]
    found = [risk for trigger in triggers for risk in _of_trigger(trigger, settings)]
    if triggers and _has_no_limit(kind, spec):
        message = "has no limit, so a fault on every node remediates them all, whatever netready's budget"
        key = (
            "minHealthy" if kind == "NodeHealthCheck" else "remediation.triggerIf.unhealthyLessThanOrEqualTo"
        )
        found.append(("problem", message, f"Set {key}."))
    if any(key.startswith(names.PREFIX) for key in _selected_keys(spec)):
        message = "selects by a netready label, so its limit counts only some of the nodes"
        found.append(("problem", message, "Select the whole pool."))
    for severity, message, remedy in found:
        yield finding_on(severity, kind, item, message, remedy)


def _triggers(spec: Json) -> Iterator[_Trigger]:
    listed = (spec.get("checks") or {}).get("unhealthyNodeConditions") or spec.get("unhealthyConditions")
    for entry in listed or ():
        try:
            seconds = entry.get("timeoutSeconds")
            if seconds is None:
                seconds = Duration.parse(entry.get("duration") or entry.get("timeout"))
        except ValueError:
            seconds = None
        yield _Trigger(entry.get("type", ""), entry.get("status", ""), seconds)


def _of_trigger(trigger: _Trigger, settings: Settings) -> Iterator[tuple[str, str, str]]:
    condition, status, seconds = trigger
    published = [names.POD_NETWORK_READY, *names.Condition, *names.FAMILY_READY.values()]
    published += [network.key for network in settings.networks]
    if condition not in published:
        message = f"waits for {condition}, which no agent publishes"
        yield "warning", message, f"Correct the type: {suggestion(condition, published)}"
    elif status != "False":
        message = f"acts on {condition}={status}, which is no fault of the node's"
        yield "problem", message, 'Match the status "False" alone.'
    elif seconds is not None and seconds < _SHORTEST_WAIT:
        message = f"acts after {span(seconds)} of {condition}=False, which an upgrade of the CNI can cause"
        yield "warning", message, f"Wait {span(_SHORTEST_WAIT)} or more."


def _has_no_limit(kind: str, spec: Json) -> bool:
    if kind == "NodeHealthCheck":
        return spec.get("minHealthy") in (0, "0", "0%") or spec.get("maxUnhealthy") == "100%"
    trigger = (spec.get("remediation") or {}).get("triggerIf") or {}
    if trigger.get("unhealthyInRange") or spec.get("unhealthyRange"):
        return False
    return bool(trigger.get("unhealthyLessThanOrEqualTo", spec.get("maxUnhealthy", "100%")) == "100%")


def _selected_keys(spec: Json) -> list[str]:
    selector = spec.get("selector") or {}
    return [
        *(selector.get("matchLabels") or ()),
        *(expression["key"] for expression in selector.get("matchExpressions") or ()),
    ]
