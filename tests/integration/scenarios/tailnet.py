"""Peers' routes that are kept outside the main table, as Tailscale keeps them."""

import contextlib
import fcntl
import os
import select
import struct
import threading
from dataclasses import dataclass, field

import pytest

from integration.scenarios.field import ip
from integration.scenarios.printed import in_turn
from integration.scenarios.routes import unrouted
from integration.scenarios.table import Fault, Healthy, add_pod
from lab.networks import FLANNEL_HOST_GW, FLANNEL_VXLAN, KIND, FlannelHostGateway
from lab.truth import Outcome

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
# Tailscale's own packets carry the mark, and all others try table 52 before main.
RULES = (
    "rule add priority 5210 fwmark 0x80000/0xff0000 lookup main",
    "rule add priority 5230 fwmark 0x80000/0xff0000 lookup default",
    "rule add priority 5250 fwmark 0x80000/0xff0000 unreachable",
    "rule add priority 5270 lookup 52",
)


class FlannelExtension(FlannelHostGateway):
    """k3s leaves the routes to Tailscale with this backend."""

    backend = "extension"


def _open_tun():
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, _TUNSETIFF, struct.pack("16sH22x", b"tailscale0", _TUN_WITHOUT_HEADER))
    return descriptor


@contextlib.contextmanager
def tunnel_between(*nodes):
    """Gives two nodes a tun link each, and carries packets between them as tailscaled would."""
    ends, over = [node.namespace.call(_open_tun) for node in nodes], threading.Event()

    def carry():
        while not over.is_set():
            for end in select.select(ends, [], [], 0.05)[0]:
                # A link that is down refuses the packet.
                with contextlib.suppress(OSError):
                    os.write(ends[1 - ends.index(end)], os.read(end, 65536))

    thread = threading.Thread(target=carry)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
        for end in ends:
            os.close(end)


@dataclass(frozen=True, kw_only=True)
class OnTailnet:
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def run(self, lab):
        if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
            pytest.skip("this user cannot make a tun link")
        with self.cleanup:
            super().run(lab)

    def set_up(self, lab):
        scene = super().set_up(lab)
        self.cleanup.enter_context(tunnel_between(scene.node, scene.peer))
        for node, other in both_ways(scene):
            node.ip(
                "link set tailscale0 mtu 1280 up",
                f"address add 100.64.0.{node.port}/32 dev tailscale0",
                f"route add 100.64.0.{other.port} dev tailscale0 table 52",
                f"route add {other.pod_cidrs[4]} dev tailscale0 table 52",
                f"route delete {other.pod_cidrs[4]}",
                *RULES,
            )
        return scene


@dataclass(frozen=True, kw_only=True)
class HealthyTailnet(OnTailnet, Healthy):
    pass


@dataclass(frozen=True, kw_only=True)
class TailnetFault(OnTailnet, Fault):
    pass


def both_ways(scene):
    return (scene.node, scene.peer), (scene.peer, scene.node)


def join_by_a_second_link(scene):
    """The link's kind does not say that it is a tunnel, and the gateway is no address of the peer's Node."""
    scene.node.ip(f"link add mesh0 type veth peer name mesh0 netns {scene.peer.namespace.path}")
    for node, other in both_ways(scene):
        node.ip(
            "link set mesh0 up",
            f"address add 100.64.0.{node.port}/24 dev mesh0",
            f"route add {other.pod_cidrs[4]} via 100.64.0.{other.port} table 52",
            f"route delete {other.pod_cidrs[4]}",
            *RULES,
        )


def route_by_rule(selector):
    return ip(
        "route add {peer.pod_cidrs[4]} via {peer.addresses[4]} table 52",
        f"rule add priority 100 {selector} lookup 52",
        "route delete {peer.pod_cidrs[4]}",
    )


FROM_PODS = "from {node.pod_cidrs[4]}"
MESH_ROUTE = "{peer.pod_cidrs[4]} dev tailscale0 table 52"
PEER_ROUTE = "{peer.pod_cidrs[4]} via {peer.addresses[4]} table 52"

ROWS = [
    HealthyTailnet("k3s leaves the routes to Tailscale", FlannelExtension(), silent=True, covers=("H45",)),
    HealthyTailnet(
        "Tailscale carries flannel's traffic", FLANNEL_VXLAN, warning="PeersOnOtherOverlay", covers=("H45",)
    ),
    TailnetFault(
        "Tailscale withdraws the peer's route",
        FLANNEL_HOST_GW,
        ip(f"route delete {MESH_ROUTE}"),
        truth=Outcome.NO_TRAFFIC,
        condition="RoutesReady",
        reason="PeerRoutesMissing",
        repair=ip(f"route add {MESH_ROUTE}"),
    ),
    Healthy(
        "table 52 routes the peer over a second link",
        FLANNEL_HOST_GW,
        join_by_a_second_link,
        warning="PeersOnOtherOverlay",
        covers=("H45",),
    ),
    Healthy(
        "a rule for pods' addresses finds the peer, before the first pod",
        KIND,
        route_by_rule(FROM_PODS),
        warning="PeerRoutesMissing",
        repair=add_pod,
    ),
    Healthy(
        "a rule for the bridge finds the peer, before the first pod",
        FLANNEL_HOST_GW,
        route_by_rule("iif cni0"),
        warning="PeerRoutesMissing",
        repair=add_pod,
    ),
    unrouted(
        "the table for pods' addresses loses the peer",
        FLANNEL_HOST_GW,
        ip(f"route delete {PEER_ROUTE}"),
        ip(f"route add {PEER_ROUTE}"),
        given=in_turn(add_pod, route_by_rule(FROM_PODS)),
    ),
    unrouted(
        "the rule that finds the peer is for other addresses",
        KIND,
        route_by_rule("from 10.99.0.0/24"),
        ip("rule add priority 101 lookup 52"),
    ),
]
