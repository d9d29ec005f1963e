"""Reads the rules that iptables-save prints."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from netready.model import Family
from netready.probes.hints.chains import (
    Action,
    FirewallChain,
    FirewallRule,
    Table,
    all_of,
    any_of,
    link_is,
    unless,
)
from netready.probes.hints.flows import Flow, is_within, output

_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|\S+')
_ACTIONS: dict[str, Action] = {"ACCEPT": "accept", "DROP": "drop", "REJECT": "drop", "RETURN": "return"}
_ACTIONS |= dict.fromkeys(("", "LOG", "NFLOG", "TCPMSS", "CHECKSUM", "TRACE"), "next")
_ACTIONS |= dict.fromkeys(("MASQUERADE", "SNAT"), "accept")
_ACTIONS |= dict.fromkeys(("MARK", "CONNMARK"), "mark")


def tables(family: Family) -> Iterator[Table]:
    """Reads both the nft and the legacy backend, as the kernel applies the rules of both."""
    tool = "iptables" if family == 4 else "ip6tables"
    saved = {name: output(f"{name}-save") for name in (f"{tool}-nft", f"{tool}-legacy")}
    if set(saved.values()) == {None}:
        saved = {tool: output(f"{tool}-save")}
    for name, text in saved.items():
        yield from parse(name, family, text or "")


def parse(tool: str, family: Family, text: str) -> Iterator[Table]:
    for section in re.split(r"^\*", text, flags=re.MULTILINE)[1:]:
        name, *lines = section.splitlines()
        table = Table(tool, name, (family,))
        for line in lines:
            words = _WORD.findall(line.removeprefix(":"))
            if line.startswith(":"):
                hook = "" if words[1] == "-" else words[0].lower()
                table.chains[words[0]] = FirewallChain(
                    hook, f"-P {words[0]} DROP" if words[1] == "DROP" else ""
                )
            elif line.startswith("-A "):
                table.chains[words[1]].rules.append(_rule(table, line, words[2:]))
        yield table


def _rule(table: Table, line: str, words: list[str]) -> FirewallRule:
    end = next((index for index, word in enumerate(words) if word in ("-j", "-g")), len(words))
    verb, target = [*words[end:], "", ""][:2]
    action = _ACTIONS.get(target, "unknown")
    if target in table.chains:
        action = "jump" if verb == "-j" else "goto"
    return FirewallRule(line, partial(_matches, words[:end]), action, target)


def _matches(words: list[str], packet: Flow, marked: bool) -> bool | None:
    answers = []
    for before, option, value in zip(["", *words], words, [*words[1:], ""], strict=False):
        if option == "--mark":
            answers.append(unless(before == "!", None if marked else not int(value.partition("/")[0], 0)))
        elif option in _TESTS:
            answers.append(unless(before == "!", _TESTS[option](packet, value)))
        elif option.startswith("-") and option != "--comment" and (option != "-m" or value not in _MODULES):
            answers.append(None)
    return all_of(answers)


def _has_port(packet: Flow, ports: str) -> bool | None:
    bounds = (span.split(":") for span in ports.split(","))
    return any_of(int(span[0]) <= packet.port <= int(span[-1]) for span in bounds)


def _is_new(_: Flow, states: str) -> bool | None:
    return any_of({"NEW": True, "UNTRACKED": None}.get(state, False) for state in states.split(","))


# For these iptables modules `-m NAME` tests nothing by itself, so only their options have to be simulated.
_MODULES = ("comment", "conntrack", "state", "tcp", "udp", "multiport", "mark")
_TESTS: dict[str, Callable[[Flow, str], bool | None]] = {
    "-s": lambda packet, cidr: is_within(packet.source, cidr),
    "-d": lambda packet, cidr: is_within(packet.destination, cidr),
    "-i": lambda packet, name: link_is(packet.arrives_on, name, "+"),
    "-o": lambda packet, name: link_is(packet.leaves_by, name, "+"),
    "-p": lambda packet, name: name in (packet.protocol, {"tcp": "6", "udp": "17"}[packet.protocol]),
    "--dport": _has_port,
    "--dports": _has_port,
    "--ctstate": _is_new,
    "--state": _is_new,
}
