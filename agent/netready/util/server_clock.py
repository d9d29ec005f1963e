"""Tracks a server's time by the Date headers of its responses."""

import time
from collections.abc import Callable

# A correction to the server's time of under a second is only rounding or drift, and is not reported as a step
# of the clock.
_NOTABLE_STEP = 1.0


class ServerClock:
    def __init__(self) -> None:
        self.on_step: Callable[[], None] = lambda: None
        # The server's time is kept as an offset from the monotonic clock, so that a jump of the local wall
        # clock changes nothing.
        self._offset: float | None = None

    def now(self) -> float:
        """Returns the server's seconds since the epoch, or the local time until a response has come."""
        return time.time() if self._offset is None else time.monotonic() + self._offset

    def observe(self, date: float, round_trip: float) -> None:
        """Corrects the clock by the least amount that agrees with a response's Date header.

        The header is rounded down to a second, and was written at some moment during the round trip.
        """
        believed = self.now()
        corrected = min(max(believed, date), date + 1 + round_trip)
        self._offset = corrected - time.monotonic()
        if abs(corrected - believed) >= _NOTABLE_STEP:
            self.on_step()
