"""Implements the command `netready release`, with its flags."""

import time
from argparse import ArgumentParser, Namespace

from netready.commands.shared import cluster, flags
from netready.commands.shared.output import say
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.portforward import pod_path
from netready.model import Json
from netready.report import scheduling, stuck_pods
from netready.report.node_summary import NodeSummary, summary_of
from netready.util.errors import UserError
from netready.util.text import plural, printable

DESCRIPTION = (
    "It takes only pods that never got a network and have a controller other than a DaemonSet. On a node "
    "with no fault, they must have waited two minutes. A Job counts an eviction against its backoffLimit. "
    "It exits 1 if you say no, or if an eviction is refused."
)

_REPLACE_THEIR_PODS = {"ReplicaSet", "ReplicationController", "StatefulSet", "Job"}


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    parser.add_argument("node", type=flags.node_name, metavar="node/NAME")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    parser.add_argument("--dry-run", action="store_true", help="only list them")


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _release, writes=not arguments.dry_run)


async def _release(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments)
    stored = await cluster.node_named(api, arguments.node)
    node = summary_of(stored, settings, time.time())
    selector = {"fieldSelector": f"spec.nodeName={node.name},status.phase=Pending"}
    pending = [pod async for pod in cluster.items(api, cluster.PODS, selector)]
    movable = []
    for pod in stuck_pods.pods_among(pending, node, api.server_time()):
        entry = stuck_pods.described(pod)
        fate = f"stays, as {entry['keptBecause']}" if entry["keptBecause"] else f"of {entry['controller']}"
        print(printable(f"{entry['pod']}  {fate}"))
        if not entry["keptBecause"]:
            movable.append(pod)
    if not movable:
        print(f"{node.name}: nothing to evict")
        return 0
    _caution(node, stored, movable)
    count = f"{len(movable)} {plural('pod', len(movable))}"
    if arguments.dry_run:
        print(f"{node.name}: would evict {count}")
        return 0
    if not arguments.yes and not _confirmed(f"Evict {count} from {node.name}?"):
        print("Nothing was evicted.")
        return 1
    # The Node is read again, because it may have been repaired while the user was deciding.
    node = summary_of(await cluster.node_named(api, node.name), settings, time.time())
    refusals = [await _evict(api, pod, node) for pod in movable]
    return 1 if any(refusals) else 0


def _caution(node: NodeSummary, stored: Json, pods: list[Json]) -> None:
    if not (node.taints or node.suspect_taint or stored["spec"].get("unschedulable")):
        print(f"Nothing keeps their successors off {node.name}. To do so first: kubectl cordon {node.name}")
    kinds = {scheduling.controller_of(pod)["kind"] for pod in pods}
    if unknown := sorted(kinds - _REPLACE_THEIR_PODS):
        print(printable(f"A {' or '.join(unknown)} may fail when its pod goes, instead of making another."))
    if "Job" in kinds:
        print(
            "A Job counts an eviction against its backoffLimit, unless its podFailurePolicy says otherwise."
        )


def _confirmed(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise UserError("nobody is there to confirm; give --yes") from None


async def _evict(api: Api, listed: Json, node: NodeSummary) -> bool:
    """Evicts a stuck pod unless it has started meanwhile, and returns whether the eviction was refused."""
    name, path = scheduling.full_name(listed), pod_path(listed)

    async def attempt() -> str:
        pod = await api.find(path)
        if pod is None or pod["metadata"]["uid"] != listed["metadata"]["uid"]:
            return "has gone"
        if not stuck_pods.pods_among([pod], node, api.server_time()):
            return "is no longer stuck"
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod["metadata"]["name"]},
            "deleteOptions": {
                "preconditions": {key: pod["metadata"][key] for key in ("uid", "resourceVersion")}
            },
        }
        await api.send("POST", f"{path}/eviction", eviction)
        return "evicted"

    try:
        print(printable(f"{name}  {await cluster.with_retries(attempt)}"))
    except ApiError as error:
        say(f"{name} was not evicted: {error}")
        return True
    return False
