"""Holds back what the canary and the trials put on the Node, as one fault can change it on every node."""

import asyncio
import math
import time
from collections.abc import Callable

from netready.host.canary import parse_canary_status
from netready.policy.node_status import ProofMarks

# Long enough for a failure to ripen after its trial, at the default failAfter.
_PRESSING_FOR = 15.0


class PacedMarks:
    def __init__(self, stagger: Callable[[float], float], on_due: Callable[[], None]) -> None:
        self.newest = self.due = ProofMarks()
        self._stagger = stagger
        self._on_due = on_due
        self._timer: asyncio.TimerHandle | None = None
        self._pressed_at = -math.inf

    @property
    def are_pressing(self) -> bool:
        """Whether a trial or a canary has just come or gone, so that writes do not wait.

        Few nodes have a trial at once. And peers that try a canary's old address may blame themselves.
        """
        return time.monotonic() < self._pressed_at + _PRESSING_FOR

    def submit(self, marks: ProofMarks, within: float = math.inf) -> None:
        if marks == self.newest:
            return
        if _pods_in(marks) != _pods_in(self.newest):
            self._pressed_at = time.monotonic()
        self.newest = marks
        loop = asyncio.get_running_loop()
        if self.are_pressing or not (wait := self._stagger(within)):
            self.release()
        elif not self._timer or self._timer.when() > loop.time() + within:
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(wait, self.release)

    def release(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self.due != self.newest:
            self.due = self.newest
            self._on_due()


def _pods_in(marks: ProofMarks) -> object:
    canary = parse_canary_status(marks.canary_status or "")
    return marks.wants_trial_pod, canary and (canary.addresses, canary.key)
