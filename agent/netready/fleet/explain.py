"""Why a node is gated, or a pod kept off nodes, and what to do about it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from netready import names, reasons
from netready.config import Settings
from netready.fleet import scheduling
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


@dataclass
class _Obstacle:
    nodes: list[str] = field(default_factory=list)
    causes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)


class PodExplanation:
    """Takes the Nodes one at a time."""

    def __init__(self, pod: Json, runtime_class: Json | None, settings: Settings, now: float) -> None:
        self._pod, self._settings, self._now = pod, settings, now
        self._runtime_class = runtime_class or {}
        self._obstacles: dict[tuple[str, str], _Obstacle] = {}
        self._open: list[str] = []

    def add(self, node: Json) -> None:
        spec, name = self._pod["spec"], node["metadata"]["name"]
        found = [("taint", taint["key"]) for taint in scheduling.untolerated(spec, node)]
        found += [("label", key) for key in scheduling.unmet_labels(spec, node)]
        if not found:
            self._open.append(name)
        for kind, key in dict.fromkeys(found):
            obstacle = self._obstacles.setdefault((kind, key), _Obstacle())
            obstacle.nodes.append(name)
            if gates.is_ours(key, self._settings.taints.named_keys):
                reason, message = self._cause(node, key)
                obstacle.causes[reason] += 1
                obstacle.examples.setdefault(reason, f"{name}: {message}")

    def as_json(self) -> Json:
        metadata, conditions = self._pod["metadata"], self._pod.get("status", {}).get("conditions") or ()
        obstacles = sorted(
            self._obstacles.items(), key=lambda item: (not item[1].causes, -len(item[1].nodes))
        )
        return {
            "schemaVersion": 1,
            "pod": f"{metadata['namespace']}/{metadata['name']}",
            "scheduler": next(
                (one.get("message") for one in conditions if one["type"] == "PodScheduled"), None
            ),
            "openNodes": self._open,
            "findings": [self._finding(kind, key, obstacle) for (kind, key), obstacle in obstacles],
        }

    def _cause(self, node: Json, key: str) -> tuple[str, str]:
        standing, conditions = standing_of(node, self._settings, self._now), our_conditions(node)
        if standing.state in ("stale", "no agent", "not covered"):
            return standing.reason, standing.message
        scope = next(
            (scope for scope, own in self._settings.taints.keys.by_scope().items() if own == key), ""
        )
        for name in names.SCOPES.get(scope, (key,)):
            if (one := conditions.get(name)) and one.get("status") != "True":
                return one.get("reason", ""), one.get("message", "")
        if key.startswith(names.NETWORK_PREFIX):
            return "NetworkAbsent", "the node is not meant to have this network"
        return standing.reason, standing.message

    def _finding(self, kind: str, key: str, obstacle: _Obstacle) -> Json:
        origin, message, alternative = self._origin(kind, key)
        causes = [
            {
                "reason": reason,
                "nodes": count,
                "example": obstacle.examples[reason],
                "remedy": reasons.cure(reason),
            }
            for reason, count in obstacle.causes.most_common()
        ]
        remedy = alternative if causes else ""
        return finding(
            f"{kind} {key}",
            message,
            remedy,
            origin=origin,
            nodes=obstacle.nodes,
            causes=causes,
            **{kind: key},
        )

    def _origin(self, kind: str, key: str) -> tuple[str, str, str]:
        """Where the pod's need comes from, that in words, and what could be done on the pod's side."""
        network = next((one for one in self._settings.networks if one.key == key), None)
        asked = bool(network and scheduling.asks_for(self._pod, network))
        class_name = self._pod["spec"].get("runtimeClassName")
        if kind == "label":
            if key in (self._runtime_class.get("scheduling", {}).get("nodeSelector") or ()):
                return (
                    "RuntimeClass",
                    f"its RuntimeClass {class_name} selects this label",
                    "Or give the pod another RuntimeClass.",
                )
            if network and asked:
                return (
                    "networks",
                    f"it asks for the network {network.name}, and so goes only where that is ready",
                    "",
                )
            return (
                "spec",
                "its own node selector or affinity asks for this label",
                "Or take the label out of its spec.",
            )
        if network and asked:
            return "networks", f"it asks for the network {network.name}, which is down there", ""
        unneeded = key.startswith(names.NETWORK_PREFIX) or (
            self._pod["spec"].get("hostNetwork") and key != self._settings.taints.keys.host
        )
        alternative = (
            "It does not seem to need that network: tolerate the taint, "
            "or see implicitTolerations in the chart."
        )
        if class_name and self._runtime_class.get("scheduling"):
            return (
                "RuntimeClass",
                f"neither its spec nor its RuntimeClass {class_name} tolerates it",
                alternative * bool(unneeded),
            )
        return "spec", "its spec does not tolerate it", alternative * bool(unneeded)
