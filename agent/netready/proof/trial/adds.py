"""Tracks pods on this node that got no network, which may be those pods' own fault.

    a pod fails                                       the node is suspect, and a trial is needed
    a trial pod gets its network at the first try     the failure was that pod's own
    it gets one after failures of its own             the node was at fault, and all is forgotten
    no trial can run                                  the node stays suspect until another pod starts
    a pod fails again, within a minute of the last    a trial is needed, but the node is not suspect

Once the node has been cleared twice, that minute becomes ten. A tenant who makes bad pods all day therefore
makes the node suspect twice at most, and briefly.
"""

import math

from netready.model import FAILED_ADD_MEMORY

_REMEMBERED_FOR = (60.0, FAILED_ADD_MEMORY)
# The kubelet's Event about a failed ADD is at most this much later than the ADD's trace on the host.
_EVENT_LAG = 10.0


class FailedAdds:
    def __init__(self) -> None:
        self.is_suspect = False
        self._message = ""
        self._failed_at = self._cleared_at = -math.inf
        self._acquittals = 0

    def failed(self, message: str, now: float) -> None:
        if now >= self._failed_at + _REMEMBERED_FOR[-1]:
            self._acquittals = 0
        self.is_suspect |= not self.message(now)
        self._message, self._failed_at = message, now

    def cleared(self, now: float, is_the_pods_fault: bool) -> None:
        """Records that a pod has got a network, so that no earlier failure calls for another trial."""
        self._acquittals = self._acquittals + self.is_suspect if is_the_pods_fault else 0
        self._cleared_at, self.is_suspect = now, False

    def covers(self, failed_at: float) -> bool:
        """Whether a failed ADD at `failed_at` was already seen on the host, or has been cleared since."""
        return failed_at <= max(self._failed_at + _EVENT_LAG, self._cleared_at)

    @property
    def untried(self) -> bool:
        return self._failed_at > self._cleared_at

    def message(self, now: float) -> str:
        is_recent = self._acquittals and now < self._failed_at + _REMEMBERED_FOR[self._acquittals > 1]
        return self._message if self.is_suspect or is_recent else ""
