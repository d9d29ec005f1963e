"""The two kinds that wrap others: `anyOf` and `absent`. They are made from the rest, by registry.py."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from netready.host.facts import Pending, Unreadable, result_of_error
from netready.model import Grade, Reason, Result, passed, skipped
from netready.probes.context import Context
from netready.probes.kind import Kind
from netready.profiles.document import check_facts
from netready.profiles.template import MissingFact
from netready.profiles.values import Section

UNWANTED_PRESENT = Reason(
    "UnwantedPresent",
    "A link, route or file is there that a profile says must be absent.",
    "Find what made it, such as an earlier CNI, and remove it.",
)

_MOST_ALTERNATIVES = 8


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
