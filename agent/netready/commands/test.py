"""netready test"""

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
        tested = [one for path in paths for one in suite.run(path, owner, drop_ins)]
    except UserError as error:
        _write(arguments.junit, error_as_junit(str(error)))
        raise
    _write(arguments.junit, as_junit(tested, owner))
    show(as_json(tested, owner), lines(tested, owner, arguments.verbose), arguments.output)
    return EXIT_DIFFERENT if any(one.differences for one in tested) else 0


def _profiles(named: str, directories: list[str]) -> tuple[str, list[DropIn]]:
    """The name that the tested profile's probes go by, and every profile that is not built in."""
    others = inspection.yaml_files(directories)
    if os.path.exists(named) and not os.path.isdir(named):
        # Of two profiles with one name, the later wins.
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


# MERGED: The results of cases: as text, JSON and JUnit XML.


def lines(tested: Sequence[Tested], owner: str, verbose: bool) -> list[Line]:
    failed = sum(bool(one.differences) for one in tested)
    total = f"{len(tested)} {plural('case', len(tested))}"
    last = (
        Line(0, "FAILED  ", "bad", f"{failed} of {total}") if failed else Line(0, "PASSED  ", "good", total)
    )
    return terminal.safe([*(line for one in tested for line in _case(one, owner, verbose)), BLANK, last])


def _case(one: Tested, owner: str, verbose: bool) -> Iterator[Line]:
    label, tone = ("FAIL  ", "bad") if one.differences else ("ok    ", "good")
    yield Line(0, label, tone, f"{one.file}: {one.name}")
    yield from _differences(one)
    for outcome in one.seen.findings.outcomes if verbose else ():
        grade = outcome.result.grade
        if outcome.name.startswith(f"{owner}/") or grade not in ("pass", "skipped"):
            yield Line(6, f"{outcome.name}: ", TONES[grade], describe(outcome.result))


def _differences(one: Tested) -> Iterator[Line]:
    for line, difference in one.differences:
        yield Line(6, f"line {line}: ", "plain", difference.subject)
        yield Line(8, "expected  ", "good", difference.expected)
        yield Line(8, "found     ", "bad", difference.found)


def as_json(tested: Sequence[Tested], owner: str) -> Json:
    cases = [
        {
            "file": one.file,
            "line": one.line,
            "name": one.name,
            "passed": not one.differences,
            "differences": [
                {"line": line, "subject": it.subject, "expected": it.expected, "found": it.found}
                for line, it in one.differences
            ],
            "report": document.build(None, one.seen.findings, one.seen.judgement),
        }
        for one in tested
    ]
    return {
        "schemaVersion": 1,
        "profile": owner,
        "passed": all(one["passed"] for one in cases),
        "cases": cases,
    }


def as_junit(tested: Sequence[Tested], owner: str) -> bytes:
    root = Element("testsuites", _counts(owner, tested))
    for file, group in groupby(tested, key=lambda one: one.file):
        cases, path = list(group), printable(file)
        suite = SubElement(root, "testsuite", _counts(path, cases))
        for one in cases:
            place = {"classname": owner, "file": path, "line": str(one.line)}
            case = SubElement(suite, "testcase", place, name=printable(one.name), time=f"{one.seconds:.3f}")
            for _, first in one.differences[:1]:
                summary = printable(f"{first.subject}: expected {first.expected}, found {first.found}")
                details = terminal.safe(line._replace(indent=line.indent - 6) for line in _differences(one))
                SubElement(case, "failure", message=summary).text = terminal.plain(details)
    return _serialised(root)


def error_as_junit(message: str) -> bytes:
    """So that a CI system shows why no case ran, and never the results of an earlier run."""
    counts = {"name": "netready test", "tests": "1", "failures": "0", "errors": "1"}
    root = Element("testsuites", counts)
    case = SubElement(SubElement(root, "testsuite", counts), "testcase", name="the files are valid")
    SubElement(case, "error", message=printable(message))
    return _serialised(root)


def _counts(name: str, tested: Sequence[Tested]) -> dict[str, str]:
    return {
        "name": name,
        "tests": str(len(tested)),
        "failures": str(sum(bool(one.differences) for one in tested)),
        "errors": "0",
        "time": f"{sum(one.seconds for one in tested):.3f}",
    }


def _serialised(root: Element) -> bytes:
    ElementTree.indent(root)
    written: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return written + b"\n"
