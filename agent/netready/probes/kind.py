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
    # The kind's key is in snake_case here, and a profile writes it in camelCase.
    key: str
    # This type validates what a profile gives under the key, and yields the schema.
    values: Any
    run: Callable[[Context, T], Result]
    # The kind asks a daemon, so by default a failure waits long enough to sit out that daemon's upgrade.
    liveness: bool = False
    # The kind runs a command or makes a request in the background, and a snapshot stores only its result.
    slow: bool = False
    # A profile in one of the host's directories may use this kind only with probes.allowHostExec.
    runs_program: bool = False
    # The kind's values may use the ${peer...} facts.
    per_peer: bool = False
    # A snapshot stores this in place of the real values, which may be secret.
    redacted: T | None = None
    # This function says what is wrong with a profile's values if they would make the probe always fail. See
    # profiles/flaws.py.
    flaw: Callable[[T], str] = lambda _: ""
    # A kind that wraps others takes its traits, such as `slow`, from the kinds that its values name.
    fitted: Callable[[T], "Kind[T]"] | None = None
    # The schema shows this text, or the docstring of `values` if the text is empty.
    description: str = ""

    @property
    def field(self) -> tuple[str, Any, None]:
        """Describes the kind as a field of a probe, in the form that msgspec.defstruct() takes."""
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
    """A set of kinds, of which a mapping in a profile must name exactly one."""

    def __init__(self, kinds: Sequence[Kind[Any]]) -> None:
        self.kinds = kinds

    def struct(self, name: str, doc: str) -> Any:
        def check(values: Section) -> None:
            if len(named := self.named(values)) != 1:
                keys = ", ".join(_camel(kind.key) for kind in named or self.kinds)
                raise ValueError(f"give exactly one kind, {'not' if named else 'out of'} {keys}")
            check_facts(values, per_peer=named[0].per_peer)

        fields = [kind.field for kind in self.kinds]
        namespace = {"__doc__": doc, "__post_init__": check}
        return msgspec.defstruct(name, fields, bases=(Section,), module=__name__, namespace=namespace)

    def named(self, holder: Section) -> list[Kind[Any]]:
        return [kind for kind in self.kinds if getattr(holder, kind.key) is not None]

    def kind(self, holder: Section) -> Kind[Any]:
        """Returns a probe's kind. `anyOf` and `absent` inherit flags, such as `slow`, from what they wrap."""
        kind = self.named(holder)[0]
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
    """Makes the kind `absent` from finders, which are kinds that pass if the thing they describe exists."""
    choice = KindChoice(finders)

    def run(context: Context, unwanted: Section) -> Result:
        # A fact that is empty would drop one of the finder's criteria, and the rest could then match
        # something that is rightly on the node.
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
        parts = [choice.kind(alternative) for alternative in alternatives]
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
    # If one alternative fails, the warning of an endpoint that has never answered here is dropped, so that it
    # cannot hide the failure.
    if any(result.grade is Grade.FAIL for result in results):
        results = [result for result in results if result.grade is not Grade.WARN or result.vouches]
    for grade in (Grade.WARN, Grade.UNKNOWN, Grade.SKIPPED):
        if undecided := next((result for result in results if result.grade is grade), None):
            return undecided
    message = "; and ".join(result.message for result in results)
    # The joined message identifies the failure, since the first subject says nothing of the other failures.
    return msgspec.structs.replace(results[0], message=message, subject=None)
