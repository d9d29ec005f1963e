"""Parses and writes timestamps and lengths of time."""

import re
from datetime import UTC, datetime

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|s|m|h|d)"
DURATION_PATTERN = f"^(0|({_DURATION_PART})+)$"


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


class Duration(float):
    """A Duration is a number of seconds that is written with units, such as 500ms, 10s or 1h30m."""

    @classmethod
    def parse(cls, value: object) -> "Duration":
        text = str(value).replace(" ", "").lower()
        if not re.fullmatch(DURATION_PATTERN, text):
            raise ValueError(f"{value!r} is not a duration with a unit, such as 500ms, 10s or 5m")
        return cls(sum(float(count) * _UNITS[unit] for count, unit in re.findall(_DURATION_PART, text)))
