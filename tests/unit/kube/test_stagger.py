"""The random waits of a large fleet, which must spread its requests and never cause a taint."""

import asyncio
import bisect
import json
import random
import selectors
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from netready.engine.catalog import Catalog, DropIn
from netready.engine.formats import ProfileFormat, SettingsFormat
from netready.engine.runner import Engine
from netready.host.cache import ReadCache
from netready.host.facts import Hop, Route
from netready.kube import pacing
from netready.kube.errors import ApiError
from netready.kube.events import Events, event_on
from netready.kube.fleet_size import FleetSize
from netready.kube.publisher import PacedAnnotations, Publisher
from netready.kube.slots import Budget
from netready.kube.writer import Verdicts
from netready.model import Grade, Node
from netready.policy.budget import Slot
from netready.policy.conditions import judge
from netready.policy.node_status import ProofEntries
from netready.testing import FakeHost
from netready.util.yamlfile import load
from unit.support import at, findings, judged, node_object, result_of

PROFILE = b"""
apiVersion: netready/v1
kind: Profile
name: acme
probes: [{name: peers, condition: RoutesReady, peerRoutes: {}}]
"""
PEERS = tuple(
    Node(f"n{n}", ready=True, addresses=(f"10.0.0.{n}",), pod_cidrs=(f"10.244.{n}.0/24",))
    for n in range(2, 10)
)


@pytest.fixture
def play(monkeypatch):
    """Runs a coroutine on a clock that skips every wait."""
    clock = [0.0]

    class Skipping(selectors.DefaultSelector):
        def select(self, timeout):
            clock[0] += timeout
            return []

    def run(coroutine):
        with monkeypatch.context() as patched:
            patched.setattr(time, "monotonic", lambda: clock[0])
            with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(Skipping())) as runner:
                return runner.run(coroutine)

    random.seed(1)
    return run


class Cluster:
    """In place of the API server: it keeps Leases, and records the time of each request."""

    credentials = SimpleNamespace(namespace="netready")

    def __init__(self, nodes=5000):
        self.leases, self.requests, self.gone = {}, [], set()
        metadata = {
            "name": "netready-controller",
            "namespace": "netready",
            "uid": "c",
            "resourceVersion": "1",
        }
        self.others, self.counts = [{"metadata": metadata, "spec": {}}], True
        self.fleet = FleetSize(self)
        self.fleet.nodes, self.fleet.fail_after = nodes, SettingsFormat().timing.fail_after

    def request(self):
        self.requests.append(time.monotonic())

    def server_time(self):
        return time.monotonic()

    async def get(self, path, params, accept=None):
        self.request()
        if path.endswith("/nodes"):
            return {
                "metadata": {"resourceVersion": "1", "remainingItemCount": self.nodes - 1},
                "items": [node_object()],
            }
        leases = [*self.leases.values(), *self.others]
        if selector := params.get("labelSelector"):
            leases = self.others if selector.startswith("!") else []
        metadata, start = {"resourceVersion": "1"}, int(params.get("continue", 0))
        if (end := start + params["limit"]) < len(leases):
            metadata["continue"] = str(end)
            if self.counts:
                metadata["remainingItemCount"] = len(leases) - end
        return {"metadata": metadata, "items": leases[start:end]}

    async def find(self, path):
        self.request()
        name = path.rpartition("/")[2]
        if "/leases/" in path:
            return self.leases.get(name)
        return None if name in self.gone else named(name)

    async def send(self, method, _path, lease):
        self.request()
        if method == "POST" and lease["metadata"]["name"] in self.leases:
            raise ApiError(409, "exists")
        lease["metadata"] |= {"uid": "u", "resourceVersion": "1", "namespace": "netready"}
        self.leases[lease["metadata"]["name"]] = lease
        return lease

    async def gate(self, name, size):
        """Tries for a slot as the publisher does, until the node holds one."""
        budget = Budget(self, self.fleet, name, name)
        budget._held, budget._reviews = [], []
        while await budget.claim(named(name), size, in_use=False) is not Slot.HELD:  # noqa: ASYNC110
            await asyncio.sleep(budget.due - time.monotonic() + 0.001)
        return budget


def named(name):
    metadata = {"name": name, "uid": name, "resourceVersion": "1"}
    return {"metadata": metadata, "spec": {}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}


class Fleet:
    """In place of the fleet's size: it counts the waits that are asked for."""

    jitters = 0

    def jitter(self):
        self.jitters += 1
        return 0

    soft_taint_jitter = wide_jitter = jitter


def test_a_failure_ends_when_most_routes_are_back_without_waiting_for_the_api_server():
    async def play():
        answered = asyncio.Event()
        cache = ReadCache(FakeHost()._node, answered.set)
        cache.put(("node",), Node("n1", pod_cidrs=("10.244.1.0/24",)))
        cache.put(("peers",), PEERS)
        drop_in = DropIn("acme.yaml", False, load(PROFILE, ProfileFormat, "acme.yaml"))
        engine = Engine(cache, lambda _: SettingsFormat(), Catalog(fixed=[drop_in]))
        before = result_of(await engine.settle(answered), "acme/peers")
        for key in [key for key in cache.recorded() if key[0] == "route"]:
            for peer in PEERS[1:]:
                if key[1].startswith(peer.pod_cidrs[0].removesuffix("0/24")):
                    cache.put(
                        key, Route("unicast", peer.pod_cidrs[0], hops=(Hop("eth0", peer.addresses[0]),))
                    )
        after = result_of(engine.evaluate(), "acme/peers")
        await cache.close()
        return before, after

    before, after = asyncio.run(play())
    assert (before.grade, after.grade, list(after.evidence["lost"])) == (Grade.FAIL, Grade.WARN, ["n2"])


def test_news_that_ends_a_back_off_waits_too():
    async def play():
        fleet = Fleet()
        publisher = Publisher(None, None, fleet, "boot", False, print)
        backing_off = asyncio.create_task(publisher._back_off(3600))
        await asyncio.sleep(0)
        publisher.submit(Verdicts("u1", judged(), SettingsFormat()))
        await backing_off
        return fleet.jitters

    assert asyncio.run(play()) == 1


def test_events_wait_once_for_each_batch():
    async def play():
        fleet, sent = Fleet(), asyncio.Queue()

        async def send(_method, _path, event):
            sent.put_nowait((event["reason"], fleet.jitters))

        events = Events(SimpleNamespace(send=send), fleet.jitter)
        sender = asyncio.create_task(events.run())
        for reason in ("First", "Second"):
            events.add(event_on(node_object(), reason, "", warning=False))
        events.flush()
        found = [await sent.get(), await sent.get()]
        sender.cancel()
        return found

    assert asyncio.run(play()) == [("First", 1), ("Second", 1)]


@pytest.mark.parametrize(("nodes", "longest"), [(9, 0), (100, 0), (600, 1), (5000, 8.4)])
def test_soft_taints_are_spread_under_a_thousand_a_second(nodes, longest):
    fleet = Cluster(nodes).fleet
    random.seed(1)
    waits = sorted(fleet.soft_taint_jitter() for _ in range(nodes))
    assert waits[-1] <= longest
    assert max(bisect.bisect(waits, wait + 1) - index for index, wait in enumerate(waits)) < 1000


def test_a_new_failure_does_not_sit_out_the_long_wait_of_an_earlier_change():
    class Slow(Fleet):
        def jitter(self):
            return 3600

        def soft_taint_jitter(self):
            return 0

    async def play():
        publisher = Publisher(None, SimpleNamespace(node=node_object()), Slow(), "boot", False, print)
        before = Verdicts("u1", judged(), SettingsFormat())
        publisher.submit(Verdicts("u1", judged(KERNEL="unknown"), SettingsFormat()))
        waiting = asyncio.create_task(publisher._wait_for_jitter(before))
        await asyncio.sleep(0.01)
        waited = not waiting.done()
        publisher.submit(Verdicts("u1", judged(ROUTES="fail"), SettingsFormat()))
        await waiting
        return waited

    assert asyncio.run(play())


def canary_at(address, *reaches):
    return ProofEntries(json.dumps({"version": 2, "canary": {"addresses": [address]}, "news": reaches}))


def debounced(cluster):
    """A publisher that has published a failure, and now learns that it has lasted."""
    publisher = Publisher(None, SimpleNamespace(node=node_object()), cluster.fleet, "boot", False, print)
    after = judged(ROUTES="fail")
    before = judge(judged(), findings(ROUTES="fail"), SettingsFormat(), at(0))
    publisher.submit(Verdicts("u1", after, SettingsFormat()))
    return publisher, publisher._wait_for_jitter(Verdicts("u1", before, SettingsFormat()))


async def seconds_of(waiting):
    started = time.monotonic()
    await waiting
    return time.monotonic() - started


def test_a_node_with_a_turn_does_not_wait(play):
    async def story():
        publisher, waiting = debounced(Cluster())
        asyncio.get_running_loop().call_later(0.5, publisher.submit_proof, "{}", True)
        return await seconds_of(waiting)

    assert play(story()) == pytest.approx(0.5)


def test_the_canarys_news_is_spread_and_the_newest_arrives(play):
    async def story():
        written = []
        marks = PacedAnnotations(lambda: 7, lambda: written.append(time.monotonic()))
        marks.submit(canary_at("10.0.0.1"))
        await asyncio.sleep(100)
        for news in ("first", "second"):
            marks.submit(canary_at("10.0.0.1", news))
            await asyncio.sleep(5)
        assert marks.due == canary_at("10.0.0.1", "second")
        marks.submit(replace(marks.due, proof="a trial's"))
        await asyncio.sleep(10)
        return written

    assert play(story()) == [0, 107, 117]


@pytest.mark.parametrize(
    ("news", "error", "expected"),
    [
        ("lost", None, [("soft taint", 2), ("round", 7)]),
        ("lost", ApiError(409, "changed"), [("soft taint", 2), ("round", 2), ("round", 7)]),
        (None, None, [("round", 2)]),
    ],
)
def test_a_new_failures_conditions_go_with_the_canarys_news(play, news, error, expected):
    async def story():
        fleet = SimpleNamespace(jitter=lambda: 20, soft_taint_jitter=lambda: 2, wide_jitter=lambda: 7)
        publisher = Publisher(None, SimpleNamespace(node=node_object()), fleet, "boot", False, print)
        writes = []

        async def add_soft_taint():
            writes.append(("soft taint", time.monotonic() - 20))
            if error:
                raise error

        async def write_round():
            writes.append(("round", time.monotonic() - 20))

        publisher._writer = SimpleNamespace(add_soft_taint=add_soft_taint, written_at=None)
        publisher._write_round, publisher._sleep = write_round, lambda: 60
        publisher.submit(Verdicts("u1", judged(), SettingsFormat()))
        publisher.submit_canary_status(canary_at("10.0.0.1").canary_status)
        running = asyncio.create_task(publisher.run())
        await asyncio.sleep(20)
        writes.clear()
        publisher.submit(Verdicts("u1", judged(ROUTES="fail"), SettingsFormat()))
        if news:
            publisher.submit_canary_status(canary_at("10.0.0.1", news).canary_status)
        await asyncio.sleep(30)
        running.cancel()
        return writes

    assert play(story()) == expected


@pytest.mark.parametrize("replaced", [canary_at("10.0.0.2").canary_status, ""])
def test_a_replaced_canary_is_published_at_once(play, replaced):
    async def story():
        publisher, waiting = debounced(Cluster())
        publisher.submit_canary_status(canary_at("10.0.0.1").canary_status)
        await asyncio.sleep(100)
        asyncio.get_running_loop().call_later(0.5, publisher.submit_canary_status, replaced)
        return await seconds_of(waiting), publisher._annotations.due.canary_status

    assert play(story()) == (pytest.approx(0.5), replaced)


@pytest.mark.parametrize(("nodes", "longest"), [(9, 0), (1009, 10), (5000, 20)])
def test_the_wait_before_a_hard_taint_grows_with_the_fleet(play, nodes, longest):
    waits = [play(seconds_of(debounced(Cluster(nodes))[1])) for _ in range(40)]
    assert longest * 0.7 <= max(waits) <= longest


def test_a_lone_fault_in_a_large_fleet_gets_its_slot_with_one_request(play):
    cluster = Cluster()
    assert (play(seconds_of(cluster.gate("n1", 1500))), len(cluster.requests)) == (0, 1)


@pytest.mark.parametrize("size", [7, 100, 101, 130])
@pytest.mark.parametrize("is_free", [True, False], ids=["free", "holder-gone"])
def test_the_last_slot_is_found_within_one_try_for_each_slot(play, size, is_free):
    async def story():
        for index in range(size):
            await cluster.gate(f"n{index}", size)
        if is_free:
            del cluster.leases["netready-slot-5"]
        else:
            cluster.gone.add(cluster.leases["netready-slot-5"]["spec"]["holderIdentity"])
        async with asyncio.timeout(20.01 * size):
            return (await cluster.gate("waiter", size)).slot

    cluster = Cluster(150)
    cluster.counts = False
    assert play(story()) == "netready-slot-5"


def full(cluster, size):
    for name in (f"netready-slot-{index}" for index in range(size)):
        metadata = {"name": name, "namespace": "netready", "uid": "u", "resourceVersion": "1"}
        cluster.leases[name] = {"metadata": metadata, "spec": {"holderIdentity": f"holder-of-{name}"}}
    return cluster


@pytest.mark.parametrize("freed_after", [1, 3600])
def test_a_lone_waiter_finds_the_one_freed_slot_at_its_next_try(play, freed_after):
    async def story():
        waiter = asyncio.create_task(cluster.gate("waiter", 1500))
        await asyncio.sleep(freed_after)
        del cluster.leases["netready-slot-1234"]
        async with asyncio.timeout(50 if freed_after == 1 else 625):
            return (await waiter).slot

    cluster = full(Cluster(), 1500)
    assert play(story()) == "netready-slot-1234"


def offering(node, slot):
    return node | {"metadata": node["metadata"] | {"annotations": {"netready/free-slot": slot}}}


def test_an_offer_is_tried_at_once_and_only_once_and_only_within_the_budget(play):
    async def story():
        budget, outcomes = Budget(cluster, cluster.fleet, "waiter", "waiter"), []
        await budget.claim(named("waiter"), 1500, in_use=False)
        del cluster.leases["netready-slot-0"]
        for offer in ("7", "7", "1500", "-1", "9" * 5000, "0"):
            cluster.requests.clear()
            await budget.claim(offering(named("waiter"), offer), 1500, in_use=False)
            outcomes.append((budget.slot, bool(cluster.requests)))
        return outcomes

    cluster = full(Cluster(), 1500)
    assert play(story()) == [(None, True), *[(None, False)] * 4, ("netready-slot-0", True)]


def test_an_offer_ends_the_wait_before_a_hard_taint(play):
    async def story():
        publisher, waiting = debounced(Cluster())

        def offer():
            publisher._context.watch.node = offering(node_object(), "0")
            publisher.wake()

        asyncio.get_running_loop().call_later(0.5, offer)
        return await seconds_of(waiting)

    assert play(story()) == pytest.approx(0.5)


def test_the_budget_follows_a_small_cluster_that_grows(play):
    async def story():
        counts = []
        for cluster.nodes in (3, 30):
            counts.append(await cluster.fleet.agents())
            await asyncio.sleep(11)
        return counts

    cluster = Cluster(3)
    assert play(story()) == [3, 30]


@pytest.mark.parametrize("size", [10, 1500])
def test_a_fault_on_every_node_keeps_to_the_request_targets(play, size):
    """The slots and all waits are the real ones. Each other request is only counted, at its time."""
    cluster, timing, end = Cluster(), SettingsFormat().timing, 420
    fleet, gated = cluster.fleet, []

    def plan(*delays):
        cluster.requests += [time.monotonic() + delay for delay in delays]

    async def node(name):
        plan(fleet.soft_taint_jitter())
        asks_at, refusals = fleet.trial_jitter(), 0
        while asks_at < end:
            plan(asks_at)
            refusals += 1
            asks_at += pacing.trial_lease_retry(fleet.nodes).pause(refusals)
        await asyncio.sleep(timing.fail_after + fleet.jitter())
        # The agent counts the agents and writes its conditions. Three Events and a heartbeat follow.
        events, heartbeat = (
            fleet.jitter() * pacing.EVENT_JITTER_FACTOR,
            timing.heartbeat * pacing.HEARTBEAT_SHARE.draw(),
        )
        plan(0, 0, events, events, events, heartbeat)
        budget = await cluster.gate(name, size)
        gated.append(time.monotonic())
        # The holder writes its taint, lists its Leases once, and checks its slot with each heartbeat.
        plan(0, budget.due - time.monotonic(), heartbeat)

    async def story():
        await asyncio.wait([asyncio.create_task(node(f"n{n}")) for n in range(fleet.nodes)], timeout=end)

    play(story())
    times = sorted(cluster.requests)
    busiest = max(bisect.bisect(times, start + 1) - index for index, start in enumerate(times))
    lasting = sum(150 <= one < end for one in times) / (end - 150)
    print(f"{busiest} in the busiest second, then {lasting:.0f} a second; last gated at {max(gated):.0f} s")
    assert len(gated) == size
    assert busiest < 1500
    assert lasting < 100
