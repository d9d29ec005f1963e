"""The data that canaries, trial pods and agents exchange, and that the probes judge.

These structs are stored in snapshots and in the annotations netready/canary and netready/proof, so their
fields keep their names. In those names, a "leg" is a hop and a "knock" is a TCP probe of a closed port.
"""

from collections.abc import Collection, Iterable
from ipaddress import ip_address
from typing import Annotated, Literal

from msgspec import DecodeError, Meta, Struct, field, json

from netready.model import Node, family_of

# A check is "trying" until it has worked once, or has failed often enough in a row to count as "lost".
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
    # Packets to the peer's canary and to its node are signed with this key.
    key: Key = ""
    # The peer's agent answers echoes at this address. It is empty if the agent could not bind its port.
    node: Short = ""
    node_port: Port = 0


class Hops(Struct, frozen=True, omit_defaults=True):
    """The results of the other hops to a peer, which are tried while packets are lost from pod to pod.

    A TCP probe connects to a closed port. A refusal shows that the path works, even where a firewall blocks
    netready's own ports.
    """

    # This is the largest packet that both pods accept.
    mtu: Port = 0
    pod_knock: bool = False
    # The pod sends the peer's node an echo of the size that is lost, a small echo, and a TCP probe. `to_node`
    # is None if the peer's agent answers no echoes.
    to_node: bool | None = None
    small_to_node: bool = False
    node_knock: bool = False
    # The agent adds two results from the node itself: an echo to the peer's pod, and a TCP probe of the
    # peer's node.
    from_node: bool | None = None
    between_nodes: bool | None = None

    def blame_this_node(self, large: bool) -> bool:
        """Whether the fault is on this node: the node itself reaches the peer's pod, but this node's pod does
        not even reach the peer's node.
        """
        any_port = self.small_to_node if large else self.between_nodes and not self.answers_tcp
        return bool(self.to_node is False and self.from_node and any_port)

    def blame_the_peer(self, large: bool) -> bool:
        """Whether the fault is on the peer: this node's pod reaches the peer's node, but not even this node
        itself reaches the peer's pod.
        """
        return bool(self.to_node and self.from_node is False and (large or not self.pod_knock))

    @property
    def answers_tcp(self) -> bool:
        return self.pod_knock or self.node_knock


class Reach(Struct, frozen=True, omit_defaults=True):
    target: Target
    small: State
    large: State
    legs: Hops | None = None
    # `masqueraded` says whether the peer's node sees a source other than this pod's address. The peer reports
    # the same about its own pod in `peer_masqueraded`.
    masqueraded: bool | None = None
    peer_masqueraded: bool = False

    @property
    def loses_large(self) -> bool:
        return (self.small, self.large) == ("ok", "lost")


class Dependency(Struct, frozen=True, omit_defaults=True):
    """The canary's result for the Service, for DNS or for the external server."""

    target: Short
    state: State
    # This is true if most peers have reached the target since it began to fail here.
    peers_succeed: bool = False
    # This is true if the Service is lost, but the pod reaches one of its endpoints directly.
    endpoint_answers: bool = False


class Observed(Struct, frozen=True):
    peers: Annotated[tuple[Reach, ...], Meta(max_length=64)] = ()
    # On these paths, another canary has recently reached this canary and received its reply.
    heard: Annotated[tuple[Short, ...], Meta(max_length=4)] = ()
    service: Dependency | None = None
    dns: Dependency | None = None
    external: Dependency | None = None
    # In these families, a peer's pod answered a TCP probe while all was well. Only snapshots from before the
    # canary sent TCP probes hold None.
    knocks: Annotated[tuple[int, ...], Meta(max_length=2)] | None = None
    # In these families, the pod reaches a server that is known to be on another machine.
    leaves_node: Annotated[tuple[int, ...], Meta(max_length=2)] = ()


class CanaryStatus(Struct, frozen=True, omit_defaults=True):
    """A Node's netready/canary annotation: its canary's addresses, and what that canary reaches."""

    addresses: Annotated[tuple[Short, ...], Meta(max_length=2)]
    # The canary reaches at least one peer on each of these paths.
    reaches: tuple[str, ...] = ()
    # These are the lost peers, by path. They are listed only in a cluster so small that every node tests
    # every other.
    lost: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # These are the lost peers that, as far as this node can tell, have the fault at their own end.
    blames: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # `knocks` lists the address families in which a peer's pod has answered a TCP probe. The fields after it
    # give the peers the key, addresses and port that they need to test this node.
    knocks: tuple[int, ...] = ()
    key: Key = ""
    nodes: Annotated[tuple[Short, ...], Meta(max_length=2)] = ()
    node_port: Port = 0

    def target(self, name: str, address: str) -> Target:
        node = next(
            (node_address for node_address in self.nodes if family_of(node_address) == family_of(address)), ""
        )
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
            ip_address(address)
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


# A "waiting" trial waits for a Lease, or for the pause between two trials to end. An "inconclusive" trial
# proves nothing either way.
Phase = Literal["waiting", "running", "passed", "failed", "inconclusive"]
# A "starting" canary has not had time to report. An "absent" canary has no pod, and a "silent" canary has a
# pod that does not report.
CanaryState = Literal["off", "starting", "reporting", "silent", "absent"]


UNAVAILABLE, NOBODY_REACHED = "TrialUnavailable", "NobodyReached"


class Echoed(Struct, frozen=True, array_like=True):
    """How a trial pod fared with one address of a peer's canary."""

    address: Short
    small: bool
    large: bool
    # This is true if the peer saw the pod's own address as the source.
    same_source: bool


class TrialResult(Struct, frozen=True):
    """The trial pod's termination message. The kubelet delivers it, so it needs no pod network."""

    # This is true if the pod's own node answered, if only with a refusal.
    node: bool
    # This is None if the pod had no Service to try.
    service: bool | None = None
    peers: Annotated[tuple[Echoed, ...], Meta(max_length=32)] = ()

    @property
    def left_the_node(self) -> bool:
        return bool(self.service) or any(peer.small for peer in self.peers)


class Trial(Struct, frozen=True, omit_defaults=True):
    """A node's latest trial."""

    phase: Phase
    # The cause says why the trial is run, such as "node/binaries fails".
    cause: str
    # The message says how far the trial has got, or what it found.
    message: str = ""
    # The trial entered its current phase at this time.
    time: str = ""
    # A failed trial has the reason PodSandboxFailing or NewPodCutOff. An inconclusive trial has
    # TrialUnavailable if no pod could be run, or NobodyReached if it is unclear why the pod reached nobody.
    reason: str = ""


class Overruled(Struct, frozen=True):
    """A failing probe that a trial pod has turned into a warning."""

    probe: str
    # This digest identifies the overruled failure, so that a different failure of the same probe still
    # counts.
    finding: str
    time: str


class Proof(Struct, frozen=True, omit_defaults=True):
    """A Node's netready/proof annotation. A Node has none while the canary and trials are both off."""

    canary: CanaryState = "off"
    trials: bool = False
    trial: Trial | None = None
    # `trial` is the answer to this value of the annotation netready/trial-request.
    request: str = ""
    overruled: tuple[Overruled, ...] = ()
    # This tells the peers whether the last trial pod that started reached beyond its node, and when.
    left_the_node: tuple[bool, str] | None = None


class TrialView(Struct, frozen=True):
    """What the agent's probes know of real pods on this node."""

    # `add_failure` describes the last pod that got no network. `add_excused` is true if such failures no
    # longer make the node suspect, as after a trial.
    add_failure: str = ""
    add_excused: bool = False
    # "outdated" means that the last sandbox failed, and no trial pod exists now to show whether sandboxes
    # still do.
    sandbox: Literal["untried", "works", "fails", "outdated"] = "untried"
    sandbox_error: str = ""
    # This holds the last trial pod's result if that pod reached nobody.
    cut_off: TrialResult | Literal["outdated"] | None = None
    # This is true while a start-up taint waits for a real pod to start.
    awaits_pod: bool = False
    overruled: tuple[Overruled, ...] = ()


def parse_proof(annotation: str) -> Proof | None:
    try:
        return json.decode(annotation, type=Proof)
    except (DecodeError, UnicodeError, RecursionError):
        return None
