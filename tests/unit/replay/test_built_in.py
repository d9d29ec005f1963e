"""Runs tests/cases, which holds a file of cases for each built-in profile."""

from pathlib import Path

import pytest

from netready.commands import test
from netready.engine.catalog import built_in
from netready.replay.cases import suite
from netready.report import terminal

CASES = Path(__file__).parents[2] / "cases"
# It takes 1023 links.
UNTRIED = {"node": ["node/bridge-ports"]}


@pytest.mark.parametrize("name", built_in())
def test_a_built_in_profile_passes_its_cases_both_healthy_and_broken(name):
    tested = suite.run(str(CASES / f"{name}.yaml"), name, [])
    assert not any(case.differences for case in tested), terminal.plain(test._lines(tested, name, False))
    assert {True, False} <= {case.seen.judgement.ready for case in tested}

    grades = {f"{name}/{probe.name}": set() for probe in built_in()[name].probes}
    for outcome in (outcome for case in tested for outcome in case.seen.findings.outcomes):
        grades.get(outcome.name.removesuffix("-ipv6"), set()).add(outcome.result.grade)
        grades.get(outcome.name, set()).add(outcome.result.grade)
    assert [probe for probe, seen in grades.items() if not seen & {"fail", "warn"}] == UNTRIED.get(name, [])
