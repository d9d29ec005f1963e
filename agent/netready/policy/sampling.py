"""Chooses the peers that each node watches."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

from netready.model import SAMPLE_SIZE


@dataclass(frozen=True)
class Candidate:
    """The facts of a node that the choice depends on."""

    name: str
    zone: str = ""
    subnet: str = ""
    can_answer: bool = True


class _HashRing:
    """Names in an order that depends only on each name and the ring's number."""

    def __init__(self, number: int, names: Iterable[str]) -> None:
        self._salt = number.to_bytes(8, "big")
        self._places = sorted(map(self._place, names))

    def _place(self, name: str) -> tuple[bytes, str]:
        return blake2b(name.encode(), digest_size=8, salt=self._salt).digest(), name

    def after(self, name: str, taken: list[str]) -> str:
        """Returns the next name that is not taken. The caller makes sure that there is one."""
        start = bisect_right(self._places, self._place(name))
        following = (self._places[(start + step) % len(self._places)][1] for step in range(len(self._places)))
        return next(other for other in following if other != name and other not in taken)


def choose_peers(nodes: Iterable[Candidate], count: int = SAMPLE_SIZE) -> dict[str, tuple[str, ...]]:
    """Gives every node `count` peers that can answer, or all of them if there are no more.

    A node takes its successor on each of `count` independent rings. So it is watched by about as many
    as it watches, and a join or a death changes about one sample for each ring.
    """
    if count < 1:
        raise ValueError(f"a sample needs at least one peer, not {count}")
    fleet = {node.name: node for node in nodes}
    answering = sorted(name for name, node in fleet.items() if node.can_answer)
    if len(answering) <= count:
        return {name: tuple(other for other in answering if other != name) for name in fleet}
    samples: dict[str, list[str]] = {name: [] for name in fleet}
    for number in range(count):
        ring = _HashRing(number, answering)
        for name, sample in samples.items():
            sample.append(ring.after(name, sample))
    # The zone comes last, so that it has the last word where both would replace the same peer.
    _look_outside({name: node.subnet for name, node in fleet.items()}, answering, samples, count)
    _look_outside({name: node.zone for name, node in fleet.items()}, answering, samples, count)
    return {name: tuple(sorted(sample)) for name, sample in samples.items()}


def _look_outside(
    group_of: dict[str, str], answering: list[str], samples: dict[str, list[str]], count: int
) -> None:
    """Swaps an outsider into each sample that holds only the node's own group.

    Very few outsiders are left to their usual watchers, as the whole fleet would otherwise dial them.
    """
    rings: dict[str, _HashRing | None] = {}
    for name, sample in samples.items():
        group = group_of[name]
        if any(group_of[peer] != group for peer in sample):
            continue
        if group not in rings:
            outsiders = [other for other in answering if group_of[other] != group]
            rings[group] = _HashRing(count, outsiders) if len(outsiders) * count >= len(answering) else None
        if ring := rings[group]:
            sample[-1] = ring.after(name, sample)
