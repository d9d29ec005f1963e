"""Parses routes and policy rules, as `ip route` and `ip rule` print or take them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any

from netready.host.facts import LOCAL_TABLE, MAIN_TABLE, Hop, Route, Rule
from netready.model import Family, family_of
from netready.util.yamlfile import suggestion

DEFAULT_TABLE = 253
_TABLES = {"main": MAIN_TABLE, "local": LOCAL_TABLE, "default": DEFAULT_TABLE}
_REFUSALS = ("unreachable", "blackhole", "prohibit")
_OTHER_KINDS = ("throw", "broadcast", "multicast", "anycast")
_LOCAL_KINDS = ("local", "broadcast", "multicast", "anycast")
# These have no bearing on which route is found. `linkdown` and `dead` follow from the link.
_IDLE_ROUTE_KEYS = (
    *("proto", "scope", "src", "pref", "expires", "weight", "nhid", "error", "realm"),
    *("mtu", "advmss", "hoplimit", "initcwnd", "initrwnd"),
)
_ROUTE_KEYS = ("via", "dev", "table", "metric", *_IDLE_ROUTE_KEYS)
_ROUTE_FLAGS = ("onlink", "linkdown", "dead", "nexthop")
# A lookup has none of these, so a rule that asks for one never matches.
_UNMET_SELECTORS = ("oif", "tos", "ipproto", "sport", "dport")
_RULE_KEYS = ("from", "to", "iif", "fwmark", "lookup", "priority", "goto", "suppress_prefixlength", "proto")
_SYNONYMS = {"table": "lookup", "pref": "priority", "prio": "priority", "protocol": "proto"}


@dataclass(frozen=True)
class PolicyRule:
    """A rule, with the parts of it that a probe's Rule leaves out."""

    rule: Rule
    # None for a rule of both families.
    family: Family | None = None
    inverted: bool = False
    arriving_on: str = ""
    # It has a selector that no lookup meets.
    unmet: bool = False
    refusal: Any = None
    goto: int | None = None
    suppress_up_to: int = -1


def route(line: str) -> Route:
    """A hop's link is empty where only its gateway is given. A `throw` route is "other", with no hop."""
    family, words = _family_flag(line)
    kind: Any = "unicast"
    if words and words[0] in ("unicast", "local", *_REFUSALS, *_OTHER_KINDS):
        kind, *words = words
    if not words:
        raise ValueError("it has no destination")
    legs: list[dict[str, str]] = [{}]
    rest = [word for word in words[1:] if word not in ("inet", "inet6", "lock")]
    for key, value in _pairs(rest, _ROUTE_KEYS, _ROUTE_FLAGS):
        if key == "nexthop":
            legs.append({})
        legs[0 if key in ("table", "metric") else -1][key] = value
    hops = tuple(
        Hop(leg.get("dev", ""), str(ip_address(leg["via"])) if "via" in leg else "")
        for leg in legs
        if ("dev" in leg or "via" in leg) and kind not in (*_REFUSALS, "throw")
    )
    prefix = words[0]
    if prefix == "default":
        by_ipv6 = any(":" in hop.gateway for hop in hops) and "inet6" not in words
        prefix = "::/0" if family == 6 or by_ipv6 or "pref" in legs[0] else "0.0.0.0/0"
    table = _table(legs[0].get("table", "local" if kind in _LOCAL_KINDS else "main"))
    metric = _number(legs[0].get("metric", "1024" if ":" in prefix else "0"))
    return Route("other" if kind in _OTHER_KINDS else kind, str(ip_network(prefix)), table, hops, metric)


def rule(line: str) -> PolicyRule:
    """Its priority is -1 where none is given."""
    family, words = _family_flag(line)
    if words and words[0].endswith(":"):
        words = ["priority", words[0][:-1], *words[1:]]
    words = [_SYNONYMS.get(word, word) for word in words if word != "[detached]"]
    said = dict(_pairs(words, (*_RULE_KEYS, *_UNMET_SELECTORS), ("not", *_REFUSALS)))
    if len(said.keys() & {"lookup", "goto", *_REFUSALS}) != 1:
        raise ValueError("give one of lookup, goto, unreachable, blackhole and prohibit")
    ends = [said.get(key, "all") for key in ("from", "to")]
    source, to = ("" if end == "all" else str(ip_network(end, strict=False)) for end in ends)
    mark, _, mask = said.get("fwmark", "0").partition("/")
    narrowing = {"not", "iif", "fwmark", "goto", "suppress_prefixlength", *_UNMET_SELECTORS}
    return PolicyRule(
        Rule(
            _number(said["priority"]) if "priority" in said else -1,
            _table(said.get("lookup", "0")),
            "" if source.endswith("/0") else source,
            "" if to.endswith("/0") else to,
            _number(mark),
            not narrowing.isdisjoint(said),
        ),
        family_of(source or to) if source or to else family,
        inverted="not" in said,
        arriving_on=said.get("iif", ""),
        unmet=bool(_number(mark) & _number(mask or "0xffffffff") or said.keys() & _UNMET_SELECTORS),
        refusal=next((word for word in _REFUSALS if word in said), None),
        goto=_number(said["goto"]) if "goto" in said else None,
        suppress_up_to=_number(said.get("suppress_prefixlength", "-1")),
    )


def _family_flag(line: str) -> tuple[Family, list[str]]:
    words = line.split()
    return 6 if words[:1] == ["-6"] else 4, words[1:] if words[:1] in (["-4"], ["-6"]) else words


def _pairs(words: list[str], keys: Collection[str], flags: Collection[str]) -> Iterator[tuple[str, str]]:
    remaining = iter(words)
    for word in remaining:
        if word in flags:
            yield word, ""
        elif word not in keys:
            raise ValueError(f"{word} is not known; {suggestion(word, (*keys, *flags))}")
        elif value := next(remaining, ""):
            yield word, value
        else:
            raise ValueError(f"{word} needs a value")


def _table(text: str) -> int:
    return _TABLES.get(text) or _number(text)


def _number(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise ValueError(f"{text} is not a number") from None
