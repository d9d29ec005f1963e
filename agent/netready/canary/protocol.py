"""What a canary and its node's agent tell each other over HTTP."""

from typing import Annotated

from msgspec import Meta, Struct, field

from netready.host.canary import Key, Observed, Port, Short, Target

ROUTE = "/canary"
# A trial pod gets its Orders here.
TRIAL_ROUTE = "/trial"
UID_HEADER = "X-Pod-Uid"


class Report(Struct, frozen=True):
    observed: Observed
    interval: Annotated[float, Meta(gt=0, le=3600)]
    # In milliseconds, by address or name. Apart from the rest, as they change with every round.
    round_trips: dict[Short, float] = field(default_factory=dict)
    key: Key = ""
    # The UDP port of every canary. Release 0.1.0 gives neither.
    port: Port = 0


class Orders(Struct, frozen=True):
    targets: tuple[Target, ...] = ()
    # The endpoints of the kubernetes Service, and whether one of them is on this node.
    api_servers: tuple[tuple[str, Port], ...] = ()
    hosts_api_server: bool = False
