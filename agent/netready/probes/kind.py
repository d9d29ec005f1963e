"""Defines Kind, which describes one type of probe that a profile can use, such as `link` or `http`.

It also builds `anyOf` and `absent`, the two kinds that wrap other kinds.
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
    # `key` selects this kind of probe in a profile. It is in snake_case here, and in camelCase in YAML.
    key: str
    # `values` is the type that validates what a profile writes under `key`. The JSON schema is made from it.
    values: Any
    run: Callable[[Context, T], Result]
    # `targets` names the fields that say what to look at. If a ${fact} leaves all of them empty, the probe is
    # skipped, since it would otherwise fail the node for lacking a link, route or file that has no name.
    targets: tuple[str, ...] = ()
    # `liveness` marks a probe that asks a daemon. By default its failure counts only after a wait that is
    # long enough for the daemon's upgrade.
    liveness: bool = False
    # `slow` marks a probe that runs a command or makes a request in the background. A snapshot stores its
    # result, because a replay cannot repeat it.
    slow: bool = False
    # `runs_program` marks a probe that executes a program. A profile from one of the host's directories may
    # use it only with probes.allowHostExec.
    runs_program: bool = False
    # `per_peer` allows ${peer...} references in the probe's values.
    per_peer: bool = False
    # A snapshot stores `redacted` in place of the probe's real values, such as a URL, which may hold secrets.
    redacted: T | None = None
    # `flaw` describes a value with which the probe could only ever fail, or returns "". See
    # profiles/flaws.py.
    flaw: Callable[[T], str] = lambda _: ""
    # Only `anyOf` and `absent` set `fitted`. It returns a copy of the kind with the flags, such as `slow`, of
    # the probes that are wrapped.
    fitted: Callable[[T], "Kind[T]"] | None = None
    # The JSON schema shows `description`, or the docstring of `values` if `description` is empty.
    description: str = ""

    @property
    def field(self) -> tuple[str, Any, None]:
        """Describes the kind as a field of a probe, in the form that msgspec.defstruct() takes."""
        description = self.description or " ".join(self.values.__doc__.partition("\n\n")[0].split())
        return self.key, Annotated[self.values | None, Meta(description=description)], None

    def judge(self, context: Context, values: T) -> Result:
        if flaw := self.flaw(values):
            return PROBE_INVALID.unknown(flaw)
        given = [text for field in self.targets if (text := getattr(values, field))]
        if given and not any(map(context.expand, given)):
            return _empty(given[0])
        if context.probe and context.probe.interval and not self.slow:
            with contextlib.suppress(Pending):
                context.host.poll(context.pace)
        try:
            return self.run(context, values)
        except Done as done:
            return done.result


class KindChoice:
    """The kinds of probe (`link`, `http` and so on) of which an entry in a profile must use exactly one."""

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


def _empty(text: str) -> Result:
    return skipped(f"{text} is empty on this node", "FactMissing")


def absent(finders: Sequence[Kind[Any]]) -> Kind[Any]:
    """Builds the probe kind `absent`, which inverts one of `finders`: probes that pass if a thing exists."""
    choice = KindChoice(finders)

    def run(context: Context, unwanted: Section) -> Result:
        # An `absent` probe is skipped if a ${fact} in it is empty. The search would lose that criterion, and
        # could then find something that is rightly on the node.
        for value in msgspec.structs.astuple(getattr(unwanted, choice.kind(unwanted).key)):
            if isinstance(value, str) and "${" in value and not context.expand(value):
                return _empty(value)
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
    # In `anyOf`, a warning normally outranks another alternative's failure. A warning about an endpoint that
    # has never answered on this node is dropped, so that it cannot hide that failure.
    if any(result.grade is Grade.FAIL for result in results):
        results = [result for result in results if result.grade is not Grade.WARN or result.vouches]
    for grade in (Grade.WARN, Grade.UNKNOWN, Grade.SKIPPED):
        if undecided := next((result for result in results if result.grade is grade), None):
            return undecided
    message = "; and ".join(result.message for result in results)
    # All alternatives have failed. The first one's subject says nothing of the others, so it is cleared, and
    # the joined message identifies the failure instead.
    return msgspec.structs.replace(results[0], message=message, subject=None)
