"""Lists the controller's duties, and makes one plan from them."""

from collections.abc import Callable

from netready.controller import (
    api_servers,
    blame,
    cures,
    expiry,
    free_slots,
    peers,
    rescue,
    sandboxes,
    startup,
)
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan

# A duty reads the fleet and adds to the plan. It does no I/O, and has no clock or memory of its own.
DUTIES: tuple[Callable[[Fleet, FleetPlan], None], ...] = (
    cures.decide,
    # The start-up duty runs after the cures, because its taint must be soft on the nodes that they open.
    startup.decide,
    sandboxes.decide,
    free_slots.decide,
    api_servers.decide,
    peers.decide,
    blame.decide,
    rescue.decide,
    expiry.decide,
)


def decide(fleet: Fleet, on_failure: Callable[[str], None] | None = None) -> FleetPlan:
    """With `on_failure`, a duty that raises is reported to it by name, and the others still do their work."""
    working = list(DUTIES)
    while True:
        plan = FleetPlan(fleet)
        try:
            for duty in working:
                duty(fleet, plan)
            break
        except Exception:
            if not on_failure:
                raise
            on_failure(duty.__module__.rpartition(".")[2])
            # The duty may have left half an edit behind, so the plan is made again without it.
            working.remove(duty)
    for name in [name for name in plan.edits if fleet.has_older_agent(fleet.nodes[name])]:
        del plan.edits[name]
    return plan
