"""What a Node says of its canary and its trials: what they cannot test, and what they have overruled."""

from typing import NamedTuple

from netready import names
from netready.model import Json, Reason
from netready.proof.reports import Proof, parse_proof

PROOF_OFF = Reason(
    "ProofOff",
    "The node has neither a canary nor trials, so inference decides alone.",
    "Install the chart with canary.enabled and trial.enabled.",
)
TRIALS_OFF = Reason(
    "TrialsOff",
    "No fresh pod is tried on the node, so a failing ADD goes unseen and no probe is overruled.",
    "Set the chart's trial.enabled.",
)
CANARY_OFF = Reason(
    "CanaryOff",
    "No packets are sent between nodes. A trial shows only that a pod reaches its node and a Service.",
    "Set the chart's canary.enabled.",
)
CANARY_ABSENT = Reason(
    "CanaryAbsent",
    "The node has no canary pod.",
    "Read the Events of the canary's DaemonSet and of its Pending pods: look for a quota, a policy or a "
    "full node.",
)
CANARY_NOT_REPORTING = Reason(
    "CanaryNotReporting",
    "The node has a canary pod that does not report to its agent.",
    "See whether that pod runs, and whether a NetworkPolicy or a firewall closes canary.agentPort.",
)
TRIAL_UNAVAILABLE = Reason(
    "TrialUnavailable",
    "No trial pod could be run: it was not placed within 30 s, could not pull its image, or was ended by "
    "the kubelet. That proves nothing either way, so the probes decide.",
    "Read the Events of the trial's DaemonSet and pods: look for a quota, a policy, an image that cannot be "
    "pulled or a full node.",
)
NOBODY_REACHED = Reason(
    "NobodyReached",
    "The trial pod got a network and reached nothing beyond its node, and the blame is unclear.",
    "See whether a NetworkPolicy denies netready's trial pods, and what the canary reaches.",
)
OVERRULED_REMEDY = "Nothing, as pods work. Its warning in `netready status` says what the probe saw."


class Gap(NamedTuple):
    """Why some proof is unavailable."""

    reason: str
    message: str


_CANARY_GAPS = {
    "off": Gap(CANARY_OFF.code, "the canary is off, so no packets test the paths between nodes"),
    "absent": Gap(CANARY_ABSENT.code, "there is no canary pod, so no packets test the paths between nodes"),
    "silent": Gap(CANARY_NOT_REPORTING.code, "the canary does not report to its agent"),
}


def proof_on(node: Json) -> Proof:
    annotation = (node["metadata"].get("annotations") or {}).get(names.PROOF_ANNOTATION, "")
    return parse_proof(annotation) or Proof()


def gaps_in(proof: Proof) -> list[Gap]:
    if proof.canary == "off" and not proof.trials:
        return [Gap(PROOF_OFF.code, "the canary and trials are off, or the agent is from before trials")]
    gaps = [_CANARY_GAPS[proof.canary]] if proof.canary in _CANARY_GAPS else []
    if not proof.trials:
        gaps.append(Gap(TRIALS_OFF.code, "trials are off, so no fresh pod is ever tried"))
    elif (trial := proof.trial) and trial.reason == TRIAL_UNAVAILABLE.code:
        gaps.append(Gap(trial.reason, f"the trial at {trial.time} proved nothing: {trial.message}"))
    return gaps


def overruled_in(proof: Proof) -> list[Json]:
    return [{"probe": one.probe, "time": one.time} for one in proof.overruled]


def in_words(overruled: Json) -> str:
    return "the probe {probe} fails, but a trial pod worked at {time}, so it only warns".format(**overruled)
