"""The results of the other hops, on which every failure rests, are given only for a steady loss."""

import random

from netready.proof.pod.echo import BLANK
from netready.proof.pod.exchange import MISSES_TO_LOSE, Ping
from netready.proof.pod.peer import Peer

from netready.proof.pod.wire import Flag
from netready.proof.reports import Hops, Target

TARGET = Target("n2", "10.244.2.2", "ab", "172.20.0.2", 20262)


def hops_in(rounds, peer, answered):
    for _ in range(rounds):
        for attempt in peer.attempts(Flag(0)):
            if answered():
                attempt.reply, attempt.round_trip = BLANK._replace(mtu=1500), 1
        peer.learn()
        yield peer.reach.legs


def healthy_peer():
    peer = Peer(TARGET, 20263)
    assert not any(hops_in(5, peer, lambda: True))
    return peer


def test_a_clean_loss_has_hops_as_soon_as_it_is_believed():
    peer = healthy_peer()
    assert list(hops_in(MISSES_TO_LOSE, peer, lambda: False)) == [None, None, None, Hops(to_node=False)]
    assert (peer.reach.small, peer.in_doubt) == ("lost", False)


def test_a_random_loss_has_none_until_it_becomes_total():
    peer, chance = healthy_peer(), random.Random(1)
    list(hops_in(10, peer, lambda: chance.random() < 0.3))
    assert not any(hops_in(2000, peer, lambda: chance.random() < 0.3))
    assert any(hops_in(20, peer, lambda: False))


def test_a_healthy_peers_agent_is_seldom_woken():
    peer, to_the_node = Peer(TARGET, 20263), 0
    for _ in range(120):
        attempts = peer.attempts(Flag(0))
        to_the_node += sum(
            isinstance(attempt, Ping) and attempt.address == peer.target.node for attempt in attempts
        )
        for attempt in attempts:
            attempt.reply, attempt.round_trip, attempt.same_source = BLANK._replace(mtu=1500), 1, True
        peer.learn()
    assert to_the_node == 1 + 120 / 12
