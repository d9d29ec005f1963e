"""Holds what the agent has seen working on this node.

Some failures look just like a healthy node as seen from a container: an empty directory may only be
a wrong mount. Such a probe fails only for a thing that it has seen working before.
The agent stores this memory on its Node, so that it outlasts a restart.
"""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace


class Subject(StrEnum):
    CONFIG_DIR = "configDir"
    BINARIES = "binaries"
    STATUS = "status"
    KUBE_PROXY = "kubeProxy"
    PEER_ROUTES = "peerRoutes"
    LINK = "link"
    ENDPOINT = "endpoint"
    HNS_NETWORK = "hnsNetwork"
    # PEER records that a newly joined node has had a route from this one. ADDRESS records that one of this
    # Node's addresses has been on a link.
    PEER = "peer"
    ADDRESS = "address"


# Routed peers and the node's own addresses are not worth a write to the Node, so a restart forgets them.
UNSTORED = (Subject.PEER, Subject.ADDRESS)
# A reboot clears the agent's memory, except of daemons' endpoints and HNS networks, which must come back
# after it.
LASTING = (Subject.ENDPOINT, Subject.HNS_NETWORK)


class Memory(Struct, frozen=True):
    # Each entry of `seen` is a kind of thing and the name of one that has worked, such as a config directory
    # and its path.
    seen: frozenset[tuple[Subject, str]] = frozenset()
    # The kinds of thing in `inherited` count as having worked, because at start-up the Node's conditions
    # showed a failure that is reported only for something that once worked.
    inherited: frozenset[Subject] = frozenset()

    def has(self, subject: Subject, name: str) -> bool:
        return (subject, name) in self.seen or subject in self.inherited

    def adding(self, subject: Subject, name: str) -> "Memory":
        return replace(self, seen=self.seen | {(subject, name)})

    def keeping_latest(self, subject: Subject, most: int) -> "Memory":
        """Forgets all but the `most` newest entries of one kind, whose names must start with a timestamp."""
        oldest_first = sorted(entry for entry in self.seen if entry[0] is subject)
        return replace(self, seen=self.seen - set(oldest_first[:-most]))
