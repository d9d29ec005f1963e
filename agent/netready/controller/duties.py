"""Lists the controller's duties, and makes one plan from them."""

from collections.abc import Callable

from netready.controller import api_servers, cures, sandboxes
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan

# A duty reads the fleet and adds to the plan. It does no I/O, and has no clock or memory of its own.
DUTIES: tuple[Callable[[Fleet, FleetPlan], None], ...] = (
    cures.decide,
    sandboxes.decide,
    api_servers.decide,
)


def decide(fleet: Fleet) -> FleetPlan:
    plan = FleetPlan(fleet)
    for duty in DUTIES:
        duty(fleet, plan)
    for name in [name for name in plan.edits if fleet.has_older_agent(fleet.nodes[name])]:
        del plan.edits[name]
    return plan
