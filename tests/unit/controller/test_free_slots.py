"""The controller's offers of a free slot."""

import random

import pytest

from netready import names
from netready.controller import free_slots, watches
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.policy.budget import Readiness, offered_slot, slot_name
from netready.policy.damping import Now
from unit.controller.support import applied, node

NODES, SLOTS = 200, 60
SUSPECT = {"netready/suspect": "PreferNoSchedule"}


def held_back(name, **options):
    found = node(name, taints=SUSPECT, conditions={names.POD_NETWORK_READY: ("False", "Broken")}, **options)
    found["status"]["conditions"][-1]["message"] = Readiness("no routes", held_back=True).encode()
    found["metadata"]["resourceVersion"] = "1"
    return watches.trim_node(found)


def fleet_of(troubled, taken=(), size=NODES):
    nodes = {f"n{index}": node(f"n{index}") for index in range(size - len(troubled))}
    nodes |= {found["metadata"]["name"]: found for found in troubled}
    slots = [
        {"metadata": {"name": slot_name(index), "labels": {names.SLOT_HOLDER_LABEL: f"holder{index}"}}}
        for index in taken
    ]
    return Fleet(Now(0, 0), nodes=nodes, slots=slots)


def planned(fleet):
    free_slots.decide(fleet, plan := FleetPlan(fleet))
    return plan


def offers_in(fleet):
    offers = {name: offered_slot(found) for name, found in applied(planned(fleet)).nodes.items()}
    return {name: slot for name, slot in offers.items() if slot is not None}


def test_a_lone_suspect_gets_an_offer_only_in_a_large_cluster():
    suspect = [node("suspect", taints=SUSPECT)]
    assert offers_in(fleet_of(suspect, taken=[0])) == {"suspect": 1}
    assert offers_in(fleet_of(suspect, size=100)) == {}


def test_the_suspects_of_a_shared_fault_get_none():
    assert offers_in(fleet_of([node(f"s{index}", taints=SUSPECT) for index in range(21)])) == {}


def test_the_last_slot_goes_to_a_node_that_is_held_back():
    suspect = node("suspect", taints=SUSPECT, annotations={names.FREE_SLOT_ANNOTATION: "17"})
    troubled = [suspect, held_back("down", ready="Unknown"), held_back("waiter")]
    assert offers_in(fleet_of(troubled, taken=set(range(SLOTS)) - {17})) == {"waiter": 17}


@pytest.mark.parametrize("seed", range(40))
def test_offers_are_few_free_and_distinct_and_they_settle(seed):
    draw = random.Random(seed)

    def leftover():
        return {names.FREE_SLOT_ANNOTATION: draw.choice([str(draw.randrange(SLOTS + 5)), "x"])}

    taken = draw.sample(range(SLOTS), draw.choice([0, 30, SLOTS - 3, SLOTS]))
    waiting = [held_back(f"w{n}", annotations=leftover()) for n in range(draw.choice([0, 2, 40]))]
    waiting += [node(f"s{n}", taints=SUSPECT, annotations=leftover()) for n in range(draw.choice([0, 5]))]
    others = [node("healed", annotations=leftover()), *(held_back(f"holder{n}") for n in taken[:3])]
    fleet = fleet_of(waiting + others, taken)

    offers = offers_in(fleet)
    assert set(offers) <= {found["metadata"]["name"] for found in waiting}
    assert set(offers.values()) <= set(range(SLOTS)) - set(taken)
    assert len(set(offers.values())) == len(offers) == min(20, len(waiting), SLOTS - len(taken))
    assert not planned(applied(planned(fleet))).edits
