"""Holds back what the canary and the trials put on the Node, as one fault can change it on every node."""

import asyncio
import math
import time
from collections.abc import Callable

from netready.policy.node_status import ProofMarks

# Long enough for a failure to ripen after its trial, at the default failAfter.
_TURN_COUNTS_FOR = 15.0


class PacedMarks:
    def __init__(self, stagger: Callable[[], float], on_due: Callable[[], None]) -> None:
        self.newest = self.due = ProofMarks()
        self._stagger = stagger
        self._on_due = on_due
        self._timer: asyncio.TimerHandle | None = None
        self._turn_at = -math.inf

    @property
    def has_had_a_turn(self) -> bool:
        """Whether a trial has just begun or ended. Few nodes have a turn at once, so these need not wait."""
        return time.monotonic() < self._turn_at + _TURN_COUNTS_FOR

    def submit(self, marks: ProofMarks) -> None:
        if marks == self.newest:
            return
        if marks.wants_trial_pod != self.newest.wants_trial_pod:
            self._turn_at = time.monotonic()
        self.newest = marks
        if self.has_had_a_turn or not (wait := self._stagger()):
            self.release()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(wait, self.release)

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self.due != self.newest:
            self.due = self.newest
            self._on_due()
