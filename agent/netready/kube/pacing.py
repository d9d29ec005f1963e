"""Paces all traffic to the API server. Each jitter, retry schedule and rate limit is a constant here.

A fault can strike every node in the same instant, so each figure is chosen for 5,000 agents acting together.
All times are in seconds.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, stop_never

from netready.kube.errors import ApiError
from netready.util.pacing import Bucket


class Between(NamedTuple):
    """A range from which a pause, or the factor for one, is drawn at random."""

    least: float
    most: float

    def draw(self) -> float:
        return random.uniform(self.least, self.most)


_RETRY_JITTER = Between(0.25, 1)


class Rate(NamedTuple):
    burst: int
    per_second: float

    def bucket(self) -> Bucket:
        return Bucket(self.burst, self.per_second)


@dataclass(frozen=True)
class Backoff:
    """Pauses that grow with each failure. The jitter separates agents that failed together."""

    first: float
    longest: float = 20.0
    shortest: float = 0.0
    growth: float = 2.0
    jitter: Between = _RETRY_JITTER
    # None means that the attempts never end.
    attempts: int | None = None

    def pause(self, failures: int) -> float:
        grown = self.first * self.growth ** min(failures - 1, 20)
        return min(self.longest, max(self.shortest, grown)) * self.jitter.draw()


@dataclass(frozen=True)
class Jitter:
    """A random wait that spreads a request from every node, so that the fleet keeps to a target rate."""

    nodes_per_second: float
    # The wait is at most this many times the setting `failAfter`.
    most_fail_afters: float
    # A fleet of up to this many nodes does not wait at all.
    small_fleet: int = 100

    def draw(self, nodes: int, fail_after: float) -> float:
        return random.uniform(0, self.longest(nodes, fail_after))

    def longest(self, nodes: int, fail_after: float) -> float:
        if nodes <= self.small_fleet:
            return 0
        return min(self.most_fail_afters * fail_after, nodes / self.nodes_per_second)


@dataclass(frozen=True)
class WatchPacing:
    after_failed_list: Backoff
    # An API server that dies drops all its watches at once, so even the first pause here is a long one.
    after_broken_watch: Backoff
    after_forbidden: Backoff
    # Each watch's timeoutSeconds is drawn from this range.
    duration: Between
    # The API server sends no bookmarks for a kind of object that seldom changes. `expects_bookmarks` is False
    # for those kinds, so that a silent watch does not cause a new list.
    expects_bookmarks: bool


# This factor stretches a fixed period a little, so that agents that started together drift apart.
DRIFT = Between(1, 1.2)

# The following constants pace the retries of a failed request.
RETRY = Backoff(0.5)
# A person waits for a command, so the command soon gives up.
COMMAND_RETRY = Backoff(0.25, attempts=4)
EVENT_RETRY = Backoff(1, attempts=4)
# A write that conflicts with another writer's is recomputed and sent again without a pause.
LOST_RACE_RETRY = Backoff(0, attempts=5)
# A Retry-After header is obeyed up to this many seconds. The wait is lengthened by a random factor, since the
# API server may give every agent the same value.
LONGEST_RETRY_AFTER, RETRY_AFTER_JITTER = 120.0, Between(1, 1.25)

# The following constants pace the watches.
OWN_NODE_WATCH = WatchPacing(RETRY, Backoff(1, shortest=2), RETRY, Between(1800, 3600), True)
_INFORMER_RETRY = Backoff(0.5, shortest=2)
# A missing permission is seldom granted soon, so the pauses after a 403 grow much longer.
_FORBIDDEN_RETRY = Backoff(1.5, longest=600, growth=1.5, jitter=DRIFT)
INFORMER_WATCH = WatchPacing(_INFORMER_RETRY, _INFORMER_RETRY, _FORBIDDEN_RETRY, Between(600, 1200), False)
CONTROLLER_WATCH = WatchPacing(Backoff(0.5, 5), Backoff(0.5, 5), RETRY, Between(1800, 3600), False)

# The following constants pace the controller. Its first pass writes to every Node, which takes 100 s for
# 5,000 Nodes at this rate.
CONTROLLER_WRITES = Rate(50, 50)
CONTROLLER_WRITES_AT_ONCE = 8
# A whole zone's agents may die together, and each of those nodes should get its Event.
CONTROLLER_EVENTS = Rate(2000, 10)
CONTROLLER_WARNINGS = Rate(20, 0.2)
# The controller evicts pods from broken nodes at the rate EVICTIONS. After each pause of RESCUE_LOOKS, it
# checks a node again for pods that it could not evict before.
EVICTIONS, RESCUE_LOOKS = Rate(10, 2), Backoff(3, longest=60, jitter=DRIFT)
# The leading controller renews its Lease every 3 s, and stops acting after 10 s without a renewal. Another
# replica takes over once the Lease has not changed for 15 s.
LEADER_RENEWS_EVERY, LEADER_GIVES_UP_AFTER, LEADER_LEASE_LASTS = 3.0, 10.0, 15

# The following constants spread out the requests that every node may make when a fault strikes. Tainting a
# node takes about four requests, so WRITE_JITTER lets only about 100 nodes start each second.
WRITE_JITTER = Jitter(100, 2, small_fleet=0)
# The soft taint takes one write for each node, and is of no use if it comes late.
SOFT_TAINT_JITTER = Jitter(600, 1)
# WIDE_JITTER spreads the reads of peers and the annotation writes that follow a fault. It is wider than
# SOFT_TAINT_JITTER, because those requests come at the same time as the soft taint and are less urgent.
WIDE_JITTER = Jitter(330, 1.5)
# This jitter spreads each node's first request for a trial Lease. It is wide, because only a few nodes can
# run a trial at once.
TRIAL_JITTER = Jitter(150, 3.5)
# While a peer stays unreachable, the agent keeps reading the peer's Node. REPEAT_JITTER can be very wide,
# because the controller tells the agent sooner when a peer has changed.
REPEAT_JITTER = Jitter(20, 24)
# Nothing waits for an Event, so Events are spread this many times wider than WRITE_JITTER.
EVENT_JITTER_FACTOR = 5
# Writes to the Node skip their random wait for this long after a trial pod or a canary pod has come or gone.
# At the default failAfter, that is long enough for a failed trial to turn a condition False.
URGENT_FOR = 15.0

# The following constants pace the writes to the Node. Each agent multiplies its heartbeat period by a random
# HEARTBEAT_SHARE, so that the agents' heartbeats drift apart.
HEARTBEAT_SHARE = Between(0.9, 1)
# This rate limits the writes when another controller keeps undoing them, or keeps changing the Node.
REPEATED_WRITES = Rate(20, 1)
# After admission control has denied the soft taint, the agent goes without that taint for this long.
SOFT_TAINT_DENIED_PAUSE = 300.0
EVENTS = Rate(25, 1 / 30)
# The warnings of probes have a limit of their own, so that they never use up the Events for faults.
WARNING_EVENTS = Rate(8, 1 / 600)

# After a write to a Lease gets no answer, the node lists its own Leases again after each of these delays. By
# the last of them, the write can no longer take effect.
REVIEWS_AFTER_LOST_WRITE = (2, 5, 12, 30, 70)
# A killed agent may have left an unanswered write, so a new agent lists its Leases again after these delays.
# That case is rare, and so gets fewer lists.
REVIEWS_AFTER_START = (10, 300)

# If all nodes are waiting for a trial Lease, together they send about 100 requests a second at first, and
# about 20 once they have backed off.
TRIAL_LEASE_ASKS_PER_SECOND = (100, 20)

# The following constants pace the reads of the Service ranges, the API server's addresses and the peers.
DISCOVERY_FIRST_PAUSE, DISCOVERY_PERIOD = 5.0, 900.0
# In a small cluster, the pause between two reads of all peers doubles from PEERS_FIRST_PAUSE to PEERS_PERIOD
# while nothing changes. ASSIGNED_PEERS_PERIOD applies when the controller has assigned a full set of peers.
# It is longer, because the controller also tells the agent when a peer has changed.
PEERS_FIRST_PAUSE, PEERS_PERIOD, ASSIGNED_PEERS_PERIOD = 2.0, 300.0, 900.0
# The peers that a canary cannot reach are read again at this rate, in case their canaries have moved.
LOST_PEER_READS = Rate(6, 1 / 60)
# During a trial, the agent checks this often whether the trial pod has appeared in an EndpointSlice.
ENDPOINT_POLL = 1.0


def lost_peer_pause(nodes: int, owed: float) -> float:
    """Returns the pause before an agent reads its unreachable peers again. It is at least `owed`.

    The pause grows with the cluster, so that all agents together read about 200 Nodes a second even if each
    has lost sixteen peers.
    """
    return max(1.0, owed, nodes / 12 * random.uniform(0.5, 1.5))


def peers_to_spot_check(nodes: int) -> int:
    """Returns how many unrouted peers an agent reads again before it believes that their routes are lost.

    Up to 100 nodes, that is all sixteen. If 5,000 agents each read as many, they would send 80,000 requests.
    """
    return max(2, 1600 // max(1, nodes))


def wait_before_listing(nodes: int) -> float:
    """Returns how long an agent waits for the controller to assign its peers, before it lists all Nodes.

    The waits are spread so that, with no controller, all agents together list at most about 2,000 Nodes a
    second.
    """
    return 0 if nodes <= 100 else 30 + random.uniform(0, nodes**2 / 1000)


def agent_count_max_age(nodes: int) -> float:
    """Returns how long the number of agents, which sizes the taint budget, may be cached.

    The time is longer in a large cluster, where a few more or fewer agents hardly change the budget.
    """
    return max(10.0, nodes / 2)


def slot_retry(nodes: int) -> Backoff:
    """Returns the back-off of a node that wants a taint while all of the budget's Leases are taken.

    Even if every node is waiting, together they soon make only about ten tries a second.
    """
    return Backoff(max(1.0, nodes / 100), max(20.0, nodes / 8), growth=3, jitter=Between(0.5, 1))


def review_after_claim(nodes: int) -> float:
    """Returns how long after taking a budget Lease a node checks that it has not taken two.

    The delay is longer in a large cluster, so that the checks do not compete with other nodes' claims.
    """
    return max(5.0, nodes / 200)


def trial_lease_retry(fleet_size: int) -> Backoff:
    first, longest = (max(1.0, fleet_size / rate) for rate in TRIAL_LEASE_ASKS_PER_SECOND)
    return Backoff(first, longest, growth=3, jitter=Between(0.75, 1.25))


def retrying(
    schedule: Backoff,
    on_error: Callable[[ApiError], None] = lambda _: None,
    *,
    when: Callable[[ApiError], bool] = lambda _: True,
    after_forbidden: Backoff | None = None,
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
) -> AsyncRetrying:
    """Retries a function after each ApiError that `when` accepts. `on_error` is called before each pause.

    The function should work out its request afresh, so that an outdated write is never sent again.
    """

    def error_of(state: RetryCallState) -> ApiError:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, ApiError)
        return error

    def pause(state: RetryCallState) -> float:
        chosen = after_forbidden if after_forbidden and error_of(state).status == 403 else schedule
        return chosen.pause(state.attempt_number)

    return AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, ApiError) and when(error)),
        stop=stop_after_attempt(schedule.attempts) if schedule.attempts else stop_never,
        wait=pause,
        before_sleep=lambda state: on_error(error_of(state)),
        sleep=sleep,
        reraise=True,
    )
