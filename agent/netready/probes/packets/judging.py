"""Decides what a failed check of the canary's counts for. The rule is the same for every check.

the controller charges the node, and a trial pod fails too     a failure, which can gate the node
the controller charges it, or its own results point at it      an unconfirmed failure: it is suspect
the node is gated, and the check has not worked since          the same, so that the gate stays
anything else                                                  a warning
"""

from collections.abc import Sequence

from msgspec.structs import replace

from netready.host.facts import Pending
from netready.model import NO_EVIDENCE, Grade, Reason, Result, skipped
from netready.names import CANARY_SELECTOR, Condition
from netready.probes import remedies
from netready.probes.context import Context, Done
from netready.proof.surveys import CanaryView, Check

CANARY_SILENT = Reason(
    "CanarySilent",
    "The node's canary is missing or does not answer. This only warns, and starts a trial. A node that is "
    "already gated for lost traffic stays gated until its canary or a trial pod works.",
    "See why the canary's pod on this node is not running.",
)


def failure(
    context: Context, probe: str, check: Check, found: Result, charged: bool, suspect: bool = False
) -> Result:
    """Takes a warning that describes a failed check, and returns it with the grade that the rule gives.

    Set `suspect` if the node's own results point at the node.
    """
    host = context.host
    is_suspect = suspect and check not in host.canary().blame.excused
    if not (charged or is_suspect or awaits_success(context)):
        return found
    is_confirmed = charged and (not host.has_trials() or probe in host.trial().confirmed)
    return replace(found, grade=Grade.FAIL, check=check, subject=(check,), unconfirmed=not is_confirmed)


def awaits_success(context: Context) -> bool:
    """Whether ConnectivityReady says that test traffic has failed, and has not been seen to work since."""
    published = context.host.published(Condition.CONNECTIVITY)
    return bool(published and (published.status == "False" or published.reason == NO_EVIDENCE))


def undecided(message: str) -> Result:
    """Returns the result of a check that has no answer yet, which neither adds nor lifts a taint."""
    return skipped(message, NO_EVIDENCE)


def reporting(context: Context, probe: str, check: Check) -> CanaryView:
    """Returns what the canary has measured, or ends the probe if there is no canary that answers."""
    view = context.host.canary()
    if view.phase == "reporting":
        return view
    if view.phase == "starting":
        if context.host.published(Condition.CONNECTIVITY):
            raise Pending
        raise Done(undecided("the canary has not answered yet"))
    what = "has no pod" if view.phase == "absent" else "does not answer"
    silent = CANARY_SILENT.then(remedies.pods_here(context, CANARY_SELECTOR))
    found = failure(context, probe, check, silent.warned(f"the canary on this node {what}"), charged=False)
    # Every probe of the canary finds it silent, so only the from-node probe warns of that. The others are
    # skipped, unless their failure has to keep a taint on.
    is_said = found.grade is Grade.FAIL or check == "from-node"
    raise Done(replace(found, vouches=False) if is_said else skipped(found.message))


def is_most(some: Sequence[object], of: Sequence[object]) -> bool:
    return len(some) * 2 > len(of)
