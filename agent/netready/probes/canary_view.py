"""What every probe of the canary's findings does while there are none."""

from netready.host.canary import CanaryView
from netready.host.facts import Pending
from netready.model import Reason, Result, skipped
from netready.names import CANARY_SELECTOR, Condition
from netready.probes import cures
from netready.probes.context import Context, Done

CANARY_SILENT = Reason(
    "CanarySilent",
    "The canary has gone quiet on a node that it had found broken.",
    "See whether the canary's pod on this node is running.",
)


def reporting(context: Context) -> CanaryView:
    view = context.host.canary()
    if view.phase != "reporting":
        message = (
            "the canary on this node is not reporting: it is not running, or the leg pod to own node fails"
        )
        raise Done(undecided(context, view, message))
    return view


def undecided(context: Context, view: CanaryView, message: str) -> Result:
    """A silent canary never taints or holds up a new node. Nor does it lift a taint, until it is gone."""
    published = context.host.published(Condition.CONNECTIVITY)
    if published and view.phase == "starting":
        raise Pending
    if published and published.status != "True" and view.phase != "gone":
        return CANARY_SILENT.then(cures.pods_here(context, CANARY_SELECTOR)).unknown(message)
    return skipped(message)
