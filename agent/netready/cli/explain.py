"""netready explain"""

import time
from argparse import Namespace
from collections.abc import Iterator

from netready.cli.common import cluster, fleet
from netready.cli.common.output import show
from netready.config.settings import Settings
from netready.kube.client import METADATA_LIST, NODES, Api
from netready.kube.errors import ApiError
from netready.model import Json
from netready.report import terminal
from netready.report.fleet.explain_node import explain_node, used_up
from netready.report.fleet.explain_pod import PodExplanation
from netready.report.terminal import BLANK, Line
from netready.util.errors import UserError
from netready.util.text import listed


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _explain)


async def _explain(api: Api, arguments: Namespace) -> int:
    kind, name = arguments.subject
    settings = await cluster.agent_settings(api, arguments)
    document = await (_node if kind == "node" else _pod)(api, name, settings)
    show(document, terminal.safe(_lines(document)), arguments.output)
    return 0


async def _node(api: Api, name: str, settings: Settings) -> Json:
    node = await cluster.node_named(api, name)
    pods = await cluster.if_allowed(
        api, "/api/v1/pods", {"fieldSelector": f"spec.nodeName={name}"}, METADATA_LIST
    )
    document = explain_node(
        node, None if pods is None else [pod["metadata"]["name"] for pod in pods], settings, time.time()
    )
    if document["node"]["heldBack"]:
        found = await _fleet_if_allowed(api, settings)
        if found and found.holders is not None:
            document["findings"].append(used_up(found.budget_size, found.holders))
    return document


async def _fleet_if_allowed(api: Api, settings: Settings) -> fleet.Fleet | None:
    try:
        return await fleet.read(api, settings)
    except ApiError as error:
        if error.status != 403:
            raise
        return None


async def _pod(api: Api, name: str, settings: Settings) -> Json:
    namespace = api.credentials.namespace
    pod = await cluster.patiently(lambda: api.find(f"/api/v1/namespaces/{namespace}/pods/{name}"))
    if pod is None:
        raise UserError(f"there is no pod named {name} in the namespace {namespace}")
    if node_name := pod["spec"].get("nodeName"):
        return {"pod": f"{namespace}/{name}"} | await _node(api, node_name, settings)
    classes = None
    if class_name := pod["spec"].get("runtimeClassName"):
        selector = {"fieldSelector": f"metadata.name={class_name}"}
        classes = await cluster.if_allowed(api, "/apis/node.k8s.io/v1/runtimeclasses", selector)
    explanation = PodExplanation(pod, classes[0] if classes else None, settings, time.time())
    async for node in cluster.items(api, NODES):
        explanation.add(node)
    return explanation.as_json()


def _headline(node: Json) -> Line:
    if node["state"] == "ready" and node["suspect"]:
        return Line(0, "SUSPECT  ", "unsure", f"{node['name']}: still ready, but pods are steered away")
    tone = "good" if node["state"] == "ready" else "bad"
    return Line(0, f"{node['state'].upper()}  ", tone, f"{node['name']}: {node['message']}")


def _lines(document: Json) -> Iterator[Line]:
    if node := document.get("node"):
        if "pod" in document:
            yield Line(0, "", "plain", f"The pod {document['pod']} is already on {node['name']}.")
        yield _headline(node)
    elif document["openNodes"]:
        yield Line(
            0,
            "PENDING  ",
            "unsure",
            f"{document['pod']}: no taint or label keeps it off {listed(document['openNodes'])}",
        )
        if document["scheduler"]:
            yield Line(2, "The scheduler says: ", "quiet", document["scheduler"])
    else:
        yield Line(0, "PENDING  ", "bad", f"{document['pod']}: it is kept off every node")
    for finding in document["findings"]:
        yield BLANK
        if "nodes" in finding:
            yield Line(
                0,
                f"{finding['subject']} ",
                "plain",
                f"keeps it off {len(finding['nodes'])}: {listed(finding['nodes'])}",
            )
            yield Line(
                2,
                "Why:    ",
                "quiet",
                finding["message"] + ("" if finding["causes"] else "; this is not netready's doing"),
            )
        else:
            yield Line(0, f"{finding['subject']}: ", "plain", finding["message"])
        for cause in finding.get("causes", ())[:3]:
            yield Line(
                2, "Cause:  ", "bad", f"{cause['reason']} on {cause['nodes']}, such as {cause['example']}"
            )
            yield Line(2, "Remedy: ", "plain", cause["remedy"])
        if finding["remedy"]:
            yield Line(2, "Remedy: ", "plain", finding["remedy"])
