"""The random waits of a large fleet, which must spread its requests and never cause a taint."""

import asyncio
import bisect
import random
from types import SimpleNamespace

import pytest

from netready.engine.catalog import Catalog, DropIn
from netready.engine.formats import ProfileFormat, SettingsFormat
from netready.engine.runner import Engine
from netready.host.cache import ReadCache
from netready.host.facts import Hop, Route
from netready.kube.events import Events, event_on
from netready.kube.peers import PeerSampler
from netready.kube.publisher import Publisher
from netready.kube.writer import Verdicts
from netready.model import Grade, Node
from netready.testing import FakeHost
from netready.util.yamlfile import load
from unit.support import judged, node_object, result_of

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


class Fleet:
    """In place of the sampler: it counts the waits that are asked for."""

    jitters = 0
    is_large = False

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
    sampler = PeerSampler(None, "n1", print)
    sampler.node_count, sampler.fail_after = nodes, SettingsFormat().timing.fail_after
    random.seed(1)
    waits = sorted(sampler.soft_taint_jitter() for _ in range(nodes))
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
