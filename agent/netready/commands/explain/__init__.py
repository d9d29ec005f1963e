"""Implements the command `netready explain`, with its flags."""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator
from functools import partial

from netready.commands.explain import harm
from netready.commands.explain.node import budget_finding, explain_node, kept_off
from netready.commands.explain.pod import PodExplanation
from netready.commands.shared import cluster, dry_runs, flags, fleet
from netready.commands.shared.output import show
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError
from netready.kube.paging import live_pods_on
from netready.model import Json
from netready.policy.node import taints_of
from netready.profiles.settings import Settings
from netready.report import scheduling, terminal
from netready.report.movable_pods import is_behind
from netready.report.node_summary import NodeSummary, summary_of
from netready.report.terminal import BLANK, Line, describe_past, describe_profile
from netready.util.errors import UserError
from netready.util.text import listed, plural

DESCRIPTION = (
    "For a node it gives the cause, evidence and remedy, the last three faults, the running pods and "
    "Services that the fault hurts, the pods that never started, and what a removed CNI left behind. For a "
    "pod or a workload it names each taint or label that keeps it off nodes. For a workload it also counts "
    "the replicas that run on gated nodes."
)

_GROUPS = {"pod": "/api/v1", "job": "/apis/batch/v1"}
_FOR_A_BARE_NAME = ("node", "pod", "deployment", "statefulset", "daemonset", "job")
_MOST_NODES_OF_A_WORKLOAD = 5
_MOST_NODES_READ_SINGLY = 20
# A page is decoded whole, so its size sets the command's peak memory.
_PAGE = 200
_KINDS = {
    "node": ("no", "node", "nodes"),
    "pod": ("po", "pod", "pods"),
    "deployment": ("deploy", "deployment", "deployments"),
    "statefulset": ("sts", "statefulset", "statefulsets"),
    "daemonset": ("ds", "daemonset", "daemonsets"),
    "replicaset": ("rs", "replicaset", "replicasets"),
    "job": ("job", "jobs"),
}


def _subject(text: str) -> tuple[str | None, str]:
    """Splits KIND/NAME. The kind is None for a bare name."""
    if "/" not in text:
        return None, flags.object_name(text)
    spelt, _, name = text.partition("/")
    # The API group is dropped, because kubectl prints names such as deployment.apps/NAME.
    spelt = spelt.lower().partition(".")[0]
    if not name or not (kind := next((kind for kind in _KINDS if spelt in _KINDS[kind]), None)):
        raise ArgumentTypeError(f"{text!r} is not NAME, or KIND/NAME for one of {', '.join(_KINDS)}")
    return kind, flags.object_name(name)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    flags.add_output(parser)
    parser.add_argument("subject", type=_subject, metavar="NAME|node/NAME|pod/NAME|deploy/NAME")


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _explain)


async def _explain(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments)
    kind, found = await _find(api, *arguments.subject)
    if kind == "node":
        document = await _explain_node(api, found, settings)
    elif kind == "pod":
        document = await _explain_pod(api, found, settings)
    else:
        document = await _explain_workload(api, kind, found, settings)
    show(document, terminal.safe(_lines(document)), arguments.output)
    return 0


async def _find(api: Api, kind: str | None, name: str) -> tuple[str, Json]:
    if kind == "node":
        return kind, await cluster.node_named(api, name)
    refusal = None
    for each in (kind,) if kind else _FOR_A_BARE_NAME:
        try:
            if found := await cluster.with_retries(partial(api.find, _path(api, each, name))):
                return each, found
        except ApiError as error:
            if error.status != 403:
                raise
            refusal = refusal or error
    what = kind or "Node, and no pod or workload,"
    raise refusal or UserError(
        f"there is no {what} named {name} in the namespace {api.credentials.namespace}"
    )


def _path(api: Api, kind: str, name: str) -> str:
    namespaced = f"{_GROUPS.get(kind, '/apis/apps/v1')}/namespaces/{api.credentials.namespace}/{kind}s"
    return f"{NODES if kind == 'node' else namespaced}/{name}"


def _items(api: Api, path: str, **selectors: str) -> AsyncIterator[Json]:
    return cluster.items(api, path, {"limit": _PAGE, **selectors})


async def _pods_on(api: Api, name: str) -> list[Json] | None:
    with cluster.ignoring(403):
        return [
            pod | {"metadata": pod["metadata"] | {"managedFields": None}}
            async for pod in _items(api, cluster.PODS, **live_pods_on(name))
        ]
    return None


async def _services_of(api: Api, pods: list[Json]) -> list[str] | None:
    with cluster.ignoring(403):
        return [
            scheduling.full_name(service)
            for namespace in sorted({pod["metadata"]["namespace"] for pod in pods})
            async for service in _items(api, f"/api/v1/namespaces/{namespace}/services")
            if any(pod["metadata"]["namespace"] == namespace and is_behind(pod, service) for pod in pods)
        ]
    return None


async def _harm(api: Api, found: harm.Harm | None, pods: list[Json] | None) -> Json | None:
    if not found:
        return None
    if pods is None:
        return harm.described(found, None, None)
    hurt = list(filter(found.hurts, pods))
    return harm.described(found, hurt, await _services_of(api, hurt))


async def _absent_daemons(api: Api, node: Json, summary: NodeSummary, pods: list[Json] | None) -> list[Json]:
    if pods is not None and summary.state not in ("ready", "not covered") and taints_of(node):
        with cluster.ignoring(403):
            daemon_sets = _items(api, cluster.DAEMON_SETS)
            return [found async for one in daemon_sets if (found := kept_off(one, node, pods))]
    return []


async def _explain_node(api: Api, stored: Json, settings: Settings) -> Json:
    name, now = stored["metadata"]["name"], time.time()
    pods = await _pods_on(api, name)
    agents = [pod for pod in pods or () if scheduling.is_agent(pod) and harm.is_running(pod)]
    reports = {} if all(map(scheduling.agent_writes, agents)) else await dry_runs.reports(api, [name])
    node, summary = dry_runs.node_and_summary(stored, reports, settings, now)
    summary = fleet.with_its_pod(summary, next(iter(agents), None))
    hurt = await _harm(api, harm.harm_on(node, summary, settings), pods)
    absent = await _absent_daemons(api, node, summary, pods)
    document = explain_node(node, summary, pods, hurt, absent, settings, now)
    if document["node"]["heldBack"]:
        with cluster.ignoring(403):
            found = await fleet.read(api, settings, nodes=_items(api, NODES), ask=())
            if found.holders is not None:
                document["findings"].append(budget_finding(found.budget_size, found.holders))
    return document


async def _explain_pod(api: Api, pod: Json, settings: Settings) -> Json:
    if node_name := pod["spec"].get("nodeName"):
        node = await cluster.node_named(api, node_name)
        return {"pod": scheduling.full_name(pod)} | await _explain_node(api, node, settings)
    classes = None
    if class_name := pod["spec"].get("runtimeClassName"):
        selector = {"fieldSelector": f"metadata.name={class_name}"}
        classes = await cluster.if_allowed(api, "/apis/node.k8s.io/v1/runtimeclasses", selector)
    explanation = PodExplanation(pod, classes[0] if classes else None, settings, time.time())
    async for node in _items(api, NODES):
        explanation.add(node)
    return explanation.as_json()


async def _explain_workload(api: Api, kind: str, workload: Json, settings: Settings) -> Json:
    """Explains what keeps a workload's pods from running.

    A workload's pods are alike, so this explains a Pending pod of each node, and an unscheduled pod.
    """
    path = f"/api/v1/namespaces/{workload['metadata']['namespace']}/pods"
    total = pending = 0
    running: Counter[str] = Counter()
    examples: dict[str, Json] = {}
    async for pod in _items(api, path, labelSelector=scheduling.selector_text(workload["spec"]["selector"])):
        total += 1
        node_name = pod["spec"].get("nodeName", "")
        if harm.is_running(pod):
            running[node_name] += 1
        elif pod["status"].get("phase") == "Pending":
            pending += 1
            examples.setdefault(node_name, pod)
            if len(examples) > _MOST_NODES_OF_A_WORKLOAD:
                del examples[max(examples)]
    broken = await _broken_nodes(api, workload, running, settings)
    on_gated = None if broken is None else sum(node["pods"] for node in broken if node["gated"])
    return {
        "schemaVersion": 1,
        "workload": f"{kind} {scheduling.full_name(workload)}",
        "pods": {"all": total, "pending": pending, "running": running.total(), "onGatedNodes": on_gated},
        "brokenNodes": broken,
        "explanations": [await _explain_pod(api, examples[name], settings) for name in sorted(examples)],
    }


async def _nodes_named(api: Api, wanted: Collection[str]) -> AsyncIterator[Json]:
    if len(wanted) > _MOST_NODES_READ_SINGLY:
        async for listed_node in _items(api, NODES):
            if listed_node["metadata"]["name"] in wanted:
                yield listed_node
        return
    for name in sorted(wanted):
        if node := await cluster.with_retries(partial(api.find, f"{NODES}/{name}")):
            yield node


async def _broken_nodes(
    api: Api, workload: Json, running: Counter[str], settings: Settings
) -> list[Json] | None:
    """Describes the gated or broken nodes where the workload runs, or is None if Nodes may not be read."""
    template = workload["spec"]["template"]
    metadata = template.get("metadata", {}) | {"namespace": workload["metadata"]["namespace"]}
    replica = {"metadata": metadata, "spec": template["spec"], "status": {"phase": "Running"}}
    broken, now = [], time.time()
    with cluster.ignoring(403):
        async for node in _nodes_named(api, running.keys() - {""}):
            summary = summary_of(node, settings, now)
            found = harm.harm_on(node, summary, settings)
            hurting = found if found and found.hurts(replica) else None
            if summary.taints or hurting or summary.state == "not ready":
                broken.append(
                    {
                        "node": summary.name,
                        "pods": running[summary.name],
                        "gated": bool(summary.taints),
                        "reason": hurting.reason if hurting else summary.reason,
                        "command": hurting.command if hurting else None,
                    }
                )
        return sorted(broken, key=lambda node: (not node["command"], -node["pods"]))
    return None


def _lines(document: Json) -> Iterator[Line]:
    if "workload" in document:
        yield from _workload_lines(document)
        return
    yield from _headline(document)
    for finding in document["findings"]:
        yield BLANK
        yield from _finding(finding)
    for note in document.get("node", {}).get("history", ()):
        yield BLANK
        yield Line(0, "earlier: ", "quiet", describe_past(note))


def _workload_lines(document: Json) -> Iterator[Line]:
    pods = document["pods"]
    text = f"{document['workload']}: {pods['pending']} of its {pods['all']} pods are Pending"
    if pods["onGatedNodes"] is None:
        text += "; you may not read the Nodes on which the others run"
    else:
        text += f"; running on gated nodes: {pods['onGatedNodes']} of {pods['running']}"
    if not pods["all"]:
        text = f"{document['workload']}: it has no pods; its Events may say why"
    yield Line(0, "", "plain", text)
    broken = document["brokenNodes"] or []
    for node in broken[:_MOST_NODES_OF_A_WORKLOAD]:
        state = "gated" if node["gated"] else "broken, and not gated"
        text = f"{node['pods']} running {plural('pod', node['pods'])}; it is {state} ({node['reason']})"
        yield BLANK
        yield Line(0, f"{node['node']}: ", "bad", text)
        if node["command"]:
            yield Line(2, "Remedy: ", "remedy", f"To move its running pods: {node['command']}")
        else:
            yield Line(2, "", "quiet", "No fault is known there that hurts these running pods.")
    if more := broken[_MOST_NODES_OF_A_WORKLOAD:]:
        yield Line(0, "", "plain", f"and {len(more)} more nodes; -o json lists them")
    for explanation in document["explanations"]:
        yield BLANK
        yield from _lines(explanation)


def _headline(document: Json) -> Iterator[Line]:
    if node := document.get("node"):
        if "pod" in document:
            yield Line(0, "", "plain", f"The pod {document['pod']} is already on {node['name']}.")
        yield _state(node)
        if node["since"]:
            yield Line(2, "Since: ", "quiet", node["since"])
    elif document["openNodes"]:
        text = f"{document['pod']}: no taint or label keeps it off {listed(document['openNodes'])}"
        yield Line(0, "PENDING  ", "unsure", text)
        if document["scheduler"]:
            yield Line(2, "The scheduler says: ", "quiet", document["scheduler"])
    else:
        yield Line(0, "PENDING  ", "bad", f"{document['pod']}: it is kept off every node")


def _state(node: Json) -> Line:
    if node["state"] == "ready" and node["suspect"]:
        return Line(0, "SUSPECT  ", "unsure", f"{node['name']}: still ready, but pods are steered away")
    tone = "good" if node["state"] == "ready" else "bad"
    return Line(0, f"{node['state'].upper()}  ", tone, f"{node['name']}: {node['message']}")


def _finding(finding: Json) -> Iterator[Line]:
    if nodes := finding.get("nodes"):
        yield Line(0, f"{finding['subject']} ", "plain", f"keeps it off {len(nodes)}: {listed(nodes)}")
        whose = "" if finding["causes"] else "; this is not netready's doing"
        yield Line(2, "Why:    ", "quiet", finding["message"] + whose)
    else:
        yield Line(0, f"{finding['subject']}: ", "plain", finding["message"])
    if "evidence" in finding:
        since = f", since {finding['since']}" * bool(finding["since"])
        again = f", {finding['times']} times" * (finding["times"] > 1)
        yield Line(2, "Probe:  ", "quiet", finding["probe"] + since + again)
    if evidence := finding.get("evidence"):
        yield Line(2, "Evidence: ", "quiet", ", ".join(f"{key}={value}" for key, value in evidence.items()))
    for cause in finding.get("causes", ())[:3]:
        yield Line(2, "Cause:  ", "bad", f"{cause['reason']} on {cause['nodes']}, such as {cause['example']}")
        yield Line(2, "Remedy: ", "remedy", cause["remedy"])
        yield from _profile(cause)
    if finding["remedy"]:
        yield Line(2, "Remedy: ", "remedy", finding["remedy"])
    yield from _profile(finding)


def _profile(finding: Json) -> Iterator[Line]:
    if profile := finding.get("profile"):
        yield Line(2, "Profile: ", "quiet", describe_profile(profile))
