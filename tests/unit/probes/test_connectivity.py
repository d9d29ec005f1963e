"""Who is blamed in a cluster too large for all to sample all."""

import asyncio

import msgspec
import pytest
from msgspec.structs import replace

from netready.engine.catalog import Catalog
from netready.engine.formats import SettingsFormat
from netready.engine.runner import Engine
from netready.host.cache import ReadCache
from netready.host.facts import Reply
from netready.model import Grade, Node
from netready.proof import reports
from netready.proof.reports import CanaryView, Dependency, Hops, Observed, Reach, Target
from netready.testing import FakeHost

TARGETS = [Target(f"n{n}", f"10.244.{n}.2") for n in range(2, 10)]


def peers(reaching=8, ready=True):
    statuses = [reports.CanaryStatus((t.address,), ("IPv4",) * (n < reaching)) for n, t in enumerate(TARGETS)]
    return tuple(
        Node(target.name, ready=ready, canary=msgspec.json.encode(canary_status).decode())
        for target, canary_status in zip(TARGETS, statuses, strict=True)
    )


def view(reached=0, heard=()):
    reaches = (Reach(target, "ok" if n < reached else "lost", "ok") for n, target in enumerate(TARGETS))
    return CanaryView("reporting", Observed(tuple(reaches), heard), sees_everyone=False)


class Cluster:
    def read(self, key, topics):
        return FakeHost()._node.read(key, topics)

    async def fetch(self, key, topics):
        if key[0] == "http":
            return Reply(error="connection refused")
        if self.on_the_server is None:
            await asyncio.Event().wait()
        self.cache.put(("peers",), self.on_the_server)
        return Reply()


def result_after(probe, *moments):
    """Each moment is what the canary sees, and what the API server then says of its peers, if anything."""

    async def play():
        host, answered = Cluster(), asyncio.Event()
        host.cache = cache = ReadCache(host, answered.set)
        cache.put(("node",), Node("n1"))
        cache.put(("peers",), ())
        cache.put(("has_canary",), True)
        engine = Engine(cache, lambda _: SettingsFormat(), Catalog(fixed=[]))
        for seen, host.on_the_server in moments:
            cache.put(("canary",), seen)
            findings = await engine.settle(answered) if host.on_the_server else engine.evaluate()
        await cache.close()
        return next(one.result for one in findings.outcomes if one.name == probe)

    return asyncio.run(play())


def grade_after(*moments):
    return result_after("canary/peers", *moments).grade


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


HERE = Hops(to_node=False, from_node=True, between_nodes=True)


@pytest.mark.parametrize(
    ("legs", "knocks", "grade"),
    [
        pytest.param(Hops(), (4,), Grade.FAIL, id="knocks are lost too"),
        pytest.param(Hops(pod_knock=True), (4,), Grade.WARN, id="only our port is closed"),
        pytest.param(Hops(), (), Grade.WARN, id="a policy has always dropped knocks"),
        pytest.param(HERE, (), Grade.FAIL, id="the legs show it without them"),
    ],
)
def test_the_loss_must_not_be_of_our_port_alone(legs, knocks, grade):
    reaches = tuple(Reach(target, "lost", "ok", legs) for target in TARGETS)
    seen = CanaryView("reporting", Observed(reaches, knocks=knocks), sees_everyone=False)
    assert grade_after((seen, peers())) is grade


@pytest.mark.parametrize(
    ("legs", "blames", "leaves_node", "grade"),
    [
        pytest.param(HERE, ("n1",), (), Grade.FAIL, id="both ends agree"),
        pytest.param(HERE, (), (), Grade.WARN, id="the peer does not say so"),
        pytest.param(HERE, ("n1",), (4,), Grade.WARN, id="the pod reaches another machine"),
        pytest.param(replace(HERE, between_nodes=False), ("n1",), (), Grade.WARN, id="the peer drops knocks"),
    ],
)
def test_one_witness_is_enough_only_with_the_hops(legs, blames, leaves_node, grade):
    target = TARGETS[0]
    observed = Observed((Reach(target, "lost", "ok", legs),), knocks=(4,), leaves_node=leaves_node)
    status = reports.CanaryStatus((target.address,), lost={"IPv4": ("n1",)}, blames={"IPv4": blames})
    peer = Node(target.name, canary=msgspec.json.encode(status).decode())
    assert grade_after((CanaryView("reporting", observed), (peer,))) is grade


def test_a_report_nested_too_deeply_is_none():
    assert reports.parse_canary_status('{"x":' + "[" * 4000) is None


def test_a_service_that_is_lost_for_want_of_masquerading_has_the_same_remedy_and_command():
    reaches = tuple(Reach(target, "ok", "ok", masqueraded=False, peer_masqueraded=True) for target in TARGETS)
    seen = CanaryView("reporting", Observed(reaches, service=Dependency("10.96.0.1:443", "lost")))
    service, masquerade = (result_after(f"canary/{name}", (seen, None)) for name in ("service", "masquerade"))
    assert "spec.nodeName=n1" in service.remedy
    assert service.remedy == masquerade.remedy
