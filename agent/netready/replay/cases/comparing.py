"""Compares what the agent found with what a case expects."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from netready import names
from netready.engine import explaining
from netready.engine.explaining import ProfileAccount
from netready.model import Result
from netready.profiles.values import each
from netready.replay.cases.document import Expect, ExpectedResult
from netready.replay.cases.source import Seen
from netready.util.yamlfile import suggestion


@dataclass(frozen=True)
class Difference:
    # The key is relative to the case's `expect`, and leads to the line that the report names.
    key: str
    subject: str
    expected: str
    found: str


def probe_name(written: str, owner: str) -> str:
    return written if "/" in written else f"{owner}/{written}"


def condition_name(written: str) -> str:
    return written if "/" in written else names.PREFIX + written


def check_names(expect: Expect, owner: str, probes: Collection[str], conditions: Collection[str]) -> None:
    """Refuses unknown probe and condition names. A misspelt probe would be `absent` on every node."""
    for name in expect.probes:
        if probe_name(name, owner) not in probes:
            near = [probe for probe in probes if "/" in name or probe.startswith(f"{owner}/")]
            hint = suggestion(
                name, [probe if "/" in name else probe.partition("/")[2] for probe in near], "/" in name
            )
            raise ValueError(
                f"probes.{name}: no probe has this name; {hint if near else ''}".removesuffix("; ")
            )
    for name in expect.conditions:
        if condition_name(name) not in conditions:
            hint = suggestion(name, [condition.removeprefix(names.PREFIX) for condition in conditions])
            raise ValueError(f"conditions.{name}: no condition has this name; {hint}")


def differences(expect: Expect, seen: Seen, owner: str) -> Iterator[Difference]:
    account = explaining.of_profile(seen.plan, owner)
    if expect.applies not in (None, account.applies):
        found = f"{str(account.applies).lower()}: {account.why}"
        yield Difference("applies", "applies", str(expect.applies).lower(), found)
    yield from _of_probes(expect, seen, account)
    yield from _of_conditions(expect, seen)


def _of_probes(expect: Expect, seen: Seen, account: ProfileAccount) -> Iterator[Difference]:
    results = {outcome.name: outcome.result for outcome in seen.findings.outcomes}
    for written, said in expect.probes.items():
        name = probe_name(written, account.name)
        wanted = ExpectedResult(result=said) if isinstance(said, str) else said
        result = results.pop(name, None)
        if not _fits(result, wanted):
            found = describe(result, bool(wanted.remedy)) if result else _why_absent(name, seen)
            yield Difference(f"probes.{written}", name, _in_words(wanted), found)
    if allowed := each(expect.others):
        # Without this check, `others: pass` would hold on any node that the profile fails to match.
        if not account.applies and "absent" not in allowed:
            found = f"absent: {account.name} does not apply: {account.why}"
            yield Difference("others", "others", " or ".join(allowed), found)
        elif "absent" not in allowed and not any(
            outcome.name.startswith(f"{account.name}/") for outcome in seen.findings.outcomes
        ):
            yield Difference(
                "others", "others", " or ".join(allowed), f"absent: no probe of {account.name} ran"
            )
        for name, result in results.items():
            if name.startswith(f"{account.name}/") and result.grade not in allowed:
                yield Difference("others", name, " or ".join(allowed), describe(result))


def _of_conditions(expect: Expect, seen: Seen) -> Iterator[Difference]:
    wanted = {
        f"conditions.{name}": (condition_name(name), expected) for name, expected in expect.conditions.items()
    }
    if expect.ready is not None:
        wanted["ready"] = (names.POD_NETWORK_READY, expect.ready)
    for key, (name, status) in wanted.items():
        verdict = seen.judgement.verdicts.get(name)
        if not verdict or verdict.status != str(status):
            found = f"{verdict.status} ({verdict.reason}): {verdict.message}" if verdict else "not judged"
            yield Difference(key, name, str(status), found)


def _fits(result: Result | None, wanted: ExpectedResult) -> bool:
    if result is None:
        return wanted.result == "absent"
    return (
        result.grade == wanted.result
        and wanted.reason in (None, result.reason)
        and (wanted.message or "") in result.message
        and (wanted.remedy or "") in result.remedy
    )


def _why_absent(name: str, seen: Seen) -> str:
    owner = name.partition("/")[0]
    if not any(profile.name == owner for profile in seen.plan.context.known_profiles):
        return "absent"
    account = explaining.of_profile(seen.plan, owner)
    if not account.applies:
        return f"absent: {owner} does not apply: {account.why}"
    return "absent: " + next(
        (probe.why for probe in account.probes if probe.name == name), "the node has no IPv6 pods"
    )


def _in_words(wanted: ExpectedResult) -> str:
    words = wanted.result + (f" ({wanted.reason})" if wanted.reason else "")
    parts = (("message", wanted.message), ("remedy", wanted.remedy))
    return ", ".join([words, *(f"with {text!r} in its {part}" for part, text in parts if text)])


def describe(result: Result, with_remedy: bool = False) -> str:
    reason = "" if result.grade == "pass" else f" ({result.reason})"
    return f"{result.grade}{reason}: {result.message}" + (f"; remedy: {result.remedy}" if with_remedy else "")
