"""What the agent has counted since it started, for its metrics."""

from collections import Counter

MOST_REASONS = 64
OTHER_REASON = "Other"


class Tally:
    def __init__(self) -> None:
        # By the name of a condition, a taint or a probe.
        self.transitions: Counter[str] = Counter()
        # By the phase that a trial has entered.
        self.trials: Counter[str] = Counter()
        self._reasons: set[str] = set()

    def count(self, kind: str, name: str, to: str) -> None:
        self.transitions[name] += 1
        if kind == "trial":
            self.trials[to] += 1

    def reason_label(self, reason: str) -> str:
        """A vendor's probe can make up a new reason each time, and each would be a new series."""
        if len(self._reasons) < MOST_REASONS:
            self._reasons.add(reason)
        return reason if reason in self._reasons else OTHER_REASON
