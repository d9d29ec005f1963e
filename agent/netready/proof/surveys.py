"""What a pod has measured, what a node tells the controller of that, and what the controller answers.

Snapshots and Node annotations store these structs, so their fields keep their names.
"""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, TypeVar

from msgspec import DecodeError, Meta, Struct, field, json

from netready.model import Family, Node, family_of, is_address

T = TypeVar("T")
Short = Annotated[str, Meta(max_length=253)]
Port = Annotated[int, Meta(ge=0, le=65535)]
Names = Annotated[tuple[Short, ...], Meta(max_length=64)]

# A path is "lossy" if it loses enough packets to make a node suspect, and "very-lossy" if enough to gate it.
# On a "no-large" path handshakes succeed and full-size segments are lost. A path is "trying" until one of the
# other states is certain.
PathState = Literal["trying", "ok", "lossy", "very-lossy", "no-large", "dead"]
BAD: tuple[PathState, ...] = ("lossy", "very-lossy", "no-large", "dead")

# These are the things that a node can be blamed for.
#
#   out          its pods' connections to other nodes' pods
#   in           other nodes' connections to its pods
#   from-node    its own connections to its pods, as for the kubelet's probes
#   service      its pods' connections to a Service that has long existed
#   new-service  its canary's connection to the trial pod, through a Service whose endpoint is new
#   dns          its pods' lookups of a cluster name
#   external     its pods' connections to the server that the operator has named
Check = Literal["out", "in", "from-node", "service", "new-service", "dns", "external"]
Checks = Annotated[tuple[Check, ...], Meta(max_length=8)]
CHECK_WORDS: dict[Check, str] = {
    "out": "connections to other nodes' pods",
    "in": "connections from other nodes' pods",
    "from-node": "connections from the node",
    "service": "a Service",
    "new-service": "a Service with a new endpoint",
    "dns": "DNS",
    "external": "the external server",
}


class Hops(Struct, frozen=True, omit_defaults=True):
    """The other hops to a peer, which are tried while the path from pod to pod is dead.

    A hop is False only if it has been seen to work, because a firewall may close it on a healthy node.
    """

    pod_to_peer_node: bool | None = None
    node_to_peer_pod: bool | None = None
    node_to_peer_node: bool | None = None
    # This is true if the peer's pod still gets packets to this one, or if this node's route to it has changed
    # since the path last worked. The fault may then be at this end, whatever the hops say.
    doubts_this_end: bool = False

    @property
    def peer_answers(self) -> bool:
        return bool(self.pod_to_peer_node or self.node_to_peer_pod or self.node_to_peer_node)

    @property
    def blames_this_end(self) -> bool:
        """Whether the pod does not get off its node, though the node itself reaches the peer's pod."""
        return bool(self.node_to_peer_pod and not self.pod_to_peer_node)

    @property
    def blames_the_peer(self) -> bool:
        """Whether the pod gets as far as the peer's node, and not even this node reaches the peer's pod."""
        return bool(self.pod_to_peer_node and not self.node_to_peer_pod and not self.doubts_this_end)


class PodPath(Struct, frozen=True, omit_defaults=True):
    """How TCP fares from a pod on this node to one address of a peer's pod."""

    peer: Short
    address: Short
    state: PathState
    # This is the share of segments that a lossy path loses, in percent. It changes only in large steps.
    loss: Annotated[int, Meta(ge=0, le=100)] = 0
    hops: Hops | None = None
    # The fields below describe a path on which TCP works, and can only warn.
    loses_udp: bool = False
    small_mtu: Port = 0
    # This says whether the peer saw the pod's own address as the source.
    same_source: bool | None = None


class Dependency(Struct, frozen=True, omit_defaults=True):
    """The result of a check that has one target."""

    target: Short = ""
    # This is None until the check has worked, or has failed often enough to be certain.
    works: bool | None = None
    # This is true if a Service fails, but the pod reaches one of its endpoints directly.
    endpoint_answers: bool = False
    # This is true if a Service fails, and its endpoint answers the node but not the pod.
    only_the_node_gets_there: bool = False


class Survey(Struct, frozen=True, omit_defaults=True):
    """All that is known of one pod's network. A canary and a trial pod are measured alike.

    It changes only when a state does, since each change reruns probes and may be written to the Node.
    """

    addresses: Annotated[tuple[Short, ...], Meta(max_length=2)] = ()
    paths: Annotated[tuple[PodPath, ...], Meta(max_length=64)] = ()
    # A check that does not apply is absent. "out" is never here, as `paths` has it. "in" is here only for a
    # trial pod, once the controller has said how the peers fared with it.
    checks: dict[Check, Dependency] = field(default_factory=dict)

    def paths_in(self, family: Family | None) -> list[PodPath]:
        return [path for path in self.paths if family in (None, family_of(path.address))]

    def works(self, check: Check, family: Family | None = None, peers: Collection[str] = ()) -> bool | None:
        """Says whether the check works for this pod, or None if that has not been seen.

        The paths out work if those to most of `peers` do. With no names, all peers count.
        """
        if check != "out":
            return found.works if (found := self.checks.get(check)) else None
        states = [path.state for path in self.paths_in(family) if not peers or path.peer in peers]
        if states.count("ok") * 2 > len(states):
            return True
        return False if sum(state in BAD for state in states) * 2 > len(states) else None


class TrialReport(Struct, frozen=True, omit_defaults=True):
    """What the controller needs to know of a node's latest trial pod."""

    # The trial began at this time by the API server's clock. While fresh pods go on failing, it is the time
    # of the first of them.
    began_at: float
    # The pod has addresses here only while the peers should dial it.
    addresses: Annotated[tuple[Short, ...], Meta(max_length=2)] = ()
    works: Checks = ()
    # These checks fail for the trial pod, and not for the canary.
    fails: Checks = ()
    # A control trial was run on a healthy node, only to be compared with one that failed elsewhere.
    is_control: bool = False


class PathReport(Struct, frozen=True, omit_defaults=True):
    """A Node's annotation netready/canary. One of another version does not decode, and so does not count."""

    version: Literal[2]
    # The canary has no addresses here while peers should not dial it, as when it is stopping or not running.
    # Its paths are listed only while one of them is bad, so that a healthy node seldom has anything to write.
    canary: Survey = Survey()
    # This is true if the canary reaches some peer. With no paths listed, it then reaches all that it has
    # tried.
    reaches_peers: bool = False
    # The node's canary and trial pods answer their peers on this port.
    port: Port = 0
    # The canary makes an exchange with each peer this often, in seconds.
    interval: Annotated[float, Meta(gt=0, le=600)] = 5.0
    # This says whether the node runs trials, and so can serve as a control.
    has_trials: bool = False
    trial: TrialReport | None = None
    # These are the canary's results for the trial pods that the controller asked it to dial.
    guests: Annotated[tuple[PodPath, ...], Meta(max_length=16)] = ()

    def for_peers(self) -> "PathReport":
        """Returns only what tells a peer where to send, which seldom changes."""
        return PathReport(2, Survey(self.canary.addresses), port=self.port)


class Charge(Struct, frozen=True, omit_defaults=True):
    """One thing that the controller holds against a node."""

    check: Check
    family: Family | None = None
    # For "out" and "in" these are the peers on the bad paths. Otherwise they are nodes on which it works.
    witnesses: Names = ()
    # For "in", this is how the witnesses' paths to the node fare.
    state: PathState = "dead"
    loss: Annotated[int, Meta(ge=0, le=100)] = 0
    # This is true if the charge is about the trial pod, and false if it is about the canary.
    trial: bool = False


class Target(Struct, frozen=True):
    """Another node's canary or trial pod."""

    peer: Short
    address: Short
    port: Port


class SharedFault(Struct, frozen=True):
    """A partition, or a fault of the whole cluster."""

    check: Check
    message: Annotated[str, Meta(max_length=1024)]


class Blame(Struct, frozen=True, omit_defaults=True):
    """A Node's annotation netready/blame, which the controller writes. Most Nodes have none."""

    charges: Annotated[tuple[Charge, ...], Meta(max_length=32)] = ()
    # The canary's results for these checks are bad, but the fault is its peers' or the whole cluster's.
    excused: Checks = ()
    # The node's trial pod fails only in ways in which trial pods on healthy nodes fail too.
    trial_excused: bool = False
    # These are other nodes' trial pods, which this node's canary is to dial.
    guests: Annotated[tuple[Target, ...], Meta(max_length=16)] = ()
    # For each address of this node's trial pod, this says whether most peers that dialled it got through.
    trial_reached: Annotated[dict[Short, bool], Meta(max_length=2)] = field(default_factory=dict)
    # The node is to run a control trial that begins after this time.
    control_after: float = 0.0
    # Each fault of this kind is recorded on only one of the nodes that it affects.
    shared: Annotated[tuple[SharedFault, ...], Meta(max_length=8)] = ()

    def charge(self, check: Check, family: Family | None = None, trial: bool = False) -> Charge | None:
        fitting = (one for one in self.charges if (one.check, one.trial) == (check, trial))
        return next((one for one in fitting if family is None or one.family in (None, family)), None)


# A "starting" canary has not had time to answer. A "silent" canary has a pod that does not run, or does not
# answer, and an "absent" canary has no pod. If the node cannot even connect to a pod that runs, the canary is
# "reporting" and "from-node" fails.
CanaryPhase = Literal["starting", "reporting", "silent", "absent"]


class CanaryView(Struct, frozen=True):
    """What the agent's probes know of its canary."""

    phase: CanaryPhase
    survey: Survey = Survey()
    blame: Blame = Blame()
    # Each entry is a caller_name(). These nodes' pods have lately completed an exchange with the canary, and
    # have done so since any charge.
    heard: Names = ()

    def has_heard_most(self, charge: Charge) -> bool:
        """Whether at least half of the witnesses of a charge "in" get through after all."""
        heard = sum(caller_name(name, charge.family or 4) in self.heard for name in charge.witnesses)
        return heard * 2 >= len(charge.witnesses)


def caller_name(node: str, family: Family) -> str:
    return f"IPv{family} {node}"[:253]


class PathTotals(Struct):
    """Adds up the canary's tries with some of its peers, for the metrics."""

    segments: int = 0
    lost: int = 0
    round_trips: int = 0
    round_trip_seconds: float = 0.0

    def add(self, segments: int, lost: int, milliseconds: float | None) -> None:
        self.segments += segments
        self.lost += lost
        if milliseconds is not None:
            self.round_trips += 1
            self.round_trip_seconds += milliseconds / 1000


def targets_among(peers: Iterable[Node]) -> list[Target]:
    return [
        Target(peer.name, address, report.port)
        for peer in peers
        if peer.serves_pods and (report := parse_annotation(peer.canary, PathReport))
        for address in report.canary.addresses
        if is_address(address)
    ]


def parse_annotation(text: str, kind: type[T]) -> T | None:
    try:
        return json.decode(text, type=kind)
    except (DecodeError, UnicodeError, RecursionError):
        return None
