"""Takes out of a snapshot whatever the verdict does not depend on. What is kept is listed; the rest goes.

util/secrets.py says what a secret is. This module knows what a replay needs.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from netready.cni import invoke
from netready.host.canary import CanaryView, parse_canary_status
from netready.host.facts import Exit
from netready.model import Node
from netready.probes.registry import kind_of
from netready.profiles.document import Probe
from netready.util import secrets
from netready.util.secrets import Secrets, masked

_CONFIG_KEYS = {
    *("type", "name", "cniversion", "cniversions", "disablecheck", "disablegc", "loadonlyinlinedplugins"),
    *("subnet", "rangestart", "rangeend", "gateway", "dst", "gw", "datadir", "subnetfile"),
    *("bridge", "master", "clusternetwork", "bindir", "daemonsocketpath", "device"),
}
_PLUGIN_ANSWER_KEYS = ("cniVersion", "supportedVersions", "code", "msg", "details")
_MATCH_KEYS = ("match", "when", "unless")
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[^\s"\[\]{},:]+|"', re.DOTALL)
_CONSTANT = re.compile(r"true|false|null|NaN|-?Infinity")
_NUMBER = re.compile(r"-?[0-9.]++([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 12
_KEY = re.compile(r'"[^\s"]{0,64}"')
_LEASE_LINE = re.compile(r"\ufeff?FLANNEL_(IPV6_)?(NETWORK|SUBNET|MTU|IPMASQ)\b")


@dataclass(frozen=True)
class Keys:
    """The keys that the profiles use. Those of JSON documents are in lower case."""

    # In a fact. A probe whose fact is not harmless has its result stored, so only harmless values are needed.
    in_facts: frozenset[str] = frozenset()
    # In a `match`, a `when` or an `unless`, which a replay must decide for itself.
    in_matches: frozenset[str] = frozenset()
    # Labels and annotations.
    of_nodes: frozenset[str] = frozenset()


def json_text(text: str, used: Keys) -> str:
    """A CNI config or an annotation, valid or not. No value is dropped: a match may ask if it is set."""
    key = ""

    def token(match: re.Match[str]) -> str:
        nonlocal key
        if match[2] and _KEY.fullmatch(match[1]):
            key = match[1][1:-1]
            return match[0]
        if match[1]:
            return f'"{_value(key, match[1][1:-1], used)}"{match[2] or ""}'
        if not _NUMBER.fullmatch(match[0]):
            return match[0] if _CONSTANT.fullmatch(match[0]) else masked(match[0])
        is_plain = len(match[0]) <= _LONGEST_NUMBER and not secrets.is_secret_name(key)
        return match[0] if is_plain else re.sub("(?<=[0-9])0|[2-9]", "1", match[0])

    return _TOKEN.sub(token, text)


def _value(key: str, value: str, used: Keys) -> str:
    if key.lower() in _CONFIG_KEYS:
        return secrets.mask(value)
    if key.lower() in used.in_facts and secrets.is_harmless(f"config[{key}]", value.replace("\\/", "/")):
        return value
    return _compared(key, value) if key.lower() in used.in_matches else masked(value)


def _compared(key: str, value: str) -> str:
    """For both sides of a match, so that they still agree."""
    if secrets.is_harmless(f"config[{key}]", value) or "${" in value:
        return value
    # An escape in a JSON string must stay whole.
    value = value.replace("\\u0026", "&").replace("\\/", "/")
    return masked(value) if secrets.is_secret_name(key) else secrets.mask(value, strict=True)


def lease_file(text: str) -> str:
    return "\n".join(line if _LEASE_LINE.match(line) else masked(line) for line in text.split("\n"))


def node(found: Node, used: Keys) -> Node:
    def annotation(key: str, value: str) -> str:
        return json_text(value, used) if value.startswith("{") else _value(key, value, used)

    return replace(
        found,
        labels={key: value for key, value in found.labels.items() if key in used.of_nodes},
        annotations={
            key: annotation(key, one) for key, one in found.annotations.items() if key in used.of_nodes
        },
        canary=_canary_status(found.canary),
    )


def plugin_answer(answer: Exit, known: Secrets) -> Exit:
    said = {key: value for key, value in invoke.output_of(answer).items() if key in _PLUGIN_ANSWER_KEYS}
    said |= {key: known.strike(str(said[key])) for key in ("msg", "details") if said.get(key)}
    return replace(answer, stdout=json.dumps(said) if said else "")


def probes(listed: Iterable[Probe]) -> tuple[Probe, ...]:
    """A snapshot holds the results of commands and requests, and so need not hold their arguments."""
    return tuple(map(_probe, listed))


def _probe(probe: Probe) -> Probe:
    kind = kind_of(probe)
    return replace(probe, **{kind.key: kind.redacted}) if kind.redacted else probe


def written(document: Any, key: str = "", is_match: bool = False) -> Any:
    """A profile or the settings, as plain values."""
    if isinstance(document, dict):
        return {name: written(one, name, is_match or name in _MATCH_KEYS) for name, one in document.items()}
    if isinstance(document, list):
        return list(map(partial(written, key=key, is_match=is_match), document))
    if not isinstance(document, str):
        return document
    return _compared(key, document) if is_match else secrets.mask(document)


def canary(view: CanaryView) -> CanaryView:
    peers = (
        replace(one, target=replace(one.target, key=_blank(one.target.key))) for one in view.observed.peers
    )
    return replace(view, observed=replace(view.observed, peers=tuple(peers)))


def _canary_status(annotation: str) -> str:
    status = parse_canary_status(annotation)
    return msgspec.json.encode(replace(status, key=_blank(status.key))).decode() if status else ""


def _blank(key: str) -> str:
    """With an echo key, whoever reads the snapshot could pass for that peer's canary."""
    return "0" * len(key)
