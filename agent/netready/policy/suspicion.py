"""When is the node suspect? From the moment a probe fails, with no wait.

    clear      a probe fails                           suspect
    suspect    every probe that failed has passed      lingering
    lingering  a probe fails                           suspect
    lingering  recoverAfter has passed                 clear

Each return from clear within ten minutes doubles that wait, so a flapping probe soon stops causing writes.
"""

from msgspec import Struct

from netready.policy.damping import Now, recent, recovery_wait
from netready.profiles.settings import Timing


class Suspicion(Struct, frozen=True):
    active: bool = False
    # Set while it lingers.
    ends_at: float | None = None
    # The recent times at which it began.
    onsets: tuple[float, ...] = ()


def advance(before: Suspicion, has_faults: bool, timing: Timing, now: Now) -> Suspicion:
    onsets = recent(before.onsets, now)
    if has_faults:
        return Suspicion(True, None, onsets if before.active else (*onsets, now.steady))
    if not before.active:
        return before
    ends_at = now.steady + recovery_wait(onsets, timing) if before.ends_at is None else before.ends_at
    return Suspicion(True, ends_at, onsets) if now.steady < ends_at else Suspicion(onsets=onsets)
