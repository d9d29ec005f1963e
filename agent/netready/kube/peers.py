"""Keeps a small sample of the other Nodes, at a cost that does not grow with the cluster."""

import asyncio
import contextlib
import logging
import math
import random
import time
from collections.abc import Callable, Collection
from weakref import WeakKeyDictionary

from netready.kube import objects
from netready.kube.client import METADATA_LIST, NODES, Api
from netready.kube.errors import ApiError, retrying
from netready.kube.nodes import VIRTUAL_LABELS, facts_of
from netready.kube.paging import page_from
from netready.model import Json, Node
from netready.policy.node import is_in_trouble
from netready.util.pacing import Alarm, Bucket

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 300.0
_HURRY_AT_MOST_EVERY = 30.0
# Over how many nodes a second each kind of wait spreads a fleet. Up to a hundred may act at once.
_NODES_A_SECOND, _URGENT_A_SECOND, _WIDE_A_SECOND, _CROWD_A_SECOND = 25, 600, 330, 125
_AT_ONCE = 100
# In a cluster larger than this, that many sampled peers in trouble suggest that much of the fleet is.
LARGE_FLEET, _CROWD = 1000, 2
# A verdict follows the read that it waited for within this time.
_VERDICT_WITHIN = 1.0
# While no Ready peer has been found, the pause before the next page doubles between these.
_FIRST_SEARCH_PAUSE, _LONGEST_SEARCH_PAUSE = 0.5, 60.0
# A node that has lost its routes looks at this many pages beyond the sample before it counts as mended.
_FURTHER_PAGES = 3


class PeerSampler:
    def __init__(self, api: Api, own_name: str, on_sample: Callable[[tuple[Node, ...], bool], None]) -> None:
        """`on_sample` is given the peers, and whether the cluster can have no Ready node besides."""
        self.peers: tuple[Node, ...] | None = None
        self.node_count: int | None = None
        self.longest_stagger = 0.0
        # When the read that gave `peers` began.
        self.read_at = float("-inf")
        self._troubled = 0
        self._api = api
        self._neighbours = Neighbours(api)
        self._own_name = own_name
        self._on_sample = on_sample
        self._lock = asyncio.Lock()
        self._waited_at = self._hurried_at = float("-inf")
        self._pause = _FIRST_PAUSE
        self._alarm = Alarm()
        # For the search for Ready peers, while most that follow this Node by name are not: the name after
        # which it goes on, and how often it has passed the end of the list with none found.
        self._search_after, self._laps = "", 0
        self._saw_all = True
        self._passed_over: set[str] = set()
        self._search_pause = _FIRST_SEARCH_PAUSE
        self._next_search: asyncio.TimerHandle | None = None

    @property
    def sees_everyone(self) -> bool:
        return self.node_count is None or self.node_count <= SAMPLE_SIZE + 1

    @property
    def is_large(self) -> bool:
        return (self.node_count or 0) > LARGE_FLEET

    @property
    def in_a_crowd(self) -> bool:
        """Whether many nodes seem to be in trouble. Each then goes slowly, which a lone one need not."""
        return self.is_large and self._troubled >= _CROWD

    def stagger(self) -> float:
        """A random wait before a request, so that a fault on all nodes does not flood the API server."""
        beyond_a_few = max(0, (self.node_count or 0) - SAMPLE_SIZE - 1)
        return random.uniform(0, min(self.longest_stagger, beyond_a_few / _NODES_A_SECOND))

    def short_stagger(self) -> float:
        """Like stagger(), for the soft taint, which is one write a node and cannot wait long."""
        if time.monotonic() < self._waited_at + _VERDICT_WITHIN:
            return 0
        return self._spread(_URGENT_A_SECOND, self.longest_stagger)

    def has_waited(self) -> None:
        """A wide_stagger() has just ended, so a soft taint that follows from it is spread out already."""
        self._waited_at = time.monotonic()

    def wide_stagger(self, longest: float = math.inf) -> float:
        """For the requests that a fault brings at the same time as the soft taint."""
        return self._spread(_WIDE_A_SECOND, min(longest, 1.5 * self.longest_stagger))

    def crowd_stagger(self) -> float:
        """On top of stagger(), since gating or freeing a node takes several requests."""
        return self._spread(_CROWD_A_SECOND, 4 * self.longest_stagger) if self.in_a_crowd else 0

    def _spread(self, per_second: float, longest: float) -> float:
        nodes = self.node_count or 0
        return random.uniform(0, min(longest, nodes / per_second)) if nodes > _AT_ONCE else 0

    async def run(self) -> None:
        while True:
            await self._alarm.wait(self._pause * random.uniform(1, 1.2))
            self._pause = min(self._pause * 2, _LONGEST_PAUSE) if self.sees_everyone else _LONGEST_PAUSE
            await retrying(lambda error: log.debug("%s", error))(self.refresh)

    def hurry(self, soon: bool = False) -> None:
        """Reads the peers again in a second, as after a route event, which may mean that a node has joined.

        That is only for a cluster too small to fill the sample, unless `soon` is set.
        """
        if soon or (self.sees_everyone and time.monotonic() - self._hurried_at > _HURRY_AT_MOST_EVERY):
            self._hurried_at, self._pause = time.monotonic(), _FIRST_PAUSE
            asyncio.get_running_loop().call_later(1, self._alarm.ring)

    def pass_over(self, names: Collection[str] | None) -> None:
        """A probe that has failed can judge none of these, so search for others. None ends the search."""
        if names is None:
            self._passed_over = set()
        elif not self._passed_over.issuperset(names):
            self._passed_over.update(names)
            self._plan_search(needed=True)

    def _counts(self, peer: Node) -> bool:
        return peer.serves_pods and peer.name not in self._passed_over

    async def refresh(self, since: float | None = None) -> None:
        """When it returns, the sample was read after that time, or after it was called."""
        asked_at = time.monotonic() if since is None else since
        async with self._lock:
            if self.read_at >= asked_at:
                return
            began_at = time.monotonic()
            nodes = await self._read()
            self._troubled = sum(
                is_in_trouble(node) for node in nodes if node["metadata"]["name"] != self._own_name
            )
            peers = self._others(nodes)[:SAMPLE_SIZE]
            if not self.sees_everyone and sum(map(self._counts, peers)) * 2 < SAMPLE_SIZE:
                peers = await self._with_ready_ones(peers)
            else:
                self._search_after, self._laps = "", 0
            # A sample that is not full holds every other Linux node.
            saw_all = self.sees_everyone or len(peers) < SAMPLE_SIZE or self._laps > 1
            # No selector can leave out those that only a taint marks.
            peers = tuple(peer for peer in peers if not peer.virtual)
            self.read_at = began_at
            if (peers, saw_all) != (self.peers, self._saw_all):
                self.peers, self._saw_all, self._pause = peers, saw_all, _FIRST_PAUSE
                self._on_sample(peers, saw_all)
            self._plan_search(needed=not saw_all and not any(map(self._counts, peers)))

    async def refresh_if_possible(self, since: float | None = None) -> None:
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(5):
                await self.refresh(since)

    async def further(self) -> tuple[Node, ...]:
        """The Nodes that follow the sample by name."""
        await asyncio.sleep(self.wide_stagger())
        sample = self.peers or ()
        known = {peer.name for peer in sample}
        after, found = sample[-1].name if sample else self._own_name, []
        for _ in range(_FURTHER_PAGES):
            page = await self._neighbours.following(after)
            new = [node for node in self._others(page) if node.name not in known]
            if not new:
                break
            found += new
            known.update(node.name for node in new)
            after = page[-1]["metadata"]["name"]
        return tuple(found)

    def _plan_search(self, needed: bool) -> None:
        if self._next_search:
            self._next_search.cancel()
        self._search_pause = (
            min(self._search_pause * 2, _LONGEST_SEARCH_PAUSE) if needed else _FIRST_SEARCH_PAUSE
        )
        if needed:
            pause = self._search_pause * random.uniform(0.5, 1)
            self._next_search = asyncio.get_running_loop().call_later(pause, self._alarm.ring)

    def _others(self, nodes: list[Json]) -> tuple[Node, ...]:
        by_name = {node.name: node for node in map(facts_of, nodes)}
        return tuple(
            node
            for node in by_name.values()
            if node.name != self._own_name and node.labels.get("kubernetes.io/os") != "windows"
        )

    async def _with_ready_ones(self, peers: tuple[Node, ...]) -> tuple[Node, ...]:
        """Reads one more page. The search stays on a page that has Ready nodes, and otherwise moves on."""
        after = self._search_after or (peers[-1].name if peers else self._own_name)
        page = await self._neighbours.following(after)
        known = {peer.name for peer in peers}
        found = [node for node in self._others(page) if self._counts(node) and node.name not in known]
        if found or any(map(self._counts, peers)):
            self._laps = 0
        if found:
            self._search_after = after
        elif page:
            self._search_after = page[-1]["metadata"]["name"]
            self._laps += self._search_after <= after
        return tuple(sorted((*peers, *found), key=lambda node: not self._counts(node)))[:SAMPLE_SIZE]

    async def recount(self) -> None:
        self._neighbours.retry_without_selector()
        if not self.sees_everyone:
            self._count(await self._api.get(NODES, {"limit": 1}, accept=METADATA_LIST))

    def _count(self, page: Json) -> None:
        listed, metadata = len(objects.items(page, objects.Object)), page["metadata"]
        self.node_count, known = listed + metadata.get("remainingItemCount", 0), self.node_count or 0
        if metadata.get("continue") and "remainingItemCount" not in metadata:
            # The server need not say how many are left, and that must not shrink the budget.
            self.node_count = max(known, listed + 1)

    async def _read(self) -> list[Json]:
        if self.sees_everyone:
            page = await self._api.get(NODES, {"limit": SAMPLE_SIZE + 1})
            self._count(page)
            if not page.get("metadata", {}).get("continue"):
                return objects.items(page, objects.NodeObject)
        return await self._neighbours.following(self._own_name)


# MERGED: Reads the real Linux Nodes that follow a name, as cheaply as the Nodes in between allow.


SAMPLE_SIZE = 8
_LEFT_OUT = {"kubernetes.io/os": ("windows",), **VIRTUAL_LABELS}
_REAL_LINUX = ",".join(f"{key} notin ({','.join(values)})" for key, values in _LEFT_OUT.items())
# Cheapest first. API Priority and Fairness charges a page with a selector as a read of half of all Nodes,
# so that is only for getting past a long run of Windows or virtual ones.
_QUERIES = ((SAMPLE_SIZE, ""), (3 * SAMPLE_SIZE, ""), (SAMPLE_SIZE, _REAL_LINUX))


class Neighbours:
    def __init__(self, api: Api) -> None:
        self._api = api
        # The first of the queries that was enough the last time.
        self._query = 0

    async def following(self, name: str) -> list[Json]:
        """The Nodes next in name order, wrapping round, so that each Node is in equally many samples."""
        while True:
            query = self._query
            limit, selector = _QUERIES[query]
            nodes = await self._read(name, limit, selector)
            real = [node for node in nodes if _is_real_linux(node)]
            if selector or len(real) >= SAMPLE_SIZE or len(nodes) < limit:
                return real[:SAMPLE_SIZE]
            self._query = query + 1

    def retry_without_selector(self) -> None:
        """For the next read, as the Nodes that called for it may have gone."""
        self._query = min(self._query, len(_QUERIES) - 2)

    async def _read(self, name: str, limit: int, selector: str) -> list[Json]:
        params = {"labelSelector": selector} if selector else {}
        page = await page_from(self._api, NODES, name + "\0", {"limit": limit, **params})
        nodes = objects.items(page, objects.NodeObject) if page else []
        if len(nodes) < limit:
            page = await self._api.get(NODES, {"limit": limit - len(nodes), **params})
            nodes += objects.items(page, objects.NodeObject)
        return nodes


def _is_real_linux(node: Json) -> bool:
    labels = node["metadata"].get("labels") or {}
    return not any(labels.get(key) in values for key, values in _LEFT_OUT.items())


# MERGED: Paces the reads of the peers that probes ask for while they find peers lost.
#
# a new question           waits for its turn in the fleet. In a crowd, also until the sample is 15 s old
# the same one again       waits less
# the same one in a crowd  makes do with a sample of 30 s, and after two minutes with the periodic ones


_APART_IN_A_CROWD, _FRESH_IN_A_CROWD = 15.0, 30.0
# By then, a peer that died as the question arose has turned NotReady.
_FOLLOWED_IN_A_CROWD = 120.0


class Rereads:
    def __init__(self, sampler: PeerSampler) -> None:
        self._sampler = sampler
        # The cache repeats each question from a task of its own.
        self._first_asked_at: WeakKeyDictionary[object, float] = WeakKeyDictionary()
        # Questions that wait at the same time share one read.
        self._due = 0.0

    async def answer(self) -> None:
        """When it returns, the sample was read after the question was first asked."""
        sampler, now = self._sampler, time.monotonic()
        first_asked_at = self._first_asked_at.setdefault(asyncio.current_task(), now)
        was_answered = sampler.read_at >= first_asked_at
        makes_do = now < sampler.read_at + _FRESH_IN_A_CROWD or now > first_asked_at + _FOLLOWED_IN_A_CROWD
        if was_answered and sampler.in_a_crowd and makes_do:
            return
        if self._due <= now:
            earliest = max(now, sampler.read_at + _APART_IN_A_CROWD) if sampler.in_a_crowd else now
            self._due = earliest + (sampler.short_stagger() if was_answered else sampler.wide_stagger())
        if self._due > now:
            await asyncio.sleep(self._due - now)
        async with asyncio.timeout(5):
            await sampler.refresh(since=now)
        if not was_answered:
            sampler.has_waited()


# MERGED: Reads the peers as soon as the route to one is deleted, while the probes are still at work.
#
# A probe that finds peers lost first asks whether they still exist. That answer is then already on its way.


# The probes come for the answer within milliseconds, if they want it at all.
_FRESH_FOR = 0.25


class EarlyRead:
    def __init__(self, sampler: PeerSampler) -> None:
        self._sampler = sampler
        self._reading: asyncio.Task[None] | None = None
        self._began_at = -math.inf
        # The peers whose routes were deleted before it began. It says nothing new of any other.
        self._covers: set[str] = set()
        self._allowance = Bucket(5, 2)
        self._running: set[asyncio.Task[None]] = set()

    def notice_deleted(self, ranges: Collection[str]) -> None:
        peers = self._sampler.peers or ()
        if not (names := {peer.name for peer in peers if any(one in ranges for one in peer.pod_cidrs)}):
            return
        self._covers = names | self._covers if self._is_fresh() else names
        self._reading = None
        # In a large cluster, such reads have to be spread out.
        if not self._sampler.wide_stagger() and self._allowance.allows():
            self._reading, self._began_at = asyncio.create_task(self._read()), time.monotonic()
            self._running.add(self._reading)
            self._reading.add_done_callback(self._ended)

    def take(self, lost: Collection[str]) -> asyncio.Task[None] | None:
        """The read, if it began after the routes to all these peers were deleted. It is given out once."""
        reading = self._reading if self._is_fresh() and self._covers.issuperset(lost) else None
        self._reading = None
        return reading

    def _is_fresh(self) -> bool:
        return time.monotonic() < self._began_at + _FRESH_FOR

    async def _read(self) -> None:
        async with asyncio.timeout(5):
            await self._sampler.refresh()

    def _ended(self, reading: asyncio.Task[None]) -> None:
        self._running.discard(reading)
        # A failure matters only to whoever takes the read. Left unseen, asyncio would log it.
        if not reading.cancelled():
            reading.exception()
