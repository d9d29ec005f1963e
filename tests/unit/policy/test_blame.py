"""A quick slice of the simulation. `scripts/bench blame` runs a hundred thousand scenarios."""

import pytest

from simulation.judging import play
from simulation.scenario import KINDS, drawn


@pytest.mark.parametrize("kind", KINDS)
def test_no_healthy_node_is_gated_and_every_broken_one_is_if_the_rules_can_tell(kind):
    scenarios = [one for one in map(drawn, range(500)) if one.kind == kind and len(one.names) <= 100]
    played = {one.seed: play(one) for one in scenarios}
    assert {seed: found for seed, found in played.items() if found.wrongly_gated or found.missed} == {}
    assert any(found.gated for found in played.values()) == (kind not in ("slight", "deaths", "all"))


def test_among_a_thousand_nodes():
    scenario = next(
        one for one in (drawn(seed, 1000) for seed in range(100)) if one.kind == "rack" and one.detectable
    )
    assert play(scenario).gated == scenario.broken
