"""Builds the objects that the controller's watches keep, and applies a plan to them as its writer would."""

from dataclasses import replace

from netready import names
from netready.controller import watches
from netready.policy.damping import Now
from netready.version import __version__


def node(name, ready="True", taints=None, conditions=None, labels=None, annotations=None):
    """Builds a Node that this release's agent has written to.

    `taints` maps a key to its effect, and `conditions` maps a type to its status and reason.
    """
    written = {names.AGENT_ANNOTATION: __version__, names.BOOT_ID_ANNOTATION: "boot"}
    metadata = {"name": name, "uid": name, "resourceVersion": "1", "labels": labels or {}}
    states = {"Ready": (ready, "Kubelet")} | (conditions or {})
    entries = [{"type": kind, "status": status, "reason": why} for kind, (status, why) in states.items()]
    return watches.trim_node(
        {
            "metadata": metadata | {"annotations": written | (annotations or {})},
            "spec": {"taints": [{"key": key, "effect": effect} for key, effect in (taints or {}).items()]},
            "status": {"conditions": entries},
        }
    )


def agent_daemon_set(dry_run=False, node_selector=None):
    spec = {
        "containers": [{"name": "agent", "args": ["run", "--dry-run"] if dry_run else ["run"]}],
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": node_selector or {},
    }
    return watches.trim_daemon_set({"metadata": {"name": "netready"}, "spec": {"template": {"spec": spec}}})


def agent_pod(node_name, ready=True):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
    return watches.trim_agent_pod(
        {"metadata": {"name": f"netready-{node_name}"}, "spec": {"nodeName": node_name}, "status": status}
    )


def applied(plan, seconds=0):
    """Returns the fleet `seconds` after the plan's edits to Nodes were written and its slots were freed."""
    fleet = plan.fleet
    edited = {name: _edited(fleet.nodes[name], edit, fleet.now.wall) for name, edit in plan.edits.items()}
    return replace(
        fleet,
        now=Now(fleet.now.steady + seconds, fleet.now.wall + seconds),
        nodes={**fleet.nodes, **edited},
        slots=[slot for slot in fleet.slots if slot not in plan.freed_slots],
        waits=plan.waits,
    )


def _edited(before, edit, now):
    patch = edit.node_patch(before)
    metadata = before["metadata"] | {"resourceVersion": "1"}
    for section, changes in patch["metadata"].items():
        metadata[section] = {k: v for k, v in (metadata[section] | changes).items() if v is not None}
    spec = {k: v for k, v in (before["spec"] | patch.get("spec", {})).items() if v is not None}
    changed = edit.status_patch(before, now)["status"]["conditions"]
    by_type = {entry["type"]: entry for entry in before["status"]["conditions"] + changed}
    conditions = [entry for entry in by_type.values() if "$patch" not in entry]
    return watches.trim_node({"metadata": metadata, "spec": spec, "status": {"conditions": conditions}})
