"""Draws a fleet and its faults, and works out what each node would report."""

import functools
import math
import random
from dataclasses import dataclass, field

from netready.policy.sampling import Candidate, assign_peers
from netready.proof.surveys import BAD, Dependency, Hops, PathReport, PodPath, Survey

KINDS = (
    "dead",
    "in",
    "out",
    "egress",
    "large",
    "loss",
    "slight",
    "partial",
    "rack",
    "zone",
    "deaths",
    "joins",
    "all",
    "dns",
)
_FROM_THE_NODE = {"from-node": Dependency(works=True)}


@functools.lru_cache(maxsize=256)
def _samples(size, salt):
    return assign_peers(
        tuple(Candidate(f"n{salt}-{number}", zone="abc"[number % 3]) for number in range(size))
    )


def address_of(name):
    number = int(name.rpartition("-")[2])
    return f"10.{number // 250}.{number % 250}.2"


@dataclass
class Scenario:
    seed: int
    kind: str
    samples: dict
    # These nodes may be gated. Of those, the rules can tell the ones in `detectable`.
    broken: set = field(default_factory=set)
    detectable: set = field(default_factory=set)
    dead: set = field(default_factory=set)
    new: set = field(default_factory=set)
    liar: str = ""
    # This is the share of paths that are bad for no node's fault.
    noise: float = 0.0

    def __post_init__(self):
        self.names = list(self.samples)

    def _chance(self, *what):
        return random.Random(f"{self.seed} {what}").random()

    def state(self, source, target):
        """The truth about one path."""
        here, there = source in self.broken, target in self.broken
        if target in self.dead or (self.noise and self._chance(source, target) < self.noise):
            return "dead"
        is_bad = {
            "in": there,
            "out": here,
            "egress": here,
            "rack": here != there,
            "zone": here != there,
            "all": True,
            "dns": False,
        }.get(self.kind, here or there)
        # Such a node has lost its routes to three quarters of the others.
        if self.kind == "partial" and is_bad:
            is_bad = self._chance(*sorted((source, target))) < 0.75
        return (
            {"large": "no-large", "loss": "very-lossy", "slight": "lossy"}.get(self.kind, "dead")
            if is_bad
            else "ok"
        )

    def _hops(self, source, target):
        if target in self.dead or self.kind in ("zone", "egress"):
            return Hops(False, False, False)
        if self.kind in ("dead", "all"):
            return Hops(*(self.kind == "dead" and end not in self.broken for end in (source, target)), True)
        return Hops(True, self.kind == "out", True)

    def survey(self, name):
        sample = self.samples[name]
        states = {peer: self.state(name, peer) for peer in sample.peers}
        if sum(state in BAD for state in states.values()) >= min(2, len(states)):
            states |= {peer: self.state(name, peer) for peer in sample.spares}
        paths = tuple(
            PodPath(peer, address_of(peer), state, hops=self._hops(name, peer) if state == "dead" else None)
            for peer, state in states.items()
        )
        resolves = not (self.kind == "dns" and name in self.broken) and not (self.dead and self.seed % 2)
        return Survey((address_of(name),), paths, _FROM_THE_NODE | {"dns": Dependency(works=resolves)})

    def report(self, name):
        if name == self.liar:
            return self._lies()
        survey = self.survey(name)
        is_clear = all(path.state == "ok" for path in survey.paths)
        published = Survey(survey.addresses, () if is_clear else survey.paths, survey.checks)
        return PathReport(2, published, any(path.state == "ok" for path in survey.paths))

    def _lies(self):
        draw = random.Random(self.seed)
        share = draw.choice((0, 0.5, 1))
        paths = tuple(
            PodPath(peer, address_of(peer), "dead", hops=Hops(*(draw.random() < 0.5 for _ in range(3))))
            if draw.random() < share
            else PodPath(peer, address_of(peer), "ok")
            for peer in draw.sample(self.names, min(64, len(self.names)))
        )
        return PathReport(2, Survey((address_of(self.liar),), paths, _FROM_THE_NODE), True)


@functools.lru_cache(maxsize=5000)
def healthy_report(name):
    return PathReport(
        2, Survey((address_of(name),), (), _FROM_THE_NODE | {"dns": Dependency(works=True)}), True
    )


def _size(draw):
    """Small fleets are the hardest to judge, so most are small."""
    roll = draw.random()
    if roll < 0.0005:
        return draw.choice((1000, 5000))
    return (
        draw.choice((100, 200, 300))
        if roll < 0.01
        else round(math.exp(draw.uniform(math.log(3), math.log(48))))
    )


def drawn(seed, size=None):
    draw = random.Random(seed)
    size = size or _size(draw)
    found = Scenario(seed, draw.choice(KINDS), _samples(size, draw.randrange(4) if size < 1000 else 0))
    names = draw.sample(found.names, size)

    def take(most, least=1):
        return {names.pop() for _ in range(draw.randint(min(least, most), most))}

    # Each of the first group is broken by itself, and each of the second is one side of a partition.
    if found.kind in ("dead", "in", "out", "egress", "large", "loss", "slight", "dns"):
        found.broken = take(draw.choice((1, max(1, int(size * 0.45)))))
        found.detectable = set() if found.kind == "slight" else set(found.broken)
    elif found.kind in ("rack", "zone"):
        found.broken = take(size // 2)
        found.detectable = set(found.broken) if len(found.broken) <= size / 3 else set()
    elif found.kind == "partial":
        found.broken = take(1)
        lost = sum(
            found.state(*found.broken, peer) != "ok" for peer in found.samples[min(found.broken)].peers
        )
        found.detectable = set(found.broken) if size <= 9 and 2 <= lost > (size - 1) / 2 else set()
    elif found.kind == "deaths":
        found.dead = take(size - 1)
    elif found.kind == "joins":
        found.new = found.broken = take(size - 1)

    if found.kind not in ("deaths", "joins", "all") and size >= 10:
        extra = draw.choice(("", "", "liar", "noise", "deaths"))
        found.liar = names.pop() if extra == "liar" else ""
        found.noise = 0.01 * (extra == "noise")
        found.dead = take(size // 10) if extra == "deaths" else set()
        if extra and (len(found.broken) > size / 5 or found.kind == "dns"):
            found.detectable = set()
    elif size < 10 and len(names) > 1 and draw.random() < 0.15:
        found.liar, found.detectable = names.pop(), set()
    return found
