"""What an agent asks its canary or trial pod to measure, and what the pod answers.

The agent opens a TCP connection to the pod, sends one line of JSON with Orders, and reads one line with
Replies. The pod measures only when it is asked, and keeps no results, so no other caller can sway them.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from netready.proof.surveys import Port, Short

# Canary and trial pods answer each other on PEER_PORT, by TCP and UDP. Only the node's agent is meant to
# reach AGENT_PORT.
PEER_PORT, AGENT_PORT = 20263, 20262
LONGEST_LINE = 65536
MOST_DIALS, MOST_TRIES, LONGEST_TIMEOUT = 128, 256, 5.0
# Each try takes a socket, and a container may be limited to 1,024 of them.
MOST_TRIES_IN_ALL = 512


class Dial(Struct, frozen=True, omit_defaults=True):
    """One kind of test of one target.

    exchange  a new TCP connection to a netready pod, and a full-size segment each way
    connect   a TCP handshake with any server, and no data
    echo      a small UDP datagram to a netready pod, and its answer
    lookup    a DNS query for `host`, to the servers in the pod's resolv.conf
    """

    kind: Literal["exchange", "connect", "echo", "lookup"]
    # The host is an IP address, except in a DNS lookup.
    host: Short
    port: Port = 0
    # Each try has a source port of its own, so that the tries take different paths through a fabric.
    tries: Annotated[int, Meta(ge=1, le=MOST_TRIES)] = 1


class Orders(Struct, frozen=True):
    # The pod's uid serves as a password: a pod that is sent any other uid closes the connection without an
    # answer.
    uid: Short
    # The pod tells the peers that it dials its node's name, because masquerading may hide its address.
    node: Short
    dials: Annotated[tuple[Dial, ...], Meta(max_length=MOST_DIALS)] = ()
    # Each try is given up after this many seconds. The tries of all dials overlap.
    timeout: Annotated[float, Meta(gt=0, le=LONGEST_TIMEOUT)] = 1.0

    def __post_init__(self) -> None:
        if sum(dial.tries for dial in self.dials) > MOST_TRIES_IN_ALL:
            raise ValueError(f"orders may have {MOST_TRIES_IN_ALL} tries at most")


class Dialled(Struct, frozen=True, omit_defaults=True):
    """What the tries of one Dial came to. All counts are zero for a lookup in a pod that has no resolver."""

    tries: int = 0
    # `connected` counts the tries whose handshake succeeded, and `refused` those that the target refused.
    connected: int = 0
    refused: int = 0
    # `completed` counts the tries that fully succeeded: an exchange, for one, needs its answer as well as its
    # handshake.
    completed: int = 0
    # `unanswered` counts the exchanges in which the peer's kernel acknowledged the full-size segment, but its
    # program sent nothing back. That shows a slow pod, and not a bad path.
    unanswered: int = 0
    # By the kernel's counters, the tries needed this many segments, of which `lost` went missing.
    segments: int = 0
    lost: int = 0
    # The round-trip time is the median of the tries, in milliseconds.
    round_trip: float | None = None
    # `small_mtu` is the path's MTU if that is below what the pod's own link allows, and otherwise 0.
    small_mtu: Port = 0
    # `same_source` means that the peer saw the pod's own address as the source, so nothing masqueraded it.
    same_source: bool | None = None
    # A lookup gives the addresses that it found.
    addresses: Annotated[tuple[Short, ...], Meta(max_length=8)] = ()


class Replies(Struct, frozen=True):
    # There is one result for each dial, in the same order.
    results: Annotated[tuple[Dialled, ...], Meta(max_length=MOST_DIALS)] = ()
    # `heard` has the seconds since each other node's pod last completed a TCP exchange with this pod.
    heard: Annotated[dict[Short, float], Meta(max_length=64)] = {}
    # `echoed` has the seconds since the last UDP echo request from each address.
    echoed: Annotated[dict[Short, float], Meta(max_length=64)] = {}
    # `stalled` is the longest time, in seconds, for which the pod was kept from running while it measured. A
    # pod that is starved of CPU cannot tell a slow path from its own slowness.
    stalled: float = 0.0
    # The pod passes on the address and port of the Service `kubernetes`, which the kubelet puts in its
    # environment.
    kubernetes: tuple[Short, Port] | None = None
