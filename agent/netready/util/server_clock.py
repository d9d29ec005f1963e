"""A server's time, as told by the Date headers of its responses."""

import time
from collections.abc import Callable

# Less than this is rounding, or the drift of a healthy clock.
_NOTABLE_STEP = 1.0


class ServerClock:
    def __init__(self) -> None:
        self.on_step: Callable[[], None] = lambda: None
        # From the steady clock, so that a step of the local wall clock changes nothing.
        self._offset: float | None = None

    def now(self) -> float:
        """Seconds since the epoch. It is the local time until a response has come."""
        return time.time() if self._offset is None else time.monotonic() + self._offset

    def observe(self, date: float, round_trip: float) -> None:
        """A Date is rounded down and was written during the round trip. Move no further than that demands."""
        believed = self.now()
        corrected = min(max(believed, date), date + 1 + round_trip)
        self._offset = corrected - time.monotonic()
        if abs(corrected - believed) >= _NOTABLE_STEP:
            self.on_step()
