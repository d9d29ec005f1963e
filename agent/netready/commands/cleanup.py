"""Implements the command `netready cleanup`, with its flags."""

import asyncio
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection
from functools import partial

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_fixed

from netready import names
from netready.commands.shared import cluster, flags, progress
from netready.commands.shared.output import say
from netready.kube.client import NODES, Api, Params
from netready.kube.errors import ApiError
from netready.kube.leases import delete_lease, holder_of, leases_path
from netready.kube.removal import leftovers_on, remove
from netready.model import Json
from netready.report import scheduling
from netready.util.text import listed, plural, printable

DESCRIPTION = (
    "It removes netready's taints, conditions, labels, annotations and Leases. It refuses to clean a node "
    "on which an agent is running or would be started, unless that agent is in a dry run. To clean all "
    "Nodes, remove the controller first too."
)

_AT_ONCE = 16
_WARNING = (
    f"If your node pools register new nodes with the taint {names.STARTUP_TAINT}, stop that. Without "
    "netready nothing lifts it, so those nodes would stay empty."
)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_cluster_flags(parser)
    parser.add_argument(
        "node",
        nargs="?",
        type=flags.node_name,
        metavar="node/NAME",
        help="only this Node, while agents run elsewhere",
    )
    parser.add_argument("--dry-run", action="store_true", help="only say what would be removed")
    parser.add_argument(
        "--wait",
        default="0",
        type=flags.duration,
        metavar="TIME",
        help="how long to wait for the agents to be gone (default: not at all)",
    )
    parser.add_argument(
        "--taint-key",
        action="append",
        default=[],
        metavar="KEY",
        help="a renamed taint or one of taints.startupKeys, to remove too; may be repeated",
    )


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _cleanup, writes=not arguments.dry_run)


async def _cleanup(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments, for_writing=True)
    named_keys = {*settings.taints.named_keys, *arguments.taint_key}
    only = arguments.node
    if running := await _wait_for_agents(api, only, 0 if arguments.dry_run else arguments.wait):
        say(_refusal(only, running))
        if not arguments.dry_run:
            return 1
    changed, failures = await _clean_nodes(api, only, named_keys, arguments.dry_run)
    # A Node that could not be cleaned keeps its taint, so it must go on counting against the budget.
    for label in () if failures else (names.SLOT_HOLDER_LABEL, names.TURN_HOLDER_LABEL):
        await _delete_leases(api, label, only, arguments.dry_run)
    if not only:
        await _delete_controller_lease(api, arguments.dry_run)
    for failure in failures:
        say(failure)
    if not failures:
        print(f"{changed} {plural('Node', changed)} {'to clean' if arguments.dry_run else 'cleaned'}.")
    if not only:
        print(f"Warning: {_WARNING}")
    return 1 if failures else 0


def _refusal(node_name: str | None, running: list[str]) -> str:
    if not node_name:
        return f"agents would put everything back; first remove {listed(running, 3)}"
    return (
        f"{listed(running, 3)} would put everything back on {node_name}; "
        f"to let pods on, use netready override {node_name} --for 1h"
    )


async def _delete_leases(api: Api, label: str, node_name: str | None, dry_run: bool) -> None:
    for lease in await cluster.leases(api, label) or ():
        if node_name in (None, holder_of(lease)):
            await _delete(api, lease, dry_run)


async def _delete_controller_lease(api: Api, dry_run: bool) -> None:
    named = {"fieldSelector": f"metadata.name={names.CONTROLLER_LEASE}"}
    for namespace in dict.fromkeys(cluster.trusted_namespaces(api)):
        for lease in await cluster.if_allowed(api, leases_path(namespace), named) or ():
            await _delete(api, lease, dry_run)


async def _delete(api: Api, lease: Json, dry_run: bool) -> None:
    print(f"{_verb(dry_run)} the Lease {scheduling.full_name(lease)}")
    if not dry_run:
        await cluster.with_retries(partial(delete_lease, api, lease))


def _verb(dry_run: bool) -> str:
    return "would remove" if dry_run else "removing"


async def _wait_for_agents(api: Api, node_name: str | None, seconds: float) -> list[str]:
    """Waits for the agents to go, and returns those that are still there when the time is up."""
    progress.note("waiting for the agents to go" if seconds else "looking for agents")
    polling = AsyncRetrying(
        retry=retry_if_result(bool),
        stop=stop_after_delay(seconds),
        wait=wait_fixed(1),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    return await polling(_agents, api, node_name)


async def _clean_nodes(
    api: Api, only: str | None, named_keys: Collection[str], dry_run: bool
) -> tuple[int, list[str]]:
    """Removes what netready wrote to the Nodes. Returns how many had anything to remove, and the errors."""
    progress.note("looking through the Nodes")
    changed, failures = 0, []
    limit = asyncio.Semaphore(_AT_ONCE)
    selector = {"fieldSelector": f"metadata.name={only}"} if only else {}

    async def clean(name: str) -> None:
        try:
            await cluster.with_retries(partial(_clean, api, name, named_keys), tries=8)
        except ApiError as error:
            failures.append(f"{name}: {error}")
        finally:
            limit.release()

    async with asyncio.TaskGroup() as group:
        try:
            async for node in cluster.items(api, NODES, selector):
                if leftovers := leftovers_on(node, named_keys):
                    changed += 1
                    print(printable(f"{node['metadata']['name']}: {_verb(dry_run)} {leftovers}"))
                    if not dry_run:
                        await limit.acquire()
                        group.create_task(clean(node["metadata"]["name"]))
        except ApiError as error:
            failures.append(str(error))
    return changed, failures


async def _agents(api: Api, node_name: str | None) -> list[str]:
    """Names the DaemonSets and pods that would put back what cleanup removes.

    With `node_name`, they are the agents that write to that Node. Without it, they are all agents and the
    controller's pods.
    """
    node = await cluster.node_named(api, node_name) if node_name else None
    on_the_node = {"fieldSelector": f"spec.nodeName={node_name}"} if node else {}

    async def active(kind: str, path: str, params: Params, counts: Callable[[Json], bool]) -> list[str]:
        return [
            f"the {kind} {scheduling.full_name(item)}"
            async for item in cluster.items(api, path, params)
            if counts(item) and scheduling.is_active(item, time.time())
        ]

    def starts_one(daemon_set: Json) -> bool:
        return not node or scheduling.puts_a_writing_agent_on(daemon_set, node)

    def writes(pod: Json) -> bool:
        return not node or scheduling.agent_writes(pod)

    found = await active("DaemonSet", cluster.DAEMON_SETS, cluster.AGENTS, starts_one)
    found += await active("pod", cluster.PODS, cluster.AGENTS | on_the_node, writes)
    if not node:
        found += await active("pod", cluster.PODS, {"labelSelector": names.CONTROLLER_SELECTOR}, writes)
    return found


async def _clean(api: Api, name: str, named_keys: Collection[str]) -> None:
    if node := await api.find(f"{NODES}/{name}"):
        await remove(api, node, leftovers_on(node, named_keys))
