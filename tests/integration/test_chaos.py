"""Storms of every trouble in a seeded order, each followed by a quiet spell. For a long run:

    NETREADY_CHAOS_SEED=7 NETREADY_CHAOS_STORMS=50 scripts/test tests/integration/test_chaos.py

A seed fixes the steps and the pauses between them, though not how the agents' requests interleave.
Every second storm leaves an agent dead until its verdict has expired.
"""

import contextlib
import os
import random

import pytest

from integration.chaos import rules, steps
from integration.chaos.world import World

SEED = int(os.environ.get("NETREADY_CHAOS_SEED", "1"))
STORMS = int(os.environ.get("NETREADY_CHAOS_STORMS", "1"))


@pytest.mark.unforked
@pytest.mark.timeout(600 * STORMS)
def test_the_nodes_match_the_truth_after_every_storm(lab):
    with contextlib.closing(World(lab, random.Random(SEED))) as world:
        world.note(f"NETREADY_CHAOS_SEED={SEED} NETREADY_CHAOS_STORMS={STORMS}")
        audited = rules.revision(lab.api)
        rules.wait_for_the_truth(world)
        for number in range(1, STORMS + 1):
            steps.storm(world, is_long=number % 2 == 0)
            rules.wait_for_the_controller(world)
            world.bring_all_back()
            rules.wait_for_the_truth(world)
            rules.wait_for_stillness(world)
            audited = rules.audit(world, audited)
            world.note(f"after storm {number}, all holds up to revision {audited}")
            world.forget_the_storm()
        trials = sum(pods.trials_run for pods in world.pods.values())
        world.note(f"{trials} trial pods have run")
        assert trials
