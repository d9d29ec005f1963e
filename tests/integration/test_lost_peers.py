"""How many of its unrouted peers an agent reads again, against the real API server."""

import random

import msgspec
import pytest

from integration.test_large_cluster import register
from integration.test_remote_agent import no_proxy_of_the_machines, on_the_laptop  # noqa: F401
from lab.nodeobject import NODES
from netready import names
from netready.kube.fleet_size import FleetSize
from netready.kube.peers import Peers
from netready.policy.sampling import Assignment

NAMES = [f"peer-{number:02}" for number in range(16)]


def own_node(labels):
    assigned = msgspec.json.encode(Assignment(dict.fromkeys(NAMES[:8], ""), tuple(NAMES[8:]))).decode()
    return {"metadata": {"labels": labels, "annotations": {names.PEERS_ANNOTATION: assigned}}}


async def peers_among(api, nodes):
    """Returns the peers once they are read, and a list that gets each later read."""
    fleet, reads, find = FleetSize(api), [], api.find
    fleet.nodes = nodes
    peers = Peers(api, "own", fleet)
    peers.follow(own_node({}))
    await peers.update()
    api.find = lambda path: reads.append(path) or find(path)
    return peers, reads


@pytest.mark.parametrize(("nodes", "count"), [(100, 16), (5000, 2)])
def test_unchanged_peers_are_all_read_by_the_time_of_a_trial(lab, nodes, count):
    async def lose_them(api):
        peers, reads = await peers_among(api, nodes)
        await peers.confirm(NAMES)
        assert len(reads) == count
        for _ in range(2):
            peers.follow(own_node({names.TRIAL_LABEL: "true"}))
            await peers.update()
        assert len(reads) == 16 + count % 16

    register(lab, NAMES)
    on_the_laptop(lab, lose_them)


def test_a_scale_down_of_a_large_cluster_leaves_no_deleted_peer_in_the_sample(lab):
    async def scale_down(api):
        peers, _ = await peers_among(api, 5000)
        for name in NAMES[:12]:
            lab.api.delete(f"{NODES}/{name}")
        await peers.confirm(NAMES[:12])
        assert [peer.name for peer in (*peers.sample, *peers.spares)] == NAMES[12:]

    register(lab, NAMES)
    on_the_laptop(lab, scale_down)


def test_a_deleted_peer_that_the_spot_check_misses_is_gone_by_the_time_of_a_trial(lab, monkeypatch):
    monkeypatch.setattr(random, "sample", lambda names, _count: list(names))

    async def lose_all_and_delete_the_last(api):
        peers, _ = await peers_among(api, 5000)
        lab.api.delete(f"{NODES}/{NAMES[-1]}")
        await peers.confirm(NAMES)
        assert [peer.name for peer in (*peers.sample, *peers.spares)] == NAMES
        peers.follow(own_node({names.TRIAL_LABEL: "true"}))
        await peers.update()
        assert [peer.name for peer in (*peers.sample, *peers.spares)] == NAMES[:-1]

    register(lab, NAMES)
    on_the_laptop(lab, lose_all_and_delete_the_last)
