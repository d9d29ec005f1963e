"""A new node, from its registration until its first healthy verdict. An autoscaler is watching it then.

    waiting     it has never been ready, and the kubelet says NotReady. Kubernetes keeps pods off, so its
                conditions are published but it gets no taint, no slot and no Warning Event
    settling    it has just turned Ready. What failed before does not count. What fails now steers pods
                away at once, and gates the node after the usual wait

In both, a recovery takes effect at once and leaves no record of flapping.
"""

from msgspec import Struct

from netready.model import Json, condition_of
from netready.policy.damping import LIVENESS_FACTOR, Now
from netready.profiles.settings import Timing
from netready.util.timetext import parse_timestamp


class Joining(Struct, frozen=True):
    # When the node turned Ready, on the steady clock. None while it is waiting.
    ready_at: float | None = None

    def has_had_time(self, timing: Timing, now: Now) -> bool:
        """Whether it has been Ready for as long as the CNI's daemon may take to start."""
        return self.ready_at is not None and now.steady >= self.ready_at + timing.fail_after * LIVENESS_FACTOR


def is_not_ready(node: Json) -> bool:
    return condition_of(node, "Ready").get("status") in ("False", "Unknown")


def phase_of(node: Json, timing: Timing, now: Now) -> Joining | None:
    """For a Node that has never been ready, as a starting agent finds it. None if it joined long ago."""
    if is_not_ready(node):
        return Joining()
    since = parse_timestamp(condition_of(node, "Ready").get("lastTransitionTime"))
    if since is None:
        return None
    settling = Joining(now.steady - max(0, now.wall - since))
    return None if settling.has_had_time(timing, now) else settling
