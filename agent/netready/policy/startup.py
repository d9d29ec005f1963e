"""When a start-up taint is lifted. Others put it on a new or returning Node; the agent never does.

    PodNetworkReady is True, and every probe has answered and passes now     lift
    the operator overrides                                                   lift
    nothing but Unknown, for timing.startupTimeout                           lift, with a warning
    the node was ready once, and has been unfit for timing.startupTimeout    hand over
    anything else                                                            keep

To hand over is to replace it with the taints for the fault. A start-up taint is outside the budget, so
without that a fault that every node has after a restart could close the whole cluster for ever.
"""

from msgspec import Struct

from netready import names
from netready.model import Json
from netready.names import Condition
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.node import keys_of, ours_in, taints_of
from netready.profiles.settings import Settings


class Startup(Struct, frozen=True):
    # The start-up taints on the Node, and those to lift now.
    present: tuple[str, ...] = ()
    lift: tuple[str, ...] = ()
    timed_out: bool = False
    hands_over: bool = False
    # When the clock alone may change this, on the steady clock.
    deadlines: tuple[float, ...] = ()


def startup_keys_on(node: Json, settings: Settings) -> tuple[str, ...]:
    present = keys_of(taints_of(node))
    return tuple(key for key in settings.taints.all_startup_keys if key in present)


def was_ready(node: Json) -> bool:
    annotations = ours_in(node, "annotations")
    if names.WAS_READY_ANNOTATION in annotations:
        return annotations[names.WAS_READY_ANNOTATION] != "false"
    # Release 0.1.0 set only the label. That alone says nothing, as an autoscaler's new Node may come with it.
    return names.BOOT_ID_ANNOTATION in annotations and names.POD_NETWORK_LABEL in ours_in(node, "labels")


def decide(node: Json, judgement: Judgement, settings: Settings, overridden: bool, now: Now) -> Startup:
    present = startup_keys_on(node, settings)
    if not present or judgement.fit or overridden:
        return Startup(present, lift=present)
    deadlines = []
    if judgement.only_unknown_since is not None:
        deadlines.append(judgement.only_unknown_since + settings.timing.startup_timeout)
        if now.steady >= deadlines[-1]:
            return Startup(present, lift=present, timed_out=True)
    if judgement.unfit_since is not None and was_ready(node):
        deadlines.append(judgement.unfit_since + settings.timing.startup_timeout)
        # Only while a condition is False and its probe fails, so that a hard taint can take its place.
        if now.steady >= deadlines[-1] and judgement.fails(*Condition):
            return Startup(present, hands_over=True)
    return Startup(present, deadlines=tuple(deadlines))
