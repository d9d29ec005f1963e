"""What /status says beyond the report: the taints, and how publishing is going."""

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
    """Our taints: those on the Node, those that the budget holds back, and those about to be added."""
    present = [taint["key"] for taint in our_taints(node, settings.taints.named_keys)] if node else []
    states = dict.fromkeys(present, "present")
    suspect = settings.taints.keys.suspect
    if publisher.soft_taint_refused and judgement.failing and not present:
        states[suspect] = "refused"
    states |= dict.fromkeys(publisher.gates.held_back if publisher.gates else (), "held back")
    listed: dict[str, Json] = {
        key: {"key": key, "state": state} for key, state in (states | publisher.dry_run_changes).items()
    }

    now = time.monotonic()
    for key, taint in (
        fault_taints(settings).items() if settings.taints.enabled and not judgement.awaits_kubelet else ()
    ):
        tracks = judgement.tracks_of(taint.conditions)
        unwell = [track for track in tracks if track.at_fault]
        falling = [track.due for track in tracks if track.leaning == "False" and track.due]
        if key in present and unwell and not any(track.faults for track in unwell):
            listed[key]["liftsInSeconds"] = round(max(0, *((track.due or 0) - now for track in unwell)), 1)
        elif key not in listed and falling:
            listed[key] = {
                "key": key,
                "state": "pending",
                "addsInSeconds": round(max(0, min(falling) - now), 1),
            }
    if suspect in present and judgement.suspicion.ends_at:
        listed[suspect]["liftsInSeconds"] = round(max(0, judgement.suspicion.ends_at - now), 1)
    return list(listed.values())


def describe_publishing(publisher: Publisher, watch: NodeWatch, server: str, dry_run: bool) -> Json:
    error = publisher.error or watch.error
    if not error and watch.tried and not watch.node:
        error = f"the Node {watch.name} does not exist"
    state = "retrying" if error else "ok" if publisher.gates else "connecting"
    return {
        "state": "dry-run" if dry_run else state,
        "error": error or None,
        "server": server,
        "lastWrite": timestamp(publisher.written_at) if publisher.written_at else None,
        "budgetSlot": publisher.budget.slot if publisher.budget else None,
    }
