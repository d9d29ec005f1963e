"""Why a node is gated, and what to do about it."""

from collections.abc import Iterator

from netready import names, reasons
from netready.config import Settings
from netready.fleet.standing import Standing, our_taint_keys, standing_of
from netready.model import Json
from netready.policy import gates, mirror
from netready.policy.conditions import our_conditions

# What a CNI leaves on a Node, with a word that its pods' names hold.
_VENDOR_TAINTS = {
    "node.cilium.io/agent-not-ready": "cilium",
    "node.projectcalico.org/network-not-ready": "calico",
    "cni.istio.io/not-ready": "istio-cni",
}
_VENDOR_REASONS = {"CalicoIsDown": "calico", "CiliumIsDown": "cilium", "WeaveIsDown": "weave"}
_UNAVAILABLE_TAINT = "node.kubernetes.io/network-unavailable"
_SCOPE_MEANINGS = {
    "host": "the node itself is cut off",
    "cni": "pods cannot be created",
    "datapath": "pods start but cannot talk",
}


def finding(subject: str, message: str, remedy: str, **more: object) -> Json:
    return {"subject": subject, "message": message, "remedy": remedy, **more}


def explain_node(node: Json, pod_names: list[str] | None, settings: Settings, now: float) -> Json:
    """`pod_names` are those of the pods on it, or None if they may not be listed."""
    standing = standing_of(node, settings, now)
    findings = [
        *_faults(node, standing),
        *_taints(node, standing, settings),
        *_others(node, standing, pod_names, settings),
    ]
    return {"schemaVersion": 1, "node": standing.as_json(), "findings": findings}


def _faults(node: Json, standing: Standing) -> Iterator[Json]:
    if standing.state in ("stale", "no agent"):
        yield finding(
            standing.reason, standing.message, reasons.cure(standing.reason), reason=standing.reason
        )
    for name, one in our_conditions(node).items():
        is_summary = name == names.POD_NETWORK_READY or (
            name in names.FAMILY_READY.values() and standing.state != "ready"
        )
        reason = one.get("reason", "")
        if one.get("status") != "True" and not is_summary and reason != "PrerequisiteFailed":
            subject = f"{name} is {one.get('status')} ({reason})"
            yield finding(subject, one.get("message", ""), reasons.cure(reason), reason=reason)


def _taints(node: Json, standing: Standing, settings: Settings) -> Iterator[Json]:
    bypass = f"To let pods on meanwhile: netready override {standing.name} --for 1h"
    scopes = {key: scope for scope, key in settings.taints.keys.by_scope().items()}
    for key in standing.taints:
        if key in settings.taints.all_startup_keys:
            message = "keeps pods off until the agent finds the pod network ready"
        elif key.startswith(names.NETWORK_PREFIX):
            message = "keeps off the pods that do not tolerate this secondary network being down"
        else:
            message = (
                "keeps new pods off, "
                f"as {_SCOPE_MEANINGS.get(scopes.get(key, ''), 'the agent found a fault')}"
            )
        yield finding(f"taint {key}", message, bypass, taint=key)
    if standing.held_back:
        remedy = f"Repair it, or keep pods off yourself: kubectl cordon {standing.name}"
        yield finding("not tainted", "the fleet budget is used up, so pods still land here", remedy)
    if standing.override_until:
        remedy = f"To end it now: netready override {standing.name} --clear"
        yield finding("override", f"netready adds no taint until {standing.override_until}", remedy)


def _others(
    node: Json, standing: Standing, pod_names: list[str] | None, settings: Settings
) -> Iterator[Json]:
    def left_behind(vendor: str | None) -> bool:
        return vendor is not None and pod_names is not None and not any(vendor in name for name in pod_names)

    unavailable = mirror.published(node)
    if unavailable.get("status") == "True" and not mirror.is_ours(node):
        reason = unavailable.get("reason", "")
        vendor = _VENDOR_REASONS.get(reason)
        deletion = '{"status":{"conditions":[{"type":"NetworkUnavailable","$patch":"delete"}]}}'
        command = f"kubectl patch node {standing.name} --subresource=status -p '{deletion}'"
        if left_behind(vendor):
            message, remedy = (
                f"left behind by {vendor}, which has no pod on this node",
                f"If {vendor} was removed: {command}",
            )
        else:
            fine = ", though netready finds no fault" if standing.state == "ready" else ""
            message = f"set by a CNI or a cloud's route controller, not by netready{fine}"
            remedy = f"See to whatever gives that reason. If it has been removed: {command}"
        yield finding(
            f"NetworkUnavailable is True ({reason})", message, remedy, leftBehind=left_behind(vendor)
        )
    for taint in gates.taints_of(node):
        key, vendor = taint["key"], _VENDOR_TAINTS.get(taint["key"])
        if (
            key in our_taint_keys(node, settings)
            or key == _UNAVAILABLE_TAINT
            or taint["effect"] == "PreferNoSchedule"
        ):
            continue
        if left_behind(vendor):
            message = f"left behind by {vendor}, which has no pod on this node"
            remedy = (
                f"If {vendor} was removed: kubectl taint node {standing.name} {key}-. "
                "Stop the node pool from adding it too."
            )
        else:
            message, remedy = (
                f"is {vendor}'s, and goes when its pod is ready" if vendor else "is not netready's",
                "",
            )
        yield finding(f"taint {key}", message, remedy, taint=key, leftBehind=left_behind(vendor))
