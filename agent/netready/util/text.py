"""Makes text safe to print, lists things in a message, and splits a path such as `config.ipam.type`."""

import re
from collections.abc import Iterable

_STEP = re.compile(r"\[([^\]]+)\]|([\w-]+)")


def printable(text: str, limit: int = 1024) -> str:
    """Returns the text as one line, with control characters, escape codes and stray bytes spelled out."""
    shown = text[: limit + 1]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return shortened(shown, limit)


def shortened(text: str, limit: int) -> str:
    """Cuts a long text and ends it in "...", which tells the redaction that a secret may be cut in two."""
    return text if len(text) <= limit else text[: limit - 3] + "..."


def path_steps(path: str) -> tuple[str, ...]:
    """Splits a path such as `config.ranges[0].subnet` into its keys and indexes."""
    return tuple(bracketed or plain for bracketed, plain in _STEP.findall(path))


def listed(items: Iterable[object], most: int = 5) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (" and others" if len(names) > most else "")


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"
