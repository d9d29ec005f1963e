"""Expires the verdict of an agent that has gone silent, and clears a node on which no agent will run again.

A pod's status cannot prove that an agent is dead, or alive. So a doubt only leads to a roll call: the
controller writes netready/roll-call, which a working agent removes at once.

    the agent's pod has not been Ready for 30 s, or its heartbeat is 30 s late    call the agent
    the kubelet is silent, or a start-up taint is about to time out              call the agent
    the agent answers                                                            wait for a new doubt
    no answer for 60 s                                                           expire the verdict
    no answer for 60 s, and no agent will run there                              remove what netready wrote
    no answer, and the node has been Ready for startupTimeout                    lift the start-up taints

Each taint and slot has a wait of its own. An agent that returns writes those before it answers, and must not
lose them in between.
"""

import math
from collections.abc import Hashable

from netready import names
from netready.controller.fleet import Fleet
from netready.controller.plan import Decision, Edit, FleetPlan
from netready.kube.leases import holder_of, name_of
from netready.kube.removal import leftovers_on
from netready.model import Json, Verdict, condition_of
from netready.policy import mirror
from netready.policy.budget import uses_budget
from netready.policy.node import (
    annotation_of,
    is_ready,
    keys_of,
    our_conditions,
    our_taints,
    override_until,
    taints_of,
    was_ready,
)
from netready.policy.taints import gating_keys, is_steered, startup_keys_on
from netready.report import scheduling
from netready.util.text import listed, printable
from netready.util.timetext import span, timestamp

# Kubernetes takes up to 20 s to notice a hung agent, and 50 s to notice a dead node. The controller's own
# waits are chosen so that the agent's verdict expires within two minutes in both cases.
PATIENCE, TIME_TO_ANSWER = 30.0, 60.0
# A pod in a crash loop is Ready for moments, so a pod that has restarted counts only after this long.
STEADY_AFTER = 15.0
# The controller leaves these annotations when it cleans a Node. The admission policy forbids it to remove an
# operator's override, or the list of the taint keys that the operator has renamed.
_SPARED = (names.OVERRIDE_ANNOTATION, names.OVERRIDE_REASON_ANNOTATION, names.RENAMED_ANNOTATION)


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    silent = {name for name, node in fleet.nodes.items() if _review(fleet, plan, name, node)}
    for slot in fleet.slots:
        _review_slot(fleet, plan, slot, silent)


def _review(fleet: Fleet, plan: FleetPlan, name: str, node: Json) -> bool:
    """Plans the node's next step, and says whether its agent has failed to answer."""
    settings, has_verdict = fleet.settings_for(node), _has_verdict(fleet, node)
    timeout = settings.timing.startup_timeout
    notice = min(timeout, TIME_TO_ANSWER)
    starting = _startup_keys(fleet, node)
    start = ("starting", name, condition_of(node, "Ready").get("lastTransitionTime"))
    is_timing_out = bool(starting) and plan.has_lasted(start, timeout - notice)
    # Signs that the agent is dead are tracked while a roll call is open too, so that an agent that answers is
    # not called again for the same sign.
    doubt = _doubt(fleet, plan, name, node) if has_verdict else None
    wants_call = (doubt or is_timing_out) and not _has_answered(fleet, plan, name, (doubt, is_timing_out))

    if not (called_at := annotation_of(node, names.ROLL_CALL_ANNOTATION)):
        if wants_call:
            plan.edit(node).annotations[names.ROLL_CALL_ANNOTATION] = timestamp(fleet.now.wall)
        return False
    if not (has_verdict or starting):
        plan.edit(node).annotations[names.ROLL_CALL_ANNOTATION] = None
        return False

    call = ("unanswered", name, called_at)
    is_silent = plan.has_lasted(call, TIME_TO_ANSWER)
    gates = gating_keys(node, settings) - set(settings.taints.all_startup_keys)
    are_gates_old = not gates or plan.has_lasted((call, frozenset(gates)), TIME_TO_ANSWER)
    if has_verdict and is_silent and are_gates_old:
        if _is_orphan(fleet, node):
            _clear(fleet, plan, node)
            return True
        _expire(fleet, plan, node, gates)
    if starting and plan.has_lasted(call, notice) and plan.has_lasted(start, timeout):
        plan.edit(node).taints |= dict.fromkeys(starting)
        message = f"lifted {listed(starting)}, as no agent answers; the network has not been checked"
        plan.edit(node).decisions.append(Decision("StartupTimeout", printable(message)))
    return is_silent


def _has_verdict(fleet: Fleet, node: Json) -> bool:
    """Whether an agent has written to the Node. A label or a start-up taint can come with a new Node."""
    if annotation_of(node, names.BOOT_ID_ANNOTATION) or our_conditions(node):
        return True
    taints = fleet.settings_for(node).taints
    return bool(keys_of(our_taints(node, ())) - set(taints.all_startup_keys))


def _startup_keys(fleet: Fleet, node: Json) -> list[str]:
    """Returns the start-up taints that wait for an agent. Their time runs only while the node is Ready."""
    if not (taints_of(node) and is_ready(node)):
        return []
    keys = startup_keys_on(node, fleet.settings_for(node))
    if not keys or _has_verdict(fleet, node) or fleet.agent_will_run_on(node):
        return list(keys)
    dry_runs = [found for found in fleet.agent_daemon_sets if scheduling.puts_a_pod_on(found, node)]
    if dry_runs:
        # An agent that is installed in a dry run promises to change nothing, so the controller lifts no
        # start-up taint there unless the flag asks for it.
        flags = {word for found in dry_runs for word in scheduling.command_words(scheduling.pod_spec(found))}
        return list(keys) if "--lift-startup-taints" in flags else []
    # On a node that gets no agent, a start-up taint with another component's key is left for that component
    # to lift.
    return [key for key in keys if key.startswith(names.PREFIX)]


def _doubt(fleet: Fleet, plan: FleetPlan, name: str, node: Json) -> Hashable:
    """Returns what makes the agent seem dead, or None. Whenever that changes, the agent is called anew."""
    pods = fleet.agent_pods_on(node)
    states = tuple(_state_of(pod) for pod in pods)
    heard_at = fleet.heard_at.get(name, fleet.now.steady)
    until_late = heard_at + fleet.settings.timing.heartbeat + PATIENCE - fleet.now.steady
    plan.look_again_in(until_late)
    if until_late <= 0:
        return "late", heard_at
    if condition_of(node, "Ready").get("status") == "Unknown":
        return "unreachable", states
    if any(_is_up(plan, pod) and scheduling.agent_writes(pod) for pod in pods):
        return None
    # Without a DaemonSet the agents may run outside the cluster. A missing agent pod then matters only while
    # a fault keeps pods off the node.
    if not (pods or fleet.agent_daemon_sets or uses_budget(node, fleet.settings_for(node))):
        return None
    return ("down", states) if plan.has_lasted(("down", name), PATIENCE) else None


def _state_of(pod: Json) -> Hashable:
    runs = tuple(tuple(status.items()) for status in scheduling.container_statuses(pod))
    return pod["metadata"]["name"], runs


def _is_up(plan: FleetPlan, pod: Json) -> bool:
    if pod["metadata"].get("deletionTimestamp") or condition_of(pod, "Ready").get("status") != "True":
        return False
    has_restarted = any(status.get("restartCount") for status in scheduling.container_statuses(pod))
    return not has_restarted or plan.has_lasted(("up", _state_of(pod)), STEADY_AFTER)


def _has_answered(fleet: Fleet, plan: FleetPlan, name: str, doubt: Hashable) -> bool:
    """Whether the agent has written a heartbeat since this sign of its death first appeared."""
    state = ("in doubt", name, doubt)
    plan.has_lasted(state, 0)
    return fleet.heard_at.get(name, -math.inf) > plan.waits[state]


def _is_orphan(fleet: Fleet, node: Json) -> bool:
    """Whether no agent will run on the node again. Without a DaemonSet that cannot be known."""
    has_pod = any(scheduling.is_writing_agent(pod, fleet.now.wall) for pod in fleet.agent_pods_on(node))
    return bool(fleet.agent_daemon_sets) and not (has_pod or fleet.agent_will_run_on(node))


def _clear(fleet: Fleet, plan: FleetPlan, node: Json) -> None:
    found = leftovers_on(node, fleet.settings_for(node).taints.named_keys, _SPARED)
    message = printable(f"no agent runs here, and none will, so this was removed: {found}")
    # The clean-up replaces whatever other duties have planned for the node.
    plan.edits[node["metadata"]["name"]] = Edit(
        dict.fromkeys(found.taints),
        dict.fromkeys(found.labels),
        dict.fromkeys(found.annotations),
        dict.fromkeys(found.conditions),
        [Decision("OrphanCleared", message, warning=False)],
    )


def _expire(fleet: Fleet, plan: FleetPlan, node: Json, gates: set[str]) -> None:
    settings, labels = fleet.settings_for(node), node["metadata"]["labels"]
    conditions: dict[str, Verdict | None] = {
        kind: Verdict("Unknown", names.SILENT_REASON, f"the agent does not answer; {_last_words(condition)}")
        for kind, condition in our_conditions(node).items()
        if condition.get("reason") != names.SILENT_REASON
    }
    if mirror.is_closed(node):
        conditions[names.NETWORK_UNAVAILABLE] = None
    taints: dict[str, str | None] = dict.fromkeys(sorted(gates))
    steers = settings.taints.steers and not override_until(node, fleet.now)
    if gates and steers and not is_steered(node, settings):
        taints[settings.taints.keys.suspect] = "PreferNoSchedule"
    relabelled: dict[str, str | None] = dict.fromkeys(labels.keys() & {names.TRIAL_LABEL})
    # The ready label is put back, or the dead agent's verdict would go on keeping off the pods whose
    # nodeSelector asks for it.
    if names.POD_NETWORK_LABEL not in labels and (was_ready(node) or uses_budget(node, settings)):
        relabelled[names.POD_NETWORK_LABEL] = names.LABEL_READY
    if not (conditions or taints or relabelled):
        return
    edit = plan.edit(node)
    edit.conditions |= conditions
    edit.taints |= taints
    edit.labels |= relabelled
    message = f"the agent has not answered for {span(TIME_TO_ANSWER)}, so its verdict has expired"
    if gates:
        message += f"; {'the soft taint replaces' if steers else 'lifted'} {listed(sorted(gates))}"
    edit.decisions.append(Decision(names.SILENT_REASON, printable(message)))


def _last_words(condition: Json) -> str:
    return printable(f"it last said {condition.get('status')} ({condition.get('reason')})", 200)


def _review_slot(fleet: Fleet, plan: FleetPlan, slot: Json, silent: set[str]) -> None:
    """Frees a slot that backs no taint any more, and that no agent is left to free."""
    holder, metadata = holder_of(slot), slot["metadata"]
    node = fleet.nodes.get(holder)
    is_free = True
    if node and node["metadata"]["uid"] == metadata["labels"][names.SLOT_HOLDER_LABEL]:
        has_verdict = _has_verdict(fleet, node)
        if fleet.has_older_agent(node) or (
            has_verdict and not annotation_of(node, names.ROLL_CALL_ANNOTATION)
        ):
            return
        is_free = (holder in silent or not has_verdict) and not uses_budget(node, fleet.settings_for(node))
    is_stale = plan.has_lasted(("unused", name_of(slot), metadata["resourceVersion"]), TIME_TO_ANSWER)
    if is_free and is_stale and slot not in plan.freed_slots:
        plan.freed_slots.append(slot)
