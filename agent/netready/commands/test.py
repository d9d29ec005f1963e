"""Implements the command `netready test`, with its flags."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from netready.commands.shared import flags, inspection
from netready.commands.shared.output import show
from netready.engine.catalog import DropIn, built_in
from netready.model import Json
from netready.replay.cases import suite
from netready.replay.cases.suite import Tested, describe
from netready.report import document, terminal
from netready.report.terminal import BLANK, TONES, Line
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import plural, printable

DESCRIPTION = (
    "The built-in profiles always run beside it. A case has no canary, trial pod or Python probe, and "
    "every host path is mounted. A case that expects nothing, or names no existing probe, is invalid."
)

EXIT_DIFFERENT = 1


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_output(parser)
    flags.add_verbose(parser)
    parser.add_argument(
        "profile", type=flags.not_empty, metavar="PROFILE", help="a file, or the name of a built-in profile"
    )
    parser.add_argument(
        "cases", nargs="+", type=flags.not_empty, metavar="CASES", help="case files, or directories of them"
    )
    parser.add_argument(
        "--probe-dir",
        type=flags.directory,
        action="append",
        default=[],
        metavar="DIR",
        help="other profiles that it needs; may be repeated",
    )
    parser.add_argument(
        "--junit", type=flags.not_empty, metavar="FILE", help="also write the results as JUnit XML"
    )


def main(arguments: Namespace) -> int:
    try:
        owner, drop_ins = _profiles(arguments.profile, arguments.probe_dir)
        paths = inspection.yaml_files(arguments.cases)
        tested = [result for path in paths for result in suite.run(path, owner, drop_ins)]
    except UserError as error:
        _write(arguments.junit, _error_as_junit(str(error)))
        raise
    _write(arguments.junit, _as_junit(tested, owner))
    show(_as_json(tested, owner), _lines(tested, owner, arguments.verbose), arguments.output)
    return EXIT_DIFFERENT if any(result.differences for result in tested) else 0


def _profiles(named: str, directories: list[str]) -> tuple[str, list[DropIn]]:
    """Returns the name that prefixes the tested profile's probes, and the profiles that are not built in."""
    others = inspection.yaml_files(directories)
    if os.path.exists(named) and not os.path.isdir(named):
        # The tested profile is loaded last, because the later of two profiles with the same name wins.
        drop_ins = inspection.load([*(path for path in others if path != named), named])
        profile = drop_ins[-1].profile
        assert profile
        return profile.extends or profile.name, drop_ins
    if named not in built_in():
        hint = yamlfile.suggestion(named, built_in(), only_close=True)
        raise UserError(
            f"{named}: neither a profile's file nor a built-in profile; {hint}".removesuffix("; ")
        )
    return named, inspection.load(others)


def _write(path: str | None, report: bytes) -> None:
    if path:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(report)


def _lines(tested: Sequence[Tested], owner: str, verbose: bool) -> list[Line]:
    failed = sum(bool(result.differences) for result in tested)
    total = f"{len(tested)} {plural('case', len(tested))}"
    last = (
        Line(0, "FAILED  ", "bad", f"{failed} of {total}") if failed else Line(0, "PASSED  ", "good", total)
    )
    return terminal.safe(
        [*(line for result in tested for line in _case(result, owner, verbose)), BLANK, last]
    )


def _case(result: Tested, owner: str, verbose: bool) -> Iterator[Line]:
    label, tone = ("FAIL  ", "bad") if result.differences else ("ok    ", "good")
    yield Line(0, label, tone, f"{result.file}: {result.name}")
    yield from _differences(result)
    for outcome in result.seen.findings.outcomes if verbose else ():
        grade = outcome.result.grade
        if outcome.name.startswith(f"{owner}/") or grade not in ("pass", "skipped"):
            yield Line(6, f"{outcome.name}: ", TONES[grade], describe(outcome.result))


def _differences(result: Tested) -> Iterator[Line]:
    for line, difference in result.differences:
        yield Line(6, f"line {line}: ", "plain", difference.subject)
        yield Line(8, "expected  ", "good", difference.expected)
        yield Line(8, "found     ", "bad", difference.found)


def _as_json(tested: Sequence[Tested], owner: str) -> Json:
    cases = [
        {
            "file": result.file,
            "line": result.line,
            "name": result.name,
            "passed": not result.differences,
            "differences": [
                {"line": line, "subject": change.subject, "expected": change.expected, "found": change.found}
                for line, change in result.differences
            ],
            "report": document.build(None, result.seen.findings, result.seen.judgement),
        }
        for result in tested
    ]
    return {
        "schemaVersion": 1,
        "profile": owner,
        "passed": all(result["passed"] for result in cases),
        "cases": cases,
    }


def _as_junit(tested: Sequence[Tested], owner: str) -> bytes:
    root = Element("testsuites", _counts(owner, tested))
    for file, group in groupby(tested, key=lambda result: result.file):
        cases, path = list(group), printable(file)
        suite = SubElement(root, "testsuite", _counts(path, cases))
        for result in cases:
            place = {"classname": owner, "file": path, "line": str(result.line)}
            case = SubElement(
                suite, "testcase", place, name=printable(result.name), time=f"{result.seconds:.3f}"
            )
            for _, first in result.differences[:1]:
                summary = printable(f"{first.subject}: expected {first.expected}, found {first.found}")
                details = terminal.safe(
                    line._replace(indent=line.indent - 6) for line in _differences(result)
                )
                SubElement(case, "failure", message=summary).text = terminal.plain(details)
    return _serialised(root)


def _error_as_junit(message: str) -> bytes:
    """Returns a JUnit report of one error, so that CI shows why no case ran, and not an earlier run."""
    counts = {"name": "netready test", "tests": "1", "failures": "0", "errors": "1"}
    root = Element("testsuites", counts)
    case = SubElement(SubElement(root, "testsuite", counts), "testcase", name="the files are valid")
    SubElement(case, "error", message=printable(message))
    return _serialised(root)


def _counts(name: str, tested: Sequence[Tested]) -> dict[str, str]:
    return {
        "name": name,
        "tests": str(len(tested)),
        "failures": str(sum(bool(result.differences) for result in tested)),
        "errors": "0",
        "time": f"{sum(result.seconds for result in tested):.3f}",
    }


def _serialised(root: Element) -> bytes:
    ElementTree.indent(root)
    written: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return written + b"\n"
