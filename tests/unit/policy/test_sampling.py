"""The choice of peers is spread, balanced and stable, whatever the names."""

import random
from collections import Counter

import pytest

from netready.policy.sampling import Candidate, choose_peers


def eks_fleet(seed):
    hosts = random.Random(seed).sample(range(4, 250), 50)
    return [
        Candidate(f"ip-10-0-{net}-{host}.ec2.internal", f"zone-{net}", f"10.0.{net}.0/24")
        for net in range(3)
        for host in hosts
    ]


@pytest.mark.parametrize("seed", range(10))
def test_every_node_sees_another_zone_and_is_watched_about_as_much_as_it_watches(seed):
    fleet = eks_fleet(seed)
    zones = {node.name: node.zone for node in fleet}
    samples = choose_peers(fleet)
    for name, sample in samples.items():
        assert len(set(sample) - {name}) == 8
        assert {zones[peer] for peer in sample} - {zones[name]}
    watchers = Counter(peer for sample in samples.values() for peer in sample)
    assert all(5 <= watchers[name] <= 12 for name in zones)
    assert choose_peers(reversed(fleet)) == samples


@pytest.mark.parametrize("seed", range(10))
def test_a_node_that_cannot_answer_keeps_a_sample_and_changes_few_others(seed):
    first, *rest = eks_fleet(seed)
    before = choose_peers([first, *rest])
    after = choose_peers([Candidate(first.name, first.zone, first.subnet, can_answer=False), *rest])
    assert len(after[first.name]) == 8
    assert not any(first.name in sample for sample in after.values())
    assert sum(before[name] != after[name] for name in before) <= 16


@pytest.mark.parametrize("size", range(1, 10))
def test_up_to_nine_nodes_all_see_each_other(size):
    names = [f"n{number}" for number in range(size)]
    assert choose_peers(map(Candidate, names)) == {
        name: tuple(other for other in names if other != name) for name in names
    }


def test_a_zone_of_one_node_is_watched_but_not_by_everyone():
    samples = choose_peers(
        [*(Candidate(f"n{number}", "big") for number in range(300)), Candidate("far", "small")]
    )
    assert 5 <= sum("far" in sample for sample in samples.values()) <= 12
