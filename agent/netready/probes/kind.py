"""What the rest of the agent needs to know about a kind of probe, such as `link` or `http`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta

from netready.host.facts import Pending
from netready.model import Result
from netready.probes.context import PROBE_INVALID, Context, Done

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
    # What is wrong with values that could only fail: see profiles/flaws.py.
    flaw: Callable[[T], str] = lambda _: ""
    # For a kind that wraps others: the kind that its values make of it.
    fitted: Callable[[T], "Kind[T]"] | None = None
    # For the schema. By default, the docstring of `values`.
    description: str = ""

    @property
    def field(self) -> tuple[str, Any, None]:
        """Its key in a probe, for msgspec.defstruct()."""
        description = self.description or " ".join(self.values.__doc__.partition("\n\n")[0].split())
        return self.key, Annotated[self.values | None, Meta(description=description)], None

    def judge(self, context: Context, values: T) -> Result:
        if flaw := self.flaw(values):
            return PROBE_INVALID.unknown(flaw)
        if context.probe and context.probe.interval and not self.slow:
            with contextlib.suppress(Pending):
                context.host.poll(context.pace)
        try:
            return self.run(context, values)
        except Done as done:
            return done.result
