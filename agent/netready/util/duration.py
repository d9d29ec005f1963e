"""A length of time, as people write it."""

import re

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|s|m|h|d)"
DURATION_PATTERN = f"^(0|({_DURATION_PART})+)$"


class Duration(float):
    """Seconds, written as 500ms, 10s or 1h30m."""

    @classmethod
    def parse(cls, value: object) -> "Duration":
        text = str(value).replace(" ", "").lower()
        if not re.fullmatch(DURATION_PATTERN, text):
            raise ValueError(f"{value!r} is not a duration with a unit, such as 500ms, 10s or 5m")
        return cls(sum(float(count) * _UNITS[unit] for count, unit in re.findall(_DURATION_PART, text)))
