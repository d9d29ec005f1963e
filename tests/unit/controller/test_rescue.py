"""From which nodes pods may be evicted."""

import random

import pytest

from netready import names
from netready.controller import rescue
from netready.controller.fleet import Fleet, RescueOptions
from netready.controller.plan import FleetPlan
from netready.policy.damping import Now
from unit.controller.support import applied, node

BOTH = RescueOptions(stuck_pods=True, running_pods=True)
CHARGED = {names.BLAME_ANNOTATION: '{"charges":[{"check":"in","family":4}]}'}


def made(name, kind):
    def broken(condition, reason, effect="NoSchedule", **more):
        conditions = dict.fromkeys((names.POD_NETWORK_READY, str(condition)), ("False", reason))
        return node(name, taints={"netready/datapath": effect}, conditions=conditions, **more)

    well = {names.POD_NETWORK_READY: ("True", "")}
    return {
        "healthy": lambda: node(name, conditions=well),
        "suspect": lambda: node(name, taints={names.SUSPECT_TAINT: "PreferNoSchedule"}, conditions=well),
        "cut off": lambda: broken(names.Condition.CONNECTIVITY, "NoPath", annotations=CHARGED),
        "no longer blamed": lambda: broken(names.Condition.CONNECTIVITY, "NoPath"),
        "without DNS": lambda: broken(names.Condition.CONNECTIVITY, "DNSFailing", annotations=CHARGED),
        "inferred": lambda: broken(names.Condition.ROUTES, "PeerRoutesMissing", annotations=CHARGED),
        "open for a cure": lambda: broken(
            names.Condition.CONNECTIVITY, "NoPath", "PreferNoSchedule", annotations=CHARGED
        ),
        "down": lambda: broken(names.Condition.CONNECTIVITY, "NoPath", ready="Unknown", annotations=CHARGED),
    }[kind]()


def planned(fleet):
    rescue.decide(fleet, plan := FleetPlan(fleet))
    return plan


@pytest.mark.parametrize("seed", range(100))
def test_running_pods_go_only_from_the_few_nodes_that_have_long_been_cut_off(seed):
    draw = random.Random(seed)
    troubles = (
        "suspect",
        "cut off",
        "no longer blamed",
        "without DNS",
        "inferred",
        "open for a cure",
        "down",
    )
    kinds = {
        f"n{n}": draw.choice(troubles) if draw.random() < 0.3 else "healthy"
        for n in range(draw.randint(1, 20))
    }
    fleet = Fleet(Now(0, 0), rescue=BOTH, nodes={name: made(name, kind) for name, kind in kinds.items()})
    up = [kind for kind in kinds.values() if kind != "down"]
    may_evict = "healthy" in up and len(up) - up.count("healthy") <= max(1, 0.3 * len(up))

    first = planned(fleet)
    almost = planned(applied(first, 29))
    later = planned(applied(almost, 1))

    gated = {name for name, kind in kinds.items() if kind in troubles[1:5] and may_evict}
    assert first.rescues.keys() == later.rescues.keys() == gated
    assert not any(one.running_pods for one in almost.rescues.values())
    assert {name for name in gated if later.rescues[name].running_pods} == {
        name for name in gated if kinds[name] == "cut off"
    }


def test_it_is_off_by_default():
    assert (
        planned(Fleet(Now(0, 0), nodes={"a": made("a", "cut off"), "b": made("b", "healthy")})).rescues == {}
    )
