"""What probes can know of the canaries: this node's from its reports, and the peers' from their Nodes."""

from ipaddress import ip_address
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, field, json

# "trying" until it has worked, or failed often enough in a row to be believed.
State = Literal["ok", "trying", "lost"]
Short = Annotated[str, Meta(max_length=253)]


def path_name(family: int, large: bool) -> str:
    """A path is an address family and a size of packet."""
    return f"IPv{family}-large" if large else f"IPv{family}"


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


class CanaryStatus(Struct, frozen=True, omit_defaults=True):
    """A Node's netready/canary annotation: its canary's addresses, and what that canary reaches."""

    addresses: Annotated[tuple[Short, ...], Meta(max_length=2)]
    # The paths on which it reaches some peer.
    reaches: tuple[str, ...] = ()
    # By path, the peers that it has lost. Given only in a cluster so small that all sample all.
    lost: dict[str, tuple[str, ...]] = field(default_factory=dict)


class CanaryView(Struct, frozen=True):
    """What the agent's probes know of its canary."""

    phase: Literal["starting", "reporting", "silent", "gone"]
    observed: Observed = Observed()
    sees_everyone: bool = True


def parse_canary_status(annotation: str) -> CanaryStatus | None:
    try:
        canary_status = json.decode(annotation, type=CanaryStatus)
        for address in canary_status.addresses:
            ip_address(address)
    except (DecodeError, ValueError, RecursionError):
        return None
    return canary_status
