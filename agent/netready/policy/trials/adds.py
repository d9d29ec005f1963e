"""What follows when some pod on the node gets no network. It may be that pod's own fault.

    a pod fails                                           suspect, and a trial is wanted
    a trial ends, or none has for two minutes             excused
    excused, and another pod fails                        a trial is wanted, but the node is not suspect
    no pod has failed for ten minutes                     clear

So a tenant who makes bad pods all day costs the node one short spell of suspicion.
"""

import math

_LONGEST_SUSPICION = 120.0
_REMEMBERED_FOR = 600.0


class FailedAdds:
    def __init__(self) -> None:
        self._what = ""
        self._failed_at = self._tried_at = self._suspect_until = -math.inf

    def failed(self, what: str, now: float) -> None:
        if not self.message(now):
            self._suspect_until = now + _LONGEST_SUSPICION
        self._what, self._failed_at = what, now

    def tried(self, now: float) -> None:
        """A trial has ended. Its own pod's failures were seen here too, and call for no other."""
        self._tried_at, self._suspect_until = now, -math.inf

    @property
    def untried(self) -> bool:
        return self._failed_at > self._tried_at

    def is_suspect(self, now: float) -> bool:
        return now < self._suspect_until

    def message(self, now: float) -> str:
        return self._what if now < self._failed_at + _REMEMBERED_FOR else ""
