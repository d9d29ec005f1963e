"""Nodes that carry a taint of ours or hold a slot, and have no agent to give it back."""

from netready.model import Json
from netready.report.fleet import agents
from netready.report.fleet.summary import JUDGED, NodeSummary


def orphan(node: Json, summary: NodeSummary, daemon_sets: list[Json], slot_holders: set[str]) -> Json | None:
    """Going by the DaemonSets alone. A pod that they no longer want may still run there."""
    keys = [*summary.taints, *filter(None, [summary.suspect_taint])]
    kept = [f"the taint {key}" for key in keys] + ["a slot of the budget"] * (summary.name in slot_holders)
    if not kept or any(agents.puts_a_writer_on(one, node) for one in daemon_sets):
        return None
    # With no DaemonSet the agents may run outside the cluster, and only a heartbeat tells.
    if not daemon_sets and summary.state in JUDGED:
        return None
    return {
        "node": summary.name,
        "message": f"keeps {' and '.join(kept)}, but no agent that writes runs there",
        "remedy": f"netready cleanup node/{summary.name}",
    }
