"""What probes can know of the canaries: this node's from its reports, and the peers' from their Nodes."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, field, json

from netready.model import Node, family_of
from netready.util.addresses import parse_address

# "trying" until it has worked, or failed often enough in a row to be believed.
State = Literal["ok", "trying", "lost"]
Short = Annotated[str, Meta(max_length=253)]
Key = Annotated[str, Meta(pattern="^[0-9a-f]{0,32}$")]
Port = Annotated[int, Meta(ge=0, le=65535)]


def path_name(family: int, large: bool) -> str:
    """A path is an address family and a size of packet."""
    return f"IPv{family}-large" if large else f"IPv{family}"


class Target(Struct, frozen=True, omit_defaults=True):
    name: Short
    address: Short
    # The rest is empty for a peer of release 0.1.0. Packets to its canary and its node are signed with `key`.
    key: Key = ""
    # Where its agent answers echoes.
    node: Short = ""
    node_port: Port = 0


class Legs(Struct, frozen=True, omit_defaults=True):
    """The other ways to a peer, tried while packets of some size do not get from pod to pod.

    A knock is a TCP connection to a closed port. Its refusal shows a path without netready's ports.
    """

    # The largest packet that both pods take.
    mtu: Port = 0
    pod_knock: bool = False
    # From the pod to the peer's node: an echo of the size that is lost, a small one, and a knock.
    # None if the peer's agent answers no echoes.
    to_node: bool | None = None
    small_to_node: bool = False
    node_knock: bool = False
    # The agent adds these: its echo of that size to the peer's pod, and its knock at the peer's node.
    from_node: bool | None = None
    between_nodes: bool | None = None

    def blame_this_node(self, large: bool) -> bool:
        """The node gets through to the peer's pod, while its own pod does not even reach the peer's node."""
        any_port = self.small_to_node if large else self.between_nodes and not self.answers_knocks
        return bool(self.to_node is False and self.from_node and any_port)

    def blame_the_peer(self, large: bool) -> bool:
        """How blame_this_node() looks from the other end."""
        return bool(self.to_node and self.from_node is False and (large or not self.pod_knock))

    @property
    def answers_knocks(self) -> bool:
        return self.pod_knock or self.node_knock


class Reach(Struct, frozen=True, omit_defaults=True):
    target: Target
    small: State
    large: State
    legs: Legs | None = None
    # Whether the peer's node sees another source than this pod's address, and the same of the peer's pod.
    masqueraded: bool | None = None
    peer_masqueraded: bool = False

    @property
    def loses_large(self) -> bool:
        return (self.small, self.large) == ("ok", "lost")


class Dependency(Struct, frozen=True, omit_defaults=True):
    """The Service, DNS or the external target."""

    target: Short
    state: State
    # Whether most peers have succeeded at it since it began to fail here.
    peers_succeed: bool = False
    # Whether the pod reaches an endpoint of the lost Service by that endpoint's own address.
    endpoint_answers: bool = False


class Observed(Struct, frozen=True):
    peers: Annotated[tuple[Reach, ...], Meta(max_length=64)] = ()
    # The paths on which some other canary has lately reached this one and had its answer.
    heard: Annotated[tuple[Short, ...], Meta(max_length=4)] = ()
    service: Dependency | None = None
    dns: Dependency | None = None
    external: Dependency | None = None
    # The families in which a peer's pod refused a knock while all was well. None from release 0.1.0.
    knocks: Annotated[tuple[int, ...], Meta(max_length=2)] | None = None
    # The families in which the pod reaches something that is known to be on another machine.
    leaves_node: Annotated[tuple[int, ...], Meta(max_length=2)] = ()


class CanaryStatus(Struct, frozen=True, omit_defaults=True):
    """A Node's netready/canary annotation: its canary's addresses, and what that canary reaches."""

    addresses: Annotated[tuple[Short, ...], Meta(max_length=2)]
    # The paths on which it reaches some peer.
    reaches: tuple[str, ...] = ()
    # By path, the peers that it has lost. Given only in a cluster so small that all sample all.
    lost: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Those of them at whose end the fault is, as far as this node can tell.
    blames: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # As in Observed and Target.
    knocks: tuple[int, ...] = ()
    key: Key = ""
    nodes: Annotated[tuple[Short, ...], Meta(max_length=2)] = ()
    node_port: Port = 0

    def target(self, name: str, address: str) -> Target:
        node = next((one for one in self.nodes if family_of(one) == family_of(address)), "")
        return Target(name, address, self.key, node, self.node_port)


class CanaryView(Struct, frozen=True):
    """What the agent's probes know of its canary."""

    phase: Literal["starting", "reporting", "silent", "gone"]
    observed: Observed = Observed()
    sees_everyone: bool = True


def parse_canary_status(annotation: str) -> CanaryStatus | None:
    try:
        canary_status = json.decode(annotation, type=CanaryStatus)
        for address in (*canary_status.addresses, *canary_status.nodes):
            parse_address(address)
    except (DecodeError, ValueError, RecursionError):
        return None
    return canary_status


def targets_among(peers: Iterable[Node], families: Collection[int]) -> tuple[Target, ...]:
    return tuple(
        canary_status.target(peer.name, address)
        for peer in peers
        if peer.ready and (canary_status := parse_canary_status(peer.canary))
        for address in canary_status.addresses
        if family_of(address) in families
    )
