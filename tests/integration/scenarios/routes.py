"""Routes to the pods of other nodes."""

from integration.scenarios.addresses import PLAIN
from integration.scenarios.printed import as_printed, restart_as_printed
from integration.scenarios.table import Fault, Healthy
from lab.cluster import DUAL_STACK, IPV6
from lab.networks import FLANNEL_HOST_GW, FLANNEL_VXLAN, KIND
from lab.node import CLUSTER_CIDRS
from lab.truth import Outcome


def lose_routes(count=1, version=4):
    return lambda scene: scene.node.ip(
        *(f"route delete {peer.pod_cidrs[version]}" for peer in scene.peers[:count])
    )


def use_summary_route(scene):
    lose_routes()(scene)
    scene.node.ip(f"route add {CLUSTER_CIDRS[4]} via {scene.peer.addresses[4]}")


def use_another_table(scene):
    lose_routes()(scene)
    scene.node.ip(f"{scene.network.route(scene.peer, 4)} table 100", "rule add priority 100 lookup 100")


def route_through_gateway(scene):
    scene.node.ip(f"route replace {scene.peer.pod_cidrs[4]} via {scene.node.gateways[4]}")


def blackhole(scene):
    scene.node.ip(f"route replace blackhole {scene.peer.pod_cidrs[4]}")


def peer_is_not_ready(scene):
    scene.peer.object.patch_conditions({"type": "Ready", "status": "False"})
    lose_routes()(scene)


def leave_it_to_a_router(scene):
    lose_routes()(scene)
    scene.node.ip(f"route replace default via {scene.peer.addresses[4]}")


def unrouted(name, network, mutation, repair=as_printed, **more):
    return Fault(
        name,
        network,
        mutation,
        truth=Outcome.NO_TRAFFIC,
        condition="RoutesReady",
        reason="PeerRoutesMissing",
        repair=repair,
        **more,
    )


ROWS = [
    Healthy(
        "the default gateway routes for every pod", PLAIN, leave_it_to_a_router, silent=True, covers=("H24",)
    ),
    Healthy("a summary route leads to the peer", KIND, use_summary_route),
    Healthy("the route is in another table", FLANNEL_HOST_GW, use_another_table),
    Healthy(
        "one peer of three is lost",
        KIND,
        lose_routes(),
        peers=3,
        lost_peers=1,
        warning="PeerRoutesMissing",
        repair=as_printed,
        covers=("H28",),
    ),
    Healthy("the only lost peer is not Ready", KIND, peer_is_not_ready, lost_peers=1),
    unrouted("the only peer is lost", KIND, lose_routes(), restart_as_printed, covers=("5",)),
    unrouted("two peers of three are lost", FLANNEL_VXLAN, lose_routes(2), peers=3),
    unrouted("the peer is lost, IPv6 only", KIND, lose_routes(version=6), families=IPV6),
    unrouted("only the IPv6 route is lost", FLANNEL_HOST_GW, lose_routes(version=6), families=DUAL_STACK),
    unrouted("the next hop is not the peer", FLANNEL_HOST_GW, route_through_gateway),
    unrouted("the route is a blackhole", KIND, blackhole),
]
