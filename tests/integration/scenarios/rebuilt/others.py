"""Terway, Weave, Kilo and Linkerd's plugin."""

from integration.scenarios.rebuilt.rows import (
    MeasuredRecognised,
    Recognised,
    Tolerated,
    answer,
    dead_daemon,
    ip,
    link_missing,
    never_answered,
    restart_cni,
    token_expired,
    unready_daemon,
)
from lab.rebuilt.others import (
    KILO,
    KILO_HEALTH,
    KILO_LEADER,
    LINKERD,
    LINKERD_KUBECONFIG,
    TERWAY,
    TERWAY_SOCKET,
    TERWAY_WITH_CILIUM,
    WEAVE,
    WEAVE_ROUTER,
)


def route_through_leader(scene):
    leader, *remote = scene.peers
    scene.node.ip(*(f"route replace {peer.pod_cidrs[4]} via {leader.addresses[4]}" for peer in remote))


ROWS = [
    Recognised("Terway with Cilium chained", TERWAY_WITH_CILIUM),
    dead_daemon("terwayd is dead", TERWAY, TERWAY_SOCKET, confined=True),
    Recognised("Weave", WEAVE),
    Tolerated(
        "Weave waits for addresses",
        WEAVE,
        answer(WEAVE_ROUTER, WEAVE.status("waiting for IP(s) to become available")),
        warning="DaemonNotReady",
    ),
    dead_daemon("Weave's router is dead", WEAVE, WEAVE_ROUTER),
    unready_daemon("Weave's router is starting", WEAVE, WEAVE_ROUTER, WEAVE.status(code=503)),
    link_missing("Weave's bridge is gone", WEAVE, "weave"),
    MeasuredRecognised("Kilo, which is not taken for kube-router", KILO),
    Tolerated(
        "Kilo reaches other locations through its leader",
        KILO,
        route_through_leader,
        peers=3,
        truth=None,
        covers=("H63",),
    ),
    Tolerated(
        "Kilo's leader has its tunnel down",
        KILO_LEADER,
        ip("link set kilo0 down"),
        warning="LinkDown",
        repair=restart_cni,
        truth=None,
    ),
    never_answered("Kilo's health port is moved", KILO, KILO_HEALTH, absent="CNIPluginReady", truth=None),
    dead_daemon("Kilo is dead", KILO, KILO_HEALTH),
    Tolerated("Linkerd after kindnet", LINKERD, absent="CNIPluginReady", confined=True),
    token_expired("Linkerd's token has expired", LINKERD, LINKERD_KUBECONFIG),
]
