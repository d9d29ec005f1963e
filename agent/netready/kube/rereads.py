"""Paces the reads of the peers that probes ask for while they find peers lost.

a new question           waits for its turn in the fleet. In a crowd, also until the sample is 15 s old
the same one again       waits less
the same one in a crowd  makes do with a sample of 30 s, and after two minutes with the periodic ones
"""

import asyncio
import time
from weakref import WeakKeyDictionary

from netready.kube.peers import PeerSampler

_APART_IN_A_CROWD, _FRESH_IN_A_CROWD = 15.0, 30.0
# By then, a peer that died as the question arose has turned NotReady.
_FOLLOWED_IN_A_CROWD = 120.0


class Rereads:
    def __init__(self, sampler: PeerSampler) -> None:
        self._sampler = sampler
        # The cache repeats each question from a task of its own.
        self._first_asked_at: WeakKeyDictionary[object, float] = WeakKeyDictionary()
        # Questions that wait at the same time share one read.
        self._due = 0.0

    async def answer(self) -> None:
        """When it returns, the sample was read after the question was first asked."""
        sampler, now = self._sampler, time.monotonic()
        first_asked_at = self._first_asked_at.setdefault(asyncio.current_task(), now)
        was_answered = sampler.read_at >= first_asked_at
        makes_do = now < sampler.read_at + _FRESH_IN_A_CROWD or now > first_asked_at + _FOLLOWED_IN_A_CROWD
        if was_answered and sampler.in_a_crowd and makes_do:
            return
        if self._due <= now:
            earliest = max(now, sampler.read_at + _APART_IN_A_CROWD) if sampler.in_a_crowd else now
            self._due = earliest + (sampler.short_stagger() if was_answered else sampler.wide_stagger())
        if self._due > now:
            await asyncio.sleep(self._due - now)
        async with asyncio.timeout(5):
            await sampler.refresh(since=now)
        if not was_answered:
            sampler.has_waited()
