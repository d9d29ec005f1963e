"""What the budget's slots and the trials' turns share: each is a Lease that a Node holds."""

import contextlib
import random
from datetime import UTC, datetime

from netready import names
from netready.kube import objects
from netready.kube.client import Api
from netready.kube.errors import ApiError
from netready.kube.paging import labelled, page_from
from netready.model import Json
from netready.util.timetext import parse_timestamp


def held_by(node_name: str, node_uid: str, label: str, metadata: Json, now: float) -> Json:
    owner = {"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": node_uid}
    written = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": metadata | {"labels": {label: node_uid}, "ownerReferences": [owner]},
        "spec": {"holderIdentity": node_name, "renewTime": written},
    }


def holder_of(lease: Json) -> str:
    return lease.get("spec", {}).get("holderIdentity") or ""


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


# MERGED: Bounds the fleet's trials: a node runs one only while it holds one of a few Leases.
#
# Unlike a slot of the budget, a turn expires, since a dead agent's trial harms nobody.


EXPIRES_AFTER = 180.0
_MOST_TRIES = 3
_PAGE = 50
# If all nodes are waiting, they ask about this often in all: at first, and in the end.
_FIRST_ASKS_A_SECOND, _LAST_ASKS_A_SECOND = 150, 20
# In a large fleet, a node that the budget holds back pauses this much longer: no hard taint is at stake.
SLOWER_IF_HELD_BACK = 6


def pause_after_refusal(earlier_refusals: int, fleet_size: int) -> float:
    first, longest = (max(1.0, fleet_size / rate) for rate in (_FIRST_ASKS_A_SECOND, _LAST_ASKS_A_SECOND))
    return min(longest, first * 2.0 ** min(earlier_refusals, 10)) * random.uniform(0.75, 1.25)


class Turns:
    def __init__(self, api: Api, node_name: str, node_uid: str, count: int) -> None:
        self._api = api
        self._node = node_name, node_uid
        self._names = [f"{names.TURN_PREFIX}{index}" for index in range(count)]
        self._path = leases_path(api.credentials.namespace)
        self._held: Json | None = None

    async def take(self, urgent: bool) -> bool:
        """A trial that is not urgent leaves half of the turns free."""
        leases = {one["metadata"]["name"]: one for one in await self._list()}
        free = [name for name in self._names if name not in leases or self._has_expired(leases[name])]
        ours = [name for name in self._names if name in leases and self._is_ours(leases[name])]
        if not ours and not urgent and len(free) * 2 <= len(self._names):
            return False
        for name in ours[:1] or random.sample(free, min(_MOST_TRIES, len(free))):
            if await self._write(name, leases.get(name)):
                return True
        return False

    async def release(self, left_over: bool = False) -> None:
        """`left_over` is for a turn that an earlier agent took. One that cannot be freed now will expire."""
        held, self._held = self._held, None
        with contextlib.suppress(ApiError):
            leases = [one for one in await self._list() if self._is_ours(one)] if left_over else [held]
            for lease in filter(None, leases):
                await delete_slot(self._api, lease)

    def _is_ours(self, lease: Json) -> bool:
        return holder_of(lease) == self._node[0]

    def _has_expired(self, lease: Json) -> bool:
        """Also if its time lies far ahead, or it would never expire."""
        taken_at = parse_timestamp(lease.get("spec", {}).get("renewTime")) or 0
        return abs(self._api.server_time() - taken_at) >= EXPIRES_AFTER

    async def _list(self) -> list[Json]:
        """By name, as a selector would have the API server go through the slots, which may be thousands."""
        page = await page_from(
            self._api, self._path, names.TURN_PREFIX, {"limit": max(_PAGE, len(self._names))}
        )
        if page is None:
            return await labelled(self._api, self._path, names.TURN_HOLDER_LABEL, objects.LeaseObject, _PAGE)
        leases = objects.items(page, objects.LeaseObject)
        return [one for one in leases if one["metadata"]["name"].startswith(names.TURN_PREFIX)]

    async def _write(self, name: str, found: Json | None) -> bool:
        metadata = {"name": name} | (
            {"resourceVersion": found["metadata"]["resourceVersion"]} if found else {}
        )
        lease = held_by(*self._node, names.TURN_HOLDER_LABEL, metadata, self._api.server_time())
        method, path = ("PUT", f"{self._path}/{name}") if found else ("POST", self._path)
        try:
            self._held = objects.checked(await self._api.send(method, path, lease), objects.LeaseObject)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True
