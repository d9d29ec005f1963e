"""Provides the @probe decorator, with which a vendor declares a probe in Python."""

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from netready.host.facts import result_of_error
from netready.host.view import Host
from netready.model import LONGEST_FAIL_AFTER, Declaration, OverruledBy, Result
from netready.names import Condition
from netready.util.text import shortened

ENTRY_POINT_GROUP = "netready.probes"
MAX_EVIDENCE_BYTES = 4096

Function = Callable[[Host], Result | Awaitable[Result]]


class Probe(Struct, frozen=True):
    """What @probe makes of a function. Calling it runs the function as the agent does."""

    declaration: Declaration
    function: Function

    def __call__(self, host: Host) -> Result:
        try:
            result = self.function(host)
            if isinstance(result, Awaitable):
                result = _await(result)
            if not isinstance(result, Result):
                raise TypeError(f"a probe returns a Result, such as passed(...), not {type(result).__name__}")
            evidence = json.dumps(result.evidence, default=str, allow_nan=False)
        except (Exception, SystemExit) as error:
            return result_of_error(error)
        if len(evidence) > MAX_EVIDENCE_BYTES:
            return replace(result, evidence={"truncated": shortened(evidence, 200)})
        return replace(result, evidence=json.loads(evidence))


def probe(
    condition: Condition,
    *,
    name: str | None = None,
    plugin_type: str | None = None,
    requires: Sequence[str] = (),
    interval: float = 10,
    timeout: float = 5,
    liveness: bool = False,
    fail_after: float | None = None,
    overruled_by: OverruledBy = "nothing",
    severity: Literal["fail", "warn"] = "fail",
) -> Callable[[Function], Probe]:
    """Declares a function, plain or async, that takes the Host and returns a Result.

    It runs every `interval` seconds, and soon after a change to anything that it read through the
    Host. With `plugin_type`, it runs only on nodes whose CNI config has that plugin. `liveness`
    marks a probe of a daemon, whose failure waits long enough to sit out an upgrade. `requires`,
    `timeout`, `fail_after`, `overruled_by` and `severity` are as in a profile, with times in seconds.
    """
    if not (interval >= 0.1 and 0 < timeout <= 300):
        raise ValueError("interval must be at least 0.1, and timeout more than 0 and at most 300")
    if fail_after is not None and not 0 <= fail_after <= LONGEST_FAIL_AFTER:
        raise ValueError(f"fail_after must be from 0 to {LONGEST_FAIL_AFTER} seconds")
    if overruled_by not in get_args(OverruledBy):
        raise ValueError(f"overruled_by must be one of {', '.join(get_args(OverruledBy))}")
    if severity not in ("fail", "warn"):
        raise ValueError("severity must be fail or warn")
    if Condition(condition) is Condition.CONNECTIVITY:
        raise ValueError("only the canary feeds ConnectivityReady")
    required = (requires,) if isinstance(requires, str) else tuple(requires)

    def declare(function: Function) -> Probe:
        own_name = name or function.__name__.replace("_", "-")
        declaration = Declaration(
            own_name,
            condition,
            plugin_type,
            required,
            interval,
            timeout,
            liveness,
            fail_after,
            overruled_by,
            warn_only=severity == "warn",
        )
        return Probe(declaration, function)

    return declare


def _await(pending: Awaitable[Result]) -> Result:
    # Importing asyncio takes several MiB, which a plugin's process needs only for an async probe.
    import asyncio

    async def wait() -> Result:
        return await pending

    return asyncio.run(wait())
