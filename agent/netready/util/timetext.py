"""Parses and writes timestamps and lengths of time."""

from datetime import UTC, datetime


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_timestamp(text: object) -> float | None:
    """Returns the seconds since the epoch for an RFC 3339 time, and None for any other text."""
    try:
        moment = datetime.fromisoformat(str(text).strip().upper())
        return moment.timestamp() if moment.tzinfo else None
    except (ValueError, OverflowError):
        return None


def span(seconds: float) -> str:
    """Writes a length of time as roughly as a person would say it, such as 90s or 3h."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, round(seconds))}s"
