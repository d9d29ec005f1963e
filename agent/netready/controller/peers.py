"""Chooses each node's peers, and writes them to its Node."""

from functools import lru_cache

import msgspec

from netready import names
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.model import Json
from netready.policy.node import annotation_of
from netready.policy.sampling import Candidate, assign_peers

# The watch drops most of the Node's fields that the choice of peers needs, so it stores a ready-made
# Candidate under this key.
CANDIDATE = "candidate"


def decide(fleet: Fleet, plan: FleetPlan) -> None:
    candidates = tuple(found for node in fleet.nodes.values() if (found := node[CANDIDATE]))
    for name, wanted in _annotations(candidates).items():
        node = fleet.nodes[name]
        if annotation_of(node, names.PEERS_ANNOTATION) != wanted and _has_a_reader(fleet, node):
            plan.edit(node).annotations[names.PEERS_ANNOTATION] = wanted


# The result is cached, because the nodes seldom change between passes, and choosing peers for 5,000 nodes
# takes a few tenths of a second.
@lru_cache(maxsize=1)
def _annotations(candidates: tuple[Candidate, ...]) -> dict[str, str]:
    return {name: msgspec.json.encode(found).decode() for name, found in assign_peers(candidates).items()}


def _has_a_reader(fleet: Fleet, node: Json) -> bool:
    """Whether an agent runs on the Node, or will. One in a dry run would only delete the annotation."""
    if fleet.agent_daemon_sets:
        return fleet.agent_will_run_on(node)
    return bool(annotation_of(node, names.AGENT_ANNOTATION))
