"""The fleet budget: a node may be tainted only while it holds one of a fixed set of Leases.

Creating a Lease is atomic, so the slots need no controller. They never expire by time, since the
taint of a dead agent stays too; a waiting node takes over one whose Node is gone or long dead.
"""

import math
import random
import time

from netready import names
from netready.kube import objects
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError, backoff
from netready.kube.leases import delete_slot, held_by, holder_of, leases_path
from netready.kube.paging import labelled, page_from
from netready.kube.peers import PeerSampler
from netready.model import Json
from netready.policy.budget import Slot, is_dead

ALL_LEASES = "/apis/coordination.k8s.io/v1/leases"
# A waiting node lists this many slots in one try, and goes through a larger budget page by page.
_PAGE = 100
# In one try: how many free slots it goes for, and of how many holders it asks whether they are dead.
# With more than ten slots many nodes may be waiting, so each does less.
_FEW_SLOTS, _EFFORT_IF_FEW, _EFFORT = 10, (10, 5), (3, 1)
_PAUSE_IF_PAGED = (30, 60)
# In a crowd, what one waiter misses another finds. So it asks about a holder in only this share of
# its tries, and if all nodes are waiting, they try about this often in all.
_HOLDER_CHECKS_IN_A_CROWD, _TRIES_A_SECOND_IN_A_CROWD = 1 / 8, 10
# More than any cluster has nodes. A budget may be written as a far larger number.
_MOST_SLOTS = 100_000

# After a write that got no answer, list our Leases again at these seconds. By the last, it has timed out.
_REVIEWS = (2, 5, 12, 30, 70)
# The same for a write that a killed process left behind, which is rare, and so worth fewer requests.
_FIRST_REVIEWS = (10, 300)
_REVIEW_OF_A_CLAIM = (5,)


class Budget:
    """The claim of one Node, by its uid."""

    def __init__(self, api: Api, sampler: PeerSampler, name: str, uid: str) -> None:
        self._api = api
        self._sampler = sampler
        self._name = name
        self.uid = uid
        self._path = leases_path(api.credentials.namespace)
        # None when we must ask: after a restart, or a write whose answer never came.
        self._held: list[Json] | None = None
        self._refusals = 0
        self._was_in_use = False
        # So that waiting nodes begin their search at different pages and holders.
        self._offset = random.randrange(_MOST_SLOTS)
        self._retry_at: float | None = None
        self._waits_with_a_crowd = False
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

    async def check_holdings(self) -> None:
        """In case someone has deleted our Lease or taken it over. Asking by name costs less than a list."""
        if held := self._held:
            self._held = None
            found = [await self._api.find(f"{self._path}/{_name(lease)}") for lease in held]
            if list(map(_version, found)) == list(map(_version, held)):
                self._held = held

    async def holdings(self, needed: bool = True) -> list[Json]:
        if self._held is None:
            try:
                self._held = await self._list(f"{names.SLOT_HOLDER_LABEL}={self.uid}")
            except ApiError as error:
                if needed or error.status != 403:
                    raise
                self._held = []
        return self._held

    async def claim(self, node: Json, size: int, in_use: bool) -> Slot:
        """`in_use` says that the Node already has a taint for a fault, or our NetworkUnavailable=True."""
        if in_use and not self._was_in_use and not self._held:
            self._held = None  # another agent on this node, as in a rollout, may have claimed one
        held, self._was_in_use = sorted(await self.holdings(), key=_index), in_use
        ours = next((lease for lease in held if _index(lease) < size), None)
        if self._waits_with_a_crowd and not self._sampler.in_a_crowd:
            self._retry_at = None
        if not ours and self._retry_at and time.monotonic() < self._retry_at:
            return Slot.REFUSED
        self._held = None
        # Left over from a larger budget, or from a claim that was made twice. Admission allows only one.
        spare = [lease for lease in held if lease is not ours]
        await self._delete(spare)
        if ours and (spare or not in_use):
            # A DELETE may be on its way, ours or `netready override`'s. A new version makes it fail.
            ours = await self._replace(ours)
        # If that write lost to another agent on this node, the slot is still ours. A look first finds it.
        ours = ours or await self._take(node, size, look_first=bool(held))
        self._held = [ours] if ours else []
        if ours:
            self.stop_waiting()
            return Slot.HELD
        self._refusals += 1
        self._retry_at = time.monotonic() + self._pause(size)
        self._waits_with_a_crowd = self._sampler.in_a_crowd
        return Slot.REFUSED

    def _pause(self, size: int) -> float:
        in_a_crowd = self._sampler.in_a_crowd
        # The first try may only have picked a full page. A few slots are always found within a minute.
        if in_a_crowd and self._refusals > 1 and size > _FEW_SLOTS:
            return (self._sampler.node_count or 0) / _TRIES_A_SECOND_IN_A_CROWD * random.uniform(0.5, 1.5)
        if in_a_crowd or size > _PAGE:
            return random.uniform(*_PAUSE_IF_PAGED)
        return backoff(self._refusals + (1 if size <= _FEW_SLOTS else 5))

    def stop_waiting(self, keep_back_off: bool = False) -> None:
        """`keep_back_off` is for a fault that may be back in a moment, and must not ask at every return."""
        if not keep_back_off:
            self._refusals, self._retry_at = 0, None
        elif self._retry_at and time.monotonic() >= self._retry_at:
            self._retry_at = None

    async def release(self) -> None:
        held, self._held = self._held or [], None
        await self._delete(held)
        self._held, self._was_in_use = [], False

    async def _take(self, node: Json, size: int, look_first: bool) -> Json | None:
        if not size:
            return None
        # Two agents on one node draw the same order, so one loses to the other and takes no second slot.
        draw = random.Random(f"{self.uid} {node['metadata']['resourceVersion']}")
        first = _slot_name(draw.randrange(size))
        is_likely_free = not (look_first or self._refusals or self._sampler.in_a_crowd)
        lease = await self._create(first) if is_likely_free else None
        lease = lease or await self._search(node, size, draw)
        if lease:
            # They can still have drawn apart. The review finds a second slot, and deletes it.
            self._reviews += _after(_REVIEW_OF_A_CLAIM)
        return lease

    async def _search(self, node: Json, size: int, draw: random.Random) -> Json | None:
        """Reads before it writes: a whole fleet may be waiting, and reads cost less."""
        free, taken = await self._next_page(size)
        for found in taken:
            if holder_of(found) == self._name:
                return await self._replace(found)
        most_free, most_holders = _EFFORT_IF_FEW if size <= _FEW_SLOTS else _EFFORT
        if self._sampler.in_a_crowd:
            most_holders = int(size <= _FEW_SLOTS or random.random() < _HOLDER_CHECKS_IN_A_CROWD)
        for name in draw.sample(free, min(most_free, len(free))):
            if lease := await self._create(name):
                return lease
        if abandoned := _abandoned(taken):
            return await self._replace(abandoned[0])
        # Each visit to this page goes on to its next holders.
        start = self._offset + self._refusals // math.ceil(min(size, _MOST_SLOTS) / _PAGE) * most_holders
        for turn in range(start, start + min(most_holders, len(taken))):
            if await self._holder_is_gone(found := taken[turn % len(taken)], node):
                return await self._replace(found)
        return None

    async def _next_page(self, size: int) -> tuple[list[str], list[Json]]:
        """The names of the free slots, and the Leases of the rest, on the page whose turn it is."""
        in_list_order = sorted(map(_slot_name, range(min(size, _MOST_SLOTS))))
        pages = [in_list_order[start : start + _PAGE] for start in range(0, len(in_list_order), _PAGE)]
        wanted = pages[(self._offset + self._refusals) % len(pages)]
        if len(pages) == 1:
            # With no selector, as a slot that lacks its label is taken all the same.
            leases = await self._list("")
        else:
            page = await page_from(self._api, self._path, wanted[0], {"limit": _PAGE})
            leases = objects.items(page, objects.LeaseObject) if page else []
        free = sorted(set(wanted) - set(map(_name, leases)))
        return free, sorted((lease for lease in leases if _name(lease) in wanted), key=_index)

    async def _holder_is_gone(self, lease: Json, own_node: Json) -> bool:
        holder = await self._api.find(f"{NODES}/{holder_of(lease)}")
        if holder is None:
            return True
        if _holder_uid(lease) not in (None, objects.checked(holder, objects.NodeObject)["metadata"]["uid"]):
            return True
        # Two nodes that are both NotReady would take one slot from each other for ever.
        now = self._api.server_time()
        return is_dead(holder, now) and not is_dead(own_node, now)

    async def _list(self, selector: str) -> list[Json]:
        return await labelled(self._api, self._path, selector, objects.LeaseObject, _PAGE)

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
            return objects.checked(
                await self._api.send(method, path, self._lease(metadata)), objects.LeaseObject
            )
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
        # The time never expires a slot. It only makes each write change the resourceVersion.
        return held_by(self._name, self.uid, names.SLOT_HOLDER_LABEL, metadata, time.time())


def _abandoned(taken: list[Json]) -> list[Json]:
    """The slots on which no taint can rest. A Node counts with its lowest alone, so it cannot keep several.

    A Node is known by its uid too: one that is created anew may use a higher slot than its namesake left.
    """
    lowest = {(holder_of(lease), _holder_uid(lease)): lease for lease in reversed(taken)}
    with_a_uid = {holder_of(lease) for lease in taken if _holder_uid(lease)}
    return [
        lease
        for lease in taken
        if not holder_of(lease)
        or lowest[holder_of(lease), _holder_uid(lease)] is not lease
        or (not _holder_uid(lease) and holder_of(lease) in with_a_uid)
    ]


def _after(pauses: tuple[int, ...]) -> list[float]:
    return [time.monotonic() + pause * random.uniform(1, 1.2) for pause in pauses]


def _slot_name(index: int) -> str:
    return f"{names.SLOT_PREFIX}{index}"


def _holder_uid(lease: Json) -> str | None:
    return (lease["metadata"].get("labels") or {}).get(names.SLOT_HOLDER_LABEL)


def _name(lease: Json) -> str:
    return str(lease["metadata"]["name"])


def _version(lease: Json | None) -> str | None:
    return objects.checked(lease, objects.LeaseObject)["metadata"]["resourceVersion"] if lease else None


def _index(lease: Json) -> float:
    number = _name(lease).removeprefix(names.SLOT_PREFIX)
    return int(number) if number.isdecimal() else float("inf")
