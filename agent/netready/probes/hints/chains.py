"""Simulates a packet's way through firewall chains, and names a rule only if it certainly drops it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from netready.probes.hints.flows import Flow

# An Action is what a firewall rule does to a packet. After `mark` and `next` the packet goes on to the next
# rule. `unknown` stands for a target that is not simulated, and may do anything.
Action = Literal["accept", "drop", "return", "jump", "goto", "mark", "next", "unknown"]
# A Matcher says whether a firewall rule matches a packet, or returns None if that cannot be known. Its second
# argument says whether an earlier rule may have set the packet's mark.
Matcher = Callable[[Flow, bool], bool | None]

_HOOKS = {
    "input": ("prerouting", "input"),
    "forward": ("prerouting", "forward", "postrouting"),
    "output": ("output", "postrouting"),
}
_MOST_STEPS = 200_000


@dataclass(frozen=True)
class FirewallRule:
    text: str
    matches: Matcher
    action: Action
    target: str = ""


@dataclass
class FirewallChain:
    hook: str = ""
    # `drops` is the text to show for a chain whose default policy is to drop. It is empty for other chains.
    drops: str = ""
    rules: list[FirewallRule] = field(default_factory=list)


@dataclass
class Table:
    # `tool` is the command that manages this firewall table: `nft`, or one such as `ip6tables-legacy`.
    tool: str
    name: str
    families: tuple[int, ...]
    # nft names a table together with its address family, which is `ip`, `ip6` or `inet` for example.
    nft_family: str = ""
    chains: dict[str, FirewallChain] = field(default_factory=dict)

    def __str__(self) -> str:
        return (
            f"nft table {self.nft_family} {self.name}"
            if self.tool == "nft"
            else f"{self.tool} -t {self.name}"
        )


def all_of(answers: Iterable[bool | None]) -> bool | None:
    found = set(answers)
    return False if False in found else None if None in found else True


def any_of(answers: Iterable[bool | None]) -> bool | None:
    return unless(True, all_of(unless(True, answer) for answer in answers))


def unless(negated: bool, answer: bool | None) -> bool | None:
    return None if answer is None else answer != negated


def link_is(name: str | None, pattern: str, wildcard: str) -> bool | None:
    if name is None:
        return None
    return name.startswith(pattern[:-1]) if pattern.endswith(wildcard) else name == pattern


def droppers(tables: list[Table], packet: Flow) -> Iterator[tuple[Table, str]]:
    """Yields each table and rule that drops the packet, even if another base chain has accepted it."""
    walks = [
        (_Walk(table, packet), chain)
        for table in tables
        for chain in table.chains.values()
        if packet.family in table.families and chain.hook in _HOOKS[packet.hook]
    ]
    # The chains are walked twice. This first walk only finds out whether any rule may set the packet's mark,
    # on which the rules of other chains can depend.
    for walk, chain in walks:
        walk.through(chain, certain=True)
    marked = any(walk.marked for walk, _ in walks)
    for first, chain in walks:
        walk = _Walk(first.table, packet, marked)
        if (dropper := walk.through(chain, certain=True) or chain.drops) and not walk.may_pass:
            yield walk.table, dropper


@dataclass
class _Walk:
    table: Table
    packet: Flow
    marked: bool = False
    may_pass: bool = False
    steps: int = 0

    def through(self, chain: FirewallChain, certain: bool) -> str:
        """Returns the text of the rule that drops the packet in this chain or one that it jumps to, or "".

        `certain` is false if the packet may not reach this chain at all. No drop is reported then.
        """
        for rule in chain.rules:
            self.steps += 1
            if self.steps > _MOST_STEPS:
                self.may_pass = True
                break
            matches = rule.matches(self.packet, self.marked)
            if matches is False:
                continue
            if dropper := self._apply(rule, certain and bool(matches)):
                return dropper
            if matches and rule.action in ("accept", "drop", "return", "goto"):
                break
            certain &= rule.action not in ("return", "goto")
        return ""

    def _apply(self, rule: FirewallRule, certain: bool) -> str:
        self.marked |= rule.action in ("mark", "unknown")
        self.may_pass |= rule.action in ("accept", "unknown")
        if rule.action in ("jump", "goto"):
            return self.through(self.table.chains.get(rule.target, FirewallChain()), certain)
        return rule.text if rule.action == "drop" and certain else ""
