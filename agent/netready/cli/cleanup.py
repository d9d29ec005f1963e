"""netready cleanup"""

import asyncio
import sys
import time
from argparse import Namespace
from collections.abc import Collection
from functools import partial

from netready import names
from netready.cli import cluster
from netready.kube.budget import delete_slot
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.kube.errors import ApiError
from netready.model import Json
from netready.policy import gates, mirror, status
from netready.policy.conditions import our_conditions
from netready.text import listed, printable
from netready.timetext import parse_timestamp

_AT_ONCE = 16
_WARNING = (
    f"Node pools must stop registering the taint {names.STARTUP_TAINT}: nothing lifts it any more, "
    "so new nodes would stay empty."
)


def main(arguments: Namespace) -> int:
    return cluster.run(arguments, _cleanup)


async def _cleanup(api: Api, arguments: Namespace) -> int:
    settings = await cluster.agent_settings(api, arguments, for_writing=True)
    named_keys = {*settings.taints.named_keys, *arguments.taint_key}
    deadline = time.monotonic() + arguments.wait
    while running := await _agents(api):
        if arguments.dry_run or time.monotonic() >= deadline:
            print(
                f"netready: agents would put everything back; first remove {listed(running, 3)}",
                file=sys.stderr,
            )
            if not arguments.dry_run:
                return 1
            break
        await asyncio.sleep(1)

    changed, failures = 0, []
    limit = asyncio.Semaphore(_AT_ONCE)

    async def clean(name: str) -> None:
        try:
            await cluster.patiently(partial(_clean, api, name, named_keys), tries=8)
        except ApiError as error:
            failures.append(f"{name}: {error}")
        finally:
            limit.release()

    verb = "would remove" if arguments.dry_run else "removing"
    async with asyncio.TaskGroup() as group:
        try:
            async for node in cluster.items(api, NODES):
                if leftovers := _leftovers(node, named_keys):
                    changed += 1
                    print(printable(f"{node['metadata']['name']}: {verb} {leftovers}"))
                    if not arguments.dry_run:
                        await limit.acquire()
                        group.create_task(clean(node["metadata"]["name"]))
        except ApiError as error:
            failures.append(str(error))
    for lease in await cluster.slots(api) or ():
        print(f"{verb} the Lease {lease['metadata']['namespace']}/{lease['metadata']['name']}")
        if not arguments.dry_run:
            await cluster.patiently(partial(delete_slot, api, lease))
    for failure in failures:
        print(f"netready: {failure}", file=sys.stderr)
    if not failures:
        print(f"{changed} Node{'s' * (changed != 1)} {'to clean' if arguments.dry_run else 'cleaned'}.")
    print(f"Warning: {_WARNING}")
    return 1 if failures else 0


async def _agents(api: Api) -> list[str]:
    found = []
    for kind, path in (("DaemonSet", "/apis/apps/v1/daemonsets"), ("pod", "/api/v1/pods")):
        async for item in cluster.items(api, path, {"labelSelector": names.AGENT_SELECTOR}):
            if item.get("status", {}).get("phase") not in ("Succeeded", "Failed") and not _abandoned(item):
                found.append(f"the {kind} {item['metadata']['namespace']}/{item['metadata']['name']}")
    return found


def _abandoned(pod: Json) -> bool:
    """A deleted pod on a node that is down never goes, but its token stops working after a minute."""
    deleted_by = parse_timestamp(pod["metadata"].get("deletionTimestamp"))
    return deleted_by is not None and time.time() > deleted_by + 65


def _condition_types(node: Json) -> list[str]:
    return [*our_conditions(node), *[names.NETWORK_UNAVAILABLE] * mirror.is_ours(node)]


def _leftovers(node: Json, named_keys: Collection[str]) -> str:
    found = {
        "taint": [taint["key"] for taint in gates.taints_of(node) if gates.is_ours(taint["key"], named_keys)],
        "condition": _condition_types(node),
        "label": gates.ours_in(node, "labels"),
        "annotation": gates.ours_in(node, "annotations"),
    }
    return "; ".join(
        f"{kind}{'s' * (len(keys) > 1)} {listed(keys, 3)}" for kind, keys in found.items() if keys
    )


async def _clean(api: Api, name: str, named_keys: Collection[str]) -> None:
    path = f"{NODES}/{name}"
    node = await api.find(path)
    if node is None:
        return
    kept = [taint for taint in gates.taints_of(node) if not gates.is_ours(taint["key"], named_keys)]
    metadata: Json = {
        key: dict.fromkeys(gates.ours_in(node, key))
        for key in ("labels", "annotations")
        if gates.ours_in(node, key)
    }
    metadata["resourceVersion"] = node["metadata"]["resourceVersion"]
    node = await api.send(
        "PATCH", path, {"metadata": metadata, "spec": {"taints": kept or None}}, MERGE_PATCH
    )
    if types := _condition_types(node):
        await api.send("PATCH", f"{path}/status", status.removal(node, types), STRATEGIC_PATCH)
