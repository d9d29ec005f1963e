"""Explains why a pod is kept off nodes, and what to do about it."""

from collections import defaultdict
from dataclasses import dataclass, field

from netready import names
from netready.commands.explain.node import finding
from netready.model import Json, condition_of
from netready.policy.node import is_ours, our_conditions
from netready.policy.taints import fault_taints
from netready.profiles.settings import Settings
from netready.report import scheduling
from netready.report.causes import remedy_on
from netready.report.document import profile_entry
from netready.report.node_summary import NETWORK_ABSENT, NodeSummary, our_taint_keys, summary_of

_TOLERATE_IT = (
    "It does not seem to need that network: tolerate the taint, or see implicitTolerations in the chart."
)


@dataclass
class _Obstacle:
    nodes: list[str] = field(default_factory=list)
    # For a netready taint or label, `causes` maps each reason code to its entry in the command's output.
    causes: dict[str, Json] = field(default_factory=dict)


class PodExplanation:
    """Works out what keeps a pod off each node.

    The caller adds one Node at a time, because all Nodes of a large cluster would take too much memory.
    """

    def __init__(self, pod: Json, runtime_class: Json | None, settings: Settings, now: float) -> None:
        self._pod, self._settings, self._now = pod, settings, now
        self._runtime_class = runtime_class or {}
        self._obstacles: dict[tuple[str, str], _Obstacle] = defaultdict(_Obstacle)
        self._open: list[str] = []

    def add(self, node: Json) -> None:
        spec, name = self._pod["spec"], node["metadata"]["name"]
        found = [("taint", taint["key"]) for taint in scheduling.untolerated(spec, node)]
        found += [("label", key) for key in scheduling.unmet_labels(spec, node)]
        if not found:
            self._open.append(name)
        for kind, key in dict.fromkeys(found):
            obstacle = self._obstacles[kind, key]
            obstacle.nodes.append(name)
            if is_ours(key, our_taint_keys(node, self._settings)):
                summary = summary_of(node, self._settings, self._now)
                reason, message = self._cause(node, summary, key)
                if reason not in obstacle.causes:
                    note = summary.note_for(reason)
                    obstacle.causes[reason] = {
                        "reason": reason,
                        "nodes": 0,
                        "example": f"{name}: {message}",
                        "remedy": remedy_on(summary, reason),
                        **profile_entry(note.profile if note else None),
                    }
                obstacle.causes[reason]["nodes"] += 1

    def as_json(self) -> Json:
        obstacles = sorted(
            self._obstacles.items(), key=lambda item: (not item[1].causes, -len(item[1].nodes))
        )
        return {
            "schemaVersion": 1,
            "pod": scheduling.full_name(self._pod),
            "scheduler": condition_of(self._pod, "PodScheduled").get("message"),
            "openNodes": self._open,
            "findings": [self._finding(kind, key, obstacle) for (kind, key), obstacle in obstacles],
        }

    def _cause(self, node: Json, summary: NodeSummary, key: str) -> tuple[str, str]:
        conditions = our_conditions(node)
        if summary.state in ("stale", "no agent", "not covered"):
            return summary.reason, summary.message
        taint = fault_taints(self._settings).get(key)
        # A key that names no taint is the label of a secondary network. That label has the same name as the
        # network's condition.
        for name in taint.conditions if taint else (key,):
            if (condition := conditions.get(name)) and condition.get("status") != "True":
                return condition.get("reason", ""), condition.get("message", "")
        if key.startswith(names.NETWORK_PREFIX):
            return NETWORK_ABSENT.code, "the node is not meant to have this network"
        return summary.reason, summary.message

    def _finding(self, kind: str, key: str, obstacle: _Obstacle) -> Json:
        origin, message, alternative = self._origin(kind, key)
        causes = sorted(obstacle.causes.values(), key=lambda cause: -cause["nodes"])
        details = {"origin": origin, "nodes": obstacle.nodes, "causes": causes, kind: key}
        return finding(f"{kind} {key}", message, alternative if causes else "", **details)

    def _origin(self, kind: str, key: str) -> tuple[str, str, str]:
        """Explains why a taint or a label keeps the pod off a node.

        Returns the origin (the pod's spec, its RuntimeClass or a secondary network), a sentence for the user,
        and advice on how to change the pod.
        """
        spec, of_class = self._pod["spec"], self._runtime_class.get("scheduling", {})
        class_name = spec.get("runtimeClassName")
        if kind == "label" and key in (of_class.get("nodeSelector") or ()):
            message = f"its RuntimeClass {class_name} selects this label"
            return "RuntimeClass", message, "Or give the pod another RuntimeClass."
        network = next((known for known in self._settings.networks if known.key == key), None)
        if network and scheduling.asks_for(self._pod, network):
            outcome = "and so goes only where that is ready" if kind == "label" else "which is down there"
            return "networks", f"it asks for the network {network.name}, {outcome}", ""
        if kind == "label":
            message = "its own node selector or affinity asks for this label"
            return "spec", message, "Or take the label out of its spec."
        unneeded = key.startswith(names.NETWORK_PREFIX) or (
            spec.get("hostNetwork") and key != self._settings.taints.keys.host
        )
        alternative = _TOLERATE_IT if unneeded else ""
        if of_class:
            message = f"neither its spec nor its RuntimeClass {class_name} tolerates it"
            return "RuntimeClass", message, alternative
        return "spec", "its spec does not tolerate it", alternative
