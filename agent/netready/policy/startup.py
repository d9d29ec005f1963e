"""When a start-up taint is lifted. Others put it on a new Node; the agent never does.

PodNetworkReady is True                          lift
the operator overrides                           lift
nothing but Unknown, for timing.startupTimeout   lift, with a warning
anything else                                    keep
"""

from msgspec import Struct

from netready.config.settings import Settings
from netready.model import Json
from netready.policy.conditions import Judgement
from netready.policy.damping import Now
from netready.policy.node import keys_of, taints_of


class Startup(Struct, frozen=True):
    # The start-up taints on the Node, and those to lift now.
    present: tuple[str, ...]
    lift: tuple[str, ...]
    timed_out: bool
    # On the steady clock.
    times_out_at: float | None


def startup_keys_on(node: Json, settings: Settings) -> tuple[str, ...]:
    present = keys_of(taints_of(node))
    return tuple(key for key in settings.taints.all_startup_keys if key in present)


def decide(node: Json, judgement: Judgement, settings: Settings, overridden: bool, now: Now) -> Startup:
    present = startup_keys_on(node, settings)
    times_out_at = None
    if present and judgement.only_unknown_since is not None:
        times_out_at = judgement.only_unknown_since + settings.timing.startup_timeout
    timed_out = times_out_at is not None and now.steady >= times_out_at and not overridden
    return Startup(
        present, present if judgement.ready or overridden or timed_out else (), timed_out, times_out_at
    )
