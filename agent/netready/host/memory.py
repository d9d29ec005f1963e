"""What the agent has seen working on this node.

Some failures look just like a healthy node as seen from a container: an empty directory may only be
a wrong mount. Such a probe fails only for a thing that it has seen working before.
engine/memory.py keeps this on the Node, so that it outlasts a restart.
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
    # A daemon's endpoint. It alone is remembered across a reboot, after which the daemon must come back.
    ENDPOINT = "endpoint"
    # A peer that was routed while it was young, and an address of the Node that was on a link.
    PEER = "peer"
    ADDRESS = "address"


# These are not worth a write to the Node, so a restart forgets them.
UNSTORED = (Subject.PEER, Subject.ADDRESS)


class Memory(Struct, frozen=True):
    # Each with the name that tells it from others of its subject: a directory, a plugin, a kind of route.
    seen: frozenset[tuple[Subject, str]] = frozenset()
    # Subjects assumed to have worked, because the Node already showed a failure of them at start-up.
    inherited: frozenset[Subject] = frozenset()

    def has(self, subject: Subject, name: str) -> bool:
        return (subject, name) in self.seen or subject in self.inherited

    def adding(self, subject: Subject, name: str) -> "Memory":
        return replace(self, seen=self.seen | {(subject, name)})

    def keeping_latest(self, subject: Subject, most: int) -> "Memory":
        """For a subject whose names start with a time."""
        return replace(
            self, seen=self.seen - set(sorted(one for one in self.seen if one[0] is subject)[:-most])
        )
