"""Picks single values out of a kubeconfig or a TOML file.

A whole file may be huge or hold secrets, so only these values reach the read cache and snapshots.
"""

import base64
import contextlib
import json
import re
import tomllib
from functools import lru_cache
from typing import Any

from netready.host.facts import CONFIG_TOO_COMPLEX, NOT_TOML, Unreadable

_TABLE_START = re.compile(r"^(?=[ \t]*\[)", re.MULTILINE)
_JWT_CLAIMS = re.compile(r"""\btoken["']?\s*:\s*["']?[\w-]+\.([\w-]+)\.[\w-]*""", re.ASCII)

# These limits refuse TOML that would cost too much to parse, and no runtime writes anything near them.
# tomllib takes memory by the square of a dotted key's length, about a kilobyte for each table, and a hundred
# bytes for each digit of a number.
_MOST_CHARACTERS = 256 * 1024
_MOST_TOKENS = 20_000
_MOST_LEVELS = 32
_LONGEST_WORD = 256

# This pattern splits TOML into tokens so that they can be counted. It accepts an unclosed string, so that no
# text is scanned twice, and tomllib refuses that string later.
_TOML_TOKEN = re.compile(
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


def token_expiry(kubeconfig: str) -> float | None:
    """Returns when a kubeconfig's last token expires, or None if it has no token or an everlasting one."""
    try:
        claims = [
            json.loads(base64.urlsafe_b64decode(part + "==")) for part in _JWT_CLAIMS.findall(kubeconfig)
        ]
        latest = max(float(claim["exp"]) for claim in claims)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None
    return latest if 0 < latest < 2**35 else None


# Several reads in a row ask about the same file, so the last parse is kept.
@lru_cache(maxsize=1)
def _parsed_toml(text: str, path: str) -> dict[str, Any]:
    _require_cheap_to_parse(text, path)
    try:
        # The parsers of containerd 1 and CRI-O skip a byte order mark.
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        # Only the line and column are passed on, because the parser's message may quote the file.
        place = "".join(re.findall(r" \(at [\w ,]+\)$", str(error)))
        raise Unreadable(NOT_TOML, f"{path} is not valid TOML{place}") from None


@lru_cache(maxsize=1)
def toml_remains(text: str, path: str) -> str:
    """Returns what can be parsed of a damaged TOML file, by dropping the broken and repeated tables.

    The keys above the first table always stay, because they hold the version of the config's format.
    """
    _require_cheap_to_parse(text, path)
    top, *tables = _TABLE_START.split(text.removeprefix("\ufeff"))
    kept: dict[str, str] = {}
    for table in tables:
        with contextlib.suppress(ValueError, RecursionError):
            tomllib.loads(table)
            kept.setdefault(table.partition("\n")[0].strip(), table)
    return top + "".join(kept.values())


@lru_cache(maxsize=16)
def toml_tables(text: str, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]) -> Any:
    """Returns the values that `keys` have in the given tables of a TOML file, merged into one dict.

    A key that holds a table gives True, because the table's content may be large or secret.
    """
    document = _parsed_toml(text, path)
    found: dict[str, Any] = {}
    for names in tables:
        table: Any = document
        for name in names:
            table = table.get(name) if isinstance(table, dict) else None
        if isinstance(table, dict):
            found |= {key: table[key] for key in keys if isinstance(table.get(key), str | int | list)}
            found |= {key: True for key in keys if isinstance(table.get(key), dict)}
    return found


def _require_cheap_to_parse(text: str, path: str) -> None:
    if excess := _excess(text):
        raise Unreadable(CONFIG_TOO_COMPLEX, f"{path} is over the limit of {excess}")


def _excess(text: str) -> str:
    if len(text) > _MOST_CHARACTERS:
        return f"{_MOST_CHARACTERS // 1024} KiB"
    tokens = dots = depth = 0
    for token in _TOML_TOKEN.finditer(text):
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
