"""What the rest of the agent needs to know about a kind of probe, such as `link` or `http`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from netready.model import Result
from netready.probes.context import Context

T = TypeVar("T")


@dataclass(frozen=True)
class Kind(Generic[T]):
    # Its key in a profile, in snake_case. A profile writes it in camelCase.
    key: str
    # The type of what a profile gives under that key. It validates the values, and gives the schema.
    values: Any
    run: Callable[[Context, T], Result]
    # It asks a daemon, so by default a failure waits long enough to sit out that daemon's upgrade.
    liveness: bool = False
    # It runs a command or makes a request, in the background. A snapshot stores its result, not its reads.
    slow: bool = False
    # From a profile in one of the host's directories, it needs probes.allowHostExec.
    runs_program: bool = False
    # Its values may use ${peer...}.
    per_peer: bool = False
    # What a snapshot stores in place of values that may be secret.
    redacted: T | None = None
