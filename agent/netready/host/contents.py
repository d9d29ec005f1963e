"""Facts drawn from a file's content. The content, which may be huge or secret, goes no further."""

import base64
import contextlib
import json
import os
import re
import struct
import tomllib
from functools import cache, lru_cache
from typing import Any, BinaryIO

from netready.host.facts import CONFIG_TOO_COMPLEX, NOT_TOML, Binary, Unreadable

_PT_LOAD = 1
# A 64-bit kernel also runs the programs of its 32-bit forerunner: x86-64 and arm64.
_ALSO_RUNS = {62: 3, 183: 40}
_TABLE_START = re.compile(r"^(?=[ \t]*\[)", re.MULTILINE)
_TOKEN = re.compile(r"""\btoken["']?\s*:\s*["']?[\w-]+\.([\w-]+)\.[\w-]*""", re.ASCII)


def inspect_binary(file: BinaryIO) -> Binary:
    noexec = bool(os.fstatvfs(file.fileno()).f_flag & os.ST_NOEXEC)
    head = file.read(64)
    if not head.startswith(b"\x7fELF"):
        return Binary("script" if head.startswith(b"#!") else "other", noexec=noexec)
    try:
        truncated = _loaded_size(file, head) > os.fstat(file.fileno()).st_size
    except (struct.error, OSError, OverflowError, ValueError):
        return Binary("elf", truncated=True, noexec=noexec)
    foreign = _machine(head) not in (_own_machine(), _ALSO_RUNS.get(_own_machine()))
    return Binary("elf", truncated, foreign, noexec)


def _machine(head: bytes) -> int:
    return int.from_bytes(head[18:20], "big" if head[5] == 2 else "little")


@cache
def _own_machine() -> int:
    with open("/proc/self/exe", "rb") as interpreter:
        return _machine(interpreter.read(20))


def _loaded_size(file: BinaryIO, head: bytes) -> int:
    """How long the file must be for the kernel to map it. Symbols and sections may be cut off."""
    order = ">" if head[5:6] == b"\x02" else "<"
    wide = head[4:5] == b"\x02"
    start, entry_size, count = struct.unpack_from(order + ("32xQ14xHH" if wide else "28xI10xHH"), head)
    file.seek(start)
    table = file.read(min(entry_size * count, 65536))
    layout = order + ("I4xQ16xQ" if wide else "II8xI")
    segments = (struct.unpack_from(layout, table, index * entry_size) for index in range(count))
    return max((int(offset + size) for kind, offset, size in segments if kind == _PT_LOAD), default=0)


def token_expiry(kubeconfig: str) -> float | None:
    """When the last of a kubeconfig's bearer tokens expires. None if one never does, or there is none."""
    try:
        claims = [json.loads(base64.urlsafe_b64decode(part + "==")) for part in _TOKEN.findall(kubeconfig)]
        latest = max(float(claim["exp"]) for claim in claims)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None
    return latest if 0 < latest < 2**35 else None


# One file is asked several questions in a row.
@lru_cache(maxsize=1)
def _parsed_toml(text: str, path: str) -> dict[str, Any]:
    check(text, path)
    try:
        # The parsers of containerd 1 and CRI-O skip a byte order mark.
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        # Only the place: the parser's own words may quote the file.
        place = "".join(re.findall(r" \(at [\w ,]+\)$", str(error)))
        raise Unreadable(NOT_TOML, f"{path} is not valid TOML{place}") from None


@lru_cache(maxsize=1)
def toml_remains(text: str, path: str) -> str:
    """Without the tables that are damaged or repeated. The top stays, as it says how to read them."""
    check(text, path)
    top, *tables = _TABLE_START.split(text.removeprefix("\ufeff"))
    kept: dict[str, str] = {}
    for table in tables:
        with contextlib.suppress(ValueError, RecursionError):
            tomllib.loads(table)
            kept.setdefault(table.partition("\n")[0].strip(), table)
    return top + "".join(kept.values())


@lru_cache(maxsize=16)
def toml_tables(text: str, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]) -> Any:
    """The named keys of the named tables, merged. A key that holds a table gives True, not its content."""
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


# MERGED: Refuses TOML that would cost too much to parse. No runtime writes anything near these limits.
#
# tomllib takes memory by the square of a dotted key's length, about a kilobyte for each table, and a
# hundred bytes for each digit of a number.


_MOST_CHARACTERS = 256 * 1024
_MOST_TOKENS = 20_000
_MOST_LEVELS = 32
_LONGEST_WORD = 256

# A string need not be closed, so that no text is scanned twice. The parser refuses such a file.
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


def check(text: str, path: str) -> None:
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
