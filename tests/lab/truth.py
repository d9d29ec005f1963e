"""Whether a node's pod network really works, found by trying it."""

import enum
import select
import time
from dataclasses import dataclass

from lab.runtime import PodNotCreated


class Outcome(enum.Enum):
    WORKS = "a new pod reaches its peers"
    NO_POD = "a new pod cannot be created"
    NO_TRAFFIC = "a new pod starts, but does not reach its peers"


@dataclass(frozen=True)
class Truth:
    outcome: Outcome
    detail: str = ""


def measure(node, peers, patience=10.0, lingers=0.0):
    """Add a pod, and exchange a packet with a pod on each peer, in each of the node's families.

    Adding a pod repairs some faults, so take any verdict first. `patience` is spent only on lost packets.
    An agent takes a pod that goes at once for one that the runtime refused. `lingers` keeps it for longer.
    """
    targets = {peer: (peer.runtime.pods or [peer.runtime.add_pod()])[0] for peer in peers}
    try:
        pod = _add_pod_with_retry(node)
    except PodNotCreated as error:
        return Truth(Outcome.NO_POD, str(error))
    try:
        for peer, target in targets.items():
            for version in node.families:
                if not round_trip(pod, target, version, patience):
                    return Truth(Outcome.NO_TRAFFIC, f"no answer from {peer.name} over IPv{version}")
        return Truth(Outcome.WORKS)
    finally:
        time.sleep(lingers)
        node.runtime.remove_pod(pod)


def _add_pod_with_retry(node):
    # The kubelet retries too. After a failed first ADD has left cni0 with no MAC, the bridge plugin fails
    # once more, and then recovers.
    try:
        return node.runtime.add_pod()
    except PodNotCreated:
        return node.runtime.add_pod()


def round_trip(source, target, version, patience):
    """Send a datagram from one pod to another and back."""
    with source.namespace.socket(version) as client, target.namespace.socket(version) as server:
        server.bind((str(target.addresses[version]), 0))
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            try:
                client.sendto(b"ping", server.getsockname())
                if select.select([server], [], [], 0.1)[0]:
                    server.sendto(*server.recvfrom(16))
            except OSError:
                pass  # no route is just another way to lose the packet
            if select.select([client], [], [], 0.1)[0]:
                return True
    return False
