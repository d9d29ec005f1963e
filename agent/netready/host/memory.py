"""What the agent has seen working on this node.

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
    # PEER is a new peer that was seen to be routed. ADDRESS is a Node's address that was seen on a link.
    PEER = "peer"
    ADDRESS = "address"


# These subjects are not worth a write to the Node, so a restart forgets them.
UNSTORED = (Subject.PEER, Subject.ADDRESS)
# Only these are remembered across a reboot, because they must come back after one.
LASTING = (Subject.ENDPOINT, Subject.HNS_NETWORK)


class Memory(Struct, frozen=True):
    # Each entry is a subject and the name of one instance, such as a directory, a plugin or a kind of route.
    seen: frozenset[tuple[Subject, str]] = frozenset()
    # These subjects are assumed to have worked, because the Node showed them as failing at start-up.
    inherited: frozenset[Subject] = frozenset()

    def has(self, subject: Subject, name: str) -> bool:
        return (subject, name) in self.seen or subject in self.inherited

    def adding(self, subject: Subject, name: str) -> "Memory":
        return replace(self, seen=self.seen | {(subject, name)})

    def keeping_latest(self, subject: Subject, most: int) -> "Memory":
        """Forgets all but the newest entries of a subject. Its names must start with a time."""
        oldest_first = sorted(entry for entry in self.seen if entry[0] is subject)
        return replace(self, seen=self.seen - set(oldest_first[:-most]))
