"""Offers a free slot of the budget to each of a few nodes that need one, or soon may.

An agent cannot tell its own fault from one that every node shares, so in a large cluster it waits at random
before it asks for a trial or a slot. An offer tells it that it need not wait, and which slot is free. It
reserves nothing: the agent still claims the Lease, so a wrong or outdated offer cannot break the budget.
"""

from netready import names
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.kube.fleet_size import desired_agents
from netready.kube.leases import name_of
from netready.model import Json
from netready.policy.budget import Readiness, offered_slot, slot_count, slot_name
from netready.policy.node import annotation_of, is_ready, keys_of, taints_of

# A cluster of up to this many nodes needs no offers, because an agent there waits less than a second and
# reads all of the budget's Leases at once.
SMALL_FLEET = 100
# At most this many nodes are offered a slot at once. If more have the soft taint, the fault is probably
# cluster-wide, and only nodes that the budget holds back get an offer.
MOST_OFFERS = 20


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    offers = _offers(fleet) if len(fleet.nodes) > SMALL_FLEET else {}
    for name, node in fleet.nodes.items():
        if annotation_of(node, names.FREE_SLOT_ANNOTATION) != offers.get(name, ""):
            plan.edit(node).annotations[names.FREE_SLOT_ANNOTATION] = offers.get(name)


def _offers(fleet: Fleet) -> dict[str, str]:
    """Maps the names of Nodes to the numbers of slots. An offer stays as it is while its slot is free."""
    agents = desired_agents(fleet.agent_daemon_sets) or len(fleet.nodes)
    taken, offers = set(map(name_of, fleet.slots)), {}
    for node in _waiting(fleet):
        size = slot_count(fleet.settings_for(node).taints, agents)
        slot = offered_slot(node)
        if slot is None or slot >= size or slot_name(slot) in taken:
            slot = next((index for index in range(size) if slot_name(index) not in taken), None)
        if slot is not None:
            taken.add(slot_name(slot))
            offers[node["metadata"]["name"]] = str(slot)
    return offers


def _waiting(fleet: Fleet) -> list[Json]:
    """Returns the nodes that are to have an offer, in the order in which they get the free slots."""
    holders = {lease["metadata"]["labels"].get(names.SLOT_HOLDER_LABEL) for lease in fleet.slots}
    held_back, suspects = [], []
    for node in filter(is_ready, fleet.nodes.values()):
        if node["metadata"]["uid"] in holders:
            continue
        if Readiness.of(node).held_back:
            held_back.append(node)
        elif fleet.settings_for(node).taints.keys.suspect in keys_of(taints_of(node)):
            suspects.append(node)
    if len(suspects) > MOST_OFFERS:
        suspects = []
    return [*sorted(held_back, key=_lacks_offer), *sorted(suspects, key=_lacks_offer)][:MOST_OFFERS]


def _lacks_offer(node: Json) -> bool:
    return offered_slot(node) is None
