"""Follows each probe from its first failure until it passes.

the probe fails                         a fault begins, or goes on
it is unknown, or has no evidence       the fault stays, but that time does not count against the node
its profile or plugin has not loaded    the same
it passes, warns, is skipped or gone    the fault ends
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from netready.model import NO_EVIDENCE, Findings, Grade, Outcome

# In place of a probe's name, for a taint that an agent left with no record of its cause.
ANY_PROBE = "*"


class Fault(Struct, frozen=True):
    reason: str = ""
    message: str = ""
    # None while the probe gives no verdict.
    failing_since: float | None = None
    # The seconds for which it had failed before that.
    failed_for: float = 0.0

    def reaches(self, seconds: float) -> float:
        """When it will have failed for this long in all, if it goes on failing."""
        assert self.failing_since is not None
        return self.failing_since + seconds - self.failed_for


def advance(
    before: Mapping[str, Fault], outcomes: Sequence[Outcome], findings: Findings, now: float
) -> dict[str, Fault]:
    faults = {}
    for outcome in outcomes:
        result, old = outcome.result, before.get(outcome.name, Fault())
        if result.grade is Grade.FAIL:
            since = now if old.failing_since is None else old.failing_since
            faults[outcome.name] = Fault(result.reason, result.message, since, old.failed_for)
    undecided = {
        o.name for o in outcomes if o.result.grade is Grade.UNKNOWN or o.result.reason == NO_EVIDENCE
    }
    gone = before.keys() - {ANY_PROBE, *(outcome.name for outcome in outcomes)}
    undecided.update(filter(findings.may_be_unloaded, gone))
    if undecided and not faults:
        undecided.add(ANY_PROBE)
    return faults | {name: _paused(old, now) for name, old in before.items() if name in undecided}


def _paused(fault: Fault, now: float) -> Fault:
    if fault.failing_since is None:
        return fault
    return replace(fault, failing_since=None, failed_for=fault.failed_for + now - fault.failing_since)
