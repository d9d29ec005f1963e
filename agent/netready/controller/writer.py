"""Applies the newest plan to the cluster, at a limited rate. Only evictions are made elsewhere.

Each write is conditional on the version of the object that the plan was made from. A plan that is outdated,
or comes from a second controller, therefore changes nothing.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from netready.controller.plan import Edit, FleetPlan
from netready.kube import api_servers, pacing
from netready.kube.client import MERGE_PATCH, NODES, STRATEGIC_PATCH, Api
from netready.kube.errors import ApiError
from netready.kube.events import Events, event_on
from netready.kube.leases import delete_lease, holder_of, name_of
from netready.kube.watch import Mirror
from netready.model import Json
from netready.util.pacing import Wakeup
from netready.util.text import printable

log = logging.getLogger(__name__)

# A watch that has not shown a known change to a Node after this many seconds is dead, though it is open.
_WATCH_LAGS_AT_MOST = 30.0


class WatchBehind(Exception):
    """The watch of the Nodes no longer follows the cluster, as after a restore of etcd."""


class _Write(NamedTuple):
    send: Callable[[], Awaitable[None]]
    is_urgent: bool = True


class _Setback(NamedTuple):
    failures: int = 0
    retry_at: float = 0.0


_NO_SETBACK = _Setback()


class Writer:
    def __init__(
        self, api: Api, nodes: Mirror, events: Events, decisions: Counter[str], is_leading: Callable[[], bool]
    ) -> None:
        self._api = api
        self._nodes = nodes
        self._events = events
        self._decisions = decisions
        self._is_leading = is_leading
        self._rate = pacing.CONTROLLER_WRITES.bucket()
        self._warnings = pacing.CONTROLLER_WARNINGS.bucket()
        self._wakeup = Wakeup()
        # Each write is keyed by the object that it changes, as in "nodes/NAME".
        self._wanted: dict[str, _Write] = {}
        self._setbacks: dict[str, _Setback] = {}
        self._under_way: set[str] = set()
        # After a write or a conflict, the watch's copy of that Node is outdated. Its version and the time are
        # kept, to avoid writes that must fail and to notice a watch that never catches up.
        self._outdated: dict[str, tuple[str, float]] = {}
        # An edit whose write failed, as by a timeout, may still have taken effect. Its Events are held until
        # the watch shows that it did.
        self._unconfirmed: dict[str, Edit] = {}

    @property
    def backlog(self) -> int:
        return len(self._wanted)

    def submit(self, plan: FleetPlan | None) -> None:
        """Replaces what is left of the last plan. None drops it, for when the watches are out of date."""
        self._wanted = self._writes_for(plan) if plan else {}
        self._setbacks = {key: found for key, found in self._setbacks.items() if key in self._wanted}
        versions = self._nodes.versions
        self._outdated = {
            name: found for name, found in self._outdated.items() if plan and versions.get(name) == found[0]
        }
        if plan:
            for name in list(self._unconfirmed):
                self._confirm(name)
                if name not in plan.edits:
                    self._unconfirmed.pop(name, None)
        self._wakeup.set()

    def _writes_for(self, plan: FleetPlan) -> dict[str, _Write]:
        writes: dict[str, _Write] = {}
        for config_map, addresses in plan.api_servers:
            key = f"configmaps/{config_map['metadata']['name']}"
            writes[key] = _Write(partial(self._publish, config_map, addresses))
        for lease in plan.freed_slots:
            holder = holder_of(lease)
            # A node's slot in the budget is freed only after its taint has been lifted, or another node could
            # take the slot and exceed the budget.
            if holder not in plan.edits or not plan.edits[holder].taints:
                free = partial(self._free, lease, plan.fleet.nodes.get(holder))
                writes[f"leases/{name_of(lease)}"] = _Write(free)
        for name, edit in plan.edits.items():
            writes[f"nodes/{name}"] = _Write(
                partial(self._edit, plan.fleet.nodes[name], edit), edit.is_urgent
            )
        return writes

    async def run(self) -> None:
        at_once = asyncio.Semaphore(pacing.CONTROLLER_WRITES_AT_ONCE)
        async with asyncio.TaskGroup() as group:
            while True:
                # The write is chosen after all waiting, so that an urgent one never stands in a queue.
                await at_once.acquire()
                await asyncio.sleep(self._rate.spend())
                key = await self._next_key()
                self._under_way.add(key)
                group.create_task(self._attempt(key)).add_done_callback(lambda _: at_once.release())

    async def _next_key(self) -> str:
        """Waits for a write that is due. Urgent ones go first, and then those that have failed least."""
        while True:
            await self._api.throttling()
            now = time.monotonic()
            due = (
                (not write.is_urgent, setback.failures, place, key)
                for place, (key, write) in enumerate(self._wanted.items())
                if (setback := self._setbacks.get(key, _NO_SETBACK)).retry_at <= now
                and key not in self._under_way
            )
            if (first := min(due, default=None)) and self._is_leading():
                return first[-1]
            pauses = (found.retry_at - now for found in self._setbacks.values() if found.retry_at > now)
            await self._wakeup.wait(1 if first else min(pauses, default=None))

    async def _attempt(self, key: str) -> None:
        try:
            if write := self._wanted.get(key):
                await write.send()
                self._setbacks.pop(key, None)
                if self._wanted.get(key) is write:
                    del self._wanted[key]
        except ApiError as error:
            failures = self._setbacks.get(key, _NO_SETBACK).failures + 1
            self._setbacks[key] = _Setback(failures, time.monotonic() + pacing.RETRY.pause(failures))
            if error.status not in (404, 409) and self._warnings.allows():
                log.warning("%s: %s; trying again", printable(key), error)
        finally:
            self._under_way.discard(key)
            self._wakeup.set()

    async def _publish(self, config_map: Json, addresses: str) -> None:
        metadata = config_map["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/configmaps/{metadata['name']}"
        patch = {"metadata": metadata, "data": {api_servers.ADDRESSES_KEY: addresses}}
        await self._api.send("PATCH", path, patch, MERGE_PATCH, {"fieldManager": "netready-controller"})
        log.info("the API server is at %s", addresses)

    async def _free(self, lease: Json, holder: Json | None) -> None:
        # A holder that has changed since the plan was made may need its slot again.
        if self._nodes.objects.get(holder_of(lease)) is holder and await delete_lease(self._api, lease):
            log.info("freed %s", printable(name_of(lease)))

    async def _edit(self, node: Json, edit: Edit) -> None:
        name = node["metadata"]["name"]
        # A Node that has changed since the plan was made gets a new plan, so this one is dropped.
        if self._nodes.objects.get(name) is not node:
            return
        version = listed = self._nodes.versions[name]
        self._refuse_if_outdated(name, listed)
        try:
            # The conditions go first, so that no taint leaves a Node that still says that it is broken.
            if edit.conditions:
                patch = edit.status_patch(node, self._api.server_time())
                version = await self._patch(name, "/status", version, patch, STRATEGIC_PATCH)
            if edit.taints or edit.labels or edit.annotations:
                version = await self._patch(name, "", version, edit.node_patch(node), MERGE_PATCH)
        except ApiError as error:
            # A webhook may answer 409 too, and only the wording tells that from an outdated version.
            if error.status == 409 and "has been modified" in str(error):
                self._outdated[name] = listed, time.monotonic()
            if edit.decisions and (version != listed or not 400 <= error.status < 500):
                self._unconfirmed[name] = edit
                self._confirm(name)
            raise
        if version != listed:
            self._outdated[name] = listed, time.monotonic()
        if edit.decisions:
            self._announce(node, edit)

    def _refuse_if_outdated(self, name: str, listed: str) -> None:
        outdated, since = self._outdated.get(name, ("", 0))
        if outdated == listed:
            if time.monotonic() > since + _WATCH_LAGS_AT_MOST:
                raise WatchBehind
            raise ApiError(409, "the watch has not yet shown the Node's last change")

    def _confirm(self, name: str) -> None:
        if (node := self._nodes.objects.get(name)) and self._unconfirmed[name].has_taken_effect(node):
            self._announce(node, self._unconfirmed[name])

    def _announce(self, node: Json, edit: Edit) -> None:
        name = node["metadata"]["name"]
        self._unconfirmed.pop(name, None)
        for decision in edit.decisions:
            log.info("%s: %s", name, printable(decision.message))
            self._decisions[decision.reason] += 1
            self._events.add(event_on(node, decision.reason, decision.message, decision.warning))
        self._events.flush()

    async def _patch(self, name: str, subresource: str, version: str, patch: Json, kind: str) -> str:
        patch["metadata"] = patch.get("metadata", {}) | {"resourceVersion": version}
        path, manager = f"{NODES}/{name}{subresource}", {"fieldManager": "netready-controller"}
        return str((await self._api.send("PATCH", path, patch, kind, manager))["metadata"]["resourceVersion"])
