"""Turns the tries of one path or check into a state, and says while that state is still in doubt.

No single try decides anything. A failed try raises a doubt, and the surveyor answers a doubt with a burst of
tries, until the evidence is clear either way.
"""

import math
import time
from dataclasses import dataclass

from netready.proof.pod.orders import Dialled
from netready.proof.surveys import PathState

# A target is dead after this many failed tries in a row, if they span this many seconds.
_MISSES, DEAD_AFTER = 8, 1.5
# A new pod's routes and policy may follow its address by a few seconds.
TIME_TO_BE_WIRED = 5.0
# A refused connection may only mean that the peer's canary is restarting. The path gets this many seconds
# before it is dead, in which the peer's agent can withdraw the canary's address.
_REFUSED_FOR = 5.0
# A path is taken to lose large packets once this many connections in a row have opened and then hung, while
# nearly all handshakes work.
_HANGS, _MOST_HANDSHAKES_LOST = 4, 0.1
_UDP_MISSES = 6
_LOSSY_TO_DEAD = 60.0
# The measured share of lost segments is published only in these steps, as each change is a write to the Node.
_LOSS_STEPS = (3, 5, 10, 20, 30, 50, 70, 90)
_SEGMENTS_REMEMBERED = 300


@dataclass
class Misses:
    """Counts the tries that have failed since one last worked."""

    count: int = 0
    first_at: float = math.inf
    last_at: float = -math.inf
    all_refused: bool = True

    def add(self, result: Dialled, began: float) -> None:
        self.count += result.tries
        self.first_at, self.last_at = min(self.first_at, began), time.monotonic()
        self.all_refused &= result.refused == result.tries

    @property
    def are_refusals(self) -> bool:
        return bool(self.count) and self.all_refused

    def are_enough(self, seconds: float, if_refused: float) -> bool:
        needed = max(seconds, if_refused) if self.all_refused else seconds
        return self.count >= _MISSES and self.last_at - self.first_at >= needed


class CheckMeter:
    """Follows a check that has one target. `works` is None until that is known."""

    def __init__(self, if_refused: float, first_wait: float) -> None:
        """Takes how long the tries must fail, in seconds, before the check counts as failing.

        `if_refused` applies while every try is refused, and `first_wait` while no try has ever worked.
        """
        self.works: bool | None = None
        self.misses = Misses()
        self._if_refused, self._first_wait = if_refused, first_wait

    @property
    def in_doubt(self) -> bool:
        return bool(self.misses.count) and self.works is not False

    def add(self, result: Dialled, began: float) -> None:
        if result.completed:
            self.works, self.misses = True, Misses()
        elif result.tries:
            self.misses.add(result, began)
            if self.misses.are_enough(DEAD_AFTER if self.works else self._first_wait, self._if_refused):
                self.works = False


class LossTest:
    """A sequential test (CUSUM) of whether a path loses nearer to `harmless` or to `harmful` of its segments.

    The score is the log of the odds for `harmful`. The alarm goes on at the top of its range, and off at the
    bottom, so a share between the two does not make it flap quickly.
    """

    TOP = 7.0
    # One round of tries cannot raise the loss alarm alone, so that an outage of a second is not taken for
    # packet loss.
    _LARGEST_RISE = 4.0

    def __init__(self, harmless: float, harmful: float, score: float = 0.0) -> None:
        self.alarmed = False
        self._score = score
        # The first round of tries on a new or repaired path must not raise the alarm of loss alone, so its
        # score is capped. That round may have begun while the path was dead, and its retransmissions are then
        # no sign of loss.
        self._ceiling = self._LARGEST_RISE
        self._per_loss = math.log(harmful / harmless)
        self._per_delivery = math.log((1 - harmful) / (1 - harmless))

    @property
    def in_doubt(self) -> bool:
        return self._score < self.TOP - 1 if self.alarmed else self._score > 0

    def add(self, segments: int, lost: int) -> None:
        rise = min(self._LARGEST_RISE, lost * self._per_loss + (segments - lost) * self._per_delivery)
        self._score, self._ceiling = min(self._ceiling, max(0.0, self._score + rise)), self.TOP
        self.alarmed = self._score == self.TOP or (self.alarmed and self._score > 0)


class PathMeter:
    """Follows the path from a pod to one address of another node's pod."""

    def __init__(self, first_wait: float) -> None:
        """A path that has never worked is dead only after `first_wait`, as its pod may be new."""
        self.state: PathState = "trying"
        self.loss = 0
        self.small_mtu = 0
        self.same_source: bool | None = None
        self.round_trip: float | None = None
        self.udp_misses = 0
        self._first_wait = first_wait
        self.misses = Misses()
        self._hangs = self._tries_since_hang = self._handshakes_since_hang = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        # The test for slight loss starts midway between its two verdicts, so that a path is neither ok nor
        # lossy until it has been measured.
        self._slight, self._heavy = LossTest(0.01, 0.05, LossTest.TOP / 2), LossTest(0.07, 0.2)
        self._segments = self._lost = 0.0
        self._is_measured = self._carries_large = False

    @property
    def in_doubt(self) -> bool:
        if self._is_dead:
            return False
        if self.misses.count:
            return self.state != "very-lossy"
        return not self._loses_large and bool(self._hangs or self._slight.in_doubt or self._heavy.in_doubt)

    @property
    def loses_udp(self) -> bool:
        return self.state == "ok" and self.udp_misses >= _UDP_MISSES

    @property
    def is_recovering(self) -> bool:
        """Whether a dead path answers again, but has not been measured for long enough to count as ok."""
        return self.state == "dead" and not self.misses.count

    @property
    def _is_dead(self) -> bool:
        # On a very lossy path, many tries in a row can fail by chance. It therefore takes longer to count as
        # dead, so that it does not flap between "very-lossy" and "dead".
        waits = {"trying": self._first_wait, "very-lossy": _LOSSY_TO_DEAD}
        return self.misses.are_enough(waits.get(self.state, DEAD_AFTER), _REFUSED_FOR)

    @property
    def _loses_large(self) -> bool:
        handshakes_work = self._handshakes_since_hang >= (1 - _MOST_HANDSHAKES_LOST) * self._tries_since_hang
        return self._hangs >= _HANGS and handshakes_work

    def add_echoes(self, result: Dialled) -> None:
        self.udp_misses = 0 if result.completed or self.state != "ok" else self.udp_misses + result.tries

    def add(self, exchanges: Dialled, handshakes: Dialled, began: float) -> None:
        """Takes one round's full-size exchanges and bare handshakes. Either may have had no tries."""
        connected = exchanges.connected + handshakes.connected
        if not connected:
            for result in (exchanges, handshakes):
                self.misses.add(result, began)
        else:
            if self._is_dead:
                self._start_afresh()
            self.misses = Misses()
            self.round_trip = exchanges.round_trip or handshakes.round_trip or self.round_trip
            self._note_exchanges(exchanges, connected, exchanges.tries + handshakes.tries)
            # The repeats of a segment that is too large for the path are not packet loss.
            counted = (handshakes,) if self._hangs else (exchanges, handshakes)
            self._note_loss(sum(one.segments for one in counted), sum(one.lost for one in counted))
        self.state = self._next_state()

    def _note_exchanges(self, exchanges: Dialled, connected: int, tries: int) -> None:
        if exchanges.completed:
            self.small_mtu, self.same_source = exchanges.small_mtu, exchanges.same_source
        # A peer that is too busy to answer has still taken the full-size segment.
        if exchanges.completed or exchanges.unanswered:
            self._hangs = self._tries_since_hang = self._handshakes_since_hang = 0
            self._carries_large = True
        elif self._hangs or exchanges.connected:
            self._hangs += exchanges.connected
            self._tries_since_hang += tries
            self._handshakes_since_hang += connected

    def _note_loss(self, segments: int, lost: int) -> None:
        for test in (self._slight, self._heavy):
            test.add(segments, lost)
        self._is_measured |= self._slight.alarmed or not self._slight.in_doubt
        kept = (
            math.exp(-segments / _SEGMENTS_REMEMBERED) if self._slight.in_doubt or self._slight.alarmed else 0
        )
        self._segments, self._lost = self._segments * kept + segments, self._lost * kept + lost
        share = max(1.0, 100 * self._lost / max(1.0, self._segments))
        if not self._slight.alarmed:
            self.loss = 0
        elif not 2 / 3 < self.loss / share < 3 / 2:
            self.loss = min(_LOSS_STEPS, key=lambda step: abs(math.log(step / share)))

    def _next_state(self) -> PathState:
        if self._is_dead:
            return "dead"
        if self._loses_large:
            return "no-large"
        if self._slight.alarmed:
            return "very-lossy" if self._heavy.alarmed else "lossy"
        # What has failed must be seen to work, so the last state stays until the path has been measured.
        return "ok" if self._is_measured and self._carries_large and not self._hangs else self.state
