"""Small tools for loops that sleep until they are needed, and must not run too often."""

import asyncio
import time


class Alarm:
    """A one-slot signal. Any number of rings before the next wait make one wake-up."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def ring(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None) -> None:
        """Returns at the next ring, or after `seconds`."""
        loop = asyncio.get_running_loop()
        timer = None if seconds is None else loop.call_later(max(0.0, seconds), self._event.set)
        try:
            await self._event.wait()
        finally:
            if timer:
                timer.cancel()
        self._event.clear()


class Bucket:
    """Allows a burst, and then a steady rate."""

    def __init__(self, burst: float, per_second: float) -> None:
        self._burst = self._level = burst
        self._per_second = per_second
        self._filled_at = time.monotonic()

    def spend(self, amount: float = 1) -> float:
        """Takes the amount, on credit if need be, and returns the seconds until the debt is paid."""
        now = time.monotonic()
        self._level = min(self._burst, self._level + (now - self._filled_at) * self._per_second) - amount
        self._filled_at = now
        return max(0.0, -self._level / self._per_second)

    def allows(self) -> bool:
        if self.spend():
            self._level += 1
            return False
        return True
