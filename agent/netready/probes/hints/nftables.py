"""Reads the rules that `nft -j` prints."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from netready.model import Json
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
from netready.probes.hints.flows import Flow, is_within, json_output

_FAMILIES = {"ip": (4,), "ip6": (6,), "inet": (4, 6)}
_ACTIONS: dict[str, Action] = {"reject": "drop", "mangle": "mark"}
_ACTIONS |= {name: name for name in ("accept", "drop", "return", "jump", "goto")}
_HARMLESS = ("counter", "log", "continue")


def tables() -> list[Table]:
    return parse((json_output("nft", "--terse", "list", "ruleset") or {}).get("nftables", ()))


def parse(entries: list[Json]) -> list[Table]:
    found: dict[tuple[str, str], Table] = {}
    for entry in entries:
        if (table := entry.get("table")) and "dormant" not in table.get("flags", ()):
            family, name = table["family"], table["name"]
            found[family, name] = Table("nft", name, _FAMILIES.get(family, ()), family)
        elif (chain := entry.get("chain")) and (owner := found.get((chain["family"], chain["table"]))):
            drops = f"chain {chain['name']}, policy drop" if chain.get("policy") == "drop" else ""
            owner.chains[chain["name"]] = FirewallChain(chain.get("hook", ""), drops)
        elif (rule := entry.get("rule")) and (owner := found.get((rule["family"], rule["table"]))):
            text = f"chain {rule['chain']}, handle {rule['handle']}"
            owner.chains[rule["chain"]].rules += _rules(text, rule["expr"])
    return list(found.values())


def _rules(text: str, statements: list[Json]) -> Iterator[FirewallRule]:
    """Splits an nft rule into one FirewallRule for each action in it, with the matches before that action."""
    tests: list[Json | None] = []
    for name, value in (item for statement in statements for item in statement.items()):
        if name == "match":
            tests.append(value)
        elif name in ("limit", "quota") or (name == "xt" and (value or {}).get("type") == "match"):
            tests.append(None)
        elif name == "vmap" and isinstance(value["data"], dict):
            for key, verdict in value["data"]["set"]:
                test = {"op": "==", "left": value["key"], "right": key}
                yield _rule(text, [*tests, test], *next(iter(verdict.items())))
        elif name not in _HARMLESS:
            yield _rule(text, [*tests], name, value)


def _rule(text: str, tests: list[Json | None], name: str, value: Any) -> FirewallRule:
    action = "next" if name in _HARMLESS else _ACTIONS.get(name, "unknown")
    return FirewallRule(
        text, partial(_matches, tests), action, value["target"] if action in ("jump", "goto") else ""
    )


def _matches(tests: list[Json | None], packet: Flow, _marked: bool) -> bool | None:
    return all_of(_holds(test, packet) if test else None for test in tests)


def _holds(test: Json, packet: Flow) -> bool | None:
    ((kind, left),) = test["left"].items()
    if test["op"] not in ("==", "!=", "in") or not isinstance(left, dict):
        return None
    header, ip = left.get("protocol"), "ip" if packet.family == 4 else "ip6"
    if header in {"ip", "ip6", "tcp", "udp", "icmp", "icmpv6"} - {ip, packet.protocol}:
        return False
    own: dict[tuple[str, str], str | int | None] = {
        ("payload", "saddr"): packet.source if header == ip else None,
        ("payload", "daddr"): packet.destination if header == ip else None,
        ("payload", "dport"): packet.port,
        ("payload", "protocol"): packet.protocol,
        ("meta", "l4proto"): packet.protocol,
        ("meta", "nfproto"): f"ipv{packet.family}",
        ("ct", "state"): "new",
    }
    own |= dict.fromkeys((("meta", "iif"), ("meta", "iifname")), packet.arrives_on)
    own |= dict.fromkeys((("meta", "oif"), ("meta", "oifname")), packet.leaves_by)
    value = own.get((kind, left.get("field") or left.get("key") or ""))
    return None if value is None else unless(test["op"] == "!=", _fits(value, test["right"]))


def _fits(value: str | int, wanted: Any) -> bool | None:
    match wanted:
        case {"set": list(members)} | list(members):
            return any_of(_fits(value, member) for member in members)
        case {"prefix": {"addr": address, "len": length}}:
            return is_within(str(value), f"{address}/{length}")
        case {"range": [int(first), int(last)]} if isinstance(value, int):
            return first <= value <= last
        case str() if isinstance(value, str) and not wanted.startswith("@"):
            return link_is(value, wanted, "*")
        case int() if isinstance(value, int):
            return value == wanted
    return None
