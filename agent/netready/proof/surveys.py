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
    # The fault may be on this node, whatever the hops say, if the peer's pod still gets packets through to
    # ours, or if this node's route to that pod is unusable or has changed since the path last worked.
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
    # `loss` is the percentage of segments that a lossy path loses. It changes only in large steps, as each
    # change is a write to the Node.
    loss: Annotated[int, Meta(ge=0, le=100)] = 0
    hops: Hops | None = None
    # Lost UDP and a small path MTU are recorded only for a path on which TCP works, and can only warn.
    loses_udp: bool = False
    small_mtu: Port = 0
    # `same_source` means that the peer saw the pod's own address as the source, so nothing masqueraded it.
    same_source: bool | None = None


class Dependency(Struct, frozen=True, omit_defaults=True):
    """The result of a check that has one target."""

    target: Short = ""
    # `works` is None until the check has worked, or has failed often enough to be certain.
    works: bool | None = None
    # A pod that cannot reach a Service but reaches its endpoint directly points to the node's proxy rules.
    endpoint_answers: bool = False
    # A failing Service whose endpoint answers the node but not the pod points to missing masquerading.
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

    # `began_at` is when the trial began, by the API server's clock. While one trial pod after another fails,
    # it stays at the start of the first one's trial.
    began_at: float
    # The trial pod's addresses are published only while other nodes' canaries should connect to it.
    addresses: Annotated[tuple[Short, ...], Meta(max_length=2)] = ()
    works: Checks = ()
    # `fails` has the checks that fail for the trial pod and not for the canary.
    fails: Checks = ()
    # A control trial was run on a healthy node, only to be compared with one that failed elsewhere.
    is_control: bool = False


class PathReport(Struct, frozen=True, omit_defaults=True):
    """A Node's annotation netready/canary. A report with another `version` fails to decode and is ignored."""

    version: Literal[2]
    # The canary has no addresses here while peers should not dial it, as when it is stopping or not running.
    # Its paths are listed only while one of them is bad, so that a healthy node seldom has anything to write.
    canary: Survey = Survey()
    # `reaches_peers` says that at least one path is "ok". When no paths are listed, it tells a healthy canary
    # from one that has measured nothing yet.
    reaches_peers: bool = False
    # The node's canary and trial pods answer their peers on this port.
    port: Port = 0
    # The canary makes an exchange with each peer this often, in seconds.
    interval: Annotated[float, Meta(gt=0, le=600)] = 5.0
    # Only a node that runs trials can be asked for a control trial, to compare with another node's failure.
    has_trials: bool = False
    trial: TrialReport | None = None
    # Guests are other nodes' trial pods, which the controller has asked this canary to connect to.
    guests: Annotated[tuple[PodPath, ...], Meta(max_length=16)] = ()

    def for_peers(self) -> "PathReport":
        """Returns only what tells a peer where to send, which seldom changes."""
        return PathReport(2, Survey(self.canary.addresses), port=self.port)


class Charge(Struct, frozen=True, omit_defaults=True):
    """One thing that the controller holds against a node."""

    check: Check
    family: Family | None = None
    # The witnesses of an "out" or "in" charge are the peers at the other end of the bad paths. Other charges
    # have none.
    witnesses: Names = ()
    # A node cannot measure the connections that fail to reach it, so the charge carries their state and loss.
    state: PathState = "dead"
    loss: Annotated[int, Meta(ge=0, le=100)] = 0
    # A charge is about the node's canary, unless `trial` says that it is about the trial pod.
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
    # A check is excused if it fails for the canary through the fault of its peers or of the whole cluster.
    excused: Checks = ()
    # A trial is excused if its pod fails only in ways in which trial pods on healthy nodes fail too.
    trial_excused: bool = False
    # Guests are other nodes' trial pods. This node's canary is to connect to them, to test their inbound
    # traffic.
    guests: Annotated[tuple[Target, ...], Meta(max_length=16)] = ()
    # For each address of this node's trial pod, `trial_reached` says whether at least half of the peers that
    # tried it got through.
    trial_reached: Annotated[dict[Short, bool], Meta(max_length=2)] = field(default_factory=dict)
    # The controller asks this healthy node for a trial that begins after `control_after`, to compare with a
    # trial that has failed on another node.
    control_after: float = 0.0
    # A partition or cluster-wide fault is recorded on only one of the affected Nodes, so it is reported once.
    shared: Annotated[tuple[SharedFault, ...], Meta(max_length=8)] = ()

    def charge(self, check: Check, family: Family | None = None, trial: bool = False) -> Charge | None:
        fitting = (one for one in self.charges if (one.check, one.trial) == (check, trial))
        return next((one for one in fitting if family is None or one.family in (None, family)), None)


# A canary that does not answer is "starting" for a short while after the agent's start or its own last
# answer. Then it is "absent" if it is known to have no pod, and "silent" otherwise. If the node cannot even
# connect to a running canary, the phase is "reporting" and the check "from-node" fails.
CanaryPhase = Literal["starting", "reporting", "silent", "absent"]


class CanaryView(Struct, frozen=True):
    """What the agent's probes know of its canary."""

    phase: CanaryPhase
    survey: Survey = Survey()
    blame: Blame = Blame()
    # `heard` names, as caller_name() writes them, the nodes whose pods have lately reached the canary.
    # Connections from before the controller blamed the node for inbound traffic do not count.
    heard: Names = ()

    def has_heard_most(self, charge: Charge) -> bool:
        """Whether at least half of the peers that could not reach this node have since got through."""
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
