"""Reads the peers as soon as the route to one is deleted, while the probes are still at work.

A probe that finds peers lost first asks whether they still exist. That answer is then already on its way.
"""

import asyncio
import math
import time
from collections.abc import Collection

from netready.kube.peers import PeerSampler
from netready.util.pacing import Bucket

# The probes come for the answer within milliseconds, if they want it at all.
_FRESH_FOR = 0.25


class EarlyRead:
    def __init__(self, sampler: PeerSampler) -> None:
        self._sampler = sampler
        self._reading: asyncio.Task[None] | None = None
        self._began_at = -math.inf
        # The peers whose routes were deleted before it began. It says nothing new of any other.
        self._covers: set[str] = set()
        self._allowance = Bucket(5, 2)
        self._running: set[asyncio.Task[None]] = set()

    def notice_deleted(self, ranges: Collection[str]) -> None:
        peers = self._sampler.peers or ()
        if not (names := {peer.name for peer in peers if any(one in ranges for one in peer.pod_cidrs)}):
            return
        self._covers = names | self._covers if self._is_fresh() else names
        self._reading = None
        # In a large cluster, such reads have to be spread out.
        if not self._sampler.wide_stagger() and self._allowance.allows():
            self._reading, self._began_at = asyncio.create_task(self._read()), time.monotonic()
            self._running.add(self._reading)
            self._reading.add_done_callback(self._ended)

    def take(self, lost: Collection[str]) -> asyncio.Task[None] | None:
        """The read, if it began after the routes to all these peers were deleted. It is given out once."""
        reading = self._reading if self._is_fresh() and self._covers.issuperset(lost) else None
        self._reading = None
        return reading

    def _is_fresh(self) -> bool:
        return time.monotonic() < self._began_at + _FRESH_FOR

    async def _read(self) -> None:
        async with asyncio.timeout(5):
            await self._sampler.refresh()

    def _ended(self, reading: asyncio.Task[None]) -> None:
        self._running.discard(reading)
        # A failure matters only to whoever takes the read. Left unseen, asyncio would log it.
        if not reading.cancelled():
            reading.exception()
