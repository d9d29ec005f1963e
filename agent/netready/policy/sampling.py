"""Chooses the peers that each node watches."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, islice
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, field

from netready import names
from netready.model import SAMPLE_SIZE, Json
from netready.policy.node import decoded_annotation

# A name from the annotation becomes part of a URL, so it must be one that a Node can have.
_NodeName = Annotated[str, Meta(pattern=r"^[a-z0-9][-.a-z0-9]*\Z", max_length=253)]


class Assignment(Struct, frozen=True, omit_defaults=True):
    """One node's peers, as the annotation netready/peers holds them."""

    # Each peer's name comes with a stamp, a digest that changes when the agent should read that peer's Node
    # again.
    peers: Annotated[dict[_NodeName, str], Meta(max_length=SAMPLE_SIZE)] = field(default_factory=dict)
    spares: Annotated[tuple[_NodeName, ...], Meta(max_length=SAMPLE_SIZE)] = ()
    # `whole` means that the peers are all the other nodes that can answer.
    whole: bool = False


def assignment_on(node: Json) -> Assignment | None:
    return decoded_annotation(node, names.PEERS_ANNOTATION, Assignment)


class Candidate(NamedTuple):
    """The facts of a node that the choice depends on."""

    name: str
    zone: str = ""
    subnet: str = ""
    can_answer: bool = True
    # The stamp changes when the agents that test this node should read its Node again. It does not affect the
    # choice of peers.
    stamp: str = ""
    has_agent: bool = True


class _HashRing:
    """Names in an order that depends only on each name and the ring's number."""

    def __init__(self, number: int, members: Iterable[str]) -> None:
        self._salt = number.to_bytes(8, "big")
        self._places = sorted(map(self._place, members))

    def _place(self, name: str) -> tuple[bytes, str]:
        return blake2b(name.encode(), digest_size=8, salt=self._salt).digest(), name

    def following(self, name: str, taken: Collection[str]) -> Iterator[str]:
        """Yields the other names that are not taken, once round the ring."""
        start, size = bisect_right(self._places, self._place(name)), len(self._places)
        others = (self._places[(start + step) % size][1] for step in range(size))
        return (other for other in others if other != name and other not in taken)


def assign_peers(nodes: tuple[Candidate, ...]) -> dict[str, Assignment]:
    stamps = {node.name: node.stamp for node in nodes}
    chosen = _peers_and_spares(tuple(node._replace(stamp="") for node in nodes))
    return {
        name: Assignment({peer: stamps[peer] for peer in peers}, spares, whole=not spares)
        for name, (peers, spares) in chosen.items()
    }


# The last choice of peers is cached, because nodes' stamps change more often than the set of nodes does.
@lru_cache(maxsize=1)
def _peers_and_spares(nodes: tuple[Candidate, ...]) -> dict[str, tuple[tuple[str, ...], tuple[str, ...]]]:
    """Returns each node's peers and spare peers.

    Only a node that runs the agent has a canary, so other nodes are chosen only where there are too few.
    """
    is_mixed = sum(node.has_agent for node in nodes) > 1
    preferred = [
        node._replace(can_answer=node.can_answer and (node.has_agent or not is_mixed)) for node in nodes
    ]
    first = {node.name for node in preferred if node.can_answer}
    rest = {node.name for node in nodes if node.can_answer} - first
    rings, chosen = [_HashRing(SAMPLE_SIZE + 1, members) for members in (first, rest)], {}
    for name, peers in choose_peers(preferred).items():
        further = chain.from_iterable(ring.following(name, peers) for ring in rings)
        both = (*peers, *islice(further, 2 * SAMPLE_SIZE - len(peers)))
        chosen[name] = tuple(sorted(both[:SAMPLE_SIZE])), both[SAMPLE_SIZE:]
    return chosen


def choose_peers(nodes: Iterable[Candidate]) -> dict[str, tuple[str, ...]]:
    """Gives every node SAMPLE_SIZE peers that can answer, or all of them in a smaller cluster.

    A node's peers are its successors on that many independent hash rings. So each node is tested by about as
    many nodes as it tests, and a node that joins or dies changes the peers of about one node per ring.
    """
    fleet = {node.name: node for node in nodes}
    answering = sorted(name for name, node in fleet.items() if node.can_answer)
    if len(answering) <= SAMPLE_SIZE:
        return {name: tuple(other for other in answering if other != name) for name in fleet}
    samples: dict[str, list[str]] = {name: [] for name in fleet}
    for number in range(SAMPLE_SIZE):
        ring = _HashRing(number, answering)
        for name, sample in samples.items():
            sample.append(next(ring.following(name, sample)))
    # A peer from another subnet and a peer from another zone replace the same entry. The zone is handled
    # last, so that it wins.
    _look_outside({name: node.subnet for name, node in fleet.items()}, answering, samples)
    _look_outside({name: node.zone for name, node in fleet.items()}, answering, samples)
    return {name: tuple(sorted(sample)) for name, sample in samples.items()}


def _look_outside(group_of: dict[str, str], answering: list[str], samples: dict[str, list[str]]) -> None:
    """Gives a peer from another subnet or zone to each node whose peers are all in its own.

    That is skipped if very few nodes lie outside, as the whole cluster would then connect to those few.
    """
    rings: dict[str, _HashRing | None] = {}
    for name, sample in samples.items():
        group = group_of[name]
        if any(group_of[peer] != group for peer in sample):
            continue
        if group not in rings:
            outsiders = [other for other in answering if group_of[other] != group]
            are_enough = len(outsiders) * SAMPLE_SIZE >= len(answering)
            rings[group] = _HashRing(SAMPLE_SIZE, outsiders) if are_enough else None
        if ring := rings[group]:
            sample[-1] = next(ring.following(name, sample))
