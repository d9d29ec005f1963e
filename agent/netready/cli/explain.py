"""netready explain"""

import time
from argparse import Namespace
from collections.abc import Iterator

from netready.cli.common import cluster
from netready.cli.common.output import show
from netready.config.settings import Settings
from netready.kube.client import METADATA_LIST, NODES, Api
from netready.model import Json
from netready.report import terminal
from netready.report.fleet.explain_node import explain_node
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
    return explain_node(
        node, None if pods is None else [pod["metadata"]["name"] for pod in pods], settings, time.time()
    )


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


def _lines(document: Json) -> Iterator[Line]:
    if node := document.get("node"):
        if "pod" in document:
            yield Line(0, "", "plain", f"The pod {document['pod']} is already on {node['name']}.")
        yield Line(
            0,
            f"{node['state'].upper()}  ",
            "good" if node["state"] == "ready" else "bad",
            f"{node['name']}: {node['message']}",
        )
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
