"""Applies the newest plan to the cluster, at a limited rate. It is the controller's only writer.

Each write is conditional on the version of the object that the plan was made from. A plan that is outdated,
or comes from a second controller, therefore changes nothing.
"""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from functools import partial

from netready.controller.plan import Edit, FleetPlan
from netready.kube import api_servers, pacing
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.kube.errors import ApiError
from netready.kube.events import Events, event_on
from netready.kube.leases import delete_lease, name_of
from netready.kube.watch import Mirror
from netready.model import Json
from netready.policy import node_status
from netready.policy.node import our_conditions, taints_of
from netready.util.pacing import Wakeup
from netready.util.text import printable

log = logging.getLogger(__name__)

_Write = Callable[[], Awaitable[None]]


class Writer:
    def __init__(self, api: Api, nodes: Mirror, events: Events) -> None:
        self.decisions: Counter[str] = Counter()
        self._api = api
        self._nodes = nodes
        self._events = events
        self._rate = pacing.CONTROLLER_WRITES.bucket()
        self._wakeup = Wakeup()
        # Each write is keyed by the object that it changes, as in "nodes/NAME".
        self._wanted: dict[str, _Write] = {}
        self._queue: deque[str] = deque()
        self._under_way: set[str] = set()
        # This has each Node's version before our last write. Until the watch moves on, our copy is outdated.
        self._written_at: dict[str, str] = {}

    @property
    def backlog(self) -> int:
        return len(self._wanted)

    def submit(self, plan: FleetPlan | None) -> None:
        """Replaces what is left of the last plan. None drops it, for when the watches are out of date."""
        self._wanted = self._writes_for(plan) if plan else {}
        self._queue = deque(self._wanted)
        self._written_at = {
            name: version
            for name, version in self._written_at.items()
            if self._nodes.versions.get(name) == version
        }
        self._wakeup.set()

    def _writes_for(self, plan: FleetPlan) -> dict[str, _Write]:
        writes: dict[str, _Write] = {}
        for config_map, addresses in plan.api_servers:
            writes[f"configmaps/{config_map['metadata']['name']}"] = partial(
                self._publish, config_map, addresses
            )
        for lease in plan.freed_slots:
            writes[f"leases/{name_of(lease)}"] = partial(self._free, lease)
        for name, edit in sorted(plan.edits.items(), key=lambda item: not item[1].is_urgent):
            writes[f"nodes/{name}"] = partial(self._edit, plan.fleet.nodes[name], edit)
        return writes

    async def run(self) -> None:
        at_once = asyncio.Semaphore(pacing.CONTROLLER_WRITES_AT_ONCE)
        async with asyncio.TaskGroup() as group:
            while True:
                while self._queue:
                    key = self._queue.popleft()
                    if key not in self._under_way:
                        self._under_way.add(key)
                        group.create_task(self._keep_trying(key, at_once))
                        await asyncio.sleep(self._rate.spend())
                await self._wakeup.wait(None)

    async def _keep_trying(self, key: str, at_once: asyncio.Semaphore) -> None:
        """Writes one object until the newest plan's write to it has been made."""

        async def attempt() -> None:
            await self._api.throttling()
            async with at_once:
                if write := self._wanted.get(key):
                    await write()
                    if self._wanted.get(key) is write:
                        del self._wanted[key]

        async def pause(seconds: float) -> None:
            await asyncio.sleep(seconds)
            await asyncio.sleep(self._rate.spend())

        def failed(error: ApiError) -> None:
            if error.status not in (404, 409):
                log.warning("%s: %s; trying again", key, error)

        while key in self._wanted:
            await pacing.retrying(pacing.RETRY, failed, sleep=pause)(attempt)
        self._under_way.discard(key)

    async def _publish(self, config_map: Json, addresses: str) -> None:
        metadata = config_map["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/configmaps/{metadata['name']}"
        patch = {"metadata": metadata, "data": {api_servers.ADDRESSES_KEY: addresses}}
        await self._api.send("PATCH", path, patch, MERGE_PATCH, {"fieldManager": "netready-controller"})
        log.info("the API server is at %s", addresses)

    async def _free(self, lease: Json) -> None:
        if await delete_lease(self._api, lease):
            log.info("freed %s", printable(name_of(lease)))

    async def _edit(self, node: Json, edit: Edit) -> None:
        name = node["metadata"]["name"]
        # A Node that has changed since the plan was made gets a new plan, so this one is dropped.
        if self._nodes.objects.get(name) is not node:
            return
        version = listed = self._nodes.versions[name]
        if self._written_at.get(name) == listed:
            raise ApiError(409, "the watch has not yet shown our last write")
        # The conditions go first, so that no taint leaves a Node that still says that it is broken.
        if edit.conditions:
            patch = _status_patch(node, edit, self._api.server_time())
            version = await self._patch(name, "/status", version, patch, STRATEGIC_PATCH)
        if edit.taints or edit.labels or edit.annotations:
            version = await self._patch(name, "", version, _node_patch(node, edit), MERGE_PATCH)
        if version != listed:
            self._written_at[name] = listed
        for decision in edit.decisions:
            log.info("%s: %s", name, printable(decision.message))
            self.decisions[decision.reason] += 1
            self._events.add(event_on(node, decision.reason, decision.message, decision.warning))
        self._events.flush()

    async def _patch(self, name: str, subresource: str, version: str, patch: Json, kind: str) -> str:
        patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": version}
        path, manager = f"{NODES}/{name}{subresource}", {"fieldManager": "netready-controller"}
        return str((await self._api.send("PATCH", path, patch, kind, manager))["metadata"]["resourceVersion"])


def _status_patch(node: Json, edit: Edit, now: float) -> Json:
    published = our_conditions(node)
    conditions = [
        node_status.condition_entry(name, verdict, published.get(name, {}), now, now)
        if verdict
        else {"type": name, "$patch": "delete"}
        for name, verdict in edit.conditions.items()
    ]
    return {"status": {"conditions": conditions}}


def _node_patch(node: Json, edit: Edit) -> Json:
    sections = {"labels": edit.labels, "annotations": edit.annotations}
    patch: Json = {"metadata": {section: changes for section, changes in sections.items() if changes}}
    if edit.taints:
        kept = [taint for taint in taints_of(node) if taint["key"] not in edit.taints]
        added = [{"key": key, "effect": effect} for key, effect in edit.taints.items() if effect]
        patch["spec"] = {"taints": kept + added or None}
    return patch
