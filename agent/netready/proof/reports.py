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
        if peer.ready and (canary_status := parse_canary_status(peer.canary)) and canary_status.key
        for address in canary_status.addresses
        if family_of(address) in families
    )


# MERGED: What is known of the trial pods on a node: what one reports, and what the agent has made of that.


# "waiting" is for a turn, or for the pause between two trials. "inconclusive" proves nothing either way.
Phase = Literal["waiting", "running", "passed", "failed", "inconclusive"]
# "starting" has not had time to report. "absent" has no pod, and "silent" has one that does not report.
CanaryState = Literal["off", "starting", "reporting", "silent", "absent"]


UNAVAILABLE, NOBODY_REACHED = "TrialUnavailable", "NobodyReached"


class Echoed(Struct, frozen=True, array_like=True):
    """How a trial pod fared with one address of a peer's canary."""

    address: Short
    small: bool
    large: bool
    # Whether the peer saw the pod's own address as the source.
    same_source: bool


class TrialResult(Struct, frozen=True):
    """The trial pod's termination message. The kubelet delivers it, so it needs no pod network."""

    # Whether the pod's own node answered, if only with a refusal.
    node: bool
    # None if it had no Service to try.
    service: bool | None = None
    peers: Annotated[tuple[Echoed, ...], Meta(max_length=32)] = ()

    @property
    def left_the_node(self) -> bool:
        return bool(self.service) or any(peer.small for peer in self.peers)


class Trial(Struct, frozen=True, omit_defaults=True):
    """A node's latest trial."""

    phase: Phase
    # Why it is run, such as "node/binaries fails".
    cause: str
    # How far it has got, or what it found.
    message: str = ""
    # When it entered this phase.
    time: str = ""
    # PodSandboxFailing or NewPodCutOff if it failed. TrialUnavailable if no pod could be run, and
    # NobodyReached if it is not clear why the pod reached nobody.
    reason: str = ""


class Overruled(Struct, frozen=True):
    """A failing probe that a trial pod has turned into a warning."""

    probe: str
    # A digest of what the probe said. Another failure of the same probe is not covered.
    finding: str
    time: str


class Proof(Struct, frozen=True, omit_defaults=True):
    """A Node's netready/proof annotation. A Node has none while the canary and trials are both off."""

    canary: CanaryState = "off"
    trials: bool = False
    trial: Trial | None = None
    # The value of netready/trial-request that `trial` answers.
    request: str = ""
    overruled: tuple[Overruled, ...] = ()
    # For peers: whether the last trial pod that started reached beyond its node, and when.
    left_the_node: tuple[bool, str] | None = None


class TrialView(Struct, frozen=True):
    """What the agent's probes know of real pods on this node."""

    # What befell the last pod that got no network, and whether a trial has since cleared the node.
    add_failure: str = ""
    add_excused: bool = False
    # "outdated" has failed, and no trial pod is there to say whether it still does.
    sandbox: Literal["untried", "works", "fails", "outdated"] = "untried"
    sandbox_error: str = ""
    # The result of a trial pod that reached nobody.
    cut_off: TrialResult | Literal["outdated"] | None = None
    # Whether a start-up taint is waiting for a real pod to start.
    awaits_pod: bool = False
    overruled: tuple[Overruled, ...] = ()


def parse_proof(annotation: str) -> Proof | None:
    try:
        return json.decode(annotation, type=Proof)
    except (DecodeError, UnicodeError, RecursionError):
        return None
