"""Finds the nodes at fault, from the path results of all nodes.

1. Blame the node with the worst share of bad paths, from it or to it, while that share is over half. Drop its
   paths, and repeat.
2. Acquit each node whose paths with the unblamed nodes are mostly good after all.
3. Blame nobody for what most nodes share, for what chance explains, or on a side of a partition that is not
   clearly the smaller.
4. Where that leaves a dead path unexplained, believe its two ends if they agree which of them is broken.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_high, mode
from typing import Literal, NamedTuple

from netready.model import Family, family_of
from netready.proof.surveys import BAD, Charge, Check, Hops, PathReport, PathState

Direction = Literal["out", "in"]
_DIRECTIONS: tuple[Direction, ...] = ("out", "in")
_FAMILIES: tuple[Family, ...] = (4, 6)
_CHECKS: tuple[Check, ...] = ("from-node", "service", "dns", "external")
_FEWEST_WITNESSES, _MOST_NAMED = 2, 16
# One side of a partition is clearly the smaller if the other has over this many times its nodes.
_CLEARLY_LARGER = 1.5
# Where bad paths are scattered over the whole cluster, some node has many by chance. A node is blamed only if
# the probability of that is below this figure.
_CHANCE = 1e-3
_PASSES = 2
# Dead paths are judged first, so that loss everywhere cannot hide a dead node. Each entry has the states that
# count as bad, and those that count neither way.
_TIERS: tuple[tuple[tuple[PathState, ...], tuple[PathState, ...]], ...] = (
    (("dead", "no-large"), ("very-lossy",)),
    (BAD, ()),
)


class Observer(NamedTuple):
    report: PathReport
    # A healthy node's report lists no paths, so its assigned peers stand for the paths that work.
    peers: Collection[str] = ()
    # A node is new if it turned Ready so lately that the CNI may not have routed it yet.
    is_new: bool = False
    # A node is known to be alive if its agent has answered the controller since the node's peers lost it.
    is_alive: bool = False


class Shared(NamedTuple):
    """A fault that is not one node's. If `is_partition` is set, the nodes still reach each other."""

    check: Check
    nodes: Sequence[str]
    is_partition: bool = False


@dataclass
class Attribution:
    charges: defaultdict[str, list[Charge]] = field(default_factory=lambda: defaultdict(list))
    # The `losing` nodes cannot reach most of their peers. The `victims` are those among them whose bad paths
    # all lead to blamed nodes.
    losing: set[str] = field(default_factory=set)
    victims: set[str] = field(default_factory=set)
    # The `unreached` nodes are blamed, may be dead, or cannot be reached by most of their peers.
    unreached: set[str] = field(default_factory=set)
    # A node is `silent` if some peer reaches neither it nor its pod, while it reports no bad path itself.
    silent: set[str] = field(default_factory=set)
    shared: list[Shared] = field(default_factory=list)


class _Path(NamedTuple):
    source: str
    target: str
    state: PathState = "ok"
    loss: int = 0
    hops: Hops | None = None

    def end(self, direction: Direction) -> str:
        """Returns the node for which the path has this direction."""
        return self.source if direction == "out" else self.target

    def other_end(self, direction: Direction) -> str:
        return self.target if direction == "out" else self.source


def place_blame(fleet: Mapping[str, Observer]) -> Attribution:
    found = Attribution()
    for family in _FAMILIES:
        if any(path.state in BAD for one in fleet.values() for path in one.report.canary.paths_in(family)):
            _blame_paths(fleet, family, found)
    for check in _CHECKS:
        results = {name: one.report.canary.works(check) for name, one in fleet.items()}
        failing = sorted(name for name, works in results.items() if works is False)
        # That a Service or DNS works on a cut-off or dead node proves nothing, as the server may be running
        # on that very node.
        working = [name for name, works in results.items() if works and name not in found.unreached]
        if len(failing) > len(working):
            found.shared.append(Shared(check, failing))
        else:
            # A node that cannot reach its peers is not also blamed for a Service or DNS, because the lost
            # paths explain those failures.
            for name in set(failing) - found.losing:
                found.charges[name].append(Charge(check))
    return found


def _blame_paths(fleet: Mapping[str, Observer], family: Family, found: Attribution) -> None:
    paths = list(_paths_in(fleet, family))
    # A node that has just died still has a report that says all is well. Only a node that reports a bad path
    # is known to have been alive to see it.
    alive = {path.source for path in paths if path.state in BAD}
    silent = (path for path in paths if path.state == "dead" and not (path.hops and path.hops.peer_answers))
    found.silent |= (unheard := {path.target for path in silent} - alive)
    maybe_dead = {name for name in unheard if not fleet[name].is_alive}
    paths = [path for path in paths if path.source not in maybe_dead]
    new = {name for name, one in fleet.items() if one.is_new}
    routed = {path.source for path in paths if path.state == "ok" and path.target not in new}
    newcomers = new - routed if len(new) < len(fleet) else set()

    blamed: set[str] = set()
    for bad, ignored in _TIERS:
        left = [one for one in paths if one.state not in ignored and blamed.isdisjoint(one[:2])]
        if not any(path.state in bad for path in left):
            continue
        tally = _Tally(left, bad, maybe_dead, newcomers)
        for group in tally.groups_at_fault():
            blamed.update(group)
            for name in group:
                found.charges[name] += tally.charges(name, family)
            if len(group) > 1:
                found.shared.append(Shared("out", sorted(group), is_partition=True))
    for name, witnesses in _by_own_evidence(paths, blamed, len(fleet)).items():
        blamed.add(name)
        found.charges[name].append(Charge("out", family, tuple(witnesses[:_MOST_NAMED])))

    unexplained = [path for path in paths if path.state in BAD and blamed.isdisjoint(path[:2])]
    troubled = {path.source for path in unexplained}
    losing, unreached = (_mostly_bad(paths, direction) for direction in _DIRECTIONS)
    found.victims |= losing - blamed - troubled
    if len(troubled) >= max(2, len(fleet) / 4):
        found.shared.append(
            _describe_unexplained([one for one in paths if blamed.isdisjoint(one[:2])], troubled)
        )
    found.losing |= losing
    found.unreached |= blamed | maybe_dead | unreached


def _paths_in(fleet: Mapping[str, Observer], family: Family) -> Iterator[_Path]:
    addresses = {
        name: address
        for name, one in fleet.items()
        for address in one.report.canary.addresses
        if family_of(address) == family
    }
    for name in addresses:
        report, peers = fleet[name][:2]
        if report.reaches_peers and not report.canary.paths:
            yield from (_Path(name, peer) for peer in peers if peer in addresses and peer != name)
        # A path to a canary that has been replaced since says nothing.
        current = {one.peer: one for one in report.canary.paths if addresses.get(one.peer) == one.address}
        for peer, path in current.items():
            if peer != name and path.state != "trying":
                yield _Path(name, peer, path.state, path.loss, path.hops)


def _mostly_bad(paths: Iterable[_Path], direction: Direction) -> set[str]:
    balance: Counter[str] = Counter()
    for path in paths:
        balance[path.end(direction)] += 1 if path.state in BAD else -1
    return {name for name, excess in balance.items() if excess > 0}


class _Tally:
    """Counts each node's paths with the nodes that are not blamed."""

    def __init__(
        self, paths: Sequence[_Path], bad: Collection[PathState], maybe_dead: set[str], newcomers: set[str]
    ) -> None:
        self._paths, self._bad = paths, bad
        self._nodes = {name for path in paths for name in path[:2]}
        self._blamed: set[str] = set()
        # `_own` has the paths that count for or against each node. `_witnessed` has them by their other end,
        # so that they can be discounted when the node at that end is blamed.
        self._own: defaultdict[tuple[str, Direction], list[_Path]] = defaultdict(list)
        self._witnessed: defaultdict[str, list[tuple[str, Direction, bool]]] = defaultdict(list)
        self._bad_count: Counter[tuple[str, Direction]] = Counter()
        self._count: Counter[tuple[str, Direction]] = Counter()
        self._suspects = {name for path in paths if path.state in bad for name in path[:2]}
        for path in paths:
            is_bad, source, target = path.state in bad, path.source, path.target
            ends: tuple[tuple[str, Direction, str], ...] = (source, "out", target), (target, "in", source)
            for name, direction, other in ends:
                is_excused = is_bad and (
                    other in maybe_dead or (other in newcomers and name not in newcomers)
                )
                if name in self._suspects and not is_excused:
                    self._own[name, direction].append(path)
                    self._witnessed[other].append((name, direction, is_bad))
                    self._count[name, direction] += 1
                    self._bad_count[name, direction] += is_bad

    def groups_at_fault(self) -> list[set[str]]:
        """Returns the nodes at fault. Those in one group still reach each other."""
        for _ in range(_PASSES):
            self._blame_the_worst()
            while acquitted := [name for name in self._blamed if not self._failing_directions(name)]:
                for name in acquitted:
                    self._set_blamed(name, False)
        rest = len(self._nodes) - len(self._blamed)
        among_the_rest = [
            path.state in self._bad for path in self._paths if self._blamed.isdisjoint(path[:2])
        ]
        if len(self._blamed) > rest or not among_the_rest:
            return []
        background = sum(among_the_rest) / len(among_the_rest)
        good = (path for path in self._paths if path.state not in self._bad)
        groups = (group for group in _connected(self._blamed, good) if len(group) * _CLEARLY_LARGER < rest)
        unlikely = ({name for name in group if self._odds(name, background) < _CHANCE} for group in groups)
        return [group for group in unlikely if group]

    def charges(self, name: str, family: Family) -> Iterator[Charge]:
        for direction in self._failing_directions(name):
            paths = (
                one for one in self._own[name, direction] if one.other_end(direction) not in self._blamed
            )
            bad = sorted(path for path in paths if path.state in self._bad)[:_MOST_NAMED]
            witnesses = tuple(path.other_end(direction) for path in bad)
            state, loss = mode(path.state for path in bad), median_high(path.loss for path in bad)
            yield Charge(direction, family, witnesses, state, loss)

    def _failing_directions(self, name: str) -> list[Direction]:
        return [
            direction
            for direction in _DIRECTIONS
            if (bad := self._bad_count[name, direction]) >= _FEWEST_WITNESSES
            and bad * 2 > self._count[name, direction]
        ]

    def _rank(self, name: str) -> tuple[float, float, str] | None:
        """Ranks a node by its share of bad paths, worst first, or returns None if it cannot be blamed.

        One is added to each divisor, so that 8 bad paths of 8 are worse than 2 of 2.
        """
        if name in self._blamed or not self._failing_directions(name):
            return None
        bad, count = ([counts[name, one] for one in _DIRECTIONS] for counts in (self._bad_count, self._count))
        return -max(bad[0] / (count[0] + 1), bad[1] / (count[1] + 1)), -sum(bad) / (sum(count) + 1), name

    def _blame_the_worst(self) -> None:
        queue = sorted(filter(None, map(self._rank, self._suspects)))
        while queue:
            rank = heapq.heappop(queue)
            if rank == self._rank(rank[-1]):
                self._set_blamed(rank[-1], True)
                for changed in filter(
                    None, map(self._rank, {entry[0] for entry in self._witnessed[rank[-1]]})
                ):
                    heapq.heappush(queue, changed)

    def _set_blamed(self, name: str, is_blamed: bool) -> None:
        self._blamed.symmetric_difference_update((name,))
        step = -1 if is_blamed else 1
        for other, direction, is_bad in self._witnessed[name]:
            self._count[other, direction] += step
            self._bad_count[other, direction] += step * is_bad

    def _odds(self, name: str, background: float) -> float:
        """Returns how many nodes would have as bad a share as this one, if paths failed at random."""
        shares = [(self._bad_count[name, one], self._count[name, one]) for one in _DIRECTIONS]
        shares.append((shares[0][0] + shares[1][0], shares[0][1] + shares[1][1]))
        return len(self._nodes) * min(
            sum(
                math.comb(count, k) * background**k * (1 - background) ** (count - k)
                for k in range(bad, count + 1)
            )
            for bad, count in shares
        )


def _connected(nodes: Collection[str], paths: Iterable[_Path]) -> list[set[str]]:
    """Splits the nodes into the groups that these paths hold together."""
    group_of = {name: {name} for name in nodes}
    for path in paths:
        if path.source in group_of and path.target in group_of:
            smaller, larger = sorted((group_of[path.source], group_of[path.target]), key=len)
            if smaller is not larger:
                larger |= smaller
                group_of |= dict.fromkeys(smaller, larger)
    return sorted(
        {id(group): group for group in group_of.values()}.values(), key=lambda one: (len(one), min(one))
    )


def _by_own_evidence(paths: Sequence[_Path], blamed: set[str], fleet_size: int) -> dict[str, list[str]]:
    """Finds each node whose pods reach no peer and do not get off it, with the peers that agree.

    Each hop that fails at one end works at the other, so it need not have been seen to work before.
    """
    reaching = {path.source for path in paths if path.state == "ok"}
    pointing = {(path.target, path.source) for path in paths if path.hops and path.hops.blames_the_peer}
    found: defaultdict[str, list[str]] = defaultdict(list)
    for path in paths:
        is_agreed = path.hops and path.hops.blames_this_end and path[:2] in pointing
        if is_agreed and path.source not in reaching and path.source not in blamed:
            found[path.source].append(path.target)
    return found if len(found) + len(blamed) <= max(2, fleet_size / 2) else {}


def _describe_unexplained(paths: Sequence[_Path], troubled: set[str]) -> Shared:
    nodes = {name for path in paths for name in path[:2]}
    sides = [side for side in _connected(nodes, (one for one in paths if one.state == "ok")) if len(side) > 1]
    return Shared("out", sorted(sides[-2]), True) if len(sides) > 1 else Shared("out", sorted(troubled))
