"""Implements the command `netready explain`, with its flags."""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from functools import partial

from netready.commands.explain.node import budget_finding, explain_node
from netready.commands.explain.pod import PodExplanation
from netready.commands.shared import cluster, dry_runs, flags, fleet
from netready.commands.shared.output import show
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError
from netready.model import Json
from netready.profiles.settings import Settings
from netready.report import scheduling, terminal
from netready.report.terminal import BLANK, Line, describe_past, describe_profile
from netready.util.errors import UserError
from netready.util.text import listed

DESCRIPTION = (
    "For a node it gives the cause, evidence and remedy, the last three faults, the pods that never "
    "started, and what a removed CNI left behind. For a pod or a workload it names each taint or label "
    "that keeps it off nodes."
)

_GROUPS = {"pod": "/api/v1", "job": "/apis/batch/v1"}
_FOR_A_BARE_NAME = ("node", "pod", "deployment", "statefulset", "daemonset", "job")
_MOST_NODES_OF_A_WORKLOAD = 5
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


async def _explain_node(api: Api, stored: Json, settings: Settings) -> Json:
    name, now = stored["metadata"]["name"], time.time()
    pods = await cluster.if_allowed(api, cluster.PODS, {"fieldSelector": f"spec.nodeName={name}"})
    has_dry_run = any(scheduling.is_agent(pod) and not scheduling.agent_writes(pod) for pod in pods or ())
    reports = await dry_runs.reports(api, [name]) if has_dry_run else {}
    document = explain_node(*dry_runs.node_and_summary(stored, reports, settings, now), pods, settings, now)
    if document["node"]["heldBack"]:
        with cluster.ignoring(403):
            found = await fleet.read(api, settings)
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
    async for node in cluster.items(api, NODES):
        explanation.add(node)
    return explanation.as_json()


async def _explain_workload(api: Api, kind: str, workload: Json, settings: Settings) -> Json:
    """Explains what keeps a workload's pods from running.

    A workload's pods are alike, so this explains a Pending pod of each node, and an unscheduled pod.
    """
    path = f"/api/v1/namespaces/{workload['metadata']['namespace']}/pods"
    selector = {"labelSelector": scheduling.selector_text(workload["spec"]["selector"])}
    pods = [pod async for pod in cluster.items(api, path, selector)]
    pending = [pod for pod in pods if pod["status"].get("phase") == "Pending"]
    by_node = {pod["spec"].get("nodeName", ""): pod for pod in reversed(pending)}
    examples = [by_node[name] for name in sorted(by_node)[:_MOST_NODES_OF_A_WORKLOAD]]
    return {
        "schemaVersion": 1,
        "workload": f"{kind} {scheduling.full_name(workload)}",
        "pods": {"all": len(pods), "pending": len(pending)},
        "explanations": [await _explain_pod(api, pod, settings) for pod in examples],
    }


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
    if not pods["all"]:
        text = f"{document['workload']}: it has no pods; its Events may say why"
    yield Line(0, "", "plain", text)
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
