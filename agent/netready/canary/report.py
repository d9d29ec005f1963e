"""What a canary and its node's agent tell each other, and what agents tell each other through their Nodes."""

from ipaddress import ip_address
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, field, json

ROUTE = "/canary"
UID_HEADER = "X-Pod-Uid"

# "trying" until it has worked, or failed often enough in a row to be believed.
State = Literal["ok", "trying", "lost"]
Short = Annotated[str, Meta(max_length=253)]


def path_name(family: int, large: bool) -> str:
    return f"IPv{family}{'-large' * large}"


class Target(Struct, frozen=True):
    name: Short
    address: Short


class Reach(Struct, frozen=True):
    target: Target
    small: State
    large: State


class Dependency(Struct, frozen=True):
    """The Service or DNS."""

    target: Short
    state: State
    # Whether most peers have succeeded at it since it began to fail here.
    peers_succeed: bool = False


class Observed(Struct, frozen=True):
    peers: Annotated[tuple[Reach, ...], Meta(max_length=64)] = ()
    # The paths on which some other canary has lately reached this one and had its answer.
    heard: Annotated[tuple[Short, ...], Meta(max_length=4)] = ()
    service: Dependency | None = None
    dns: Dependency | None = None


class Report(Struct, frozen=True):
    observed: Observed
    interval: Annotated[float, Meta(gt=0, le=3600)]
    # In milliseconds, by address or name. Apart from the rest, as they change with every round.
    round_trips: dict[Short, float] = field(default_factory=dict)


class Orders(Struct, frozen=True):
    targets: tuple[Target, ...] = ()


class Testimony(Struct, frozen=True, omit_defaults=True):
    """A Node's annotation: where its canary is, and how it fares."""

    addresses: Annotated[tuple[Short, ...], Meta(max_length=2)]
    # The paths on which it reaches some peer.
    reaches: tuple[str, ...] = ()
    # By path, the peers that it has lost. Given only in a cluster so small that all sample all.
    lost: dict[str, tuple[str, ...]] = field(default_factory=dict)


class View(Struct, frozen=True):
    """What the agent's probes know of its canary."""

    phase: Literal["starting", "reporting", "silent", "gone"]
    observed: Observed = Observed()
    sees_everyone: bool = True


def testimony_of(annotation: str) -> Testimony | None:
    try:
        testimony = json.decode(annotation, type=Testimony)
        for address in testimony.addresses:
            ip_address(address)
    except (DecodeError, ValueError, RecursionError):
        return None
    return testimony
