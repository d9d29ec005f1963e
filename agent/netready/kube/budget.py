"""The fleet budget: a node may be tainted only while it holds one of a fixed set of Leases.

Creating a Lease is atomic, so the slots need no controller. They never expire by time, since the
taint of a dead agent stays too; a waiting node takes over one whose Node is gone.
"""

import random
import time

from netready import names
from netready.kube.client import METADATA, NODES, Api
from netready.kube.errors import ApiError, backoff
from netready.model import Json
from netready.policy.gates import Slot

ALL_LEASES = "/apis/coordination.k8s.io/v1/leases"
_TRIES = 3
# After these rounds a waiter in a large fleet tries one slot at a time: the many waiters cover the rest.
_EAGER_ROUNDS, _SMALL_BUDGET = 3, 10


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


async def delete_slot(api: Api, lease: Json) -> None:
    """Deletes it only as we last saw it: it may have been taken over since."""
    metadata = lease["metadata"]
    path = f"{leases_path(metadata['namespace'])}/{metadata['name']}"
    try:
        await api.send(
            "DELETE", path, {"preconditions": {key: metadata[key] for key in ("uid", "resourceVersion")}}
        )
    except ApiError as error:
        if error.status not in (404, 409):
            raise


async def slots_of(api: Api, namespace: str, node_uid: str) -> list[Json]:
    page = await api.get(leases_path(namespace), {"labelSelector": f"{names.SLOT_HOLDER_LABEL}={node_uid}"})
    return page.get("items") or []


class Budget:
    """The claim of one Node, by its uid."""

    def __init__(self, api: Api, name: str, uid: str) -> None:
        self._api = api
        self._name = name
        self.uid = uid
        self._namespace = api.credentials.namespace
        # None when we must ask: after a restart, or a write whose answer never came.
        self._held: list[Json] | None = None
        self._refusals = 0
        self.retry_at: float | None = None

    @property
    def slot(self) -> str | None:
        return self._held[0]["metadata"]["name"] if self._held else None

    def doubt(self) -> None:
        """Has the next call ask the API server, in case someone has deleted our Lease."""
        if self._held:
            self._held = None

    async def holds_any(self) -> bool:
        if self._held is None:
            self._held = await slots_of(self._api, self._namespace, self.uid)
        return bool(self._held)

    async def claim(self, size: int) -> Slot:
        await self.holds_any()
        held = self._held or []
        valid = [lease for lease in held if _index(lease) < size][:1]
        if not valid:
            if self.retry_at and time.monotonic() < self.retry_at:
                return Slot.REFUSED
            self._held = None
            valid = await self._take(size)
            self._held = held + valid
            if not valid:
                self._refusals += 1
                self.retry_at = time.monotonic() + backoff(self._refusals + 1)
                return Slot.REFUSED
        # Left over from a larger budget, or from a claim that was made twice.
        for lease in held:
            if lease not in valid:
                await delete_slot(self._api, lease)
        self._held = valid
        self.stop_waiting()
        return Slot.HELD

    def stop_waiting(self) -> None:
        self._refusals, self.retry_at = 0, None

    async def release(self) -> None:
        held, self._held = self._held or [], None
        for lease in held:
            await delete_slot(self._api, lease)
        self._held = []

    async def _take(self, size: int) -> list[Json]:
        # A small budget is searched whole, so that no node is refused while a slot is free.
        tries = size if size <= _SMALL_BUDGET else _TRIES if self._refusals < _EAGER_ROUNDS else 1
        slots = [f"{names.SLOT_PREFIX}{index}" for index in random.sample(range(size), tries)]
        path = leases_path(self._namespace)
        for name in slots:
            if lease := await self._write("POST", path, self._lease({"name": name})):
                return [lease]
        for name in slots[:_TRIES]:
            found = await self._api.find(f"{path}/{name}")
            if found and await self._is_free_for_us(found):
                claim = self._lease({"name": name, "resourceVersion": found["metadata"]["resourceVersion"]})
                if lease := await self._write("PUT", f"{path}/{name}", claim):
                    return [lease]
        return []

    async def _is_free_for_us(self, lease: Json) -> bool:
        holder = lease.get("spec", {}).get("holderIdentity")
        if not holder or holder == self._name:
            return True
        node = await self._api.find(f"{NODES}/{holder}", accept=METADATA)
        uid = (lease["metadata"].get("labels") or {}).get(names.SLOT_HOLDER_LABEL)
        return node is None or uid not in (None, node["metadata"]["uid"])

    async def _write(self, method: str, path: str, lease: Json) -> Json | None:
        try:
            return await self._api.send(method, path, lease)
        except ApiError as error:
            if error.status == 409 or (error.status == 404 and method == "PUT"):
                return None
            raise

    def _lease(self, metadata: Json) -> Json:
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": self.uid}
        return {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": metadata
            | {"labels": {names.SLOT_HOLDER_LABEL: self.uid}, "ownerReferences": [owner]},
            "spec": {"holderIdentity": self._name},
        }


def _index(lease: Json) -> float:
    number = lease["metadata"]["name"].removeprefix(names.SLOT_PREFIX)
    return int(number) if number.isdecimal() else float("inf")
