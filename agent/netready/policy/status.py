"""The one patch that brings a Node's conditions, labels and boot id up to date."""

from msgspec.structs import replace

from netready import names
from netready.model import Json, Verdict
from netready.policy.conditions import Judgement, our_conditions
from netready.policy.damping import Now
from netready.policy.gates import Gates, our_labels
from netready.text import timestamp

HELD_BACK = "; not tainted: held back by the fleet budget"


def wanted_conditions(judgement: Judgement, gates: Gates) -> dict[str, Verdict]:
    verdicts = judgement.verdicts
    overall = verdicts.get(names.POD_NETWORK_READY)
    if overall:
        # What was taken up from the Node after a restart may already say so.
        message = overall.message.removesuffix(HELD_BACK) + (HELD_BACK if gates.held_back else "")
        verdicts[names.POD_NETWORK_READY] = replace(overall, message=message)
    return verdicts


def status_patch(
    node: Json,
    judgement: Judgement,
    gates: Gates,
    boot_id: str,
    now: Now,
    heartbeat: bool,
    frozen: bool = False,
) -> Json | None:
    """None if there is nothing to write."""
    published, wanted = our_conditions(node), wanted_conditions(judgement, gates)
    gone = [{"type": name, "$patch": "delete"} for name in published if name not in wanted and not frozen]
    had = our_labels(node)
    labels = {
        key: gates.labels.get(key) for key in had | gates.labels if had.get(key) != gates.labels.get(key)
    }
    rebooted = (node["metadata"].get("annotations") or {}).get(names.BOOT_ID_ANNOTATION) != boot_id
    if not (
        heartbeat
        or gone
        or labels
        or rebooted
        or any(differs(published.get(n), v) for n, v in wanted.items())
    ):
        return None
    entries = [
        entry(name, v, published.get(name), judgement.tracks[name].changed_at, now)
        for name, v in wanted.items()
    ]
    # The uid keeps a verdict off a Node that has been re-created since.
    metadata: Json = {"uid": node["metadata"]["uid"]}
    if labels:
        metadata["labels"] = labels
    if rebooted:
        metadata["annotations"] = {names.BOOT_ID_ANNOTATION: boot_id}
    return {"metadata": metadata, "status": {"conditions": entries + gone}}


def removal(node: Json, types: list[str]) -> Json:
    conditions = [{"type": name, "$patch": "delete"} for name in types]
    return {
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
        "status": {"conditions": conditions},
    }


def news(node: Json, judgement: Judgement) -> dict[str, Verdict]:
    """The transitions worth an Event: not a part's first True, nor what follows from another's fault."""
    published, changed = our_conditions(node), {}
    for name, verdict in judgement.verdicts.items():
        old = published.get(name, {})
        if verdict.status == old.get("status"):
            continue
        follows = "PrerequisiteFailed" in (verdict.reason, old.get("reason")) or not old
        if name == names.POD_NETWORK_READY or verdict.status == "False" or not follows:
            changed[name] = verdict
    return changed


def differs(published: Json | None, verdict: Verdict) -> bool:
    found = [(published or {}).get(key, "") for key in ("status", "reason", "message")]
    return found != [verdict.status, verdict.reason, verdict.message]


def entry(name: str, verdict: Verdict, published: Json | None, changed_at: float, now: Now) -> Json:
    kept = (
        published.get("lastTransitionTime")
        if published and published.get("status") == verdict.status
        else None
    )
    return {
        "type": name,
        "status": verdict.status,
        "reason": verdict.reason,
        "message": verdict.message,
        "lastHeartbeatTime": timestamp(now.wall),
        "lastTransitionTime": kept or timestamp(changed_at),
    }
