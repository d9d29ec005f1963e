"""Makes text from outside safe to print, and short enough to publish."""

from collections.abc import Iterable
from datetime import UTC, datetime


def printable(text: str, limit: int = 1024) -> str:
    """One line, with control characters, escape codes and stray bytes spelled out."""
    if len(text) <= limit and text.isprintable():
        return text
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def listed(items: Iterable[object], most: int = 5) -> str:
    names = [str(item) for item in items]
    return ", ".join(names[:most]) + (" and others" if len(names) > most else "")


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_timestamp(text: object) -> float | None:
    """The seconds since the epoch of an RFC 3339 time, or None if it is not one."""
    try:
        moment = datetime.fromisoformat(str(text).strip().upper())
        return moment.timestamp() if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


def span(seconds: float) -> str:
    """A length of time, as roughly as a person would say it."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, round(seconds))}s"
