"""The operator's override: until the time in its annotation, the Node has none of our taints."""

from netready import names
from netready.model import Json
from netready.policy.damping import Now
from netready.util.timetext import parse_timestamp

# The end of the year 9999. A time zone's offset can name a later time, which Python cannot print.
_LAST_TIME = 253402300799.0


def override_until(node: Json, now: Now) -> float | None:
    """On the wall clock. None if there is no override, or it has ended."""
    until = parse_timestamp((node["metadata"].get("annotations") or {}).get(names.OVERRIDE_ANNOTATION))
    return min(until, _LAST_TIME) if until and until > now.wall else None


def override_reason(node: Json) -> str:
    """Who set it and why, as in "by alice: waiting for the vendor"."""
    return str((node["metadata"].get("annotations") or {}).get(names.OVERRIDE_REASON_ANNOTATION, ""))
