"""Faults that only a packet from a pod shows, made with nftables. Only the node at fault may be gated."""

import re

import pytest

from integration.canary_fleet import DATAPATH, SUSPECT, fleet_in
from integration.faults import STARTUP_TAINT
from integration.test_snapshot import replayed
from integration.vendoring import probes_of, wait_for_probe
from lab import canary, packet_faults, trial
from lab.canary import Canary, dropping, firewall, serving_dns
from lab.cluster import DUAL_STACK, IPV6
from lab.networks import FLANNEL_VXLAN, KIND
from lab.packet_faults import together
from lab.waiting import holds, wait_for

SERVICE = ("10.96.0.1", 443)


@pytest.fixture
def fleet(lab):
    with fleet_in(lab) as made:
        yield made


# A node's trials are 20 s apart, so each fault has a node of its own.
ROUNDS = {
    "dead paths": [
        (packet_faults.forwards_nothing, "NoPath", "this node does not forward its pods' packets"),
        (packet_faults.loses_tcp, "NoPath", ""),
        (lambda node: dropping(node, "input", "udp dport 8472"), "NoPath", "pods on"),
        (packet_faults.rejects_what_it_should_forward, "NoPath", ""),
    ],
    "one way": [
        (packet_faults.lets_nobody_in, "NoPath", "lets no new connections in"),
        (packet_faults.lets_nobody_out, "NoPath", "this node's pods cannot connect"),
        (packet_faults.pods_reach_nothing, "PodUnreachableFromNode", ""),
        (packet_faults.cannot_probe_its_pods, "PodUnreachableFromNode", "the kubelet's probes fail"),
    ],
    "loss": [
        (packet_faults.loses_large_packets, "LargePacketsLost", ""),
        (lambda node: packet_faults.loses(node, 20), "PacketLoss", "% of packets are lost"),
        (lambda node: packet_faults.loses(node, 50), "PacketLoss", "% of packets are lost"),
        (lambda node: packet_faults.loses(node, 90), None, ""),
    ],
}


@pytest.mark.parametrize("faults", ROUNDS.values(), ids=ROUNDS)
def test_each_fault_gates_its_node_and_does_not_even_steer_pods_from_another(lab, fleet, faults):
    fleet.start(nodes := lab.add_nodes(len(faults), FLANNEL_VXLAN))
    for node, (fault, reason, saying) in zip(nodes, faults, strict=True):
        with fleet.gating_only(node, steering=()), fault(node):
            fleet.wait_until_gated(node, reason, saying)


def test_working_nodes_that_look_broken_are_not_gated(lab, fleet):
    fleet.start(nodes := lab.add_nodes(5, FLANNEL_VXLAN))
    clamped, filtered, lonely, lossy, _ = fleet.agents
    assert re.search(rf"Canary +{nodes[1].name} \(.+\): ok, [\d.]+ ms", clamped.get("/")[1])
    states = [
        packet_faults.clamps_to_a_small_mtu(clamped.node),
        packet_faults.admits_only_high_tcp_ports_and_dns(filtered.node),
        packet_faults.cuts_off(lonely.node, fleet.canaries[2].pod.addresses[4]),
    ]
    with fleet.gating_only(steering=[lonely.node]), together(states):
        wait_for_probe(clamped, "canary/peers", "warn")
        wait_for_probe(lonely, "canary/peers", "warn", "NoPath", saying="overruled by a trial pod")
        fleet.stays_ungated()
        assert replayed(lonely.command("snapshot").stdout) == lonely.check()
    with fleet.gating_only(steering=()), packet_faults.clamps_to_a_small_mtu(clamped.node):
        wait_for_probe(clamped, "canary/peers", "warn", "SmallPathMTU")
    with fleet.gating_only(steering=()), packet_faults.admits_only_high_tcp_ports_and_dns(filtered.node):
        wait_for_probe(filtered, "canary/peers", "warn", "UDPLost")
    with fleet.gating_only(steering=[lossy.node]), packet_faults.loses(lossy.node, 5):
        lossy.node.object.wait_for_taints(SUSPECT)
        fleet.stays_ungated()


def test_under_ufw_on_every_node_the_one_that_denies_routed_traffic_is_gated(lab, fleet):
    nodes = lab.add_nodes(3, FLANNEL_VXLAN)
    with together(map(packet_faults.runs_ufw, nodes)):
        fleet.start(nodes)
        with fleet.gating_only(nodes[0], steering=()), packet_faults.forwards_nothing(nodes[0]):
            fleet.wait_until_gated(nodes[0], "NoPath")


def test_a_node_that_may_open_no_connection_is_gated_once_the_others_prove_to_be_alive(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3))
    with fleet.gating_only(nodes[0], steering=()), packet_faults.opens_no_connection_to(nodes[0], nodes[1:]):
        fleet.wait_until_gated(nodes[0], "NoPath", "the node itself does not reach those nodes")


def test_with_ipv6_alone(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3, KIND, IPV6))
    faults = (
        (packet_faults.forwards_nothing, "NoPath"),
        (packet_faults.loses_large_packets, "LargePacketsLost"),
    )
    for node, (fault, reason) in zip(nodes, faults, strict=False):
        with fleet.gating_only(node), fault(node):
            fleet.wait_until_gated(node, reason)


def test_each_family_is_tried_and_blamed_apart(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3, KIND, DUAL_STACK))
    with fleet.gating_only(nodes[0]), dropping(nodes[0], "forward", "meta nfproto ipv6"):
        wait_for_probe(fleet.agents[0], "canary/peers-ipv6", "fail", "NoPath")
        wait_for_probe(fleet.agents[1], "canary/peers-ipv6", "warn", "NoPath")
        fleet.wait_for_all("canary/peers", "pass")
        nodes[0].object.wait_for_taints(DATAPATH)
    inbound = f"ct state new ip6 daddr {nodes[1].pod_cidrs[6]} ip6 saddr != {nodes[1].pod_cidrs[6]}"
    with fleet.gating_only(nodes[1]), dropping(nodes[1], "forward", inbound):
        fleet.wait_until_gated(nodes[1], "NoPath", "over IPv6")
    with fleet.gating_only(), together(dropping(node, "forward", "meta nfproto ipv6") for node in nodes):
        fleet.wait_for_all("canary/peers-ipv6", "warn", "NoPath")


def test_replaced_canaries_never_taint_and_only_success_lifts_a_gate(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3))
    with fleet.gating_only(steering=()):
        for old in fleet.canaries:
            old.close()
        fleet.canaries = [fleet.add_canary(node) for node in nodes]
        for agent, new in zip(fleet.agents, [*fleet.canaries[1:], fleet.canaries[0]], strict=True):
            agent.wait_for_status(
                lambda status, new=new: str(new.pod.addresses[4]) in str(status["canary"]), "it"
            )

    node, agent = nodes[0], fleet.agents[0]
    with fleet.gating_only(node), packet_faults.forwards_nothing(node):
        fleet.wait_until_gated(node, "NoPath")
        with node.object.watch() as history:
            fleet.controller.stop()
            agent.stop()
            wait_for_probe(agent.start(), "canary/peers", "fail", "NoPath")
            fleet.canaries[0].close()
            wait_for_probe(agent, "canary/peers", "fail", "CanarySilent")
            fleet.add_canary(node)
            wait_for_probe(agent, "canary/peers", "fail", "NoPath")
        assert all(DATAPATH in str(event["object"]["spec"]) for event in history)


def test_without_a_controller_or_without_a_trial_pod_a_bad_path_only_makes_a_node_suspect(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3), trials=False)
    with fleet.gating_only(), packet_faults.forwards_nothing(nodes[0]):
        wait_for(lambda: trial.is_wanted(nodes[0]), "the request for a trial pod")
        holds(lambda: nodes[0].object.taints() == {SUSPECT}, "only the soft taint", 7)
    fleet.controller.stop()
    with fleet.gating_only(), trial.on_demand(lab, nodes[1:]), packet_faults.forwards_nothing(nodes[1]):
        fleet.agents[1].wait_for_status(
            lambda status: (status["trial"] or {}).get("phase") == "failed", "a trial"
        )
        holds(lambda: nodes[1].object.taints() == {SUSPECT}, "only the soft taint", 3)


def test_the_first_node_becomes_ready_before_its_canary_and_without_dns(lab):
    canary.prepare(lab)
    node = lab.add_node(taints=[STARTUP_TAINT])
    agent = lab.start_agent(node, flags=canary.agent_flags())
    node.object.wait_for_taints()
    own = Canary(lab, node, nameserver=node.addresses[4], service=(str(node.addresses[4]), 443))
    try:
        wait_for_probe(agent, "canary/dns", "warn", "DNSFailing")
        wait_for_probe(agent, "canary/service", "warn", "ServiceUnreachable")
        assert agent.status()["ready"] is True
    finally:
        own.close()


def test_dns_and_a_named_service_gate_a_node_only_if_they_work_on_others(lab, fleet):
    nodes = lab.add_nodes(3)
    with serving_dns(nodes[2].runtime.add_pod()) as address:
        fleet.start(nodes, nameserver=address, flags=["--canary-service=any.name:53"])
        fleet.wait_for_all("canary/service", "pass")
        with fleet.gating_only(nodes[0], steering=()), packet_faults.loses_dns_queries(nodes[0]):
            fleet.wait_until_gated(nodes[0], "DNSFailing")
            assert probes_of(fleet.agents[0].status())["canary/service"]["result"] == "pass"
        with fleet.gating_only(nodes[1], steering=()), dropping(nodes[1], "forward", "tcp dport 53"):
            fleet.wait_until_gated(nodes[1], "ServiceUnreachable")
        with fleet.gating_only(steering=()):
            with dropping(nodes[2], "forward", "udp dport 53"):
                fleet.wait_for_all("canary/dns", "warn", "DNSFailing")
                fleet.stays_ungated()
            fleet.wait_for_all("canary/dns", "pass")


def test_a_dead_service_says_whether_the_proxys_rules_or_masquerading_are_lost(lab, fleet):
    one, other, _ = nodes = lab.add_nodes(3)
    # The API server has no route to pods, so they reach it only by masquerading.
    endpoint = f"{one.gateways[4]}:{lab.control_plane.port}"
    proxying = (
        f"type nat hook prerouting priority -100; ip daddr {SERVICE[0]} tcp dport 443 dnat ip to {endpoint}"
    )
    masquerading = "type nat hook postrouting priority 100; ip daddr != 10.244.0.0/16 masquerade"
    with (
        together(firewall(node, proxying) for node in nodes),
        together(firewall(n, masquerading) for n in nodes[1:]),
    ):
        with firewall(one, masquerading):
            fleet.start(nodes, service=SERVICE, flags=[f"--canary-external={endpoint}"])
            for name in ("service", "external"):
                fleet.wait_for_all(f"canary/{name}", "pass")
            with (
                fleet.gating_only(other),
                dropping(other, "prerouting", f"ct original ip daddr {SERVICE[0]}"),
            ):
                fleet.wait_until_gated(other, "ServiceUnreachable", "reaches the Service's endpoint directly")
        fleet.wait_until_gated(one, "ServiceUnreachable", "masquerading")
        wait_for_probe(fleet.agents[0], "canary/masquerade", "warn", "MasqueradeMissing")
        with firewall(one, masquerading):
            one.object.wait_for_taints()
        with packet_faults.forwards_nothing(other):
            fleet.agents[1].wait_for_status(
                lambda status: "Repair that first" in probes_of(status)["canary/service"].get("remedy", ""),
                "the dead paths as the Service's remedy",
            )


def test_a_route_event_brings_a_round_forward_and_the_failing_probe_is_named_as_the_cause(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3), interval="10m", trials=False)
    nodes[0].ip(*(f"route replace blackhole {peer.pod_cidrs[4]}" for peer in nodes[1:]))
    found = wait_for_probe(fleet.agents[0], "canary/peers", "fail", "NoPath", saying="the likely cause")
    assert "kindnet/peer-routes" in found["message"]
