"""Helps loops to sleep until they are needed, and to limit how often they run."""

import asyncio
import time


class Wakeup:
    """A Wakeup is an event that clears itself. However often it is set, the waiter wakes only once."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None) -> None:
        """Returns when the event is set, or after `seconds`."""
        loop = asyncio.get_running_loop()
        timer = None if seconds is None else loop.call_later(max(0.0, seconds), self._event.set)
        try:
            await self._event.wait()
        finally:
            if timer:
                timer.cancel()
        self._event.clear()


class Bucket:
    """A Bucket limits a rate with tokens: it allows a burst, and then refills at a steady rate."""

    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = self._level = burst
        self._per_second = per_second
        self._filled_at = time.monotonic()

    def spend(self, amount: float = 1) -> float:
        """Takes the tokens, on credit if need be, and returns the seconds until the debt is paid."""
        now = time.monotonic()
        self._level = min(self._burst, self._level + (now - self._filled_at) * self._per_second) - amount
        self._filled_at = now
        return max(0.0, -self._level / self._per_second)

    def allows(self) -> bool:
        """Takes a token if the bucket has one, and never goes into debt."""
        if self.spend():
            self._level += 1
            return False
        return True
