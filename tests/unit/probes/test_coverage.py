"""docs/coverage.md says what the scenario rows show, no more and no less."""

import re
from pathlib import Path

import pytest

import netready
from integration.scenarios.table import all_rows
from lab.networks import FlannelHostGateway

PAGE = (Path(__file__).parents[3] / "docs/coverage.md").read_text()
ROWS = [row for _, row in all_rows()]


def entries(heading):
    """The cells of every table's body under a heading."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    bodies = re.findall(r"^\|---.*\n((?:\|.*\n)+)", section, re.MULTILINE)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in "".join(bodies).splitlines()]


def codes(cell):
    return set(re.findall("`(.+?)`", cell))


def covering(number):
    return [row for row in ROWS if number in row.covers]


def evidence(rows):
    return "measured" if any(row.measured for row in rows) else "rebuilt"


def profiles_of(network):
    if hasattr(network, "profiles"):
        return network.profiles
    return ("flannel",) if isinstance(network, FlannelHostGateway) else ("kindnet",)


DETECTED, UNSEEN, HEALTHY, CNIS = map(
    entries, ("Found by inference", "Found by proof", "Healthy states", "What was run")
)


@pytest.mark.parametrize("entry", DETECTED, ids=lambda entry: entry[0])
def test_a_detected_kind_has_rows_that_expect_its_reasons(entry):
    number, _, fails_with, warns_with, test = entry
    rows = covering(number)
    assert codes(fails_with) | codes(warns_with)
    assert codes(fails_with) == {row.reason for row in rows if hasattr(row, "reason")}
    assert codes(warns_with) == {row.warning for row in rows if getattr(row, "warning", None)}
    assert test == evidence(rows)


@pytest.mark.parametrize("entry", HEALTHY, ids=lambda entry: entry[0])
def test_a_healthy_state_has_rows_that_expect_no_failure(entry):
    rows = covering(entry[0])
    assert rows
    assert [row.name for row in rows if hasattr(row, "reason")] == []
    assert entry[2] == evidence(rows)


def test_every_number_means_one_thing():
    numbers = [entry[0] for entry in DETECTED + UNSEEN + HEALTHY]
    assert len(numbers) == len(set(numbers))
    assert {number for row in ROWS for number in row.covers} == {entry[0] for entry in DETECTED + HEALTHY}


def test_the_counts_are_true():
    text, failing = " ".join(PAGE.split()), sum(bool(entry[2]) for entry in DETECTED)
    for claim in (
        f"Inference finds {len(DETECTED)} kinds of fault: {failing} can fail a node",
        f"and {len(DETECTED) - failing} only warn",
        f"Another {len(UNSEEN)} take the canary",
        f"leaves alone {len(HEALTHY)} kinds",
        f"kinds, {sum(entry[4] == 'measured' for entry in DETECTED)} are measured",
    ):
        assert claim in text


def test_every_profile_is_listed_with_how_it_was_tested():
    def tested_with(profile):
        rows = [row for row in ROWS if profile in profiles_of(row.network)]
        # The lab's flannel binary is an imitation, though all that it delegates to is real.
        if evidence(rows) == "measured" and profile != "flannel":
            return "real plugins"
        if any(row.measured or getattr(row.network, "carries_packets", False) for row in rows):
            return "stand-in plugin"
        return "reconstruction" if rows else "nothing"

    built_in = {
        path.stem for path in Path(netready.__file__).with_name("profiles").glob("builtin/*.yaml")
    } - {"node"}
    said = {profile: entry[2] for entry in CNIS if len(entry) == 4 for profile in codes(entry[1])}
    assert said == {profile: tested_with(profile) for profile in built_in}
