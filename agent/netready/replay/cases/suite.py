"""Runs the cases of one file, and compares what the agent finds with what each case expects."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from netready import names
from netready.engine import explaining
from netready.engine.catalog import DropIn, assemble
from netready.engine.explaining import ProfileAccount
from netready.engine.steps import names_of
from netready.model import Result
from netready.profiles.document import ProbeSpec, full_name
from netready.profiles.values import each
from netready.replay.cases import build, layers, source
from netready.replay.cases.document import Cases, Expect, ExpectedResult
from netready.replay.cases.source import Seen
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable
from netready.util.yamlfile import suggestion


@dataclass(frozen=True)
class Difference:
    # `key` is the path of the unmet expectation within the test case's `expect`. It is used to find the line
    # number to report.
    key: str
    subject: str
    expected: str
    found: str


@dataclass(frozen=True)
class Tested:
    """The outcome of one test case. It has passed if `differences` is empty."""

    file: str
    name: str
    line: int
    # Each difference comes with the line number of the expectation that it breaks.
    differences: tuple[tuple[int, Difference], ...]
    seen: Seen
    seconds: float


def run(path: str, owner: str, drop_ins: Sequence[DropIn]) -> list[Tested]:
    """Runs every case in a file, and returns their results.

    `owner` is the profile whose probes the cases name without a prefix.
    """
    data = yamlfile.read(path)
    content = yamlfile.parse(data, path)
    lines = yamlfile.Lines(data)
    try:
        if isinstance(content, dict) and content.get("kind") == "Profile":
            raise UserError(
                printable(f"{path}: kind: this is a profile; name the profile first, then its cases")
            )
        return list(_run(yamlfile.convert(content, Cases, path), path, lines, owner, drop_ins))
    except UserError as error:
        raise UserError(lines.added_to(str(error), path)) from None


def _run(
    document: Cases, path: str, lines: yamlfile.Lines, owner: str, drop_ins: Sequence[DropIn]
) -> Iterator[Tested]:
    profiles = assemble(drop_ins).profiles.values()
    probes = {name for profile in profiles for name in _names_of(profile.name, profile.probes)}
    earlier: dict[str | None, Seen] = {}
    for index, said in enumerate(layers.of_each_case(document, path)):
        case, where, started = document.cases[index], f"cases[{index}]", time.perf_counter()
        seen = earlier[case.name] = source.look(
            build.node_of(said), said.settings, drop_ins, earlier.get(case.after), case.lasting
        )
        networks = said.settings.networks
        known = probes.union(
            (outcome.name for outcome in seen.findings.outcomes),
            *(_names_of(f"network.{network.name}", network.probes) for network in networks),
        )
        conditions = [names.POD_NETWORK_READY, *names.Condition, *(network.key for network in networks)]
        with layers.under(path, f"{where}.expect"):
            _check_names(case.expect, owner, sorted(known), conditions)
        found = _differences(case.expect, seen, owner)
        located = tuple((lines.of(f"{where}.expect.{difference.key}"), difference) for difference in found)
        yield Tested(path, case.name, lines.of(where), located, seen, time.perf_counter() - started)


def _names_of(owner: str, probes: Sequence[ProbeSpec]) -> list[str]:
    return [name for probe in probes for name in names_of(owner, probe)]


def _condition_name(written: str) -> str:
    return written if "/" in written else names.PREFIX + written


def _check_names(expect: Expect, owner: str, probes: Collection[str], conditions: Collection[str]) -> None:
    """Refuses unknown probe and condition names. A misspelt probe would be `absent` on every node."""
    for name in expect.probes:
        if full_name(owner, name) not in probes:
            near = [probe for probe in probes if "/" in name or probe.startswith(f"{owner}/")]
            hint = suggestion(
                name, [probe if "/" in name else probe.partition("/")[2] for probe in near], "/" in name
            )
            raise ValueError(
                f"probes.{name}: no probe has this name; {hint if near else ''}".removesuffix("; ")
            )
    for name in expect.conditions:
        if _condition_name(name) not in conditions:
            hint = suggestion(name, [condition.removeprefix(names.PREFIX) for condition in conditions])
            raise ValueError(f"conditions.{name}: no condition has this name; {hint}")


def _differences(expect: Expect, seen: Seen, owner: str) -> Iterator[Difference]:
    account = explaining.of_profile(seen.plan, owner)
    if expect.applies not in (None, account.applies):
        found = f"{str(account.applies).lower()}: {account.why}"
        yield Difference("applies", "applies", str(expect.applies).lower(), found)
    yield from _of_probes(expect, seen, account)
    yield from _of_conditions(expect, seen)


def _of_probes(expect: Expect, seen: Seen, account: ProfileAccount) -> Iterator[Difference]:
    results = {outcome.name: outcome.result for outcome in seen.findings.outcomes}
    for written, said in expect.probes.items():
        name = full_name(account.name, written)
        wanted = ExpectedResult(result=said) if isinstance(said, str) else said
        result = results.pop(name, None)
        if not _fits(result, wanted):
            found = describe(result, bool(wanted.remedy)) if result else _why_absent(name, seen)
            yield Difference(f"probes.{written}", name, _in_words(wanted), found)
    if allowed := each(expect.others):
        expected, prefix = " or ".join(allowed), f"{account.name}/"
        # `others: pass` also requires that the profile applies and that a probe of it ran. Otherwise it would
        # hold on any node that the profile fails to match.
        if "absent" not in allowed:
            if not account.applies:
                found = f"absent: {account.name} does not apply: {account.why}"
                yield Difference("others", "others", expected, found)
            elif not any(outcome.name.startswith(prefix) for outcome in seen.findings.outcomes):
                yield Difference("others", "others", expected, f"absent: no probe of {account.name} ran")
        for name, result in results.items():
            if name.startswith(prefix) and result.grade not in allowed:
                yield Difference("others", name, expected, describe(result))


def _of_conditions(expect: Expect, seen: Seen) -> Iterator[Difference]:
    wanted = {
        f"conditions.{name}": (_condition_name(name), expected)
        for name, expected in expect.conditions.items()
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
    no_pods = f"the node has no IPv{6 if name.endswith('-ipv6') else 4} pods"
    return "absent: " + next((probe.why for probe in account.probes if probe.name == name), no_pods)


def _in_words(wanted: ExpectedResult) -> str:
    words = wanted.result + (f" ({wanted.reason})" if wanted.reason else "")
    parts = (("message", wanted.message), ("remedy", wanted.remedy))
    return ", ".join([words, *(f"with {text!r} in its {part}" for part, text in parts if text)])


def describe(result: Result, with_remedy: bool = False) -> str:
    reason = "" if result.grade == "pass" else f" ({result.reason})"
    return f"{result.grade}{reason}: {result.message}" + (f"; remedy: {result.remedy}" if with_remedy else "")
