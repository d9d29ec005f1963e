"""Pools of Leases, which cap how many nodes may do something at once: be tainted, or run a trial."""

import contextlib
import random
from datetime import UTC, datetime

from netready import names
from netready.kube import objects
from netready.kube.client import METADATA_LIST, Api
from netready.kube.errors import ApiError
from netready.kube.paging import labelled, pages
from netready.model import Json
from netready.util.timetext import parse_timestamp

ALL_LEASES = "/apis/coordination.k8s.io/v1/leases"
LEASES_PER_PAGE, _NAMES_PER_PAGE = 100, 500

# The Lease that lets a node run a trial pod expires after this many seconds. The Leases of the taint budget
# never expire, because a dead agent's taint stays on its Node.
_TRIAL_LEASE_LASTS = 180.0
_TRIAL_LEASES_TRIED = 3


def leases_path(namespace: str) -> str:
    return f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"


def name_of(lease: Json) -> str:
    return str(lease["metadata"]["name"])


def holder_of(lease: Json) -> str:
    return lease.get("spec", {}).get("holderIdentity") or ""


def micro_time(when: float) -> str:
    return datetime.fromtimestamp(when, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def held_by(node_name: str, node_uid: str, label: str, metadata: Json, now: float) -> Json:
    """Builds a Lease that the Node owns, so that Kubernetes deletes the Lease when the Node is deleted."""
    owner = {"apiVersion": "v1", "kind": "Node", "name": node_name, "uid": node_uid}
    # renewTime has microseconds, so that every write changes the Lease's resourceVersion. An earlier DELETE
    # that is still in flight then fails its precondition.
    written = micro_time(now)
    return {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": metadata | {"labels": {label: node_uid}, "ownerReferences": [owner]},
        "spec": {"holderIdentity": node_name, "renewTime": written},
    }


async def delete_lease(api: Api, lease: Json) -> bool:
    """Deletes the Lease.

    If the Lease has changed, another node may have taken it over, so it stays and the result is False.
    """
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


class LeasePool:
    """One Node's access to a set of Leases with fixed names.

    Creating or replacing a Lease is atomic, so the nodes share a pool with no controller to hand Leases out.
    """

    def __init__(self, api: Api, holder_label: str, node_name: str, node_uid: str) -> None:
        self._api = api
        self._label = holder_label
        self._node_name = node_name
        self._node_uid = node_uid
        self._path = leases_path(api.credentials.namespace)

    def is_ours(self, lease: Json) -> bool:
        return holder_of(lease) == self._node_name

    async def find(self, name: str) -> Json | None:
        lease = await self._api.find(f"{self._path}/{name}")
        return None if lease is None else objects.checked(lease, objects.LeaseObject)

    async def held(self) -> list[Json]:
        """Lists the Leases that are labelled with this Node's uid."""
        return await self.matching(f"{self._label}={self._node_uid}")

    async def matching(self, selector: str) -> list[Json]:
        return await labelled(self._api, self._path, selector, objects.LeaseObject, LEASES_PER_PAGE)

    async def count(self) -> int | None:
        """Counts the Leases of this pool without listing them. Returns None if the server gives no count.

        The API server reports remainingItemCount only for a list with no selector. So this counts all Leases
        in the namespace, and subtracts the few that lack the pool's label.
        """
        page = objects.checked(await self._api.get(self._path, {"limit": 1}, METADATA_LIST), objects.Page)
        metadata = page["metadata"]
        if metadata.get("continue") and "remainingItemCount" not in metadata:
            return None
        total = len(page.get("items") or ()) + int(metadata.get("remainingItemCount", 0))
        return total - len(await self.matching(f"!{self._label}"))

    async def names(self) -> set[str]:
        """Lists the names of all Leases in the namespace."""
        listing = pages(self._api, self._path, {"limit": _NAMES_PER_PAGE}, accept=METADATA_LIST)
        return {name_of(lease) async for page in listing for lease in objects.items(page, objects.Object)}

    async def take(self, name: str, existing: Json | None = None) -> Json | None:
        """Creates the Lease, or replaces the `existing` copy. Returns None if another writer came first."""
        method, path, metadata = "POST", self._path, {"name": name}
        if existing:
            method, path = "PUT", f"{path}/{name}"
            metadata["resourceVersion"] = existing["metadata"]["resourceVersion"]
        lease = held_by(self._node_name, self._node_uid, self._label, metadata, self._api.server_time())
        try:
            return objects.checked(await self._api.send(method, path, lease), objects.LeaseObject)
        except ApiError as error:
            if error.status == 409 or (error.status == 404 and existing):
                return None
            raise


class TrialLeases:
    """Caps the fleet's trials: a node runs a trial only while it holds one of a few Leases."""

    def __init__(self, api: Api, node_name: str, node_uid: str, count: int) -> None:
        self._api = api
        self._pool = LeasePool(api, names.TURN_HOLDER_LABEL, node_name, node_uid)
        self._names = [f"{names.TURN_PREFIX}{index}" for index in range(count)]
        self._held: Json | None = None

    async def take(self, urgent: bool) -> bool:
        """Tries to take a Lease, and returns whether that worked.

        A trial that is not urgent leaves half of the Leases free for urgent trials.
        """
        leases = {name_of(lease): lease for lease in await self._pool.matching(names.TURN_HOLDER_LABEL)}
        free = [name for name in self._names if name not in leases or self._has_expired(leases[name])]
        ours = [name for name in self._names if name in leases and self._pool.is_ours(leases[name])]
        if not ours and not urgent and len(free) * 2 <= len(self._names):
            return False
        for name in ours[:1] or random.sample(free, min(_TRIAL_LEASES_TRIED, len(free))):
            if taken := await self._pool.take(name, leases.get(name)):
                self._held = taken
                return True
        return False

    async def release(self) -> None:
        """Frees this node's Lease. If this agent has taken none, it looks for an earlier agent's."""
        held, self._held = self._held, None
        # A Lease that cannot be deleted now will expire.
        with contextlib.suppress(ApiError):
            for lease in [held] if held else await self._pool.held():
                await delete_lease(self._api, lease)

    def _has_expired(self, lease: Json) -> bool:
        """Whether the Lease has expired.

        A Lease dated far in the future counts as expired too, or no node could ever take it.
        """
        taken_at = parse_timestamp(lease.get("spec", {}).get("renewTime")) or 0
        return abs(self._api.server_time() - taken_at) >= _TRIAL_LEASE_LASTS
