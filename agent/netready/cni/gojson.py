"""Reads JSON as Go's encoding/json does, which differs from Python in case, repeated keys and numbers."""

import json
import math
import re
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

from netready.host.facts import Unreadable

# Go refuses JSON that is nested deeper than GO_MAX_DEPTH, and the agent parses nothing deeper than MAX_DEPTH.
# The runtime would accept a file between the two, so it is reported as unreadable and not as invalid.
GO_MAX_DEPTH = 10_000
MAX_DEPTH = 200

_STRING_OR_BRACKET = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
# Go replaces half a surrogate pair, which the group captures, with U+FFFD. The pattern consumes every other
# escape too, so that an escaped backslash is not taken for the start of an escape.
_ESCAPE = re.compile(r"\\(?:u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(u(?i:d[89a-f][0-9a-f]{2}))|.)")
# Go matches JSON keys without regard to case, and by Unicode's rules the long s and the Kelvin sign also
# equal "s" and "k".
_FOLD = {code: code + 32 for code in range(65, 91)} | {0x17F: ord("s"), 0x212A: ord("k")}
_TYPE_NAMES = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    dict: "an object",
    list: "an array",
}


class Invalid(Exception):
    """The runtime or a plugin would refuse this config."""


class GoObject(dict[str, Any]):
    """A GoObject is a JSON object that also keeps its repeated keys, in `pairs`.

    Go applies every repeat when it decodes into a struct, but keeps only the last in a map.
    """

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def decode(text: str) -> Any:
    if text.startswith("\ufeff"):
        raise Invalid("it starts with a byte order mark, which the runtime refuses")
    if text.startswith(("\udcff\udcfe", "\udcfe\udcff")):
        raise Invalid("it is UTF-16, and the runtime reads only UTF-8")
    if not text.strip(" \t\r\n"):
        raise Invalid("it is empty")
    _check_depth(text)
    try:
        return json.loads(
            _ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], _SURROGATE.sub("\ufffd", text)),
            object_pairs_hook=GoObject,
            parse_constant=_number,
            parse_float=_number,
            parse_int=_number,
        )
    except json.JSONDecodeError as error:
        comment = " (JSON has no comments)" if text[error.pos :].startswith(("//", "/*", "#")) else ""
        raise Invalid(
            f"not JSON at line {error.lineno}, column {error.colno}: {error.msg}{comment}"
        ) from None


def _number(text: str) -> float | int:
    value = float(text)
    if not math.isfinite(value):
        raise Invalid(f"{text[:20]} is not a number that Go can hold")
    # The runtime encodes each plugin's config again, and so writes 1500.0 as 1500.
    return int(value) if value.is_integer() and abs(value) < 1e21 else value


def _check_depth(text: str) -> None:
    depth = deepest = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        deepest = max(deepest, depth)
        if depth > GO_MAX_DEPTH:
            raise Invalid(f"it is nested deeper than the runtime's limit of {GO_MAX_DEPTH} levels")
    if deepest > MAX_DEPTH:
        if depth:
            raise Invalid("not JSON: its brackets do not pair up")
        raise Unreadable(
            "ConfigTooDeep", f"a CNI config is nested deeper than the limit of {MAX_DEPTH} levels"
        )


def candidates(parent: dict[str, Any], name: str, as_written: bool = False) -> list[Any]:
    """Returns each non-null value whose key Go would match to the struct field `name`, in Go's order.

    The runtime encodes a plugin's config again, which sorts its keys. `as_written` keeps the file's order.
    """
    pairs = parent.pairs if as_written and isinstance(parent, GoObject) else parent.items()
    wanted = name.translate(_FOLD)
    found = [(key, value) for key, value in pairs if key.translate(_FOLD) == wanted and value is not None]
    return [value for _, value in (found if as_written else sorted(found, key=lambda pair: pair[0]))]


def get(parent: dict[str, Any], name: str, as_written: bool = False) -> Any:
    """Returns what a Go struct's field would end up holding: the last value, except that objects merge."""
    values = candidates(parent, name, as_written)
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        fields = (
            {key.translate(_FOLD): (key, value[key]) for key in sorted(value) if value[key] is not None}
            for value in values
        )
        return dict({folded: pair for entries in fields for folded, pair in entries.items()}.values())
    return values[-1] if values else None


def check_types(value: Any, shape: Any, path: str = "", as_written: bool = False) -> None:
    """Raises Invalid where Go could not decode the value into a struct of this shape.

    A shape is a type, [shape] for an array, or {field: shape}, where the field * stands for every key.
    """
    if value is None:
        return
    expected: Any = shape if isinstance(shape, type) else type(shape)
    if not isinstance(value, expected) or (expected is int and isinstance(value, bool)):
        raise Invalid(f"{path or 'it'} must be {_TYPE_NAMES[expected]}")
    if isinstance(shape, list):
        for index, item in enumerate(value):
            check_types(item, shape[0], f"{path}[{index}]", as_written)
    elif isinstance(shape, dict):
        for name, inner in shape.items():
            if name != "*":
                items = [(name, item) for item in candidates(value, name, as_written)]
            else:
                items = value.pairs if as_written and isinstance(value, GoObject) else list(value.items())
            for key, item in items:
                check_types(item, inner, f"{path}.{key}".lstrip("."), as_written)


def cidr(key: str, text: str) -> IPv4Network | IPv6Network:
    """Parses a range as Go's net.ParseCIDR does."""
    try:
        if re.fullmatch(r"[0-9a-fA-F:.]+/[0-9]{1,3}", text):
            return ip_network(text, strict=False)
    except ValueError:
        pass
    raise Invalid(f"{key} holds {text[:60]!r}, which is not a range")
