"""Two nodes are enough to place the blame, and what only looks like a fault of one node never taints."""

import contextlib
import socket

import pytest

from integration.canary_fleet import CONFIG, DATAPATH, fleet_in
from integration.vendoring import daemon, wait_for_probe
from lab import canary
from lab.canary import AGENT_PORT, ECHO_PORT, dropping, firewall
from lab.networks import FLANNEL_VXLAN
from lab.waiting import wait_for
from netready.proof.pod import wire
from netready.proof.pod.exchange import Handshake, Ping, exchange

SERVICE = ("10.96.0.1", 443)
OUR_PORTS = f"th dport {{ {AGENT_PORT}, {ECHO_PORT} }}"


@pytest.fixture
def fleet(lab):
    with fleet_in(lab) as made:
        yield made


@contextlib.contextmanager
def together(*managers):
    with contextlib.ExitStack() as stack:
        for manager in managers:
            stack.enter_context(manager)
        yield


def test_of_two_nodes_only_the_broken_one_is_tainted(lab, fleet):
    fleet.start(nodes := lab.add_nodes(2, FLANNEL_VXLAN))
    for broken, rule, reason in (
        (0, "drop", "NoPath"),
        (1, "reject", "NoPath"),
        (0, "meta length > 1300 drop", "LargePacketsLost"),
    ):
        with (
            fleet.tainting_only(nodes[broken]),
            firewall(nodes[broken], f"type filter hook forward priority 0; {rule}"),
        ):
            nodes[broken].object.wait_for_taints(DATAPATH)
            here = "failing: pod to pod, pod to the peer's node; working"
            wait_for_probe(fleet.agents[broken], "canary/peers", "fail", reason, saying=here)
            there = "failing: pod to pod, node to the peer's pod; working"
            wait_for_probe(fleet.agents[1 - broken], "canary/peers", "warn", reason, saying=there)

    with fleet.tainting_only(), dropping(nodes[0], "input", "udp dport 8472"):
        fleet.wait_for_all("canary/peers", "warn", "NoPath", saying="vxlan on flannel.1, UDP port 8472")
        fleet.stays_untainted()


def test_what_looks_like_a_fault_of_one_of_two_nodes(lab, fleet):
    one, other = nodes = lab.add_nodes(2)
    fleet.start(nodes, CONFIG | {"probes": {"disable": ["kindnet"]}})

    # The other node has lost its route to this one's pods, and so drops their packets too.
    with fleet.tainting_only():
        other.sysctl("net.ipv4.conf.all.rp_filter", 1)
        other.ip(f"route replace blackhole {one.pod_cidrs[4]}")
        fleet.wait_for_all("canary/peers", "warn", "NoPath")
        fleet.stays_untainted()
        lab.restore(other)

    def denying(*directions):
        """A default-deny NetworkPolicy, which lets replies pass."""
        return together(
            *(
                dropping(
                    node, "forward", *(f"ct state new ip {way} {node.pod_cidrs[4]}" for way in directions)
                )
                for node in nodes
            )
        )

    for reason, state in (
        ("NoPath", denying("saddr", "daddr")),
        ("NoPath", denying("saddr")),
        ("CanaryPortClosed", dropping(one, "forward", OUR_PORTS)),
        # The other node cannot answer this one's pods. To them, that is like a drop on their own node.
        ("NoPath", dropping(other, "postrouting", f"ip daddr {one.pod_cidrs[4]}")),
    ):
        with fleet.tainting_only(), state:
            fleet.wait_for_all("canary/peers", "warn", reason)
            fleet.stays_untainted()


def test_our_own_ports_closed_on_one_of_three_nodes(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3))
    with fleet.tainting_only(), dropping(nodes[0], "forward", f"udp dport {ECHO_PORT}"):
        fleet.wait_for_all("canary/peers", "warn", "CanaryPortClosed")
        fleet.stays_untainted()
    with (
        fleet.tainting_only(),
        together(*(dropping(nodes[0], hook, OUR_PORTS) for hook in ("prerouting", "output"))),
    ):
        wait_for_probe(fleet.agents[0], "canary/peers", "skipped")
        fleet.stays_untainted()


def test_a_route_event_makes_the_canary_look_and_a_busy_port_does_no_harm(lab, fleet):
    one, other = nodes = lab.add_nodes(2)
    with other.namespace.socket(4) as squatter:
        squatter.bind(("", AGENT_PORT))
        theirs = fleet.add_canary(other)
        lab.start_agent(other, CONFIG, flags=canary.agent_flags(other))
        wait_for(
            lambda: "netready/canary" in other.object.get()["metadata"].get("annotations", {}),
            "the peer's canary",
        )
        agent = lab.start_agent(one, CONFIG, flags=canary.agent_flags(one))
        agent.wait_until_ready()
        fleet.add_canary(one, interval="10m")
        agent.wait_for_status(
            lambda status: [row["result"] for row in status["canary"]] == ["ok"], "the peer"
        )
        one.ip(f"route add blackhole {theirs.pod.addresses[4]}")
        assert wait_for_probe(agent, "canary/peers", "warn", "NoPath")["evidence"]["lost"] == [nodes[1].name]


def proxying(node, endpoint):
    """What kube-proxy does for the kubernetes Service."""
    return firewall(
        node,
        f"type nat hook prerouting priority -100; ip daddr {SERVICE[0]} tcp dport 443 dnat ip to {endpoint}",
    )


def masquerading(node):
    return firewall(node, "type nat hook postrouting priority 100; ip daddr != 10.244.0.0/16 masquerade")


def without_service(node):
    return dropping(node, "prerouting", f"ct original ip daddr {SERVICE[0]}")


def test_the_kubernetes_service_and_masquerading_with_two_nodes(lab, fleet):
    one, other = nodes = lab.add_nodes(2)
    # The API server has no route to pods, so they reach it only by masquerading.
    endpoint = f"{one.gateways[4]}:{lab.control_plane.port}"
    with together(*(proxying(node, endpoint) for node in nodes), masquerading(other)):
        with masquerading(one):
            fleet.start(nodes, service=SERVICE, flags=[f"--external={endpoint}"])
            for name in ("service", "external", "masquerade"):
                fleet.wait_for_all(f"canary/{name}", "pass")

            with fleet.tainting_only(one), without_service(one):
                one.object.wait_for_taints(DATAPATH)
                clue = "reaches the Service's endpoint directly"
                wait_for_probe(fleet.agents[0], "canary/service", "fail", "ServiceUnreachable", saying=clue)

            with (
                fleet.tainting_only(),
                together(*(dropping(node, "forward", f"ip daddr {one.gateways[4]}") for node in nodes)),
            ):
                for name in ("service", "external"):
                    fleet.wait_for_all(f"canary/{name}", "warn")
                fleet.stays_untainted()
            fleet.wait_for_all("canary/service", "pass")
            fleet.wait_for_all("canary/external", "pass")

        with contextlib.ExitStack() as repair, fleet.tainting_only(one):
            wait_for_probe(fleet.agents[0], "canary/masquerade", "warn", "MasqueradeMissing")
            for name in ("service", "external"):
                wait_for_probe(fleet.agents[0], f"canary/{name}", "fail", saying="masquerade")
            one.object.wait_for_taints(DATAPATH)
            repair.enter_context(masquerading(one))


def test_kube_proxy_is_judged_by_what_it_says(lab, fleet):
    fleet.start([node := lab.add_node()], CONFIG | {"timing": {"resync": "300ms"}})
    (agent,), address = fleet.agents, ("127.0.0.1", 10256)
    wait_for_probe(agent, "canary/kube-proxy", "skipped")
    with daemon(node, address, body=b'{"lastUpdated": ""}') as server:
        wait_for_probe(agent, "canary/kube-proxy", "pass")
        server.status = 503
        wait_for_probe(agent, "canary/kube-proxy", "fail", "KubeProxyUnhealthy")
        server.body = b'{"lastUpdated": "", "nodeEligible": false}'
        wait_for_probe(agent, "canary/kube-proxy", "pass")
    wait_for_probe(agent, "canary/kube-proxy", "fail", saying="no longer answers")
    node.object.wait_for_taints(DATAPATH)
    with daemon(node, address):
        node.object.wait_for_taints()


def test_a_pod_that_inherits_a_canarys_address_cannot_answer_for_it(lab, fleet):
    node = lab.add_node()
    heir = fleet.add_canary(node)
    address = str(heir.pod.addresses[4])

    def answered(uid):
        ping = Ping(address, ECHO_PORT, wire.key_of(uid))
        node.namespace.call(lambda: exchange([ping], 1))
        return ping.answered

    wait_for(lambda: answered(heir.uid), "its own answer")
    assert not answered("the uid of the canary that is gone")


def test_a_server_never_sees_the_canarys_connections(lab):
    node = lab.add_node()
    with node.namespace.socket(4, socket.SOCK_STREAM) as server:
        server.bind(("127.0.0.1", 443))
        server.listen()
        server.setblocking(False)
        handshake = Handshake("127.0.0.1", 443)
        node.namespace.call(lambda: exchange([handshake], 30))
        assert handshake.answered
        with pytest.raises(BlockingIOError):
            server.accept()
