"""What a pod has measured, what a node tells the controller of that, and what the controller answers.

Snapshots and Node annotations store these structs, so their fields keep their names.
"""

from collections.abc import Collection
from typing import Annotated, Literal, TypeVar

from msgspec import DecodeError, Meta, Struct, field, json

from netready.model import Family, family_of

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


class Hops(Struct, frozen=True, omit_defaults=True):
    """The other hops to a peer, which are tried while the path from pod to pod is bad. None is not known."""

    pod_to_peer_node: bool | None = None
    node_to_peer_pod: bool | None = None
    node_to_peer_node: bool | None = None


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

    target: Short
    # This is None until the check has worked, or has failed often enough to be certain.
    works: bool | None = None
    # This is true if a Service fails, but the pod reaches one of its endpoints directly.
    endpoint_answers: bool = False


class Survey(Struct, frozen=True, omit_defaults=True):
    """All that is known of one pod's network. A canary and a trial pod are measured alike.

    It changes only when a state does, since each change reruns probes and may be written to the Node.
    """

    addresses: Annotated[tuple[Short, ...], Meta(max_length=2)] = ()
    paths: Annotated[tuple[PodPath, ...], Meta(max_length=64)] = ()
    # A check that does not apply is absent. "out" is never here, as `paths` has it. "in" is here only for a
    # trial pod, once the controller has said how the peers fared with it.
    checks: dict[Check, Dependency] = field(default_factory=dict)
    # In these families the pod no longer gets off its node, by a way that it once did and that still works
    # for the node itself. That is the node's own evidence, for where the fleet cannot tell.
    confined: Annotated[tuple[Family, ...], Meta(max_length=2)] = ()
    # This says whether the pod's packets leave the pod network with the node's address. None is not known.
    masqueraded: bool | None = None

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


class PathReport(Struct, frozen=True, omit_defaults=True):
    """A Node's annotation netready/canary. One of another version does not decode, and so does not count."""

    version: Literal[2]
    # The canary has no addresses here while peers should not dial it, as when it is stopping or not running.
    canary: Survey = Survey()
    # This is the trial pod's survey, from the time the pod has an address until the next trial, or until what
    # it showed is out of date. It has addresses only while the pod waits for the peers to dial it.
    trial: Survey | None = None
    # Each trial has its own value here, so that an answer about one pod is not taken for the next.
    trial_id: Short = ""
    # These are the canary's results for the trial pods that the controller asked it to dial.
    guests: Annotated[tuple[PodPath, ...], Meta(max_length=16)] = ()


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


class Guest(Struct, frozen=True):
    """Another node's trial pod, which this node's canary is to dial."""

    node: Short
    address: Short


class Blame(Struct, frozen=True, omit_defaults=True):
    """A Node's annotation netready/blame, which the controller writes. Most Nodes have none."""

    charges: Annotated[tuple[Charge, ...], Meta(max_length=32)] = ()
    # The node's own results for these checks are bad, but the fault is not the node's: it is its peers', or
    # the trial pods of other nodes fail in the same way.
    excused: Annotated[tuple[Check, ...], Meta(max_length=8)] = ()
    guests: Annotated[tuple[Guest, ...], Meta(max_length=16)] = ()
    # This gives the id of this node's trial, and whether most of the peers that dialled its pod got through.
    trial_reached: tuple[Short, bool] | None = None
    # Each new value asks this healthy node for a trial, to compare with one that has failed elsewhere.
    control_trial: Short = ""

    def charge(self, check: Check, family: Family | None = None, trial: bool = False) -> Charge | None:
        fitting = (one for one in self.charges if (one.check, one.trial) == (check, trial))
        return next((one for one in fitting if family is None or one.family in (None, family)), None)


class CanaryView(Struct, frozen=True):
    """What the agent's probes know of its canary."""

    # A "silent" canary has a pod that does not run, or does not answer, and an "absent" canary has no pod.
    # If the node cannot even connect to a pod that runs, the canary is "reporting" and "from-node" fails.
    phase: Literal["starting", "reporting", "silent", "absent"]
    survey: Survey = Survey()
    blame: Blame = Blame()
    # These witnesses of a charge "in" have lately completed an exchange with the canary.
    heard: Names = ()


def parse_annotation(text: str, kind: type[T]) -> T | None:
    try:
        return json.decode(text, type=kind)
    except (DecodeError, UnicodeError, RecursionError):
        return None
