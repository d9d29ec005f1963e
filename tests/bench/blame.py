"""Seeded fleets of 3 to 5,000 nodes, judged by the controller's and the agent's own code."""

import os
from collections import Counter

from bench.gauges import show
from simulation.judging import play
from simulation.scenario import drawn

SCENARIOS = int(os.environ.get("BENCH_SCENARIOS", 100_000))


def blame():
    counts, seeds = Counter(), []
    for seed in range(SCENARIOS):
        scenario = drawn(seed)
        found = play(scenario)
        counts.update(
            large=len(scenario.names) >= 1000,
            broken=len(scenario.broken),
            detectable=len(scenario.detectable),
            gated=len(found.gated & scenario.broken),
            wrong=len(found.wrongly_gated),
            missed=len(found.missed),
        )
        if found.wrongly_gated or found.missed:
            seeds.append(seed)
    show("scenarios", SCENARIOS)
    show("  of them with 1,000 or 5,000 nodes", counts["large"])
    show("healthy nodes that were gated", counts["wrong"], at_most=0)
    show("broken nodes", counts["broken"])
    show("  of them gated", counts["gated"])
    show("  of them such that the rules must find them", counts["detectable"])
    show("  of those, missed", counts["missed"], at_most=0)
    if seeds:
        print(f"    the seeds that went wrong: {seeds[:50]}")
