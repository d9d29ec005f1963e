"""The Events of an override.

The command records them, as the agent may be dead. So does the agent, as the annotation may have been
set by hand. Both give an Event the same name, so it is there once.
"""

from netready.model import Json
from netready.policy.override import override_reason
from netready.publish.events import event_on
from netready.util.timetext import timestamp


def began(node: Json, until: float) -> Json:
    reason = override_reason(node)
    message = f"netready adds no taint until {timestamp(until)}" + (f"; set {reason}" if reason else "")
    return event_on(node, "OverrideSet", message, warning=True, key=f"override-{until:.0f}")


def ended(node: Json, until: float) -> Json:
    message = "the override has ended, and netready decides on taints again"
    return event_on(node, "OverrideEnded", message, warning=False, key=f"override-{until:.0f}-ended")
