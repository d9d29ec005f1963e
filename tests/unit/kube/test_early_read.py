"""A read that a deleted route began may answer only the question that this deletion raises."""

import asyncio
import time

import pytest

from netready.kube.peers import EarlyRead
from netready.model import Node

FIRST, SECOND = "10.244.1.0/24", "10.244.2.0/24"


@pytest.fixture(autouse=True)
def clock_stands_still(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)


class Sampler:
    peers = (Node("first", pod_cidrs=(FIRST,)), Node("second", pod_cidrs=(SECOND,)))

    def __init__(self, jitter=0):
        self.reads = 0
        self.wide_jitter = lambda: jitter

    async def refresh(self):
        self.reads += 1


def after_deleting(*ranges, lost, jitter=0):
    """Whether each question in turn gets the early read, and how many reads were made."""

    async def run():
        early = EarlyRead(sampler := Sampler(jitter))
        for deleted in ranges:
            early.notice_deleted({deleted})
        taken = [early.take(names) is not None for names in lost]
        await asyncio.sleep(0)
        return taken, sampler.reads

    return asyncio.run(run())


def test_it_is_given_out_once():
    assert after_deleting(FIRST, lost=[["first"], ["first"]]) == ([True, False], 1)


def test_it_says_nothing_of_a_peer_that_was_lost_after_it_began():
    assert after_deleting(FIRST, lost=[["first", "second"]]) == ([False], 1)
    assert after_deleting(FIRST, SECOND, lost=[["first", "second"]]) == ([True], 2)


def test_another_route_or_a_large_cluster_starts_none():
    assert after_deleting("192.168.0.0/24", lost=[["first"]]) == ([False], 0)
    assert after_deleting(FIRST, lost=[["first"]], jitter=0.5) == ([False], 0)


def test_a_flapping_route_starts_few_and_gets_no_older_one():
    assert after_deleting(*[FIRST] * 50, lost=[["first"]]) == ([False], 5)
