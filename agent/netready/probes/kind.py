"""What a kind of probe is, such as `link` or `http`, and the two kinds that wrap others.

registry.py makes those two, `anyOf` and `absent`, from all the rest.
"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta

from netready.host.facts import Pending, Unreadable, result_of_error
from netready.model import Grade, Reason, Result, passed, skipped
from netready.probes.context import PROBE_INVALID, Context, Done
from netready.profiles.document import check_facts
from netready.profiles.template import MissingFact
from netready.profiles.values import Section

T = TypeVar("T")
UNWANTED_PRESENT = Reason(
    "UnwantedPresent",
    "A link, route or file is there that a profile says must be absent.",
    "Find what made it, such as an earlier CNI, and remove it.",
)
_MOST_ALTERNATIVES = 8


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


class KindChoice:
    """Some kinds, of which a mapping in a profile names exactly one."""

    def __init__(self, kinds: Sequence[Kind[Any]]) -> None:
        self.kinds = kinds

    def struct(self, name: str, doc: str) -> Any:
        def check(values: Section) -> None:
            if len(named := self._named(values)) != 1:
                written = {field.name: field.encode_name for field in msgspec.structs.fields(values)}
                keys = ", ".join(written[kind.key] for kind in named or self.kinds)
                raise ValueError(f"give exactly one kind, {'not' if named else 'out of'} {keys}")
            check_facts(values, per_peer=named[0].per_peer)

        fields = [kind.field for kind in self.kinds]
        namespace = {"__doc__": doc, "__post_init__": check}
        return msgspec.defstruct(name, fields, bases=(Section,), module=__name__, namespace=namespace)

    def _named(self, holder: Section) -> list[Kind[Any]]:
        return [kind for kind in self.kinds if getattr(holder, kind.key) is not None]

    def kind(self, holder: Section) -> Kind[Any]:
        kind = self._named(holder)[0]
        return kind.fitted(getattr(holder, kind.key)) if kind.fitted else kind

    def judge(self, context: Context, holder: Section) -> Result:
        kind = self.kind(holder)
        return kind.judge(context, getattr(holder, kind.key))

    def flaw(self, holder: Section) -> str:
        kind = self.kind(holder)
        return (flaw := kind.flaw(getattr(holder, kind.key))) and f"{_camel(kind.key)}.{flaw}"

    def redacted(self, holder: Section) -> Section:
        kind = self.kind(holder)
        return msgspec.structs.replace(holder, **{kind.key: kind.redacted}) if kind.redacted else holder


def _camel(key: str) -> str:
    first, *rest = key.split("_")
    return first + "".join(map(str.title, rest))


def absent(finders: Sequence[Kind[Any]]) -> Kind[Any]:
    """Each finder passes if its thing is there."""
    choice = KindChoice(finders)

    def run(context: Context, unwanted: Section) -> Result:
        # An empty value drops its test, and the rest would then match what is rightly there.
        for value in msgspec.structs.astuple(getattr(unwanted, choice.kind(unwanted).key)):
            if isinstance(value, str) and "${" in value and not context.expand(value):
                return skipped(f"{value} is empty on this node", "FactMissing")
        found = choice.judge(context, unwanted)
        if found.grade is Grade.PASS:
            return UNWANTED_PRESENT.failed(f"{found.message}, and must be absent", **found.evidence)
        return passed(found.message) if found.grade in (Grade.FAIL, Grade.WARN) else found

    def fitted(unwanted: Section) -> Kind[Any]:
        return replace(kind, slow=choice.kind(unwanted).slow)

    doc = "The one thing described here is not on the node. What the agent cannot see is not absent."
    kind: Kind[Any] = Kind("absent", choice.struct("AbsentProbe", doc), run, flaw=choice.flaw, fitted=fitted)
    return kind


def any_of(kinds: Sequence[Kind[Any]]) -> Kind[Any]:
    choice = KindChoice(kinds)

    def fitted(alternatives: tuple[Section, ...]) -> Kind[Any]:
        parts = [choice.kind(one) for one in alternatives]
        return replace(
            kind,
            liveness=any(part.liveness for part in parts),
            slow=any(part.slow for part in parts),
            runs_program=any(part.runs_program for part in parts),
            redacted=tuple(map(choice.redacted, alternatives)),
        )

    alternative = choice.struct("Alternative", "One entry of `anyOf`: exactly one kind, with its values.")
    kind: Kind[Any] = Kind(
        "any_of",
        Annotated[tuple[alternative, ...], Meta(min_length=1, max_length=_MOST_ALTERNATIVES)],  # type: ignore[valid-type]
        lambda context, alternatives: _first_that_passes(choice, context, alternatives),
        per_peer=True,
        flaw=lambda alternatives: next(filter(None, map(choice.flaw, alternatives)), ""),
        fitted=fitted,
        description="One of these alternatives passes. They are tried in order, and the probe fails only if "
        "all of them fail: one that is unknown or skipped might have passed.",
    )
    return kind


def _first_that_passes(choice: KindChoice, context: Context, alternatives: tuple[Section, ...]) -> Result:
    results, waiting = [], False
    for alternative in alternatives:
        try:
            result = choice.judge(context, alternative)
        except Pending:
            waiting = True
            continue
        except MissingFact as error:
            result = skipped(f"this node has no {error}", "FactMissing")
        except (Unreadable, ValueError) as error:
            result = result_of_error(error)
        if result.grade is Grade.PASS:
            return result
        results.append(result)
    if waiting:
        raise Pending
    # An endpoint that has never answered here does not excuse one that says it is not ready.
    if any(one.grade is Grade.FAIL for one in results):
        results = [one for one in results if one.grade is not Grade.WARN or one.vouches]
    for grade in (Grade.WARN, Grade.UNKNOWN, Grade.SKIPPED):
        if undecided := next((one for one in results if one.grade is grade), None):
            return undecided
    message = "; and ".join(result.message for result in results)
    # The joined message identifies the failure, since the first subject says nothing of the other failures.
    return msgspec.structs.replace(results[0], message=message, subject=None)
