"""Keeps a small sample of the other Nodes, at a cost that does not grow with the cluster."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Collection
from weakref import WeakKeyDictionary

from netready.kube import objects, pacing
from netready.kube.client import METADATA_LIST, NODES, Api
from netready.kube.errors import ApiError
from netready.kube.nodes import VIRTUAL_LABELS, facts_of
from netready.kube.paging import page_from
from netready.model import SAMPLE_SIZE, Json, Node
from netready.policy.node import is_in_trouble
from netready.util.pacing import Wakeup

log = logging.getLogger(__name__)

# In a cluster of more than LARGE_FLEET nodes, _CROWD troubled peers in the sample suggest that much of the
# fleet is in trouble. The code calls that a crowd.
LARGE_FLEET, _CROWD = 1000, 2
# A verdict that waited for a read of the peers follows that read within this many seconds.
_VERDICT_WITHIN = 1.0
# A node that has lost its routes looks at this many pages beyond the sample before it counts as healthy.
_FURTHER_PAGES = 3

_LEFT_OUT = {"kubernetes.io/os": ("windows",), **VIRTUAL_LABELS}
_REAL_LINUX = ",".join(f"{key} notin ({','.join(values)})" for key, values in _LEFT_OUT.items())
# Each query is a limit and a selector, and the cheapest comes first. API Priority and Fairness charges a page
# with a selector as a read of half of all Nodes, so a selector is used only to get past a long run of
# Windows or virtual Nodes.
_QUERIES = ((SAMPLE_SIZE, ""), (3 * SAMPLE_SIZE, ""), (SAMPLE_SIZE, _REAL_LINUX))

# An early read is dropped after this many seconds, since a probe that wants it asks within milliseconds.
_FRESH_FOR = 0.25


class PeerSampler:
    def __init__(self, api: Api, own_name: str, on_sample: Callable[[tuple[Node, ...], bool], None]) -> None:
        """`on_sample` is given the peers, and whether the cluster can have no Ready node besides."""
        self.peers: tuple[Node, ...] | None = None
        self.node_count: int | None = None
        # The setting `failAfter` caps every jitter.
        self.fail_after = 0.0
        # This is the time at which the read that gave `peers` began.
        self.read_at = float("-inf")
        self._troubled = 0
        self._api = api
        self._neighbours = Neighbours(api)
        self._own_name = own_name
        self._on_sample = on_sample
        self._lock = asyncio.Lock()
        self._waited_at = self._hurried_at = float("-inf")
        self._pause = pacing.PEERS_FIRST_PAUSE
        self._wakeup = Wakeup()
        # If most of the next Nodes by name are not Ready, the sampler searches further. It keeps the name
        # after which to go on, and counts how often it has passed the end of the list without finding a peer.
        self._search_after, self._laps = "", 0
        self._saw_all = True
        self._passed_over: set[str] = set()
        self._searches = 0
        self._next_search: asyncio.TimerHandle | None = None

    @property
    def sees_everyone(self) -> bool:
        return self.node_count is None or self.node_count <= SAMPLE_SIZE + 1

    @property
    def is_large(self) -> bool:
        return (self.node_count or 0) > LARGE_FLEET

    @property
    def in_a_crowd(self) -> bool:
        """Whether many nodes seem to be in trouble. If so, each node slows its requests down."""
        return self.is_large and self._troubled >= _CROWD

    def jitter(self) -> float:
        """Draws a wait before a write, so that a fault on all nodes does not flood the API server."""
        beyond_a_few = (self.node_count or 0) - SAMPLE_SIZE - 1
        return pacing.WRITE_JITTER.draw(beyond_a_few, self.fail_after)

    def soft_taint_jitter(self) -> float:
        if time.monotonic() < self._waited_at + _VERDICT_WITHIN:
            return 0
        return pacing.SOFT_TAINT_JITTER.draw(self.node_count or 0, self.fail_after)

    def has_waited(self) -> None:
        """Notes that a read has just waited for its jitter, so the soft taint that follows need not wait."""
        self._waited_at = time.monotonic()

    def wide_jitter(self, longest: float = math.inf) -> float:
        return pacing.WIDE_JITTER.draw(self.node_count or 0, self.fail_after, longest)

    def crowd_jitter(self) -> float:
        return pacing.CROWD_JITTER.draw(self.node_count or 0, self.fail_after) if self.in_a_crowd else 0

    async def run(self) -> None:
        while True:
            await self._wakeup.wait(self._pause * pacing.DRIFT.draw())
            longest = pacing.PEERS_LONGEST_PAUSE
            self._pause = min(self._pause * 2, longest) if self.sees_everyone else longest
            await pacing.retrying(pacing.RETRY, lambda error: log.debug("%s", error))(self.refresh)

    def hurry(self, soon: bool = False) -> None:
        """Reads the peers again in a second, as after a route event, which may mean that a node has joined.

        Unless `soon` is set, this happens only in a cluster that is too small to fill the sample.
        """
        if soon or (
            self.sees_everyone and time.monotonic() - self._hurried_at > pacing.PEERS_HURRIED_AT_MOST_EVERY
        ):
            self._hurried_at, self._pause = time.monotonic(), pacing.PEERS_FIRST_PAUSE
            asyncio.get_running_loop().call_later(1, self._wakeup.set)

    def pass_over(self, names: Collection[str] | None) -> None:
        """Searches for other peers, as a failed probe cannot judge the named peers. None ends the search."""
        if names is None:
            self._passed_over = set()
        elif not self._passed_over.issuperset(names):
            self._passed_over.update(names)
            self._plan_search(needed=True)

    def _counts(self, peer: Node) -> bool:
        return peer.serves_pods and peer.name not in self._passed_over

    async def refresh(self, since: float | None = None) -> None:
        """Makes sure that the sample was read after `since`, which defaults to now."""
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
                peers = await self._with_ready_peers(peers)
            else:
                self._search_after, self._laps = "", 0
            # A sample that is not full holds every other Linux node.
            saw_all = self.sees_everyone or len(peers) < SAMPLE_SIZE or self._laps > 1
            # Some virtual nodes are marked only by a taint, and no selector can leave those out.
            peers = tuple(peer for peer in peers if not peer.virtual)
            self.read_at = began_at
            if (peers, saw_all) != (self.peers, self._saw_all):
                self.peers, self._saw_all, self._pause = peers, saw_all, pacing.PEERS_FIRST_PAUSE
                self._on_sample(peers, saw_all)
            self._plan_search(needed=not saw_all and not any(map(self._counts, peers)))

    async def refresh_if_possible(self, since: float | None = None) -> None:
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(5):
                await self.refresh(since)

    async def further(self) -> tuple[Node, ...]:
        """Reads the Nodes that follow the sample by name."""
        await asyncio.sleep(self.wide_jitter())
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
        self._searches = self._searches + 1 if needed else 0
        if needed:
            pause = pacing.PEER_SEARCH.pause(self._searches)
            self._next_search = asyncio.get_running_loop().call_later(pause, self._wakeup.set)

    def _others(self, nodes: list[Json]) -> tuple[Node, ...]:
        by_name = {node.name: node for node in map(facts_of, nodes)}
        return tuple(
            node
            for node in by_name.values()
            if node.name != self._own_name and node.labels.get("kubernetes.io/os") != "windows"
        )

    async def _with_ready_peers(self, peers: tuple[Node, ...]) -> tuple[Node, ...]:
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
            # The server may omit the count of remaining Nodes, which must not shrink the budget.
            self.node_count = max(known, listed + 1)

    async def _read(self) -> list[Json]:
        if self.sees_everyone:
            page = await self._api.get(NODES, {"limit": SAMPLE_SIZE + 1})
            self._count(page)
            if not page.get("metadata", {}).get("continue"):
                return objects.items(page, objects.NodeObject)
        return await self._neighbours.following(self._own_name)


class Neighbours:
    """Reads the real Linux Nodes that follow a name, as cheaply as the Nodes in between allow."""

    def __init__(self, api: Api) -> None:
        self._api = api
        # This is the index of the cheapest query that found enough Nodes the last time.
        self._query = 0

    async def following(self, name: str) -> list[Json]:
        """Reads the next Nodes by name, wrapping round, so that each Node is in equally many samples."""
        while True:
            query = self._query
            limit, selector = _QUERIES[query]
            nodes = await self._read(name, limit, selector)
            real = [node for node in nodes if _is_real_linux(node)]
            if selector or len(real) >= SAMPLE_SIZE or len(nodes) < limit:
                return real[:SAMPLE_SIZE]
            self._query = query + 1

    def retry_without_selector(self) -> None:
        """Drops the costly selector for the next read, as the Windows or virtual Nodes may have gone."""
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


class Rereads:
    """Paces the reads of the peers that a probe asks for, to learn whether the peers it has lost still exist.

    A first request for such a read waits for the fleet's jitter, and a repeat waits less. In a crowd, both
    make do with older samples.
    """

    def __init__(self, sampler: PeerSampler) -> None:
        self._sampler = sampler
        # This holds when each request to read the peers was first made. The key is the asyncio task, because
        # the read cache repeats a request within the same task.
        self._first_asked_at: WeakKeyDictionary[object, float] = WeakKeyDictionary()
        # Requests that wait at the same time share one read.
        self._due = 0.0

    async def answer(self) -> None:
        """Makes sure that the peers have been read since the probe first asked about them."""
        sampler, now = self._sampler, time.monotonic()
        first_asked_at = self._first_asked_at.setdefault(asyncio.current_task(), now)
        was_answered = sampler.read_at >= first_asked_at
        is_fresh = now < sampler.read_at + pacing.CROWD_SAMPLE_MAX_AGE
        has_ended = now > first_asked_at + pacing.CROWD_REREADS_END_AFTER
        if was_answered and sampler.in_a_crowd and (is_fresh or has_ended):
            return
        if self._due <= now:
            earliest = max(now, sampler.read_at + pacing.CROWD_REREADS_APART) if sampler.in_a_crowd else now
            self._due = earliest + (sampler.soft_taint_jitter() if was_answered else sampler.wide_jitter())
        if self._due > now:
            await asyncio.sleep(self._due - now)
        async with asyncio.timeout(5):
            await sampler.refresh(since=now)
        if not was_answered:
            sampler.has_waited()


class EarlyRead:
    """Reads the peers as soon as the route to a peer is deleted, while the probes are still at work.

    A probe that finds peers lost first asks whether they still exist. The answer is then already on its way.
    """

    def __init__(self, sampler: PeerSampler) -> None:
        self._sampler = sampler
        self._reading: asyncio.Task[None] | None = None
        self._began_at = -math.inf
        # The read answers only for these peers, whose routes were deleted before the read began.
        self._covers: set[str] = set()
        self._allowance = pacing.EARLY_PEER_READS.bucket()
        self._running: set[asyncio.Task[None]] = set()

    def notice_deleted(self, ranges: Collection[str]) -> None:
        peers = self._sampler.peers or ()
        if not (names := {peer.name for peer in peers if any(cidr in ranges for cidr in peer.pod_cidrs)}):
            return
        self._covers = names | self._covers if self._is_fresh() else names
        self._reading = None
        # A large cluster gets no early read, because its reads have to wait for their jitter.
        if not self._sampler.wide_jitter() and self._allowance.allows():
            self._reading, self._began_at = asyncio.create_task(self._read()), time.monotonic()
            self._running.add(self._reading)
            self._reading.add_done_callback(self._ended)

    def take(self, lost: Collection[str]) -> asyncio.Task[None] | None:
        """Returns the early read of the peers if it began just now, after the routes to all the `lost` peers
        were deleted.

        Each read is returned at most once.
        """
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
        # A failed read matters only to a caller that awaits it. Fetching the exception keeps asyncio from
        # logging it.
        if not reading.cancelled():
            reading.exception()
