"""What a canary and its node's agent tell each other over HTTP."""

from typing import Annotated

from msgspec import Meta, Struct, field

from netready.host.canary import Observed, Short, Target

ROUTE = "/canary"
# A trial pod gets its Orders here.
TRIAL_ROUTE = "/trial"
UID_HEADER = "X-Pod-Uid"


class Report(Struct, frozen=True):
    observed: Observed
    interval: Annotated[float, Meta(gt=0, le=3600)]
    # In milliseconds, by address or name. Apart from the rest, as they change with every round.
    round_trips: dict[Short, float] = field(default_factory=dict)


class Orders(Struct, frozen=True):
    targets: tuple[Target, ...] = ()
