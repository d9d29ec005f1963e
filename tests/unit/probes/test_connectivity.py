"""Who is blamed in a cluster too large for all to sample all."""

import asyncio
import itertools

import msgspec
import pytest

from netready.canary.main import _Check
from netready.engine.catalog import Catalog
from netready.engine.formats import Settings
from netready.engine.runner import Engine
from netready.host import canary
from netready.host.canary import CanaryView, Observed, Reach, Target
from netready.host.facts import Reply
from netready.model import Grade, Node
from netready.testing import FakeHost

TARGETS = [Target(f"n{n}", f"10.244.{n}.2") for n in range(2, 10)]


def peers(reaching=8, ready=True):
    statuses = [canary.CanaryStatus((t.address,), ("IPv4",) * (n < reaching)) for n, t in enumerate(TARGETS)]
    return tuple(
        Node(target.name, ready=ready, canary=msgspec.json.encode(canary_status).decode())
        for target, canary_status in zip(TARGETS, statuses, strict=True)
    )


def view(reached=0, heard=()):
    reaches = (Reach(target, "ok" if n < reached else "lost", "ok") for n, target in enumerate(TARGETS))
    return CanaryView("reporting", Observed(tuple(reaches), heard), sees_everyone=False)


class Cluster(FakeHost):
    async def fetch(self, key, topics):
        if self.on_the_server is None:
            await asyncio.Event().wait()
        self.cache.put(("peers",), self.on_the_server)
        return Reply()


def grade_after(*moments):
    """Each moment is what the canary sees, and what the API server then says of its peers, if anything."""

    async def play():
        host, answered = Cluster(node=Node("n1")), asyncio.Event()
        host.cache = cache = host._new_cache(answered.set)
        cache.put(("has_canary",), True)
        engine = Engine(cache, lambda _: Settings(), Catalog(fixed=[]))
        for seen, host.on_the_server in moments:
            cache.put(("canary",), seen)
            findings = await engine.settle(answered) if host.on_the_server else engine.evaluate()
        await cache.close()
        return next(one.result.grade for one in findings.outcomes if one.name == "canary/peers")

    return asyncio.run(play())


@pytest.mark.parametrize(
    ("seen", "others", "grade"),
    [
        pytest.param(view(), peers(), Grade.FAIL, id="cut off"),
        pytest.param(view(reached=1), peers(), Grade.WARN, id="reaches one"),
        pytest.param(view(heard=("IPv4",)), peers(), Grade.WARN, id="is reached by those before it"),
        pytest.param(view(), peers(reaching=4), Grade.WARN, id="half fail too"),
        pytest.param(view(), peers(ready=False), Grade.WARN, id="they are dead"),
    ],
)
def test_only_a_node_that_is_alone_fails(seen, others, grade):
    assert grade_after((seen, others)) is grade


def test_peers_are_asked_again_when_the_last_packet_from_them_is_long_ago():
    assert grade_after((view(heard=("IPv4",)), peers()), (view(), peers(reaching=0))) is Grade.WARN


def test_a_failure_ends_without_waiting_for_the_api_server():
    assert grade_after((view(), peers()), (view(reached=7), None)) is Grade.WARN


@pytest.mark.parametrize(("endpoints", "state"), [((False, False, False, True), "ok"), ((False,), "lost")])
def test_a_service_with_a_live_endpoint_is_not_missed(endpoints, state):
    alive = itertools.cycle(endpoints)

    def connect():
        if not next(alive):
            raise TimeoutError

    check = _Check("service", "a Service", connect)
    for _ in range(5):
        check.once({})
    assert (check.streak.state, bool(check.streak.misses)) == (state, state == "lost")


def test_testimony_nested_too_deeply_is_none():
    assert canary.parse_canary_status('{"x":' + "[" * 4000) is None
