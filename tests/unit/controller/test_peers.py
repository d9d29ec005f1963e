"""The duty that chooses each node's peers."""

import json
import random
from collections import Counter
from dataclasses import replace

import pytest

from netready import names
from netready.controller import peers
from netready.controller.fleet import Fleet
from netready.controller.plan import FleetPlan
from netready.kube.nodes import candidate_of
from netready.model import SAMPLE_SIZE
from netready.policy import sampling
from netready.policy.damping import Now
from netready.policy.sampling import assignment_on
from unit.controller.support import agent_daemon_set, applied, node

ZONE = "topology.kubernetes.io/zone"
CANNOT_ANSWER = [
    {"ready": "Unknown"},
    {"taints": {"ToBeDeletedByClusterAutoscaler": "NoSchedule"}},
    {"conditions": {"NetworkUnavailable": ("True", "CalicoIsDown")}},
]


def fleet_of(nodes, **more):
    return Fleet(Now(0, 0), nodes={one["metadata"]["name"]: one for one in nodes}, **more)


def planned(fleet):
    peers.decide(fleet, plan := FleetPlan(fleet))
    return plan


@pytest.mark.parametrize("seed", range(25))
def test_samples_are_fair_and_steady_and_hold_only_nodes_that_answer(seed):
    dice = random.Random(seed)
    size = dice.choice([1, 2, 9, 10, 17, 60, 200])
    well = {f"n{seed}-{number}": str(number % 3) for number in range(size)}
    nodes = [node(name, labels={ZONE: zone}) for name, zone in well.items()]
    nodes += [node(f"down-{number}", **dice.choice(CANNOT_ANSWER)) for number in range(dice.randrange(5))]
    others = [node("w", labels={"kubernetes.io/os": "windows"}), node("v", labels={"type": "kwok"})]

    fleet = applied(planned(fleet_of(nodes + others)))

    assert [assignment_on(fleet.nodes[name]) for name in "wv"] == [None, None]
    chosen = {name: assignment_on(one) for name, one in fleet.nodes.items() if name not in ("w", "v")}
    for name, found in chosen.items():
        possible = well.keys() - {name}
        assert len(found.peers) == min(SAMPLE_SIZE, len(possible))
        assert len({*found.peers, *found.spares} & possible) == min(2 * SAMPLE_SIZE, len(possible))
        assert {*found.peers, *found.spares} <= possible
        assert found.whole == (found.peers.keys() == possible)
        assert name not in well or size == 1 or {well[peer] for peer in found.peers} != {well[name]}
    watchers = Counter(peer for name in well for peer in chosen[name].peers)
    assert all(abs(watchers[name] - len(chosen[name].peers)) <= SAMPLE_SIZE // 2 for name in well)
    assert not planned(fleet).edits

    for changed in (node("new", labels={ZONE: "0"}), node(dice.choice(list(well)), ready="Unknown")):
        after = replace(fleet, nodes={**fleet.nodes, changed["metadata"]["name"]: changed})
        assert len(planned(after).edits) <= 4 * SAMPLE_SIZE


def test_a_new_stamp_reaches_only_the_watchers_and_needs_no_new_choice(monkeypatch):
    fleet = applied(planned(fleet_of(node(f"n{number}") for number in range(50))))
    watchers = {name for name, one in fleet.nodes.items() if "n7" in assignment_on(one).peers}
    changed = fleet.nodes["n7"] | {peers.CANDIDATE: fleet.nodes["n7"][peers.CANDIDATE]._replace(stamp="x")}
    monkeypatch.delattr(sampling, "choose_peers")
    assert planned(replace(fleet, nodes={**fleet.nodes, "n7": changed})).edits.keys() == watchers


def test_the_stamp_follows_where_to_send_and_not_what_churns():
    def stamp(cidr="10.0.0.0/24", at="10.0.0.2", reaches=False, tick="1"):
        canary = json.dumps({"version": 2, "canary": {"addresses": [at]}, "reaches_peers": reaches})
        metadata = {"name": "n", "uid": "n", "annotations": {names.CANARY_ANNOTATION: canary, "tick": tick}}
        return candidate_of({"metadata": metadata, "spec": {"podCIDR": cidr}}).stamp

    assert stamp() == stamp(reaches=True) == stamp(tick="2")
    assert len({stamp(), stamp(cidr="10.0.1.0/24"), stamp(at="10.0.0.3")}) == 3


@pytest.mark.parametrize(("dry_run", "written"), [(False, {"a", "b"}), (True, set())])
def test_nothing_is_written_in_a_dry_run(dry_run, written):
    fleet = fleet_of([node("a"), node("b")], agent_daemon_sets=[agent_daemon_set(dry_run)])
    assert planned(fleet).edits.keys() == written


@pytest.mark.parametrize(
    "text", ["", "[]", '{"peers":{"../pods":""}}', '{"spares":["a\\n"]}', json.dumps({"spares": ["a"] * 9})]
)
def test_an_edited_annotation_is_ignored(text):
    assert assignment_on(node("a", annotations={names.PEERS_ANNOTATION: text})) is None
