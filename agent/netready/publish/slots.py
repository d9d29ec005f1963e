"""The fleet budget: a node may be tainted only while it holds one of a fixed set of Leases.

Creating a Lease is atomic, so the slots need no controller. They never expire by time, since the
taint of a dead agent stays too; a waiting node takes over one whose Node is gone.
"""

import random
import time
from datetime import UTC, datetime

from netready import names
from netready.kube import shapes
from netready.kube.client import METADATA, NODES, Api
from netready.kube.errors import ApiError, backoff
from netready.model import Json
from netready.policy.budget import Slot

ALL_LEASES = "/apis/coordination.k8s.io/v1/leases"
_TRIES = 3
# Above this many slots, a waiting node tries only one at a time, as many others are trying too.
_SMALL_BUDGET = 10
# After a write that got no answer, list our Leases again at these seconds. No request outlasts the last.
_REVIEWS = (2, 5, 12, 30, 70)
# The same for a write that a killed process left behind, which is rare, and so worth fewer requests.
_FIRST_REVIEWS = (10, 300)


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


async def delete_slot(api: Api, lease: Json) -> bool:
    """Deletes it only as we last saw it: it may have been taken over since. False if it has changed."""
    metadata = lease["metadata"]
    path = f"{leases_path(metadata['namespace'])}/{metadata['name']}"
    try:
        await api.send(
            "DELETE", path, {"preconditions": {key: metadata[key] for key in ("uid", "resourceVersion")}}
        )
    except ApiError as error:
        if error.status not in (404, 409):
            raise
        return error.status == 404
    return True


class Budget:
    """The claim of one Node, by its uid."""

    def __init__(self, api: Api, name: str, uid: str) -> None:
        self._api = api
        self._name = name
        self.uid = uid
        self._path = leases_path(api.credentials.namespace)
        # None when we must ask: after a restart, or a write whose answer never came.
        self._held: list[Json] | None = None
        self._refusals = 0
        self._retry_at: float | None = None
        self._reviews = _after(_FIRST_REVIEWS)

    @property
    def slot(self) -> str | None:
        return _name(self._held[0]) if self._held else None

    @property
    def due(self) -> float | None:
        """When review() or claim() next has something to do."""
        return min(filter(None, (self._retry_at, *self._reviews)), default=None)

    def review(self) -> None:
        """Lists our Leases again when that is due, or a claim that was applied late would leak its slot."""
        later = [at for at in self._reviews if at > time.monotonic()]
        if later != self._reviews:
            self._reviews, self._held = later, None

    def forget_holdings(self) -> None:
        """Has the next call ask the API server, in case someone has deleted our Lease."""
        if self._held:
            self._held = None

    async def holdings(self, needed: bool = True) -> list[Json]:
        if self._held is None:
            try:
                self._held = await self._list(f"{names.SLOT_HOLDER_LABEL}={self.uid}")
            except ApiError as error:
                if needed or error.status != 403:
                    raise
                self._held = []
        return self._held

    async def claim(self, size: int, in_use: bool) -> Slot:
        """`in_use` says that the Node already carries what the slot is to cover."""
        held = await self.holdings()
        ours = next((lease for lease in held if _index(lease) < size), None)
        # Left over from a larger budget, or from a claim that was made twice.
        spare = [lease for lease in held if lease is not ours]
        if not ours and self._retry_at and time.monotonic() < self._retry_at:
            return Slot.REFUSED
        self._held = None
        if ours and (spare or not in_use):
            # A DELETE may be on its way, ours or `netready override`'s. A new version makes it fail.
            ours = await self._replace(ours)
        ours = ours or await self._take(size)
        if not ours:
            self._held = spare
            self._refusals += 1
            self._retry_at = time.monotonic() + backoff(self._refusals + (1 if size <= _SMALL_BUDGET else 5))
            return Slot.REFUSED
        self.stop_waiting()
        await self._delete([lease for lease in spare if _name(lease) != _name(ours)])
        self._held = [ours]
        return Slot.HELD

    def stop_waiting(self) -> None:
        self._refusals, self._retry_at = 0, None

    async def release(self) -> None:
        held, self._held = self._held or [], None
        await self._delete(held)
        self._held = []

    async def _take(self, size: int) -> Json | None:
        # A small budget is searched whole, so that no node is refused while a slot is free.
        small = size <= _SMALL_BUDGET
        tries = size if small else 1 if self._refusals else _TRIES
        slots = [f"{names.SLOT_PREFIX}{index}" for index in random.sample(range(size), tries)]
        if not slots:
            return None
        if not self._refusals and (lease := await self._create(slots[0])):
            return lease
        # From here on, read before writing: a whole fleet may be waiting, and reads cost less.
        listed = {_name(lease): lease for lease in await self._list(names.SLOT_HOLDER_LABEL)} if small else {}
        taken = []
        for name in slots:
            found = listed.get(name) if small else await self._find(name)
            if not found and (lease := await self._create(name)):
                return lease
            taken.append(found or await self._find(name))
        for found in taken[: _TRIES if small else 1]:
            if found and await self._is_free_for_us(found) and (lease := await self._replace(found)):
                return lease
        return None

    async def _is_free_for_us(self, lease: Json) -> bool:
        holder = lease.get("spec", {}).get("holderIdentity")
        if not holder or holder == self._name:
            return True
        node = await self._api.find(f"{NODES}/{holder}", accept=METADATA)
        uid = (lease["metadata"].get("labels") or {}).get(names.SLOT_HOLDER_LABEL)
        return node is None or uid not in (None, shapes.checked(node, shapes.Object)["metadata"]["uid"])

    async def _list(self, selector: str) -> list[Json]:
        return shapes.items(await self._api.get(self._path, {"labelSelector": selector}), shapes.Lease)

    async def _find(self, name: str) -> Json | None:
        found = await self._api.find(f"{self._path}/{name}")
        return None if found is None else shapes.checked(found, shapes.Lease)

    async def _create(self, name: str) -> Json | None:
        return await self._write("POST", self._path, {"name": name})

    async def _replace(self, found: Json) -> Json | None:
        metadata = {key: found["metadata"][key] for key in ("name", "resourceVersion")}
        lease = await self._write("PUT", f"{self._path}/{_name(found)}", metadata)
        if not lease:
            # The HTTP client repeats a PUT whose connection was cut, so we may have lost to ourselves.
            self._review_soon()
        return lease

    async def _write(self, method: str, path: str, metadata: Json) -> Json | None:
        try:
            return shapes.checked(await self._api.send(method, path, self._lease(metadata)), shapes.Lease)
        except ApiError as error:
            if error.status == 409 or (error.status == 404 and method == "PUT"):
                return None
            if error.may_have_applied:
                self._review_soon()
            raise

    async def _delete(self, leases: list[Json]) -> None:
        for lease in leases:
            if not await delete_slot(self._api, lease):
                self._review_soon()

    def _review_soon(self) -> None:
        self._reviews = _after(_REVIEWS)

    def _lease(self, metadata: Json) -> Json:
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": self.uid}
        # Nothing expires by it. It only makes each write a new version.
        written = datetime.fromtimestamp(time.time(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        return {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": metadata
            | {"labels": {names.SLOT_HOLDER_LABEL: self.uid}, "ownerReferences": [owner]},
            "spec": {"holderIdentity": self._name, "renewTime": written},
        }


def _after(pauses: tuple[int, ...]) -> list[float]:
    return [time.monotonic() + pause * random.uniform(1, 1.2) for pause in pauses]


def _name(lease: Json) -> str:
    return str(lease["metadata"]["name"])


def _index(lease: Json) -> float:
    number = _name(lease).removeprefix(names.SLOT_PREFIX)
    return int(number) if number.isdecimal() else float("inf")
