"""In a large cluster, a node whose peers are in trouble too goes slowly. A lone one does not."""

import asyncio
import json
import random
import selectors
import time
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from netready.engine.formats import SettingsFormat
from netready.kube.peers import PeerSampler, Rereads
from netready.kube.publisher import PacedAnnotations, Publisher
from netready.kube.slots import Budget
from netready.kube.writer import Verdicts
from netready.policy.budget import Slot
from netready.policy.conditions import judge
from netready.policy.node_status import ProofEntries
from unit.support import at, findings, judged, node_object

SOFT = {"key": "netready/suspect", "effect": "PreferNoSchedule"}
FLEET = 5000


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
    """In place of the API server: eight peers, some with the soft taint, and a budget that is used up."""

    credentials = SimpleNamespace(namespace="netready")

    def __init__(self, troubled, nodes=FLEET):
        self.troubled, self.ready, self.read_at = troubled, "True", []
        self.sampler = PeerSampler(self, "n1", lambda *_: None)
        self.sampler.node_count, self.sampler.fail_after = nodes, SettingsFormat().timing.fail_after

    async def get(self, _path, _params):
        self.read_at.append(time.monotonic())
        await asyncio.sleep(0.01)
        peers = [
            {
                "metadata": {"name": f"p{index}", "uid": "u", "resourceVersion": "1"},
                "spec": {"taints": [SOFT] * (index < self.troubled)},
                "status": {"conditions": [{"type": "Ready", "status": self.ready}]},
            }
            for index in range(8)
        ]
        return {"metadata": {"resourceVersion": "1"}, "items": peers}


def canary_at(address, *reaches):
    return ProofEntries(json.dumps({"addresses": [address], "reaches": reaches}))


def debounced(cluster):
    """A publisher that has published a failure, and now learns that it has lasted."""
    publisher = Publisher(None, SimpleNamespace(node=node_object()), cluster.sampler, "boot", False, print)
    after = judged(ROUTES="fail")
    before = judge(judged(), findings(ROUTES="fail"), SettingsFormat(), at(0))
    publisher.submit(Verdicts("u1", after, SettingsFormat()))
    return publisher, publisher._wait_for_jitter(Verdicts("u1", before, SettingsFormat()))


async def seconds_of(waiting):
    started = time.monotonic()
    await waiting
    return time.monotonic() - started


@pytest.mark.parametrize(
    ("troubled", "nodes", "reads", "longest"), [(1, FLEET, 1, 10.1), (2, FLEET, 1, 50.1), (8, 1000, 0, 10)]
)
def test_only_a_crowd_waits_long_for_its_hard_taints(play, troubled, nodes, reads, longest):
    clusters = [Cluster(troubled, nodes) for _ in range(40)]
    waits = [play(seconds_of(debounced(cluster)[1])) for cluster in clusters]
    assert longest * 0.7 < max(waits) <= longest
    assert {len(cluster.read_at) for cluster in clusters} == {reads}


def test_a_node_with_a_turn_does_not_wait_with_the_crowd(play):
    async def story():
        publisher, waiting = debounced(Cluster(troubled=8))
        asyncio.get_running_loop().call_later(0.5, publisher.submit_proof, "{}", True)
        return await seconds_of(waiting)

    assert play(story()) == pytest.approx(0.5)


@pytest.mark.parametrize(("troubled", "fewest", "most"), [(1, 30, 30), (8, 2, 4)])
def test_a_crowd_soon_stops_reading_its_peers_again(play, troubled, fewest, most):
    async def story():
        rereads = Rereads(cluster.sampler)
        for _ in range(30):
            await rereads.answer()
            await asyncio.sleep(10)

    cluster = Cluster(troubled)
    play(story())
    assert fewest <= len(cluster.read_at) <= most


def test_new_questions_share_a_read_that_is_newer_than_each(play):
    async def story():
        rereads = Rereads(cluster.sampler)
        await asyncio.create_task(rereads.answer())
        asked_at = time.monotonic()
        await asyncio.gather(rereads.answer(), rereads.answer())
        return asked_at

    cluster = Cluster(troubled=8)
    asked_at = play(story())
    assert [began > asked_at for began in cluster.read_at] == [False, True]


def test_a_soft_taint_does_not_wait_again_after_its_read(play):
    async def story():
        sampler = Cluster(troubled=0).sampler
        await Rereads(sampler).answer()
        at_once = sampler.soft_taint_jitter()
        await asyncio.sleep(2)
        return at_once, sampler.soft_taint_jitter() > 0

    assert play(story()) == (0, True)


def test_a_small_cluster_waits_for_nothing(play):
    cluster = Cluster(troubled=8, nodes=100)
    assert play(seconds_of(Rereads(cluster.sampler).answer())) == pytest.approx(0.01)


def test_the_canarys_news_is_spread_and_the_newest_arrives(play):
    async def story():
        written = []
        marks = PacedAnnotations(lambda within: min(7, within), lambda: written.append(time.monotonic()))
        marks.submit(canary_at("10.0.0.1"))
        await asyncio.sleep(100)
        for news in ("first", "second"):
            marks.submit(canary_at("10.0.0.1", news))
            await asyncio.sleep(5)
        assert marks.due == canary_at("10.0.0.1", "second")
        marks.submit(replace(marks.due, proof="a trial's"))
        marks.submit(canary_at("10.0.0.1", "short of time"), within=2)
        await asyncio.sleep(10)
        return written

    assert play(story()) == [0, 107, 112]


@pytest.mark.parametrize("replaced", [canary_at("10.0.0.2").canary_status, ""])
def test_a_replaced_canary_is_published_at_once_even_in_a_crowd(play, replaced):
    async def story():
        publisher, waiting = debounced(Cluster(troubled=8))
        publisher.submit_canary_status(canary_at("10.0.0.1").canary_status, 15)
        await asyncio.sleep(100)
        asyncio.get_running_loop().call_later(0.5, publisher.submit_canary_status, replaced, 15)
        return await seconds_of(waiting), publisher._annotations.due.canary_status

    assert play(story()) == (pytest.approx(0.5), replaced)


def test_dead_neighbours_are_no_crowd(play):
    cluster = Cluster(troubled=2)
    play(cluster.sampler.refresh())
    assert cluster.sampler.in_a_crowd
    cluster.ready, cluster.sampler.read_at = "Unknown", -1
    play(cluster.sampler.refresh())
    assert not cluster.sampler.in_a_crowd


class Full(Budget):
    tries = 0

    async def holdings(self):
        return []

    async def _take(self, *_, **__):
        self.tries += 1


def test_a_waiter_tries_again_as_soon_as_the_crowd_is_gone(play):
    async def story():
        budget, tries = Full(cluster, cluster.sampler, "n1", "u1"), []
        for cluster.troubled in (8, 8, 0, 0):
            await cluster.sampler.refresh()
            await budget.claim(node_object(), 1500, in_use=False)
            tries.append(budget.tries)
        return tries

    cluster = Cluster(troubled=8)
    assert play(story()) == [1, 1, 2, 2]


@pytest.mark.parametrize(
    ("troubled", "size", "shortest", "longest"), [(1, 1500, 30, 60), (8, 1500, 250, 750), (8, 10, 30, 60)]
)
def test_a_waiter_in_a_crowd_tries_seldom_unless_the_slots_are_few(play, troubled, size, shortest, longest):
    async def story():
        await cluster.sampler.refresh()
        budget, pauses = Full(cluster, cluster.sampler, "n1", "u1"), []
        for _ in range(10):
            assert await budget.claim(node_object(), size, in_use=False) is Slot.REFUSED
            pauses.append(await seconds_of(asyncio.sleep(budget._retry_at - time.monotonic())))
            await asyncio.sleep(0.01)
        return pauses

    cluster = Cluster(troubled)
    first, *later = play(story())
    assert first <= 60
    assert shortest <= min(later) < max(later) <= longest
