"""Keeps the facts of this node's peers, at a cost that does not grow with the cluster.

The controller names the peers in an annotation, and the agent reads those Nodes by name. If the annotation
is missing or gives too few peers, the agent lists the Nodes and chooses as the controller would.
"""

import asyncio
import contextlib
import logging
import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from weakref import WeakSet

from netready.kube import objects, pacing
from netready.kube.client import NODES, Api
from netready.kube.errors import ApiError
from netready.kube.fleet_size import FleetSize
from netready.kube.nodes import candidate_of, facts_of
from netready.kube.paging import pages
from netready.model import SAMPLE_SIZE, Json, Node, is_windows
from netready.policy.node import has_trial_label
from netready.policy.sampling import Assignment, Candidate, assign_peers, assignment_on
from netready.util.pacing import Wakeup

log = logging.getLogger(__name__)

# A page is decoded whole, so this many Nodes of 15 kB take about 3 MiB for a moment.
_PAGE = 25
_READ_TIMEOUT = 5.0


class Peers:
    """Keeps the facts of the other nodes against which this node tests its network.

    Callers read `sample`, `spares` and `is_whole`, and can `subscribe` to their changes.
    """

    def __init__(self, api: Api, own_name: str, fleet: FleetSize) -> None:
        # `sample` holds the peers, and is None until they have been read. If too few nodes serve pods, other
        # nodes are added, so that a probe can still tell a peer's fault from a fault of this node.
        self.sample: tuple[Node, ...] | None = None
        # `spares` are further nodes that serve pods, which are tried when the sample leaves a doubt.
        self.spares: tuple[Node, ...] = ()
        # Whether the sample holds every other node that serves pods.
        self.is_whole = True
        self._api = api
        self._own_name = own_name
        self._fleet = fleet
        self._subscribers: list[Callable[[], None]] = []
        self._has_node = asyncio.Event()
        # `_annotated` has the peers that the controller wrote on this Node. `_assignment` has the peers in
        # use, which the agent may have chosen itself.
        self._annotated: Assignment | None = None
        self._assignment = Assignment()
        # `_idle` names nodes that serve no pods. They are read only when there are too few other peers.
        self._idle: list[str] = []
        # `_facts` maps a Node's name to the time at which its last read began, and to its facts (None if the
        # Node was gone).
        self._facts: dict[str, tuple[float, Node | None]] = {}
        self._stamps: dict[str, str] = {}
        self._read_all_at = self._list_at = math.inf
        # `_news_at` is when the agent last had cause to distrust its peers' facts. If that was after
        # `_read_all_began`, all peers are read again at once.
        self._news_at = self._read_all_began = -math.inf
        self._pause = pacing.PEERS_FIRST_PAUSE
        self._confirmed_for: WeakSet[object] = WeakSet()
        # `_has_unchecked` says that some unrouted peers were not read again. The next trial reads them.
        self._has_unchecked = False
        self._lost_peer_reads = pacing.LOST_PEER_READS.bucket()
        self._lock = asyncio.Lock()
        self._wakeup = Wakeup()

    @property
    def awaits_first_read(self) -> bool:
        return self.sample is None and self._has_node.is_set()

    def subscribe(self, on_change: Callable[[], None]) -> None:
        self._subscribers.append(on_change)

    def follow(self, own_node: Json) -> None:
        """Adopts the peers that the controller has annotated on this Node. A Windows node has no peers."""
        if is_windows(own_node["metadata"].get("labels")):
            return
        self._has_node.set()
        # Few nodes run a trial at once, so each can afford to read all of its peers before it is gated.
        if self._has_unchecked and has_trial_label(own_node):
            self._has_unchecked, self._news_at = False, time.monotonic()
            self._wakeup.set()
        if (annotated := assignment_on(own_node)) != self._annotated:
            self._annotated = annotated
            self._wakeup.set()
            if annotated:
                self._assignment = annotated
                self._idle = [peer.name for peer in self.sample or () if annotated.whole]

    async def run(self) -> None:
        await self._has_node.wait()
        retry = pacing.retrying(pacing.RETRY, lambda error: log.debug("%s", error))
        while True:
            await retry(self.update)
            await self._wakeup.wait(min(self._read_all_at, self._list_at) - time.monotonic())

    async def update(self, may_wait: bool = True) -> None:
        """Reads the peers that are new, have changed, or are due for a routine read.

        With `may_wait`, an agent in a large cluster gives the controller time to assign its peers before it
        lists all Nodes.
        """
        async with self._lock:
            if not self._fleet.nodes:
                await self._fleet.count_nodes()
            began = time.monotonic()
            is_due = began >= self._read_all_at or self._news_at >= self._read_all_began
            # A list of a small cluster is one request, so it is cheaper than reading each peer.
            if self._assignment.whole and self._fleet.nodes <= _PAGE:
                lists = is_due or self._assignment.peers != self._stamps
                self._list_at = math.inf
            else:
                await self._read_assigned(since=began if is_due else -math.inf)
                if not self._wants_a_list():
                    self._list_at = math.inf
                elif is_due and self._list_at == math.inf:
                    self._list_at = began + (pacing.wait_before_listing(self._fleet.nodes) if may_wait else 0)
                lists = began >= self._list_at
            if lists:
                await self._choose()
                await self._read_assigned(since=began)
            if self._publish() and self.is_whole:
                self._pause = pacing.PEERS_FIRST_PAUSE
            if is_due:
                self._read_all_began = began
                self._plan_next_read()

    async def reread_at_leisure(self, names: Callable[[], Iterable[str]]) -> None:
        """Reads the named peers again, after a pause that protects the API server if every agent does so."""
        await asyncio.sleep(pacing.lost_peer_pause(self._fleet.nodes, self._lost_peer_reads.spend()))
        with contextlib.suppress(ApiError):
            await self._reread(list(names()))

    async def confirm(self, lost: Sequence[str]) -> None:
        """Reads the Nodes of unreachable peers again, in case they have been deleted or have changed.

        In a large cluster only a few are read, picked at random, and the rest only if one of those has
        changed. While the peers stay unreachable, the same task calls this again and again. In a large
        cluster those repeats wait longer than the first call.
        """
        task, fleet = asyncio.current_task(), self._fleet
        is_repeat = task in self._confirmed_for
        if wait := (pacing.REPEAT_JITTER if is_repeat else pacing.WIDE_JITTER).draw(
            fleet.nodes, fleet.fail_after
        ):
            await asyncio.sleep(wait)
        shuffled, count = random.sample(lost, len(lost)), pacing.peers_to_spot_check(fleet.nodes)
        await self._reread(shuffled[:count], if_changed=shuffled[count:])
        self._confirmed_for.add(task)

    async def _reread(self, names: Iterable[str], if_changed: Sequence[str] = ()) -> None:
        before, serving = self._known(), self._serving()
        await self._read([name for name in names if name in self._facts])
        if self._known() != before:
            await self._read([name for name in if_changed if name in self._facts])
        elif if_changed:
            self._has_unchecked = True
        self._publish()
        # The controller may be down, and then nobody else would replace the peers that have gone.
        if self._serving() < min(serving, SAMPLE_SIZE):
            self._news_at, self._pause = time.monotonic(), pacing.PEERS_FIRST_PAUSE
            self._wakeup.set()

    def _names(self) -> list[str]:
        named = dict.fromkeys([*self._assignment.peers, *self._assignment.spares, *self._idle])
        return [name for name in named if name != self._own_name]

    def _known(self) -> list[Node]:
        return [node for name in self._names() if name in self._facts and (node := self._facts[name][1])]

    def _serving(self) -> int:
        return sum(node.serves_pods for node in self._known())

    def _is_the_controllers(self) -> bool:
        return bool(self._annotated and self._annotated.peers.keys() == self._assignment.peers.keys())

    def _wants_a_list(self) -> bool:
        """Whether the agent should list all Nodes and choose its peers itself.

        It does so even when the controller has assigned peers, if they are few, since the controller may be
        down and may have missed new nodes.
        """
        return not self._is_the_controllers() or self._assignment.whole or self._serving() < SAMPLE_SIZE

    def _plan_next_read(self) -> None:
        longest = pacing.PEERS_PERIOD if self._wants_a_list() else pacing.ASSIGNED_PEERS_PERIOD
        pause = min(self._pause, longest) if self.is_whole else longest
        self._read_all_at, self._pause = time.monotonic() + pause * pacing.DRIFT.draw(), pause * 2

    async def _read_assigned(self, since: float) -> None:
        """Reads each peer that is new, was last read before `since`, or has a new stamp.

        A stamp is a hash of a peer's addresses and canary, which the controller puts beside the peer's name.
        """
        stamps = self._assignment.peers
        await self._read(
            [
                name
                for name in self._names()
                if name not in self._facts
                or self._facts[name][0] < since
                or (name in stamps and stamps[name] != self._stamps.get(name))
            ]
        )
        self._stamps = stamps

    async def _read(self, names: list[str]) -> None:
        """Reads one Node at a time, since each parallel read would leave a connection open."""
        for name in names:
            began = time.monotonic()
            try:
                async with asyncio.timeout(_READ_TIMEOUT):
                    node = await self._api.find(f"{NODES}/{name}")
            except TimeoutError:
                raise ApiError(0, f"the read of the Node {name} timed out") from None
            self._keep(name, began, node and objects.checked(node, objects.NodeObject))

    def _keep(self, name: str, began: float, node: Json | None) -> None:
        if name not in self._facts or self._facts[name][0] <= began:
            self._facts[name] = began, facts_of(node) if node else None

    async def _choose(self) -> None:
        began, annotated = time.monotonic(), self._annotated
        candidates = {self._own_name: Candidate(self._own_name)}
        last_page: list[Json] = []
        async for page in pages(self._api, NODES, {"limit": _PAGE}):
            last_page = objects.items(page, objects.NodeObject)
            candidates |= {found.name: found for found in map(candidate_of, last_page) if found}
        self._list_at = math.inf
        # A choice that the controller has made meanwhile is newer than the list.
        if self._annotated in (annotated, None):
            self._assignment = assign_peers(tuple(candidates.values()))[self._own_name]
            self._stamps = self._assignment.peers
        idle = [name for name, found in candidates.items() if not found.can_answer and name != self._own_name]
        self._idle = idle[: SAMPLE_SIZE - len(self._assignment.peers)]
        for node in last_page:
            self._keep(node["metadata"]["name"], began, node)

    def _publish(self) -> bool:
        """Tells the subscribers of any change, and returns whether there was one."""
        names = self._names()
        # Until new peers have been read, the old ones stay in use.
        if any(name not in self._facts for name in names) and self.sample is not None:
            old = [self._facts[peer.name][1] for peer in (*self.sample, *self.spares)]
            known, is_whole = [node for node in old if node], self.is_whole
        else:
            self._facts = {name: entry for name, entry in self._facts.items() if name in names}
            known, is_whole = self._known(), self._assignment.whole
        ranked = sorted((node for node in known if not node.virtual), key=lambda node: not node.serves_pods)
        sample = tuple(sorted(ranked[:SAMPLE_SIZE], key=lambda node: node.name))
        spares = tuple(node for node in ranked[SAMPLE_SIZE:] if node.serves_pods)
        if (sample, spares, is_whole) == (self.sample, self.spares, self.is_whole):
            return False
        self.sample, self.spares, self.is_whole = sample, spares, is_whole
        for on_change in self._subscribers:
            on_change()
        return True
