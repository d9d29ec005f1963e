"""Why a pod is kept off nodes, and what to do about it."""

from collections import Counter
from dataclasses import dataclass, field

from netready import names
from netready.commands.explain.node import finding
from netready.model import Json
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
    causes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    remedies: dict[str, str] = field(default_factory=dict)
    profiles: dict[str, Json] = field(default_factory=dict)


class PodExplanation:
    """Works out what keeps a pod off each node.

    The Nodes are added singly, as a fleet is too large to keep.
    """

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
            if is_ours(key, our_taint_keys(node, self._settings)):
                summary = summary_of(node, self._settings, self._now)
                reason, message = self._cause(node, summary, key)
                obstacle.remedies.setdefault(reason, remedy_on(summary, reason))
                note = summary.note_for(reason)
                obstacle.profiles.setdefault(reason, profile_entry(note.profile if note else None))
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
                (condition.get("message") for condition in conditions if condition["type"] == "PodScheduled"),
                None,
            ),
            "openNodes": self._open,
            "findings": [self._finding(kind, key, obstacle) for (kind, key), obstacle in obstacles],
        }

    def _cause(self, node: Json, summary: NodeSummary, key: str) -> tuple[str, str]:
        conditions = our_conditions(node)
        if summary.state in ("stale", "no agent", "not covered"):
            return summary.reason, summary.message
        taint = fault_taints(self._settings).get(key)
        # A key that is not a taint's is a network's label, which has the same name as the network's
        # condition.
        for name in taint.conditions if taint else (key,):
            if (condition := conditions.get(name)) and condition.get("status") != "True":
                return condition.get("reason", ""), condition.get("message", "")
        if key.startswith(names.NETWORK_PREFIX):
            return NETWORK_ABSENT.code, "the node is not meant to have this network"
        return summary.reason, summary.message

    def _finding(self, kind: str, key: str, obstacle: _Obstacle) -> Json:
        origin, message, alternative = self._origin(kind, key)
        causes = [
            {
                "reason": reason,
                "nodes": count,
                "example": obstacle.examples[reason],
                "remedy": obstacle.remedies[reason],
                **obstacle.profiles[reason],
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
        """Returns where the pod's requirement comes from, a sentence that says so, and a way to change the
        pod.
        """
        network = next((known for known in self._settings.networks if known.key == key), None)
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
        alternative = _TOLERATE_IT if unneeded else ""
        if class_name and self._runtime_class.get("scheduling"):
            return (
                "RuntimeClass",
                f"neither its spec nor its RuntimeClass {class_name} tolerates it",
                alternative,
            )
        return "spec", "its spec does not tolerate it", alternative
