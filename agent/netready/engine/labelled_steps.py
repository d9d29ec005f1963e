"""Holds a labelled ConfigMap's probes, as they run, to what labelled.py cannot tell from their text."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from netready.engine.labelled import WAY_OUT
from netready.host.facts import Unreadable
from netready.model import NO_EVIDENCE, PENDING, Grade, Node, Result
from netready.probes.context import PROBE_INVALID, Context
from netready.util.secrets import is_harmless

# While a daemon's probe waits out its failAfter, the verdict on a trial pod without a network waits too. So a
# labelled ConfigMap's failAfter is capped at this many seconds.
LONGEST_FAIL_AFTER = 300.0
_LONGEST_TEXT = 1024
_MOST_FILES, _MOST_LINKS = 64, 256
# A Node's annotation has room for 16 overruled probes. A failure beyond those could never be overruled, so
# further failures become warnings.
_MOST_FAILURES = 8


@dataclass(frozen=True)
class Confined(Context):
    """This context withholds from a labelled ConfigMap's probes any value that is large or may be secret."""

    # The plan reports the causes that are collected here as problems of the profile.
    refusals: set[str] = field(default_factory=set, compare=False)

    def fact(self, path: str, peer: Node | None = None) -> str:
        # Context.fact() would register a secret value for redaction. Seeing a word redacted from its own
        # message would tell the profile that it had guessed the secret, so this method registers nothing.
        value = self._short(self._value_of(path, peer), path)
        if not is_harmless(path, value):
            raise self._refusal(f"may not read {path}, whose value is not known to be harmless")
        return value

    def expand(self, text: str, peer: Node | None = None) -> str:
        room = _LONGEST_TEXT + len(text)
        return self._short(super().expand(text, peer), text, room)

    def links(self, name: str) -> list[str]:
        return self._few(super().links(name), name, _MOST_LINKS)

    def paths(self, path: str) -> list[str]:
        return self._few(super().paths(path), path, _MOST_FILES)

    def _short(self, value: str, written: str, room: int = _LONGEST_TEXT) -> str:
        if len(value) > room:
            raise self._refusal(f"may not fill more than {_LONGEST_TEXT} characters into {written[:80]}")
        return value

    def _few(self, found: list[str], pattern: str, most: int) -> list[str]:
        if len(found) > most:
            raise self._refusal(f"may not use {pattern[:80]}, which matches more than {most} names")
        return found

    def _refusal(self, cause: str) -> Unreadable:
        self.refusals.add(message := f"a labelled ConfigMap {cause}, {WAY_OUT}")
        return Unreadable(PROBE_INVALID.code, message)


def confined(context: Context, refusals: set[str]) -> Context:
    return Confined(**vars(context), refusals=refusals)


class Yielding:
    """Softens the results of labelled probes that could keep a node gated though a trial pod works.

    It counts failures, so the engine makes a new instance for each run of all probes.
    """

    def __init__(self) -> None:
        self._failures = 0

    def __call__(self, result: Result) -> Result:
        if result.grade is Grade.UNKNOWN and result.reason != PENDING:
            # A trial can overrule a failure but not an Unknown, so an Unknown could keep the start-up taint
            # on for good.
            return replace(result, grade=Grade.SKIPPED, reason=NO_EVIDENCE)
        self._failures += result.grade is Grade.FAIL
        if result.grade is Grade.FAIL and self._failures > _MOST_FAILURES:
            return replace(result, grade=Grade.WARN)
        return result
