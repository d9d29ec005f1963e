"""Builds the JSON report that both `check -o json` and /status give."""

import msgspec

from netready.model import Findings, Json, Origin, Outcome
from netready.policy.conditions import Judgement
from netready.policy.notes import Note
from netready.util.timetext import timestamp


def build(node: str | None, findings: Findings, judgement: Judgement) -> Json:
    return {
        "schemaVersion": 1,
        "node": node,
        "ready": judgement.ready,
        "cni": msgspec.to_builtins(findings.cni),
        "conditions": [
            {"type": name} | msgspec.structs.asdict(verdict) for name, verdict in judgement.verdicts.items()
        ],
        "probes": [_probe(outcome) for outcome in findings.outcomes],
        "problems": msgspec.to_builtins(findings.problems),
    }


def is_report(answer: object) -> bool:
    """Whether the JSON is a netready report, since another program may listen on the agent's port."""
    parts = {"schemaVersion": int, "cni": dict, "conditions": list, "probes": list, "problems": list}
    return isinstance(answer, dict) and all(isinstance(answer.get(key), kind) for key, kind in parts.items())


def add_times(report: Json, judgement: Judgement, steady_now: float) -> None:
    report["history"] = [as_json(note) for note in judgement.notes.past]
    for probe in report["probes"]:
        if noted := judgement.notes.open.get((probe["name"], probe["result"])):
            probe["since"] = noted.note.since
    for condition in report["conditions"]:
        track = judgement.tracks[condition["type"]]
        condition["since"] = timestamp(track.changed_at)
        if track.leaning and track.due is not None:
            condition["changing"] = {
                "to": track.leaning,
                "inSeconds": round(max(0, track.due - steady_now), 1),
            }


def as_json(note: Note) -> Json:
    """Returns a note as JSON, including the default values that the Node's annotation leaves out."""
    fields = msgspec.structs.asdict(note)
    del fields["profile"]
    return fields | profile_entry(note.profile)


def profile_entry(origin: Origin | None) -> Json:
    return {"profile": msgspec.structs.asdict(origin)} if origin else {}


def _probe(outcome: Outcome) -> Json:
    result = outcome.result
    entry: Json = {
        "name": outcome.name,
        "condition": outcome.condition,
        "result": result.grade.value,
        "reason": result.reason,
        "message": result.message,
        "evidence": result.evidence,
        "remedy": result.remedy,
        **profile_entry(outcome.origin),
    }
    if result.blocked_by:
        entry["blockedBy"] = result.blocked_by
    if outcome.family:
        entry["family"] = f"IPv{outcome.family}"
    return entry
