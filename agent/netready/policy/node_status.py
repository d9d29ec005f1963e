"""The one patch that brings a Node's conditions, labels and boot id up to date."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from netready import names
from netready.model import PREREQUISITE_FAILED, Grade, Json, Verdict
from netready.policy import mirror, notes
from netready.policy.budget import Readiness
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.gates import Gates
from netready.policy.node import our_conditions, ours_in, override_until, taints_of, was_ready
from netready.policy.notes import Note
from netready.util.timetext import timestamp
from netready.version import __version__

_WRITTEN_ELSEWHERE = (
    names.OVERRIDE_ANNOTATION,
    names.OVERRIDE_REASON_ANNOTATION,
    names.TRIAL_REQUEST_ANNOTATION,
    names.FAULTS_ANNOTATION,
    names.FINDINGS_ANNOTATION,
    names.RENAMED_ANNOTATION,
    *names.CONTROLLER_ANNOTATIONS,
)


class ProofEntries(Struct, frozen=True):
    """What the canary and the trials put on the Node."""

    # `canary_status` goes into the annotation netready/canary. An empty string removes the annotation, and
    # None keeps what the Node has.
    canary_status: str | None = None
    # `proof` goes into the annotation netready/proof.
    proof: str = ""
    wants_trial_pod: bool = False


class Extras(Struct, frozen=True):
    """What goes into the patch besides the conditions and labels."""

    boot_id: str
    mirror: bool = False
    # Once another writer has overwritten our NetworkUnavailable, the agent yields and stops writing that
    # condition.
    yielded: bool = False
    entries: ProofEntries = ProofEntries("")
    frozen: bool = False
    # `memory` goes into the annotation netready/seen-working.
    memory: str = ""
    config: str = ""


def status_patch(
    node: Json, judgement: Judgement, gates: Gates, extras: Extras, now: Now, heartbeat: bool
) -> Json | None:
    """Returns the patch for the Node's status, or None if there is nothing to write."""
    published, wanted = our_conditions(node), judgement.verdicts
    if overall := wanted.get(names.POD_NETWORK_READY):
        message = Readiness(overall.message, bool(gates.held_back)).encode()
        wanted[names.POD_NETWORK_READY] = replace(overall, message=message)
    cause = overall.message if overall else ""
    times = {name: track.changed_at for name, track in judgement.tracks.items()}
    # The uid keeps a verdict off a Node that has been re-created since.
    metadata: Json = {"uid": node["metadata"]["uid"]}
    if mirror.is_ours(node) and not extras.mirror:
        published[names.NETWORK_UNAVAILABLE] = mirror.published(node)
    elif extras.mirror and (mirrored := mirror.wanted(node, gates.closed, cause, extras.yielded)):
        published[names.NETWORK_UNAVAILABLE] = mirror.published(node)
        wanted[names.NETWORK_UNAVAILABLE] = mirrored
    if names.NETWORK_UNAVAILABLE in published:
        # Others write NetworkUnavailable too, so the patch must fail if our copy of the Node is outdated.
        metadata["resourceVersion"] = node["metadata"]["resourceVersion"]
    gone = [
        {"type": name, "$patch": "delete"} for name in published if name not in wanted and not extras.frozen
    ]
    trial_label = names.TRIAL_LABEL_VALUE if extras.entries.wants_trial_pod else None
    edits = {
        "labels": _edits(ours_in(node, "labels"), gates.labels | {names.TRIAL_LABEL: trial_label}),
        "annotations": _annotation_edits(node, extras, _was_ready(node, judgement, gates)),
    }
    changed = any(_differs(published.get(name, {}), verdict) for name, verdict in wanted.items())
    # A change to netready/findings needs no patch of its own if the taints are about to be patched, because
    # that patch carries the annotation.
    has_news = gates.taints == taints_of(node) and _has_new_notes(node, judgement)
    if not (heartbeat or gone or changed or has_news or any(edits.values())):
        return None
    edits["annotations"] |= note_edits(node, judgement)
    # An ended override's reason is removed only along with another write, because a whole fleet's overrides
    # can end in the same second.
    if names.OVERRIDE_REASON_ANNOTATION in ours_in(node, "annotations") and not override_until(node, now):
        edits["annotations"][names.OVERRIDE_REASON_ANNOTATION] = None
    metadata |= {section: changes for section, changes in edits.items() if changes}
    entries = [
        condition_entry(name, verdict, published.get(name, {}), times.get(name, now.wall), now.wall)
        for name, verdict in wanted.items()
    ]
    return {"metadata": metadata, "status": {"conditions": entries + gone}}


def _has_new_notes(node: Json, judgement: Judgement) -> bool:
    published, wanted = notes.published_on(node), notes.to_publish(judgement.notes)
    return notes.outline(published) != notes.outline(wanted)


def note_edits(node: Json, judgement: Judgement) -> dict[str, str | None]:
    wanted = notes.encode_notes(notes.to_publish(judgement.notes))
    had = ours_in(node, "annotations").get(names.FINDINGS_ANNOTATION)
    return {} if had == wanted else {names.FINDINGS_ANNOTATION: wanted}


def new_warnings(before: Json, after: Json) -> list[Note]:
    """Returns the warnings that a write has added, given the Node before and after that write."""
    known = {(note.probe, note.result) for note in notes.published_on(before).current if note.lasted}
    current = [note for note in notes.published_on(after).current if note.lasted]
    return [note for note in current if note.result is Grade.WARN and (note.probe, note.result) not in known]


def _was_ready(node: Json, judgement: Judgement, gates: Gates) -> str | None:
    is_open = gates.closed is False or gates.startup_timed_out
    if was_ready(node) or (is_open and not judgement.awaits_kubelet):
        return "true"
    # A Node with the label needs an explicit "false", or was_ready() would take the label as proof that the
    # node has been ready.
    return "false" if names.POD_NETWORK_LABEL in gates.labels else None


def _annotation_edits(node: Json, extras: Extras, has_been_ready: str | None) -> dict[str, str | None]:
    had, canary = ours_in(node, "annotations"), extras.entries.canary_status
    wanted = {
        # The controller takes the removal of its roll-call annotation as a sign that the agent is alive.
        names.ROLL_CALL_ANNOTATION: None,
        names.AGENT_ANNOTATION: __version__,
        names.CONFIG_ANNOTATION: extras.config or None,
        names.BOOT_ID_ANNOTATION: extras.boot_id,
        names.MEMORY_ANNOTATION: extras.memory or None,
        names.PROOF_ANNOTATION: extras.entries.proof or None,
        names.WAS_READY_ANNOTATION: has_been_ready,
        names.CANARY_ANNOTATION: had.get(names.CANARY_ANNOTATION) if canary is None else canary or None,
        **{name: had.get(name) for name in _WRITTEN_ELSEWHERE},
    }
    return _edits(had, wanted)


def _edits(had: Mapping[str, str], wanted: Mapping[str, str | None]) -> dict[str, str | None]:
    return {key: wanted.get(key) for key in (*had, *wanted) if had.get(key) != wanted.get(key)}


def removal(node: Json, types: list[str]) -> Json:
    conditions = [{"type": name, "$patch": "delete"} for name in types]
    return {
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
        "status": {"conditions": conditions},
    }


def worth_an_event(node: Json, judgement: Judgement) -> dict[str, Verdict]:
    """Returns the changes of condition that deserve an Event.

    A condition's first True is left out, as are the effects of another fault. So is all that is normal on a
    new node: any failure while the node is NotReady, and Unknown after that.
    """
    published, changed = our_conditions(node), {}
    for name, verdict in judgement.verdicts.items():
        old = published.get(name, {})
        if verdict.status == old.get("status"):
            continue
        if verdict.status != "True" and judgement.awaits_kubelet:
            continue
        if verdict.status == "Unknown" and judgement.joining:
            continue
        follows = PREREQUISITE_FAILED in (verdict.reason, old.get("reason")) or not old
        if name == names.POD_NETWORK_READY or verdict.status == "False" or not follows:
            changed[name] = verdict
    return changed


def _differs(published: Json, verdict: Verdict) -> bool:
    found = [published.get(key, "") for key in ("status", "reason", "message")]
    return found != [verdict.status, verdict.reason, verdict.message]


def condition_entry(name: str, verdict: Verdict, published: Json, changed_at: float, now: float) -> Json:
    kept = published.get("lastTransitionTime") if published.get("status") == verdict.status else None
    return {
        "type": name,
        "status": verdict.status,
        "reason": verdict.reason,
        "message": verdict.message,
        "lastHeartbeatTime": timestamp(now),
        "lastTransitionTime": kept or timestamp(changed_at),
    }
