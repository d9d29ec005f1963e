"""The fleet budget: a node may be tainted only while it holds one of a fixed set of Leases.

Each of those Leases is called a slot. A slot never expires, since the taint of a dead agent stays too. The
controller frees a dead agent's slot. If no controller runs, a waiting node takes a slot over once the
holder's Node is deleted or has long been NotReady.
"""

import random
import time
from collections.abc import Iterable

from netready import names
from netready.kube import objects, pacing
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError
from netready.kube.fleet_size import FleetSize
from netready.kube.leases import LEASES_PER_PAGE, LeasePool, delete_lease, holder_of, name_of
from netready.model import Json
from netready.policy.budget import Slot, is_dead, offered_slot, slot_name

# One try creates at most this many slots, since other nodes may be racing for the same ones.
_SLOTS_PER_TRY = 2


class Budget:
    """Claims and releases the slot of one Node. A Node that is created anew gets a new Budget."""

    def __init__(self, api: Api, fleet: FleetSize, name: str, uid: str) -> None:
        self._api = api
        self._fleet = fleet
        self.uid = uid
        self._pool = LeasePool(api, names.SLOT_HOLDER_LABEL, name, uid)
        # None means that the Leases must be listed, as after a restart or a write that got no answer.
        self._held: list[Json] | None = None
        self._refusals = 0
        self._was_in_use = False
        # The offset makes waiting nodes begin their search at different slots.
        self._offset = random.getrandbits(32)
        self._retry_at: float | None = None
        self._offer: int | None = None
        self._reviews = _after(pacing.REVIEWS_AFTER_START)

    @property
    def slot(self) -> str | None:
        return name_of(self._held[0]) if self._held else None

    @property
    def due(self) -> float | None:
        """The time, on the monotonic clock, at which review() or claim() next has something to do."""
        return min(filter(None, (self._retry_at, *self._reviews)), default=None)

    def review(self) -> None:
        """Forgets which Leases this node holds when it is time to list them again.

        A claim that the API server applied late would otherwise hold a slot unnoticed.
        """
        later = [at for at in self._reviews if at > time.monotonic()]
        if later != self._reviews:
            self._reviews, self._held = later, None

    async def check_holdings(self) -> None:
        """Notices if our Lease was deleted or taken over. It reads by name, which costs less than a list."""
        if held := self._held:
            self._held = None
            found = [await self._pool.find(name_of(lease)) for lease in held]
            if list(map(_version, found)) == list(map(_version, held)):
                self._held = held

    async def holdings(self, needed: bool = True) -> list[Json]:
        """Returns this node's Leases. If `needed` is False, a 403 from the list counts as holding none."""
        if self._held is None:
            try:
                self._held = await self._pool.held()
            except ApiError as error:
                if needed or error.status != 403:
                    raise
                self._held = []
        return self._held

    async def claim(self, node: Json, size: int, in_use: bool) -> Slot:
        """Keeps or tries to claim a slot for this node, and returns the outcome.

        `in_use` says that the Node already has a taint for a fault, or our NetworkUnavailable=True.
        """
        if in_use and not self._was_in_use and not self._held:
            # The Node is tainted though this agent holds no Lease. Another agent on the node, as during a
            # rollout, may have claimed one, so the Leases are listed again.
            self._held = None
        held, self._was_in_use = sorted(await self.holdings(), key=_index), in_use
        ours = next((lease for lease in held if _index(lease) < size), None)
        # The controller can name a free slot in an annotation on the Node. Each new offer is tried once,
        # without waiting for the back-off.
        before, self._offer = self._offer, offered_slot(node)
        offer = self._offer if self._offer != before and (self._offer or 0) < size else None
        if not ours and offer is None and self._retry_at and time.monotonic() < self._retry_at:
            return Slot.REFUSED
        self._held = None
        # Spare slots remain from a larger budget or from a repeated claim. A node may hold only one slot.
        spare = [lease for lease in held if lease is not ours]
        await self._delete(spare)
        if ours and (spare or not in_use):
            # A DELETE from this agent or from `netready override` may be on its way. Writing the Lease
            # changes its resourceVersion, which makes that DELETE fail.
            ours = await self._replace(ours)
        # If another agent on this node wrote the Lease first, the slot is still this node's. Listing the
        # slots before creating one finds it.
        ours = ours or await self._take(node, size, offer, look_first=bool(held))
        self._held = [ours] if ours else []
        if ours:
            self.stop_waiting()
            return Slot.HELD
        self._refusals += 1
        self._retry_at = time.monotonic() + pacing.slot_retry(self._fleet.nodes).pause(self._refusals)
        return Slot.REFUSED

    def stop_waiting(self, keep_back_off: bool = False) -> None:
        """Stops trying to claim a slot.

        Set `keep_back_off` for a flapping fault, which must not cause a new attempt each time it returns.
        """
        if not keep_back_off:
            self._refusals, self._retry_at, self._offer = 0, None, None
        elif self._retry_at and time.monotonic() >= self._retry_at:
            self._retry_at = None

    async def release(self) -> None:
        held, self._held = self._held or [], None
        await self._delete(held)
        self._held, self._was_in_use = [], False

    async def _take(self, node: Json, size: int, offer: int | None, look_first: bool) -> Json | None:
        if not size:
            return None
        # Two agents on one node try the slots in the same random order, so they compete for one slot and do
        # not take two.
        draw = random.Random(f"{self.uid} {node['metadata']['resourceVersion']}")
        # A budget is seldom nearly full, so a first try creates a slot without looking. If that fails, a
        # budget that fits on one page is listed, and a larger one gets another guess.
        is_first_try, fits_a_page = not (look_first or self._refusals), size <= LEASES_PER_PAGE
        guesses = [slot_name(draw.randrange(size)) for _ in range(1 if fits_a_page else _SLOTS_PER_TRY)]
        if offer is not None:
            guesses, is_first_try = [slot_name(offer), *guesses[1:]], not look_first
        lease = await self._create_one_of(guesses) if is_first_try else None
        if not lease and (fits_a_page or not is_first_try):
            lease = await self._search(node, size, draw)
        if lease:
            # Two agents on this node can still have taken different slots. A later list of the node's Leases
            # finds the extra slot, which is then released.
            self._reviews += _after([pacing.review_after_claim(self._fleet.nodes)])
        return lease

    async def _search(self, node: Json, size: int, draw: random.Random) -> Json | None:
        """Reads slots, which costs less than writing them, and claims one that is free or abandoned."""
        slots = await self._read(size)
        free, taken = [name for name in slots if not slots[name]], list(filter(None, slots.values()))
        if ours := next(filter(self._pool.is_ours, taken), None):
            return await self._replace(ours)
        if lease := await self._create_one_of(draw.sample(free, min(_SLOTS_PER_TRY, len(free)))):
            return lease
        if abandoned := _abandoned(sorted(taken, key=_index)):
            return await self._replace(abandoned[0])
        # Each retry checks the next holder, so that in time all of them are checked.
        if taken and self._refusals:
            found = taken[(self._offset + self._refusals) % len(taken)]
            if await self._holder_is_gone(found, node):
                return await self._replace(found)
        return None

    async def _read(self, size: int) -> dict[str, Json | None]:
        """Maps the names of slots to their Leases, or to None for a free slot.

        A budget that fits on one page is read whole. Of a larger budget, the result has one slot that was
        read by name, and any slots that are found to be free.
        """
        if size <= LEASES_PER_PAGE:
            # The list has no selector, because a Lease that lacks its label still occupies its slot.
            leases = {name_of(lease): lease for lease in await self._pool.matching("")}
            return {name: leases.get(name) for name in map(slot_name, range(size))}
        # Each try reads a different slot by name. In time that finds every slot whose holder is dead, and any
        # free slot that the count of Leases fails to show.
        turn = slot_name((self._offset + self._refusals) % size)
        slots = {turn: await self._pool.find(turn)}
        # Listing all Leases is costly, so it is done only if their count shows that a slot is free.
        if slots[turn] and (count := await self._pool.count()) is not None and count < size:
            taken = await self._pool.names()
            # A budget can be huge, so the search stops at twice the number of Leases. At least half of the
            # slots in that range are free.
            searched = map(slot_name, range(min(size, 2 * len(taken))))
            return {name: None for name in searched if name not in taken} | slots
        return slots

    async def _create_one_of(self, slots: list[str]) -> Json | None:
        for name in slots:
            if lease := await self._write(name):
                return lease
        return None

    async def _holder_is_gone(self, lease: Json, own_node: Json) -> bool:
        holder = await self._api.find(f"{NODES}/{holder_of(lease)}")
        if holder is None:
            return True
        if _holder_uid(lease) not in (None, objects.checked(holder, objects.NodeObject)["metadata"]["uid"]):
            return True
        # A node that is itself long NotReady takes no slot over, or two such nodes would take one slot from
        # each other for ever.
        now = self._api.server_time()
        return is_dead(holder, now) and not is_dead(own_node, now)

    async def _replace(self, existing: Json) -> Json | None:
        lease = await self._write(name_of(existing), existing)
        if not lease:
            # The HTTP client repeats a PUT whose connection was cut. The conflict may therefore be with our
            # own first attempt, in which case we hold the slot.
            self._review_soon()
        return lease

    async def _write(self, name: str, existing: Json | None = None) -> Json | None:
        try:
            return await self._pool.take(name, existing)
        except ApiError as error:
            if error.may_have_applied:
                self._review_soon()
            raise

    async def _delete(self, leases: list[Json]) -> None:
        for lease in leases:
            if not await delete_lease(self._api, lease):
                self._review_soon()

    def _review_soon(self) -> None:
        self._reviews = _after(pacing.REVIEWS_AFTER_LOST_WRITE)


def _abandoned(taken: list[Json]) -> list[Json]:
    """Returns the slots that any node may take: those with no holder, and those that a Node holds twice.

    A Node with several slots keeps the lowest-numbered. Nodes are told apart by uid as well as name, since a
    recreated Node may be using a higher slot than the one that its predecessor left behind.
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


def _after(pauses: Iterable[float]) -> list[float]:
    return [time.monotonic() + pause * pacing.DRIFT.draw() for pause in pauses]


def _holder_uid(lease: Json) -> str | None:
    return (lease["metadata"].get("labels") or {}).get(names.SLOT_HOLDER_LABEL)


def _version(lease: Json | None) -> str | None:
    return lease["metadata"]["resourceVersion"] if lease else None


def _index(lease: Json) -> float:
    number = name_of(lease).removeprefix(names.SLOT_PREFIX)
    return int(number) if number.isdecimal() else float("inf")
