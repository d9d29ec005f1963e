"""Checks and expands the `${fact}` references in a profile's strings."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from netready.util.text import path_steps
from netready.util.yamlfile import suggestion

# FACTS maps the first part of a ${fact}, such as `node`, to the names that may follow it. An empty tuple
# means that the rest of the path is not checked.
FACTS: dict[str, tuple[str, ...]] = {
    "config": (),
    "network": ("name", "file", "version"),
    "node": ("name", "ip", "podCIDR", "labels", "annotations"),
    "peer": ("name", "ip", "podCIDR", "labels", "annotations"),
    "loopback": (),
    "family": (),
}

# The look-ahead keeps the pattern from taking quadratic time on a `${` that is never closed.
_REFERENCE = re.compile(r"\$\$\{|\$\{(?=[^{}]*+\})([^{}]*?)(?::-([^{}]*))?\}|\$\{")
_PATH = re.compile(r"[\w-]+(\.[\w-]+|\[[^\[\]]+\])*")


class MissingFact(Exception):
    """The node has no such fact, and the reference gives no default."""


def check_path(path: str, peers: bool = False) -> None:
    if not _PATH.fullmatch(path):
        raise ValueError(f"${{{path}}} is not a fact such as ${{node.name}}; write $${{ for a plain ${{")
    root, *rest = path_steps(path)
    if root not in FACTS:
        raise ValueError(f"unknown fact {root}: {suggestion(root, FACTS)} (write $${{ for a plain ${{)")
    if root == "peer" and not peers:
        raise ValueError("${peer...} is known only inside peerRoutes")
    if FACTS[root] and (name := "".join(rest[:1])) not in FACTS[root]:
        raise ValueError(f"unknown fact {root}.{name}: {suggestion(name, FACTS[root])}")


def check(text: str, peers: bool = False) -> None:
    for reference in _REFERENCE.finditer(text):
        if reference[0] != "$${":
            check_path(reference[1] or "", peers)


def expand(text: str, look_up: Callable[[str], str]) -> str:
    def replace(reference: re.Match[str]) -> str:
        if reference[1] is None:
            return "${"
        value = look_up(reference[1]) or reference[2]
        if value is None:
            raise MissingFact(reference[1])
        return value

    return _REFERENCE.sub(replace, text)


def expand_known(text: str, look_up: Callable[[str], str], write: Callable[[str, str], str]) -> str:
    """Expands the facts in free text, such as a remedy. Other references, such as ${HOME}, stay as they are.

    `write` formats each fact. It gets the fact's value, and the text that comes before the fact.
    """

    def replace(reference: re.Match[str]) -> str:
        if reference[0] == "$${":
            return "${"
        try:
            check_path(reference[1] or "")
        except ValueError:
            return reference[0]
        return write(expand(reference[0], look_up), text[: reference.start()])

    return _REFERENCE.sub(replace, text)


def misspelt(text: str) -> str:
    """Returns the error for the first ${a.b} in a remedy that names no known fact, or "" if there is none."""
    for reference in _REFERENCE.finditer(text):
        if "." in (path := reference[1] or "") and _PATH.fullmatch(path):
            try:
                check_path(path)
            except ValueError as error:
                return str(error)
    return ""


def is_path(text: str) -> bool:
    """Says whether the text is a valid path into a JSON document. A path into a list starts with `[`."""
    return bool(_PATH.fullmatch(f"root{text}" if text.startswith("[") else text))


def descend(value: Any, path: Sequence[str], get: Callable[[dict[str, Any], str], Any] = dict.get) -> str:
    """Returns the value at a path as text, or "". A path can go on into a string that holds JSON."""
    for step in path:
        if isinstance(value, str):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                return ""
        if isinstance(value, dict):
            value = get(value, step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return ""
    return as_text(value)


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
