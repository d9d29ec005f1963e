"""Refuses TOML that would cost too much to parse. No runtime writes anything near these limits.

tomllib takes memory by the square of a dotted key's length, about a kilobyte for each table, and a
hundred bytes for each digit of a number.
"""

import re

from netready.host.facts import CONFIG_TOO_COMPLEX, Unreadable

_MOST_CHARACTERS = 256 * 1024
_MOST_TOKENS = 20_000
_MOST_LEVELS = 32
_LONGEST_WORD = 256

# A string need not be closed, so that no text is scanned twice. The parser refuses such a file.
_TOKEN = re.compile(
    r"""
      (?P<line_end> (?: \#[^\n]* | \n\s* ) )
    | "{3} (?: [^"\\]+ | \\. | "(?!"") )*+ "{0,5}
    | '{3} (?: [^']+ | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n]+ | \\. )*+ "?
    | ' [^'\n]* '?
    | (?P<word> [^\s"'\#.,=\[\]{}]+ )
    | (?P<dot> \. )
    | (?P<opening> [\[{] )
    | (?P<closing> [\]}] )
    | (?P<separator> [,=] )
    """,
    re.VERBOSE | re.DOTALL,
)


def check(text: str, path: str) -> None:
    if excess := _excess(text):
        raise Unreadable(CONFIG_TOO_COMPLEX, f"{path} is over the limit of {excess}")


def _excess(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        return f"{_MOST_CHARACTERS // 1024} KiB"
    tokens = dots = depth = 0
    for token in _TOKEN.finditer(text):
        kind = token.lastgroup
        tokens += kind != "line_end"
        if kind == "dot":
            dots += 1
        elif kind not in ("word", None):
            dots = 0
            depth = max(0, depth + (kind == "opening") - (kind == "closing"))
        if tokens > _MOST_TOKENS:
            return f"{_MOST_TOKENS:,} tokens"
        if dots >= _MOST_LEVELS:
            return f"{_MOST_LEVELS} parts in a key"
        if depth > _MOST_LEVELS:
            return f"{_MOST_LEVELS} levels of nesting"
        if kind == "word" and len(token[0]) > _LONGEST_WORD:
            return f"{_LONGEST_WORD} characters in a number or a bare key"
    return ""
