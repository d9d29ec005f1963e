"""docs/coverage.md says what the scenario rows show, no more and no less."""

import re
from pathlib import Path

import pytest

import netready
from integration.fault_kinds import BY_PODS, FAULTS, HEALTHY
from integration.scenarios.table import all_rows
from lab.networks import FlannelHostGateway
from manual.coverage import covering, evidence

PAGE = (Path(__file__).parents[3] / "docs/coverage.md").read_text()
ROWS = [row for _, row in all_rows()]
DETECTED, UNSEEN = ([number for kinds in one.values() for number in kinds] for one in (FAULTS, BY_PODS))


def profiles_of(network):
    if hasattr(network, "profiles"):
        return network.profiles
    return ("flannel",) if isinstance(network, FlannelHostGateway) else ("kindnet",)


@pytest.mark.parametrize("number", DETECTED)
def test_a_detected_kind_has_rows_that_expect_a_reason(number):
    assert any(hasattr(row, "reason") or getattr(row, "warning", None) for row in covering(number))


@pytest.mark.parametrize("number", HEALTHY)
def test_a_healthy_state_has_rows_that_expect_no_failure(number):
    rows = covering(number)
    assert rows
    assert [row.name for row in rows if hasattr(row, "reason")] == []


def test_every_number_means_one_thing():
    numbers = [*DETECTED, *UNSEEN, *HEALTHY]
    assert len(numbers) == len(set(numbers))
    assert {number for row in ROWS for number in row.covers} == {*DETECTED, *HEALTHY}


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
    rows = re.findall(r"^\| (`.*?`) \| ([^;|]+?)(?:;| \|)", PAGE, re.MULTILINE)
    said = {profile: how for profiles, how in rows for profile in re.findall("`(.+?)`", profiles)}
    assert said == {profile: tested_with(profile) for profile in built_in}
