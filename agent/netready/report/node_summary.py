"""Sums one Node up, from what its agent has published."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import msgspec

from netready import names
from netready.model import ConfigInUse, Grade, Json, Reason, is_windows
from netready.policy.budget import Readiness, is_dead
from netready.policy.damping import Now
from netready.policy.node import (
    Cause,
    annotation_of,
    blame_on,
    causes_on,
    decoded_annotation,
    is_not_ready,
    opening_on,
    our_conditions,
    our_taints,
    override_reason,
    override_until,
)
from netready.policy.notes import Note, published_on
from netready.policy.taints import fault_taints, gating_keys
from netready.profiles.settings import Settings
from netready.proof.reports import Proof
from netready.proof.surveys import SharedFault
from netready.report.document import as_json
from netready.util.commands import with_kubectl
from netready.util.text import printable
from netready.util.timetext import parse_timestamp, span, timestamp

_NO_VERDICT = "no agent has published a verdict"
State = Literal["not ready", "unknown", "stale", "no agent", "ready", "not covered"]
# The states are in the order in which nodes need attention.
STATES: tuple[State, ...] = get_args(State)
# A node in one of these states has a running agent, so its conditions and annotations are up to date.
JUDGED: tuple[State, ...] = ("ready", "not ready", "unknown")
_STATE_OF: dict[str, State] = {"True": "ready", "False": "not ready"}
# An agent counts as silent once it has missed two heartbeats and this many more seconds have passed.
_HEARTBEAT_GRACE = 60

AGENT_MISSING = Reason(
    "AgentMissing",
    "No agent has published a verdict.",
    (
        "See whether the agents' DaemonSet has a running pod on the node. If it has none, `kubectl describe` "
        "on the DaemonSet or its pod says why.",
        with_kubectl("kubectl get daemonset,pod --all-namespaces -l {} -o wide", names.AGENT_SELECTOR),
    ),
)
AGENT_STARTING = Reason(
    "AgentStarting",
    "The agent's pod runs, and has published no verdict yet, as happens during a rollout.",
    "Wait a few seconds. If it lasts, `netready status node/NAME` says why the agent cannot publish.",
)
AGENT_SILENT = Reason(
    names.SILENT_REASON,
    "The agent has stopped reporting, so its last verdict is not trusted. Either it does not answer the "
    "controller, or it has missed two heartbeats.",
    "See whether the node is up, and read the log of the agent's pod there.",
)
AGENT_UNREACHABLE = Reason(
    "AgentUnreachable",
    "The agent is in a dry run, so it publishes nothing, and the command could not reach it through a "
    "port-forward.",
    "You need the right to create pods/portforward in its namespace, and the node's kubelet must be up.",
)
WINDOWS = Reason(
    "Windows",
    "No agent is meant to run on this Windows node.",
    "Nothing, or set the chart's windows.enabled.",
)
NETWORK_ABSENT = Reason(
    "NetworkAbsent",
    "The pod needs a secondary network whose nodeSelector leaves this node out.",
    "Nothing; the pod needs another node.",
)


PROOF_OFF = Reason(
    "ProofOff",
    "The canary and trials are both off, so only the probes of the host judge the node.",
    "Install the chart with canary.enabled and trial.enabled.",
)
PROOF_UNSUPPORTED = Reason(
    "ProofUnsupported", "A Windows node has no canary and no trials, so inference decides alone.", "Nothing."
)
DRY_RUN = Reason(
    "DryRun",
    "The agent is in a dry run, so no real pod tests the node. Dropped packets and a failing CNI plugin go "
    "unseen, and no trial can overrule a wrong probe.",
    "Set both dryRun and config.taints.enabled to false. Real pods then test each node, and still no node "
    "is tainted.",
)
TRIALS_OFF = Reason(
    "TrialsOff",
    "Trials are off, so a CNI plugin that fails for new pods goes unseen, and no wrong probe is overruled.",
    "Set the chart's trial.enabled to true.",
)
CANARY_OFF = Reason(
    "CanaryOff",
    "No packets are sent between nodes. A trial shows only that a pod starts, and that its node reaches it.",
    "Set the chart's canary.enabled to true.",
)
CANARY_ABSENT = Reason(
    "CanaryAbsent",
    "The node has no canary pod.",
    "Read the Events of the canary's DaemonSet and of its Pending pods: look for a quota, a policy or a "
    "full node.",
)
CANARY_NOT_REPORTING = Reason(
    "CanaryNotReporting",
    "The node has a canary pod that does not answer its agent.",
    "See whether that pod runs, and read its log.",
)
TRIAL_UNAVAILABLE = Reason(
    "TrialUnavailable",
    "No trial pod could run, because it was not scheduled within 30 s, could not pull its image, or was "
    "terminated by the kubelet. This proves nothing. The probes of the host can still gate the node, but "
    "lost traffic or another pod's failure to start only makes it suspect.",
    "Read the Events of the trial's DaemonSet and pods: look for a quota, a policy, an image that cannot be "
    "pulled or a full node.",
)
OVERRULED_REMEDY = "Nothing, as pods work. Its warning in `netready status` says what the probe saw."


class Gap(NamedTuple):
    """Says why the canary or the trials cannot test a node."""

    reason: str
    message: str


_DRY_RUN_GAP = Gap(
    DRY_RUN.code, "a dry run cannot judge whether pods reach other nodes, or whether a new pod gets a network"
)
_CANARY_GAPS = {
    "off": Gap(CANARY_OFF.code, "the canary is off, so no packets test the paths between nodes"),
    "absent": Gap(CANARY_ABSENT.code, "there is no canary pod, so no packets test the paths between nodes"),
    "silent": Gap(CANARY_NOT_REPORTING.code, "the canary does not answer its agent"),
}


@dataclass(frozen=True)
class NodeSummary:
    name: str
    state: State
    reason: str
    message: str
    # `taints` has the keys of netready's hard taints. The PreferNoSchedule taint is in `suspect_taint`.
    taints: tuple[str, ...]
    held_back: bool
    override_until: str | None
    networks_down: tuple[str, ...]
    suspect_taint: str | None
    faults: tuple[Cause, ...]
    uid: str
    dead: bool
    # `proof` is None if the node has no running agent, since its canary and trial results may be out of date.
    proof: Proof | None
    # `since` is the time at which the condition PodNetworkReady last changed.
    since: str | None = None
    notes: tuple[Note, ...] = ()
    past: tuple[Note, ...] = ()
    override_reason: str = ""
    # `open_for` names a workload, such as the CNI's, for which the controller has briefly turned the node's
    # taints into PreferNoSchedule, so that its pod can land and repair the network.
    open_for: str | None = None
    # `shared_faults` are network partitions and cluster-wide faults, as the controller noted them on the
    # Node.
    shared_faults: tuple[SharedFault, ...] = ()
    # `would_taint` has the hard taints that an agent in a dry run would add. It is None outside a dry run.
    would_taint: tuple[str, ...] | None = None
    # `turned_off` has the hard taints that the node would get but for the setting `taints.enabled: false`. It
    # is None if taints are enabled.
    turned_off: tuple[str, ...] | None = None
    # The version and the config are None if no running agent has reported them.
    version: str | None = None
    config: ConfigInUse | None = None
    # `is_proved` says that traffic between pods has made the condition ConnectivityReady True or False.
    is_proved: bool = False
    on_windows: bool = False

    @property
    def is_dry_run(self) -> bool:
        return self.would_taint is not None

    @property
    def withheld_taints(self) -> tuple[str, ...] | None:
        """Returns the hard taints that the node would get, or None if its agent adds taints."""
        return self.would_taint if self.is_dry_run else self.turned_off

    @property
    def awaits_packets(self) -> bool:
        """Whether taints are disabled and the node's canary pod has no result yet.

        It is then too early to say whether enabling taints would taint this node.
        """
        has_canary = self.proof is not None and self.proof.canary in ("starting", "reporting")
        return self.turned_off is not None and has_canary and not self.is_proved

    @property
    def suspicions(self) -> list[Note]:
        return [note for note in self.notes if note.is_suspicious and note.condition in set(names.Condition)]

    @property
    def would_be_suspect(self) -> bool:
        """Says whether the node would have the soft taint and no other, if its agent added taints."""
        return self.withheld_taints == () and bool(self.suspicions)

    @property
    def warnings(self) -> list[Note]:
        """Returns the notes of the probes that warn, except those that a trial pod has overruled."""
        overruled = {overruled["probe"] for overruled in self.overruled}
        return [note for note in self.notes if note.result is Grade.WARN and note.probe not in overruled]

    def note_for(self, reason: str, condition: str | None = None) -> Note | None:
        """Returns the note of the probe that caused a condition to have this reason."""
        fitting = (
            note for note in self.notes if note.reason == reason and condition in (None, note.condition)
        )
        return next((note for note in fitting if note.result is not Grade.WARN), None)

    @property
    def only_suspect(self) -> bool:
        """Says whether the node has the soft taint although the agent has not yet found it broken."""
        return bool(self.suspect_taint) and self.state in ("ready", "unknown")

    @property
    def gaps(self) -> list[Gap]:
        if self.on_windows and (self.proof or self.is_dry_run):
            return [Gap(PROOF_UNSUPPORTED.code, "a Windows node has no canary and no trials")]
        if self.is_dry_run:
            return [_DRY_RUN_GAP]
        return _gaps_in(self.proof) if self.proof else []

    @property
    def overruled(self) -> list[Json]:
        return overruled_in(self.proof) if self.proof else []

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
            "suspect": bool(self.suspect_taint),
            "faults": msgspec.to_builtins(self.faults),
            "trial": msgspec.to_builtins(self.proof.trial) if self.proof else None,
            "proofUnavailable": [gap._asdict() for gap in self.gaps],
            "overruled": self.overruled,
            "since": self.since,
            "warnings": [as_json(note) for note in self.warnings],
            "history": [as_json(note) for note in self.past],
            "overrideReason": self.override_reason,
            "openFor": self.open_for,
            "wouldTaint": self.withheld_taints,
            "version": self.version,
            "config": msgspec.to_builtins(self.config),
        }


def our_taint_keys(node: Json, settings: Settings) -> tuple[str, ...]:
    return tuple(taint["key"] for taint in our_taints(node, settings.taints.named_keys))


def _is_soft(taint: Json, settings: Settings) -> bool:
    return taint.get("effect") == "PreferNoSchedule" and taint["key"] not in settings.taints.all_startup_keys


def taints_called_for(node: Json, settings: Settings) -> tuple[str, ...]:
    """Returns the hard taints that the Node's False conditions call for, whatever the budget.

    A NotReady node gets none, because it may be new and still setting its network up.
    """
    conditions = {} if is_not_ready(node) else our_conditions(node)
    failing = {name for name, condition in conditions.items() if condition.get("status") == "False"}
    return tuple(
        key for key, taint in fault_taints(settings).items() if failing.intersection(taint.conditions)
    )


def summary_of(node: Json, settings: Settings, now: float) -> NodeSummary:
    conditions = our_conditions(node)
    overall = conditions.get(names.POD_NETWORK_READY, {})
    state = _STATE_OF.get(overall.get("status", ""), "unknown")
    readiness = Readiness.of(node)
    reason, message = overall.get("reason", ""), readiness.message
    silence = now - (parse_timestamp(overall.get("lastHeartbeatTime")) or 0)
    on_windows = is_windows(node["metadata"].get("labels"))
    if not overall and on_windows:
        state, reason, message = "not covered", WINDOWS.code, "no agent is meant to run on this Windows node"
    elif not overall:
        state, reason, message = "no agent", AGENT_MISSING.code, _NO_VERDICT
    elif reason == names.SILENT_REASON:
        state = "stale"
    elif silence > 2 * settings.timing.heartbeat + _HEARTBEAT_GRACE:
        message = f"its agent has been silent for {span(silence)}; it last said {overall.get('status')}"
        state, reason = "stale", AGENT_SILENT.code
    override = override_until(node, Now(0, now))
    down = [
        name
        for name, condition in conditions.items()
        if name.startswith(names.NETWORK_PREFIX) and condition.get("status") == "False" and state in JUDGED
    ]
    taints = our_taints(node, settings.taints.named_keys)
    opening = opening_on(node, Now(0, now))
    opened = gating_keys(node, settings) if opening else ()
    soft = [taint for taint in taints if _is_soft(taint, settings) and taint["key"] not in opened]
    findings = published_on(node)
    is_judged = state in JUDGED
    config = decoded_annotation(node, names.CONFIG_ANNOTATION, ConfigInUse) if is_judged else None
    turned_off = None
    if config and not config.taints:
        turned_off = () if override else taints_called_for(node, settings)
    connectivity = conditions.get(names.Condition.CONNECTIVITY, {}).get("status")
    return NodeSummary(
        name=node["metadata"]["name"],
        state=state,
        reason=reason,
        message=message,
        taints=tuple(taint["key"] for taint in taints if taint not in soft),
        held_back=readiness.held_back and is_judged,
        override_until=timestamp(override) if override else None,
        networks_down=tuple(name.removeprefix(names.NETWORK_PREFIX) for name in down),
        suspect_taint=next((taint["key"] for taint in soft), None),
        faults=tuple(causes_on(node)) if state != "stale" else (),
        uid=node["metadata"].get("uid", ""),
        dead=is_dead(node, now),
        proof=proof_on(node) if is_judged else None,
        since=overall.get("lastTransitionTime") if is_judged else None,
        notes=findings.current if is_judged else (),
        past=findings.past,
        override_reason=override_reason(node) if override else "",
        open_for=printable(opening.cure) if opening and opened else None,
        shared_faults=blame_on(node).shared,
        turned_off=turned_off,
        version=(annotation_of(node, names.AGENT_ANNOTATION) or None) if is_judged else None,
        config=config,
        is_proved=is_judged and connectivity in _STATE_OF and not on_windows,
        on_windows=on_windows,
    )


def with_an_agent_due(summary: NodeSummary) -> NodeSummary:
    """Changes the state "not covered" to "no agent", for a Windows node that should run an agent."""
    if summary.state != "not covered":
        return summary
    return replace(summary, state="no agent", reason=AGENT_MISSING.code, message=_NO_VERDICT)


def proof_on(node: Json) -> Proof:
    return decoded_annotation(node, names.PROOF_ANNOTATION, Proof) or Proof()


def _gaps_in(proof: Proof) -> list[Gap]:
    if proof.canary == "off" and not proof.trials:
        return [Gap(PROOF_OFF.code, "the canary and trials are off, or the agent is from before trials")]
    gaps = [_CANARY_GAPS[proof.canary]] if proof.canary in _CANARY_GAPS else []
    if not proof.trials:
        gaps.append(Gap(TRIALS_OFF.code, "trials are off, so no fresh pod is ever tried"))
    elif (trial := proof.trial) and trial.reason == TRIAL_UNAVAILABLE.code:
        gaps.append(Gap(trial.reason, f"the trial at {trial.time} proved nothing: {trial.message}"))
    return gaps


def overruled_in(proof: Proof) -> list[Json]:
    return [{"probe": overruled.probe, "time": overruled.time} for overruled in proof.overruled]


def describe_overruled(overruled: Json) -> str:
    return "the probe {probe} fails, but a trial pod worked at {time}, so it only warns".format(**overruled)
