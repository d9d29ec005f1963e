"""Tells each node what the fleet's path results hold against it, and arranges what its trial pod needs.

the peers' paths to a few nodes are bad        charge those nodes at once
any other node is blamed                       charge it once all reports have had time to arrive
a node has lost paths only to blamed nodes     excuse it
a partition or a cluster-wide fault lasts      record it once, and excuse the nodes that reach nobody
nothing on a node answers its peers            call its agent, to learn whether it is dead
a trial pod has an address                     ask a few peers to dial it, and pass on the result
a trial pod fails where its canary works       ask for control trials, and then charge or excuse it
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, get_args

import msgspec

from netready import names
from netready.controller import peers
from netready.controller.fleet import Fleet
from netready.controller.plan import Decision, FleetPlan
from netready.kube import pacing
from netready.model import TIME_TO_BE_ROUTED, ZONE_LABEL, Family, Json, condition_of, family_of, is_address
from netready.policy.blame import Attribution, Observer, Shared, place_blame
from netready.policy.node import annotation_of, blame_on, ready_changed_at
from netready.policy.sampling import assignment_on
from netready.proof.surveys import (
    BAD,
    CHECK_WORDS,
    Blame,
    Charge,
    PathReport,
    SharedFault,
    Target,
    TrialReport,
)
from netready.util.text import listed, plural, printable
from netready.util.timetext import timestamp

# The watch keeps each Node's PathReport under this key.
REPORT = "paths"
# Up to this many unreachable nodes are blamed at once. More may be only the first to report a cluster-wide
# fault, so they are blamed only after the other nodes have had time to report.
_FEW = 3
# A canary finds a bad path within one of its intervals, and a failing Service or DNS within two. Its report
# gets this many seconds more to arrive.
_MARGIN = 2.0
_DIALLERS, _MOST_GUESTS = 3, 16
# When a trial pod fails, two healthy nodes run a trial for comparison. If that decides nothing within 90 s,
# two more are asked, for three rounds in all.
_CONTROLS, _TIME_FOR_CONTROLS, _MOST_CONTROL_ROUNDS = 2, 90.0, 3
_GROUPING_LABELS = {
    ZONE_LABEL: "zone",
    "karpenter.sh/nodepool": "pool",
    "eks.amazonaws.com/nodegroup": "pool",
    "cloud.google.com/gke-nodepool": "pool",
    "kubernetes.azure.com/agentpool": "pool",
}

# The fields of each node's Blame are collected under the node's name.
_Wanted = defaultdict[str, dict[str, Any]]


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    reports = {name: node[REPORT] for name, node in fleet.nodes.items() if _counts(node)}
    wanted: _Wanted = defaultdict(lambda: defaultdict(list))
    if any(map(_has_news, reports.values())):
        observers = {name: _observer(plan, fleet.nodes[name]) for name in reports}
        found = place_blame(observers)
        _call_the_silent(plan, found, reports)
        _charge(plan, found, reports, wanted)
        _record_shared(plan, found, reports, wanted)
        _invite_guests(found, observers, wanted)
        _compare_trials(plan, found, reports, wanted)
    for name, node in fleet.nodes.items():
        text = msgspec.json.encode(Blame(**wanted[name])).decode() if name in wanted else None
        if annotation_of(node, names.BLAME_ANNOTATION) != (text or ""):
            plan.edit(node).annotations[names.BLAME_ANNOTATION] = text
            # A write that only tells a node that its failure is not its own fault is not urgent. It merely
            # lifts the soft taint, and may be due on every node at once.
            plan.edit(node).is_awaited |= bool(text) and wanted[name].keys() != {"excused"}


def _counts(node: Json) -> bool:
    is_silent = condition_of(node, names.POD_NETWORK_READY).get("reason") == names.SILENT_REASON
    return bool(node[REPORT] and node[peers.CANDIDATE] and node[peers.CANDIDATE].can_answer and not is_silent)


def _has_news(report: PathReport) -> bool:
    has_trial = report.trial and (
        report.trial.addresses or (report.trial.fails and not report.trial.is_control)
    )
    fails = any(check.works is False for check in report.canary.checks.values())
    return bool(report.canary.paths or has_trial or fails)


def _observer(plan: FleetPlan, node: Json) -> Observer:
    assignment = assignment_on(node)
    new_for = (ready_changed_at(node) or 0) + TIME_TO_BE_ROUTED - plan.fleet.now.wall
    plan.look_again_in(new_for)
    peer_names = tuple(assignment.peers) if assignment else ()
    return Observer(
        node[REPORT], peer_names, new_for > 0, _has_answered(plan.fleet, node["metadata"]["name"])
    )


def _has_answered(fleet: Fleet, name: str) -> bool:
    return fleet.heard_at.get(name, -math.inf) > fleet.waits.get(("silent", name), math.inf)


def _call_the_silent(plan: FleetPlan, found: Attribution, reports: Mapping[str, PathReport]) -> None:
    """Asks the agents of nodes that answer no peer whether they are alive.

    A node that cannot open connections looks like the last survivor of an outage, and can be blamed only once
    its peers prove to be alive.
    """
    fleet = plan.fleet
    for name in found.silent:
        node = fleet.nodes[name]
        is_due = plan.has_lasted(("silent", name), _time_to_report(fleet, reports[name], "out"))
        if is_due and not _has_answered(fleet, name) and not annotation_of(node, names.ROLL_CALL_ANNOTATION):
            plan.edit(node).annotations[names.ROLL_CALL_ANNOTATION] = timestamp(fleet.now.wall)


def _time_to_report(fleet: Fleet, report: PathReport, check: str) -> float:
    """Returns the seconds by which another node's report of the same fault may lag behind this report."""
    jitter = pacing.WIDE_JITTER.longest(len(fleet.nodes), fleet.settings.timing.fail_after)
    return report.interval * (1 if check in ("out", "in", "from-node") else 2) + _MARGIN + jitter


def _charge(plan: FleetPlan, found: Attribution, reports: Mapping[str, PathReport], wanted: _Wanted) -> None:
    for name, charges in found.charges.items():
        # The first nodes to report a shared fault look as if only their own paths had failed.
        is_plain = len(found.charges) <= _FEW and any(charge.check == "in" for charge in charges)
        for charge in charges:
            wait = _time_to_report(plan.fleet, reports[name], charge.check)
            has_lasted = plan.has_lasted(("blamed", name, charge.check, charge.family), wait)
            is_standing = blame_on(plan.fleet.nodes[name]).charge(charge.check, charge.family)
            if has_lasted or is_standing or (is_plain and charge.family):
                wanted[name]["charges"].append(charge)
    for name in found.victims - found.charges.keys():
        wanted[name]["excused"].append("out")


def _record_shared(
    plan: FleetPlan, found: Attribution, reports: Mapping[str, PathReport], wanted: _Wanted
) -> None:
    fleet = plan.fleet
    for check in dict.fromkeys(shared.check for shared in found.shared):
        faults = [shared for shared in found.shared if shared.check == check]
        largest = max(faults, key=lambda shared: len(shared.nodes))
        if not plan.has_lasted(("shared", check), _time_to_report(fleet, reports[largest.nodes[0]], check)):
            continue
        # A node that still reaches some peers is not excused for a cluster-wide fault, as that would lift its
        # taint although its failed paths have not been seen to work.
        for name, report in reports.items():
            is_suspect = _reaches_nobody(report) if check == "out" else report.canary.works(check) is False
            is_charged = any(charge.family or charge.check == check for charge in found.charges.get(name, ()))
            if is_suspect and check in ("out", "from-node") and not is_charged and name not in found.victims:
                wanted[name]["excused"].append(check)
        # A cluster-wide fault stays recorded on the same Node, so that it gets one Event however its extent
        # changes.
        keepers = (
            name for name in reports if any(one.check == check for one in blame_on(fleet.nodes[name]).shared)
        )
        keeper, message = next(keepers, None), _in_words(fleet, largest, len(reports))
        wanted[keeper or largest.nodes[0]]["shared"].append(SharedFault(check, message))
        if not keeper:
            reason = "NetworkPartition" if largest.is_partition else "ClusterNetworkFault"
            plan.edit(fleet.nodes[largest.nodes[0]]).decisions.append(Decision(reason, message))


def _reaches_nobody(report: PathReport) -> bool:
    states = ({path.state for path in report.canary.paths_in(family)} for family in get_args(Family))
    return any(found and "ok" not in found for found in states)


def _in_words(fleet: Fleet, shared: Shared, reporting: int) -> str:
    share = f"{len(shared.nodes)} of {reporting} {plural('node', reporting)}"
    who = f"{share}{_where(fleet, shared.nodes)} ({listed(shared.nodes, 3)})"
    if shared.is_partition:
        return printable(f"pods on {who} reach each other, and are cut off from the rest of the cluster")
    return printable(f"on {who}, pods have trouble with {CHECK_WORDS[shared.check]}; no node is gated for it")


def _where(fleet: Fleet, members: Sequence[str]) -> str:
    """Names a zone or pool that holds nearly all of these nodes, and not all the others."""

    def groups_of(node: Json) -> list[str]:
        labels = node["metadata"]["labels"]
        known = [f"{kind} {labels[key]}" for key, kind in _GROUPING_LABELS.items() if key in labels]
        return known + [f"pool {pool}" for pool in fleet.settings.pools_of(labels)]

    inside = Counter(group for name in members for group in groups_of(fleet.nodes[name]))
    everywhere = Counter(group for node in fleet.nodes.values() for group in groups_of(node))
    fitting = [
        one for one in inside if inside[one] >= 0.9 * len(members) and everywhere[one] < len(fleet.nodes)
    ]
    return f" in {min(fitting, key=everywhere.__getitem__)}" if fitting else ""


def _invite_guests(found: Attribution, observers: Mapping[str, Observer], wanted: _Wanted) -> None:
    for name, observer in observers.items():
        report = observer.report
        for address in filter(is_address, report.trial.addresses if report.trial else ()):
            charges = (one for one in found.charges.get(name, ()) if one.check == "in")
            accusers = [peer for one in charges if one.family == family_of(address) for peer in one.witnesses]
            results: list[bool | None] = []
            for peer in islice(_diallers(name, accusers, found, observers), _DIALLERS):
                if len(wanted[peer]["guests"]) < _MOST_GUESTS:
                    wanted[peer]["guests"].append(Target(name, address, report.port))
                state = next(
                    (one.state for one in observers[peer].report.guests if one.address == address), None
                )
                # Slight loss on the way to the trial pod counts as a failure only for a peer that already has
                # a bad path to the node's canary.
                results.append(state and (state == "ok" or (state == "lossy" and peer not in accusers)))
            failed, reached = results.count(False), results.count(True)
            if results and (max(failed, reached) * 2 > len(results) or None not in results):
                wanted[name].setdefault("trial_reached", {})[address] = failed <= reached


def _diallers(
    name: str, accusers: Sequence[str], found: Attribution, observers: Mapping[str, Observer]
) -> Iterator[str]:
    """Yields the peers that are to connect to a node's trial pod.

    First come those that cannot reach the node's canary, and then those whose paths with it are good.
    """

    def has_lost(source: str, target: str) -> bool:
        return any(one.peer == target and one.state in BAD for one in observers[source].report.canary.paths)

    for peer in dict.fromkeys([*accusers, *observers[name].peers]):
        is_able = peer in observers and peer not in found.charges and observers[peer].report.canary.addresses
        if is_able and (peer in accusers or not (has_lost(name, peer) or has_lost(peer, name))):
            yield peer


def _compare_trials(
    plan: FleetPlan, found: Attribution, reports: Mapping[str, PathReport], wanted: _Wanted
) -> None:
    trials: dict[str, TrialReport] = {name: report.trial for name, report in reports.items() if report.trial}
    # A trial dated in the future is ignored. It would ask for control trials without end, or would count as
    # later than every other trial.
    trials = {name: trial for name, trial in trials.items() if trial.began_at < plan.fleet.now.wall + 60}
    failing = {name: trial for name, trial in trials.items() if trial.fails and not trial.is_control}
    healthy = sorted({name for name, one in reports.items() if one.has_trials} - {*failing, *found.charges})
    undecided = []
    for name, trial in failing.items():
        # A failed trial is compared only with trials that began after it, as a NetworkPolicy may have changed
        # since the earlier ones.
        later = [other for peer, other in trials.items() if peer != name and other.began_at >= trial.began_at]
        charges = [
            Charge(check, trial=True) for check in trial.fails if any(check in one.works for one in later)
        ]
        alike = sum(other.is_control and not set(trial.fails).isdisjoint(other.fails) for other in later)
        if charges:
            wanted[name]["charges"] += charges
        elif alike >= min(_CONTROLS, len(healthy)):
            wanted[name]["trial_excused"] = True
        else:
            undecided.append(trial.began_at)
    if undecided:
        waits = (turn * _TIME_FOR_CONTROLS for turn in range(1, _MOST_CONTROL_ROUNDS))
        turn = sum([plan.has_lasted(("controls", max(undecided), wait), wait) for wait in waits])
        for name in healthy[: (turn + 1) * _CONTROLS]:
            wanted[name]["control_after"] = max(undecided)
