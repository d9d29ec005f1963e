"""Finds the Nodes that would be tainted, that cannot be judged, or that have no agent to lift a taint."""

from collections.abc import Iterator

from netready import names
from netready.commands.preflight.taints import finding, finding_on
from netready.commands.shared import fleet
from netready.kube.client import Api
from netready.kube.nodes import facts_of
from netready.model import Json, condition_of
from netready.profiles.settings import Settings
from netready.report import causes, reasons, scheduling
from netready.report.node_summary import AGENT_UNREACHABLE, NodeSummary
from netready.util.text import listed, plural

_CNI_NOT_MOUNTED = "CNINotMounted"


async def findings(api: Api, settings: Settings, daemon_sets: list[Json]) -> list[Json]:
    found: list[Json] = []
    virtual: list[str] = []
    agent_sets = list(filter(scheduling.is_agent, daemon_sets))

    def visit(node: Json) -> None:
        found.extend(_blind_node(node))
        if facts_of(node).virtual and any(scheduling.puts_a_pod_on(item, node) for item in agent_sets):
            virtual.append(node["metadata"]["name"])

    state = await fleet.read(api, settings, visit)
    if virtual:
        message = "(virtual): the agent's DaemonSet selects it, but no agent can run there to lift a taint"
        remedy = "Leave virtual nodes out with the chart's affinity. The eks and aks presets do so."
        found.append(_finding_on_nodes("warning", virtual, message, remedy))
    found += _proof_warnings(state.summaries)
    found += _would_be_tainted(state.summaries)
    for orphan in state.orphans or ():
        found.append(finding("warning", f"Node {orphan['node']}", orphan["message"], orphan["remedy"]))
    return found


def _finding_on_nodes(severity: str, nodes: list[str], message: str, remedy: str) -> Json:
    subject = f"{plural('Node', len(nodes))} {listed(nodes)}"
    return finding(severity, subject, message, remedy) | {"nodes": nodes}


def _blind_node(node: Json) -> list[Json]:
    """Reports a Node whose agent cannot see the CNI's files, as happens under the wrong preset."""
    for condition in (names.Condition.CNI_CONFIG, names.Condition.CNI_PLUGIN):
        if (found := condition_of(node, condition)).get("reason") == _CNI_NOT_MOUNTED:
            message = f"cannot be judged: {found.get('message', '')}"
            return [finding_on("problem", "Node", node, message, reasons.remedy_for(_CNI_NOT_MOUNTED))]
    return []


def _proof_warnings(summaries: list[NodeSummary]) -> Iterator[Json]:
    """Yields a warning for each cause, not for each node, since a cause often affects the whole fleet."""
    sections = {"no proof": causes.without_proof(summaries), "overruled": causes.overruled(summaries)}
    for prefix, groups in sections.items():
        for group in groups:
            yield _finding_on_nodes(
                "warning", group["nodes"], f"({prefix}): {group['example']}", group["remedy"]
            )


def _would_be_tainted(summaries: list[NodeSummary]) -> Iterator[Json]:
    in_dry_run = [node for node in summaries if node.would_taint or node.reason == AGENT_UNREACHABLE.code]
    taints_off = [node for node in summaries if node.turned_off]
    for severity, affected in (("problem", in_dry_run), ("warning", taints_off)):
        for group in causes.not_ready(affected):
            unreachable = group["reason"] == AGENT_UNREACHABLE.code
            verdict = "cannot be judged" if unreachable else f"would be tainted ({group['reason']})"
            yield _finding_on_nodes(
                severity, group["nodes"], f"{verdict}: {group['example']}", group["remedy"]
            )
