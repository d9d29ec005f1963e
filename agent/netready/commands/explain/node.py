"""Explains why a node is gated, and what to do about it."""

from collections.abc import Iterator

from netready import names
from netready.commands.shared import fleet
from netready.model import CNI_POD, PREREQUISITE_FAILED, Grade, Json
from netready.policy import mirror
from netready.policy.node import our_conditions, taints_of
from netready.policy.notes import Note
from netready.policy.taints import fault_taints
from netready.profiles.settings import Settings
from netready.report import node_summary, reasons, scheduling, stuck_pods, workloads
from netready.report.document import profile_entry
from netready.report.node_summary import AGENT_STARTING, AGENT_UNREACHABLE, NodeSummary, our_taint_keys
from netready.util.text import listed, plural

# These map the taints and condition reasons that a CNI sets to a word in the names of that CNI's pods.
_VENDOR_TAINTS = {
    "node.cilium.io/agent-not-ready": "cilium",
    "node.projectcalico.org/network-not-ready": "calico",
    "cni.istio.io/not-ready": "istio-cni",
}
_VENDOR_REASONS = {"CalicoIsDown": "calico", "CiliumIsDown": "cilium", "WeaveIsDown": "weave"}
_UNAVAILABLE_TAINT = "node.kubernetes.io/network-unavailable"


def finding(subject: str, message: str, remedy: str, **more: object) -> Json:
    return {"subject": subject, "message": message, "remedy": remedy, **more}


def explain_node(
    node: Json,
    summary: NodeSummary,
    pods: list[Json] | None,
    harm: Json | None,
    absent: list[Json],
    settings: Settings,
    now: float,
) -> Json:
    """Returns the document that explains a node's state.

    `pods` are the pods on the node, or None if the user may not list them. `harm` describes the running
    pods that the fault hurts, and `absent` has the findings of kept_off().
    """
    pod_names = None if pods is None else [pod["metadata"]["name"] for pod in pods]
    waiting = [stuck_pods.described(pod) for pod in stuck_pods.pods_among(pods or [], summary, now)]
    findings = [
        *absent,
        *(
            _unless_its_pod_is_absent(found, absent)
            for found in (*_faults(node, summary), *_suspicions(summary))
        ),
        *_hurt(harm),
        *_taints(node, summary, settings),
        *_stuck(summary, waiting),
        *(
            _of_a_probe(f"warning ({note.reason})", note.reason, note.message, note)
            for note in summary.warnings
        ),
        *_proof(summary),
        *_set_by_others(node, summary, pod_names, settings),
    ]
    listed_pods = None if pods is None else waiting
    return {
        "schemaVersion": 1,
        "node": summary.as_json(),
        "findings": findings,
        "stuckPods": listed_pods,
        "harm": harm,
    }


def kept_off(daemon_set: Json, node: Json, pods: list[Json]) -> Json | None:
    """Returns a finding if the network's DaemonSet is meant for the node, and only taints keep it off."""
    name, uid = scheduling.full_name(daemon_set), daemon_set["metadata"]["uid"]
    spec = scheduling.as_a_daemon(scheduling.pod_spec(daemon_set))
    keys = sorted({taint["key"] for taint in scheduling.untolerated(spec, node)})
    if (
        not (keys and workloads.sets_up_the_network(daemon_set))
        or scheduling.unmet_labels(spec, node)
        or any(scheduling.controller_of(pod).get("uid") == uid for pod in pods)
    ):
        return None
    message = f"has no pod on this node, because it does not tolerate {', '.join(keys)}"
    remedy = "Add that to its tolerations. `netready preflight` prints those for netready's taints."
    return finding(f"DaemonSet {name}", message, remedy, daemonSet=name, untolerated=keys)


def _unless_its_pod_is_absent(found: Json, absent: list[Json]) -> Json:
    """Replaces a remedy that points to the CNI's pod, if taints keep that pod off the node.

    The agent wrote the remedy without knowing which pods the node has.
    """
    if not absent or CNI_POD not in found["remedy"]:
        return found
    daemon_sets = listed(one["daemonSet"] for one in absent)
    return found | {"remedy": f"First let {daemon_sets} onto this node, as above. Then ask again."}


def _hurt(harm: Json | None) -> Iterator[Json]:
    if not harm or harm["pods"] == []:
        return
    pods, services = harm["pods"], harm["services"]
    subject = "running pods" if pods is None else f"{len(pods)} running {plural('pod', len(pods))}"
    subject += f" {'hurt' if harm['proved'] else 'that may be hurt'} by {harm['reason']}"
    message = "you may not list them" if pods is None else listed(pods, 20)
    if services:
        message += f"; behind the {plural('Service', len(services))} {listed(services, 20)}"
    elif pods and services is None:
        message += "; you may not list their Services"
    yield finding(subject, message, f"A taint does not move them. This does: {harm['command']}")


def _of_a_reason(subject: str, reason: str, message: str) -> Json:
    return finding(subject, message, reasons.remedy_for(reason), reason=reason)


def _of_a_probe(subject: str, reason: str, message: str, note: Note | None) -> Json:
    """Builds the finding for a probe's fault, with the details from the agent's note on the Node.

    The note is None if the fault has just ended, or if the Node was written by release 0.1.0.
    """
    if note is None:
        return _of_a_reason(subject, reason, message)
    more = {"probe": note.probe, "evidence": note.evidence, "since": note.since, "times": note.times}
    more |= profile_entry(note.profile)
    return finding(subject, message, note.remedy or reasons.remedy_for(reason), reason=reason, **more)


def _stuck(summary: NodeSummary, waiting: list[Json]) -> Iterator[Json]:
    if not waiting:
        return
    remedy = "None has a controller that would make another elsewhere. They start once the node is repaired."
    if movable := sum(not pod["keptBecause"] for pod in waiting):
        remedy = (
            f"To evict the {movable} that a controller would replace: netready release node/{summary.name}"
        )
    subject = f"{len(waiting)} {plural('pod', len(waiting))} stuck in ContainerCreating"
    yield finding(subject, listed((pod["pod"] for pod in waiting), 20), remedy)


def budget_finding(size: int, holders: list[Json]) -> Json:
    message = f"{len(holders)} of {size} slots in use"
    if holders:
        message += f", by {fleet.describe_holders(holders)}"
    remedy = "Repair or delete those nodes, or raise taints.budget."
    if any(holder["state"] != "alive" for holder in holders):
        remedy = f"A waiting agent takes a dead holder's slot by itself. {remedy}"
    return finding("budget", message, remedy, size=size, slotHolders=holders)


def _suspicions(summary: NodeSummary) -> Iterator[Json]:
    """Yields the failures that make the node suspect but have not yet changed a condition."""
    # An agent that adds no taints does not write the annotation netready/faults, so its failing probes are
    # taken from the annotation netready/findings.
    for note in summary.suspicions if summary.would_be_suspect and summary.state == "ready" else ():
        if note.result is Grade.FAIL:
            yield _of_a_probe(
                f"the probe {note.probe} failed ({note.reason})", note.reason, note.message, note
            )
    for fault in summary.faults if summary.only_suspect else ():
        subject = f"the probe {fault.probe} failed ({fault.reason})"
        yield _of_a_probe(
            subject, fault.reason, fault.message, summary.note_for(fault.reason, fault.condition)
        )


def _proof(summary: NodeSummary) -> Iterator[Json]:
    trial = summary.proof.trial if summary.proof else None
    if trial and trial.phase in ("waiting", "running"):
        message = f"since {trial.time}, as {trial.cause}" + f"; {trial.message}" * bool(trial.message)
        yield finding(f"a trial is {trial.phase}", message, "")
    for overruled in summary.overruled:
        message = node_summary.describe_overruled(overruled)
        yield finding("overruled", message, node_summary.OVERRULED_REMEDY, **overruled)
    for reason, message in summary.gaps:
        yield _of_a_reason(f"no proof ({reason})", reason, message)


def _faults(node: Json, summary: NodeSummary) -> Iterator[Json]:
    if summary.state in ("stale", "no agent") or summary.reason in (
        AGENT_UNREACHABLE.code,
        AGENT_STARTING.code,
    ):
        yield _of_a_reason(summary.reason, summary.reason, summary.message)
    # A silent agent's conditions are out of date, or only repeat that it is silent.
    for name, condition in () if summary.state == "stale" else our_conditions(node).items():
        is_summary = name == names.POD_NETWORK_READY or (
            name in names.FAMILY_READY.values() and summary.state != "ready"
        )
        reason = condition.get("reason", "")
        if condition.get("status") != "True" and not is_summary and reason != PREREQUISITE_FAILED:
            subject = f"{name} is {condition.get('status')} ({reason})"
            first = summary.note_for(reason, None if name in names.FAMILY_READY.values() else name)
            yield _of_a_probe(subject, reason, condition.get("message", ""), first)
            # A condition's message tells of a single probe, so the other failing probes are listed here.
            for note in summary.notes:
                if note.condition == name and note.result is Grade.FAIL and note != first:
                    yield _of_a_probe(f"{name} also fails ({note.reason})", note.reason, note.message, note)


def _taints(node: Json, summary: NodeSummary, settings: Settings) -> Iterator[Json]:
    bypass = f"Only if the verdict is wrong and pods do work here: netready override {summary.name} --for 1h"
    known = fault_taints(settings)
    for key in summary.taints:
        if key in settings.taints.all_startup_keys:
            message = "keeps pods off until the agent finds the pod network ready"
        elif key.startswith(names.NETWORK_PREFIX):
            message = "keeps off the pods that do not tolerate this secondary network being down"
        else:
            message = (
                f"keeps new pods off, as {known[key].meaning if key in known else 'the agent found a fault'}"
            )
        yield finding(f"taint {key}", message, bypass, taint=key)
    if summary.open_for:
        message = f"the taints are soft for a moment, because they alone kept {summary.open_for} off"
        yield finding("open for a cure", message, "Give that workload tolerations: see `netready preflight`.")
    for key in summary.withheld_taints or ():
        why = "the agent is in a dry run" if summary.is_dry_run else "taints are turned off"
        yield finding(f"taint {key}", f"would be added, but {why}", "", taint=key)
    if soft := summary.suspect_taint:
        message = "steers new pods to other nodes, but keeps none off that fits nowhere else"
        once = "the agent is back and every probe" if summary.state == "stale" else "every probe"
        yield finding(f"taint {soft}", message, f"It goes once {once} has passed for a while.", taint=soft)
    if summary.held_back:
        remedy = f"Repair it, or keep pods off yourself: kubectl cordon {summary.name}"
        outcome = "pods are only steered away" if summary.suspect_taint else "pods still land here"
        yield finding("not tainted", f"the fleet budget is used up, so {outcome}", remedy)
    if summary.override_until:
        remedy = f"To end it now: netready override {summary.name} --clear"
        why = f"; set {summary.override_reason}" * bool(summary.override_reason)
        yield finding("override", f"netready adds no taint until {summary.override_until}{why}", remedy)


def _set_by_others(
    node: Json, summary: NodeSummary, pod_names: list[str] | None, settings: Settings
) -> Iterator[Json]:
    def left_behind(vendor: str | None) -> bool:
        return vendor is not None and pod_names is not None and not any(vendor in name for name in pod_names)

    unavailable = mirror.published(node)
    if unavailable.get("status") == "True" and not mirror.is_ours(node):
        reason = unavailable.get("reason", "")
        vendor = _VENDOR_REASONS.get(reason)
        deletion = '{"status":{"conditions":[{"type":"NetworkUnavailable","$patch":"delete"}]}}'
        command = f"kubectl patch node {summary.name} --subresource=status -p '{deletion}'"
        if left_behind(vendor):
            message = f"left behind by {vendor}, which has no pod on this node"
            remedy = f"If {vendor} was removed: {command}"
        else:
            fine = ", though netready finds no fault" if summary.state == "ready" else ""
            message = f"set by a CNI or a cloud's route controller, not by netready{fine}"
            remedy = f"See to whatever gives that reason. If it has been removed: {command}"
        yield finding(
            f"NetworkUnavailable is True ({reason})", message, remedy, leftBehind=left_behind(vendor)
        )
    explained_above = {*our_taint_keys(node, settings), _UNAVAILABLE_TAINT}
    for taint in taints_of(node):
        key, vendor = taint["key"], _VENDOR_TAINTS.get(taint["key"])
        if key in explained_above or taint["effect"] == "PreferNoSchedule":
            continue
        if left_behind(vendor):
            message = f"left behind by {vendor}, which has no pod on this node"
            remedy = (
                f"If {vendor} was removed: kubectl taint node {summary.name} {key}-. "
                "Stop the node pool from adding it too."
            )
        else:
            message = f"is {vendor}'s, and goes when its pod is ready" if vendor else "is not netready's"
            remedy = ""
        yield finding(f"taint {key}", message, remedy, taint=key, leftBehind=left_behind(vendor))
