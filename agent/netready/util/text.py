"""Makes text from outside safe to print, and short enough to publish."""

from collections.abc import Iterable


def printable(text: str, limit: int = 1024) -> str:
    """Returns the text as one line, with control characters, escape codes and stray bytes spelled out."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def listed(items: Iterable[object], most: int = 5) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (" and others" if len(names) > most else "")


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"
