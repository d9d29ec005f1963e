"""Parses routes and policy rules, as `ip route` and `ip rule` print or take them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import Any

from netready.host.facts import Hop, Route, Rule
from netready.model import Family, family_of
from netready.probes.routing.routes import TABLES
from netready.util.yamlfile import suggestion

_REFUSALS = ("unreachable", "blackhole", "prohibit")
_OTHER_KINDS = ("throw", "broadcast", "multicast", "anycast")
_LOCAL_KINDS = ("local", "broadcast", "multicast", "anycast")
# These keys of `ip route` do not affect which route a lookup finds, so they are accepted and ignored.
_IGNORED_ROUTE_KEYS = (
    *("proto", "scope", "src", "pref", "expires", "weight", "nhid", "error", "realm"),
    *("mtu", "advmss", "hoplimit", "initcwnd", "initrwnd"),
)
_ROUTE_KEYS = ("via", "dev", "table", "metric", *_IGNORED_ROUTE_KEYS)
_ROUTE_FLAGS = ("onlink", "linkdown", "dead", "nexthop")
# A probe's route lookup sets none of these selectors, so a policy rule that uses one never matches.
_UNMET_SELECTORS = ("oif", "tos", "ipproto", "sport", "dport")
_RULE_KEYS = ("from", "to", "iif", "fwmark", "lookup", "priority", "goto", "suppress_prefixlength", "proto")
_SYNONYMS = {"table": "lookup", "pref": "priority", "prio": "priority", "protocol": "proto"}


@dataclass(frozen=True)
class PolicyRule:
    """A routing policy rule, with the selectors and actions that the probes' Rule type leaves out."""

    rule: Rule
    # The family is None for a rule that applies to both families.
    family: Family | None = None
    inverted: bool = False
    arriving_on: str = ""
    # `unmet` is true if the rule has a selector that no probe's lookup matches, such as a port or a mark.
    unmet: bool = False
    refusal: Any = None
    goto: int | None = None
    suppress_up_to: int = -1


def route(line: str) -> Route:
    """Parses a route. A hop that names only its gateway has an empty link.

    A `throw` route gets the kind "other" and no hop.
    """
    family, words = _family_flag(line)
    kind: Any = "unicast"
    if words and words[0] in ("unicast", "local", *_REFUSALS, *_OTHER_KINDS):
        kind, *words = words
    if not words:
        raise ValueError("it has no destination")
    nexthops: list[dict[str, str]] = [{}]
    rest = [word for word in words[1:] if word not in ("inet", "inet6", "lock")]
    for key, value in _pairs(rest, _ROUTE_KEYS, _ROUTE_FLAGS):
        if key == "nexthop":
            nexthops.append({})
        nexthops[0 if key in ("table", "metric") else -1][key] = value
    hops = tuple(
        Hop(nexthop.get("dev", ""), str(ip_address(nexthop["via"])) if "via" in nexthop else "")
        for nexthop in nexthops
        if ("dev" in nexthop or "via" in nexthop) and kind not in (*_REFUSALS, "throw")
    )
    prefix = words[0]
    if prefix == "default":
        by_ipv6 = any(":" in hop.gateway for hop in hops) and "inet6" not in words
        prefix = "::/0" if family == 6 or by_ipv6 or "pref" in nexthops[0] else "0.0.0.0/0"
    table = _table(nexthops[0].get("table", "local" if kind in _LOCAL_KINDS else "main"))
    metric = _number(nexthops[0].get("metric", "1024" if ":" in prefix else "0"))
    return Route("other" if kind in _OTHER_KINDS else kind, str(ip_network(prefix)), table, hops, metric)


def rule(line: str) -> PolicyRule:
    """Parses a rule. The priority is -1 if the line gives none."""
    family, words = _family_flag(line)
    if words and words[0].endswith(":"):
        words = ["priority", words[0][:-1], *words[1:]]
    words = [_SYNONYMS.get(word, word) for word in words if word != "[detached]"]
    given = dict(_pairs(words, (*_RULE_KEYS, *_UNMET_SELECTORS), ("not", *_REFUSALS)))
    if len(given.keys() & {"lookup", "goto", *_REFUSALS}) != 1:
        raise ValueError("give one of lookup, goto, unreachable, blackhole and prohibit")
    ends = [given.get(key, "all") for key in ("from", "to")]
    source, to = ("" if end == "all" else str(ip_network(end, strict=False)) for end in ends)
    mark, _, mask = given.get("fwmark", "0").partition("/")
    narrowing = {"not", "iif", "fwmark", "goto", "suppress_prefixlength", *_UNMET_SELECTORS}
    return PolicyRule(
        Rule(
            _number(given["priority"]) if "priority" in given else -1,
            _table(given.get("lookup", "0")),
            "" if source.endswith("/0") else source,
            "" if to.endswith("/0") else to,
            _number(mark),
            not narrowing.isdisjoint(given),
        ),
        family_of(source or to) if source or to else family,
        inverted="not" in given,
        arriving_on=given.get("iif", ""),
        unmet=bool(_number(mark) & _number(mask or "0xffffffff") or given.keys() & _UNMET_SELECTORS),
        refusal=next((word for word in _REFUSALS if word in given), None),
        goto=_number(given["goto"]) if "goto" in given else None,
        suppress_up_to=_number(given.get("suppress_prefixlength", "-1")),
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
    return TABLES.get(text) or _number(text)


def _number(text: str) -> int:
    try:
        return int(text, 0)
    except ValueError:
        raise ValueError(f"{text} is not a number") from None
