"""The controller chooses the peers, and a real agent judges its routes by them."""

import json
from collections import Counter
from itertools import groupby

from integration.test_large_cluster import register
from integration.vendoring import probes_of
from lab.nodeobject import NODES, NodeObject, kubelet_manifest, taint_keys
from lab.waiting import holds, wait_for
from netready import names
from netready.policy.sampling import assignment_on
from netready.version import __version__

ZONE = "topology.kubernetes.io/zone"
ROUTES = "kindnet/peer-routes"


def assignments(lab):
    found = {node["metadata"]["name"]: assignment_on(node) for node in lab.api.items(NODES)}
    return {name: one for name, one in found.items() if one}


def test_nodes_named_as_on_eks_see_other_zones_and_a_join_or_a_death_changes_few(lab, node):
    zones = {}

    def join(zone, number):
        address = f"10.0.{zone * 32 + number % 32}.{number + 4}"
        name = f"ip-{address.replace('.', '-')}.eu-west-1.compute.internal"
        manifest = kubelet_manifest(name, [address], [f"10.{100 + zone}.{number}.0/24"], {}, ())
        manifest["metadata"]["annotations"][names.AGENT_ANNOTATION] = __version__
        manifest["metadata"]["labels"][ZONE] = zones[name] = f"eu-west-1{'abc'[zone]}"
        lab.api.create(NODES, manifest)
        return name

    def changed_since(before):
        return [name for name, one in assignments(lab).items() if one.peers != before.get(name, one).peers]

    def named(name):
        return sum(name in (*one.peers, *one.spares) for one in assignments(lab).values())

    for number in range(150):
        join(number % 3, number // 3)
    lab.start_controller(node)
    wait_for(lambda: len(assignments(lab)) == 150, "every Node's peers")
    first = assignments(lab)
    assert all({zones.get(peer) for peer in one.peers} - {zones[name], None} for name, one in first.items())
    watchers = Counter(peer for one in first.values() for peer in one.peers)
    assert {watchers[name] for name in zones} <= set(range(6, 11))
    versions = [one["metadata"]["resourceVersion"] for one in lab.api.items(NODES)]
    holds(
        lambda: [one["metadata"]["resourceVersion"] for one in lab.api.items(NODES)] == versions,
        "no further write",
        seconds=1,
    )

    new = join(0, 50)
    wait_for(lambda: named(new) >= 14 and new in assignments(lab), "the new node to be watched")
    assert len(changed_since(first)) <= 12

    second, dead = assignments(lab), next(iter(zones))
    NodeObject(lab.api, dead).patch_conditions({"type": "Ready", "status": "Unknown"})
    wait_for(lambda: not named(dead), "the dead node to leave every sample")
    assert len(changed_since(second)) <= 20


def routed_fleet(lab, node, count, zone_of=lambda _: "a"):
    """Registers Nodes that `node` has routes to, and returns each one's pod range."""
    for zone, numbers in groupby(range(count), zone_of):
        register(lab, [f"rack-{number:03}" for number in numbers], **{ZONE: zone})
    ranges = {}
    for peer in lab.api.items(NODES):
        if (name := peer["metadata"]["name"]) != node.name:
            ranges[name] = peer["spec"]["podCIDR"]
            node.ip(f"route add {ranges[name]} via {peer['status']['addresses'][0]['address']}")
    return ranges


def start_with(lab, node, peers, spares=()):
    """Starts an agent on the choice of a controller that has died since."""
    choice = json.dumps({"peers": dict.fromkeys(peers, ""), "spares": spares})
    node.object.patch({"metadata": {"annotations": {names.PEERS_ANNOTATION: choice}}})
    agent = lab.start_agent(node).wait_until_ready()
    assert sampled(agent.status()) == list(peers)
    return agent


def sampled(status):
    return probes_of(status)[ROUTES]["evidence"].get("sampled", [])


def lose(agent, ranges, peers):
    with agent.paused():
        for name in peers:
            agent.node.ip(f"route delete {ranges[name]}")


def only_warns(agent, ranges, peers):
    def is_warning(status):
        probe = probes_of(status)[ROUTES]
        return probe["reason"] == "PeerRoutesMissing" and len(probe["evidence"]["lost"]) == len(peers)

    with agent.node.object.watch() as history:
        lose(agent, ranges, peers)
        agent.wait_for_status(is_warning, "the warning")
        holds(lambda: not agent.node.object.taints(), "no taint", seconds=1)
    return not any(taint_keys(event["object"]) for event in history)


def test_six_of_sixteen_lose_power_and_all_are_in_the_sample(lab, node):
    fleet = list(ranges := routed_fleet(lab, node, 15))
    assert only_warns(start_with(lab, node, fleet[:8], fleet[8:]), ranges, fleet[:6])


def test_another_zones_outage_only_warns_and_a_wider_loss_fails(lab, node):
    node.object.patch({"metadata": {"labels": {ZONE: "a"}}})
    fleet = list(ranges := routed_fleet(lab, node, 16, lambda number: "b" if number < 10 else "a"))
    agent = start_with(lab, node, fleet[:8], fleet[8:])
    assert only_warns(agent, ranges, fleet[:10])
    lose(agent, ranges, fleet[10:12])
    node.object.wait_for_taints("netready/datapath")


def test_a_scale_down_under_a_stale_annotation_taints_nothing_and_new_peers_are_found(lab, node):
    fleet = list(ranges := routed_fleet(lab, node, 20))
    agent = start_with(lab, node, fleet[:8], fleet[8:16])
    with node.object.watch() as history:
        for name in fleet[:16]:
            lab.api.delete(f"{NODES}/{name}")
        lose(agent, ranges, fleet[:16])
        agent.wait_for_status(lambda status: sampled(status) == fleet[16:], "the nodes that are left")
    assert not any(taint_keys(event["object"]) for event in history)


def test_the_agent_follows_the_controller_by_name_and_sees_most_routes_lost(lab, node):
    fleet = list(ranges := routed_fleet(lab, node, 110))
    agent = lab.start_agent(node).wait_until_ready()
    lab.start_controller(node)

    def follows(status):
        chosen = assignment_on(node.object.get())
        return chosen and sampled(status) == list(chosen.peers)

    dead = sampled(agent.wait_for_status(follows, "the controller's peers"))[0]
    NodeObject(lab.api, dead).patch_conditions({"type": "Ready", "status": "Unknown"})
    agent.wait_for_status(lambda status: dead not in sampled(status) and follows(status), "another peer")
    assert not [request for request in agent.requests() if "continue=" in request["requestURI"]]

    # The Nodes that follow this one by name keep their routes.
    lose(agent, ranges, fleet[8:])
    agent.wait_for_verdict("RoutesReady", "False", "PeerRoutesMissing")


def test_routes_to_22_of_30_are_lost_and_the_next_eight_by_name_are_not(lab, node):
    fleet = list(ranges := routed_fleet(lab, node, 30))
    agent = start_with(lab, node, fleet[4:12], fleet[12:20])
    # Only half of the sample is lost, so the spares decide.
    lose(agent, ranges, fleet[8:])
    node.object.wait_for_taints("netready/datapath")
