"""Sums one Node up, from what its agent has published."""

from dataclasses import dataclass
from typing import Literal

from netready import names
from netready.config.settings import Settings
from netready.model import Json, Reason
from netready.policy.budget import HELD_BACK
from netready.policy.damping import Now
from netready.policy.node import is_ours, our_conditions, taints_of
from netready.policy.override import override_until
from netready.util.timetext import parse_timestamp, span, timestamp

State = Literal["not ready", "unknown", "stale", "no agent", "ready", "not covered"]
STATES: tuple[State, ...] = ("not ready", "unknown", "stale", "no agent", "ready", "not covered")
_STATE_OF: dict[str, State] = {"True": "ready", "False": "not ready"}
_GRACE = 60

AGENT_MISSING = Reason(
    "AgentMissing",
    "No agent has published a verdict.",
    "See why the DaemonSet has no running pod on the node.",
)
AGENT_SILENT = Reason(
    "AgentSilent",
    "The heartbeat is more than two periods and a minute old, so the verdict is not believed.",
    "See whether the node is up, and read the log of the agent's pod there.",
)
WINDOWS = Reason("Windows", "netready runs on Linux only.", "Nothing.")
NETWORK_ABSENT = Reason(
    "NetworkAbsent",
    "The network's nodeSelector leaves this node out.",
    "Nothing; the pod needs another node.",
)


@dataclass(frozen=True)
class NodeSummary:
    name: str
    state: State
    reason: str
    message: str
    taints: tuple[str, ...]
    held_back: bool
    override_until: str | None
    networks_down: tuple[str, ...]

    def as_json(self) -> Json:
        return {
            "name": self.name,
            "state": self.state,
            "reason": self.reason,
            "message": self.message,
            "taints": self.taints,
            "heldBack": self.held_back,
            "overrideUntil": self.override_until,
            "networksDown": self.networks_down,
        }


def our_taint_keys(node: Json, settings: Settings) -> tuple[str, ...]:
    return tuple(
        taint["key"] for taint in taints_of(node) if is_ours(taint["key"], settings.taints.named_keys)
    )


def summary_of(node: Json, settings: Settings, now: float) -> NodeSummary:
    conditions = our_conditions(node)
    overall = conditions.get(names.POD_NETWORK_READY, {})
    state = _STATE_OF.get(overall.get("status", ""), "unknown")
    reason, message = overall.get("reason", ""), overall.get("message", "")
    silence = now - (parse_timestamp(overall.get("lastHeartbeatTime")) or 0)
    if (node["metadata"].get("labels") or {}).get("kubernetes.io/os") == "windows":
        state, reason, message = "not covered", WINDOWS.code, "netready runs on Linux only"
    elif not overall:
        state, reason, message = "no agent", AGENT_MISSING.code, "no agent has published a verdict"
    elif silence > 2 * settings.timing.heartbeat + _GRACE:
        message = f"its agent has been silent for {span(silence)}; it last said {overall.get('status')}"
        state, reason = "stale", AGENT_SILENT.code
    override = override_until(node, Now(0, now))
    down = [
        name
        for name, one in conditions.items()
        if name.startswith(names.NETWORK_PREFIX) and one.get("status") == "False"
    ]
    return NodeSummary(
        name=node["metadata"]["name"],
        state=state,
        reason=reason,
        message=message.removesuffix(HELD_BACK),
        taints=our_taint_keys(node, settings),
        held_back=message.endswith(HELD_BACK),
        override_until=timestamp(override) if override else None,
        networks_down=tuple(name.removeprefix(names.NETWORK_PREFIX) for name in down),
    )
