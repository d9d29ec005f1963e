"""Builds the parts of /status that only a running agent has: its taints, and the state of its writes."""

import time

from netready.kube.publisher import Publisher
from netready.kube.watch import NodeWatch
from netready.model import Json
from netready.policy.conditions import Judgement
from netready.policy.node import our_taints
from netready.policy.taints import fault_taints
from netready.profiles.settings import Settings
from netready.util.timetext import timestamp


def describe_taints(
    node: Json | None, judgement: Judgement, settings: Settings, publisher: Publisher
) -> list[Json]:
    """Lists our taints that are on the Node, were refused or held back, or are about to be added."""
    present = [taint["key"] for taint in our_taints(node, settings.taints.named_keys)] if node else []
    states = dict.fromkeys(present, "present")
    suspect = settings.taints.keys.suspect
    if publisher.soft_taint_refused and judgement.failing and not present:
        states[suspect] = "refused"
    states |= dict.fromkeys(publisher.gates.held_back if publisher.gates else (), "held back")
    listed: dict[str, Json] = {
        key: {"key": key, "state": state} for key, state in (states | publisher.dry_run_changes).items()
    }

    has_countdowns = settings.taints.enabled and not judgement.awaits_kubelet
    for key, taint in fault_taints(settings).items() if has_countdowns else ():
        tracks = judgement.tracks_of(taint.conditions)
        at_fault = [track for track in tracks if track.at_fault]
        turn_false_at = [track.due for track in tracks if track.leaning == "False" and track.due]
        # A taint is lifted when the last of its conditions has recovered, and added when the first one fails.
        if key in present and at_fault and not any(track.faults for track in at_fault):
            listed[key]["liftsInSeconds"] = _seconds_until(max(track.due or 0 for track in at_fault))
        elif key not in listed and turn_false_at:
            seconds = _seconds_until(min(turn_false_at))
            listed[key] = {"key": key, "state": "pending", "addsInSeconds": seconds}
    if suspect in present and judgement.suspicion.ends_at:
        listed[suspect]["liftsInSeconds"] = _seconds_until(judgement.suspicion.ends_at)
    return list(listed.values())


def _seconds_until(moment: float) -> float:
    return round(max(0, moment - time.monotonic()), 1)


def describe_publishing(publisher: Publisher, watch: NodeWatch, server: str, dry_run: bool) -> Json:
    error = publisher.error or watch.error
    if not error and watch.tried and not watch.node:
        error = f"the Node {watch.name} does not exist"
    # The state is "connecting" until the publisher has read the Node and decided on its taints.
    state = "retrying" if error else "ok" if publisher.gates else "connecting"
    return {
        "state": "dry-run" if dry_run else state,
        "error": error or None,
        "server": server,
        "lastWrite": timestamp(publisher.written_at) if publisher.written_at else None,
        "budgetSlot": publisher.budget.slot if publisher.budget else None,
    }
