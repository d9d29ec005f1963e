"""Masks every value in a snapshot that the verdict does not depend on.

This module lists what a replay needs, and masks the rest. util/secrets.py decides what a secret is.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from netready.cni import invoke
from netready.host.facts import Exit
from netready.model import Node
from netready.probes.registry import redacted
from netready.profiles.document import Profile
from netready.profiles.settings import NetworkSettings
from netready.util import secrets
from netready.util.secrets import Secrets, masked
from netready.util.text import path_steps

Owner = TypeVar("Owner", Profile, NetworkSettings)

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
# A number with more digits than these limits may be a secret, and is masked. The lower limit applies under
# keys that are named like a secret, and still keeps a short setting such as tokenTTL.
_LONGEST_NUMBER, _LONGEST_SETTING = 12, 5
MASK_LETTERS = "xXyYzZwW"
_LONGEST_COMPARED = 128
_KEY = re.compile(r'"[^\s"]{0,64}"')
_LEASE_LINE = re.compile(r"\ufeff?FLANNEL_(IPV6_)?(NETWORK|SUBNET|MTU|IPMASQ)\b")


class _Masks:
    """Masks strings so that a profile's `match` gives the same answer on a snapshot as it did on the node.

    Two masked strings share a prefix exactly as far as the real ones do.
    """

    def __init__(self) -> None:
        # This is a trie of the values seen so far. Each character maps to its mask letter and its subtree.
        self._root: dict[str, Any] = {}

    def of(self, value: str, blank: str) -> str:
        branches, letters = self._root, []
        for character, shown in zip(value[:_LONGEST_COMPARED], blank, strict=False):
            unused = MASK_LETTERS[len(branches) % len(MASK_LETTERS)]
            letter, branches = branches.setdefault(character, (unused, {}))
            letters.append(letter if shown == "x" else shown)
        return "".join(letters) + blank[_LONGEST_COMPARED:]


@dataclass(frozen=True)
class Keys:
    """The CNI config keys, labels and annotations that profiles read, and that a snapshot must keep usable.

    The keys of JSON documents are in lower case.
    """

    # `in_facts` holds the keys that ${fact} references read. A snapshot keeps their values only if they
    # cannot be secrets. If a probe read a secret, the snapshot stores that probe's result instead.
    in_facts: frozenset[str] = frozenset()
    # `in_matches` holds the keys in a `match`, a `when` or an `unless`, which a replay must evaluate again.
    in_matches: frozenset[str] = frozenset()
    # `of_nodes` holds the keys of the Node labels and annotations that the profiles use.
    of_nodes: frozenset[str] = frozenset()
    masks: _Masks = field(default_factory=_Masks)


def json_text(text: str, used: Keys) -> str:
    """Masks a CNI config or an annotation, which need not be valid JSON.

    No value is dropped, because a match may ask whether the value is set.
    """
    key = ""

    def token(match: re.Match[str]) -> str:
        nonlocal key
        if match[2] and _KEY.fullmatch(match[1]):
            key = match[1][1:-1]
            return match[0]
        if match[1]:
            return _string(key, match[1], used) + (match[2] or "")
        if not _NUMBER.fullmatch(match[0]):
            return match[0] if _CONSTANT.fullmatch(match[0]) else masked(match[0])
        longest = _LONGEST_SETTING if secrets.is_secret_name(key) else _LONGEST_NUMBER
        return match[0] if len(match[0]) <= longest else re.sub("(?<=[0-9])0|[2-9]", "1", match[0])

    return _TOKEN.sub(token, text)


def _value(key: str, value: str, used: Keys) -> str:
    if key.lower() in _CONFIG_KEYS:
        return secrets.mask(value)
    if key.lower() in used.in_facts and secrets.is_harmless(f"config[{key}]", value):
        return value
    return _compared(key, value, used) if key.lower() in used.in_matches else masked(value)


def _string(key: str, quoted: str, used: Keys) -> str:
    """Masks a quoted JSON string. A string that is masked whole keeps its length and its escapes."""
    if key.lower() not in _CONFIG_KEYS | used.in_facts:
        return masked(quoted)
    try:
        value = json.loads(quoted)
    except ValueError:
        return masked(quoted)
    kept = _value(key, value, used)
    return quoted if kept == value else json.dumps(kept, ensure_ascii=False)


def _compared(key: str, value: str, used: Keys) -> str:
    """Masks a value from the node or a profile's pattern for it, so that the two still compare as before."""
    if secrets.has_plain_shape(value) or secrets.is_harmless(f"config[{key}]", value):
        return value
    blank = masked(value) if secrets.is_secret_name(key) else secrets.mask(value, strict=True)
    return value if blank == value else used.masks.of(value, blank)


def lease_file(text: str) -> str:
    return "\n".join(line if _LEASE_LINE.match(line) else masked(line) for line in text.split("\n"))


def node(found: Node, used: Keys) -> Node:
    def annotation(key: str, value: str) -> str:
        return json_text(value, used) if value.startswith("{") else _value(key, value, used)

    return replace(
        found,
        labels={key: value for key, value in found.labels.items() if key in used.of_nodes},
        annotations={
            key: annotation(key, value) for key, value in found.annotations.items() if key in used.of_nodes
        },
    )


def plugin_answer(answer: Exit, known: Secrets) -> Exit:
    said = {key: value for key, value in invoke.output_of(answer).items() if key in _PLUGIN_ANSWER_KEYS}
    said |= {key: known.strike(str(said[key])) for key in ("msg", "details") if said.get(key)}
    return replace(answer, stdout=json.dumps(said) if said else "")


def without_arguments(owner: Owner) -> Owner:
    """Returns a profile or a secondary network without its probes' command lines and HTTP requests.

    Those may hold secrets, and a replay needs only their results, which the snapshot stores.
    """
    return replace(owner, probes=tuple(map(redacted, owner.probes)))


def written(document: Any, used: Keys, key: str = "", is_match: bool = False) -> Any:
    """Masks a profile or the settings, which are given as plain dicts, lists and scalars."""
    if isinstance(document, dict):
        return {
            name: written(value, used, name, is_match or name in _MATCH_KEYS)
            for name, value in document.items()
        }
    if isinstance(document, list):
        return [written(item, used, key, is_match) for item in document]
    if not isinstance(document, str):
        return document
    if not is_match:
        return secrets.mask(document)
    # A pattern in a `match` must be masked like the value that it is compared with. That value was masked by
    # its own JSON key, so only the last part of the match's path, such as `type` in `ipam.type`, is used.
    if key == "nodeAnnotation" or "${" in document or secrets.is_harmless(key, document):
        return document
    names = [step for step in path_steps(key) if not step.isdecimal()]
    return _compared(key if "/" in key and "[" not in key else "".join(names[-1:]), document, used)
