"""Writes and finds the shell commands in a remedy, which is the advice that comes with a failed probe.

A command stands between backticks, after the words that say where to run it. Every value in a command goes
through quoted(), which never gives a backtick, so text from the node cannot end a command or start one.
"""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from netready.util.text import printable

ON_NODE, WITH_KUBECTL = "On the node, as root:", "With kubectl:"
LONGEST_REMEDY = 2048

_COMMAND = re.compile(f"({ON_NODE}|{WITH_KUBECTL}) `([^`]+)`")
_LEFT_OUT = "The rest is too long to show."


class Part(NamedTuple):
    """A Part of a remedy is a command with the `place` to run it, or plain words with an empty `place`."""

    place: str
    text: str

    def __str__(self) -> str:
        return f"{self.place} `{self.text}`" if self.place else self.text


def quoted(value: object) -> str:
    """Quotes a value as one shell word, using only printable characters and no backtick."""
    text = str(value)
    if text.isprintable() and "`" not in text:
        return shlex.quote(text)
    # The value is written as $'...' with hex escapes. A shell that lacks this syntax reads a different value,
    # but still a single word, because every quote inside is escaped.
    return "$'" + "".join(c if c.isprintable() and c not in "`'\\" else _in_hex(c) for c in text) + "'"


def _in_hex(character: str) -> str:
    try:
        raw = os.fsencode(character)
    except UnicodeEncodeError:
        raw = character.encode(errors="surrogatepass")
    return "".join(f"\\x{byte:02x}" for byte in raw)


def filled(template: str, *values: object) -> str:
    """Returns the template with each {} replaced by the next value, quoted for a shell."""
    return template.format(*map(quoted, values))


def on_node(template: str, *values: object) -> str:
    return str(Part(ON_NODE, filled(template, *values)))


def with_kubectl(template: str, *values: object) -> str:
    return str(Part(WITH_KUBECTL, filled(template, *values)))


def parts(remedy: str) -> Iterator[Part]:
    start = 0
    for command in _COMMAND.finditer(remedy):
        if words := remedy[start : command.start()].strip():
            yield Part("", words)
        yield Part(command[1], command[2])
        start = command.end()
    if words := remedy[start:].strip():
        yield Part("", words)


def commands_in(remedy: str) -> list[Part]:
    return [part for part in parts(remedy) if part.place]


def joined(*pieces: object) -> str:
    return " ".join(filter(None, map(str, pieces)))


def shortened(remedy: str, limit: int = LONGEST_REMEDY) -> str:
    """Cuts a remedy to the limit. Half a command could do harm, so a command is kept whole or left out."""
    # printable() turns one character into ten at most, so a limit of ten times the length escapes the text
    # without cutting it.
    remedy = printable(remedy, 10 * len(remedy))
    if len(remedy) <= limit or not commands_in(remedy):
        return printable(remedy, limit)
    kept = ""
    for part in parts(remedy):
        if len(joined(kept, part, _LEFT_OUT)) > limit:
            break
        kept = joined(kept, part)
    return joined(kept, _LEFT_OUT)
