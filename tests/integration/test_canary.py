"""Faults that only a packet from a pod shows, made with nftables. Only the node at fault may be tainted."""

import contextlib
import http.client
import re
import socket
import threading

import pytest

from integration.canary_fleet import DATAPATH, fleet_in
from integration.faults import STARTUP_TAINT
from integration.vendoring import probes_of, wait_for_probe
from lab import canary
from lab.canary import AGENT_PORT, ECHO_PORT
from lab.cluster import DUAL_STACK, IPV4, IPV6
from lab.networks import FLANNEL_VXLAN, KIND
from lab.waiting import holds, wait_for
from netready.proof.pod.wire import Flag, Packet


@pytest.fixture
def fleet(lab):
    with fleet_in(lab) as made:
        yield made


@contextlib.contextmanager
def dropping(rules_by_node):
    for node, (hook, rule) in rules_by_node.items():
        node.run(
            "nft --file -",
            input=f"table inet fault {{ chain c {{ type filter hook {hook} priority 0; {rule} drop; }}; }}",
        )
    yield
    for node in rules_by_node:
        node.run("nft delete table inet fault")


def cut(side, other):
    return {
        node: ("input", f"ip saddr {{ {', '.join(str(one.addresses[4]) for one in other)} }}")
        for node in side
    }


def test_five_nodes_and_five_faults(lab, fleet):
    fleet.start(nodes := lab.add_nodes(5, FLANNEL_VXLAN))
    assert all(
        one["roundTripMs"] > 0 for one in fleet.agents[0].status()["canary"] if one["roundTripMs"] is not None
    )
    assert re.search(rf"Canary +{nodes[1].name} \(.+\): ok, [\d.]+ ms", fleet.agents[0].get("/")[1])
    for node, rules, reason in (
        (nodes[0], {nodes[0]: ("input", "udp dport 8472")}, "NoPath"),
        (nodes[1], {nodes[1]: ("forward", "")}, "NoPath"),
        (nodes[2], {nodes[2]: ("forward", "meta length > 1300")}, "LargePacketsLost"),
        (nodes[3], cut([nodes[3]], nodes) | cut(lab.peers(nodes[3]), [nodes[3]]), "NoPath"),
    ):
        with fleet.tainting_only(node), dropping(rules):
            node.object.wait_for_condition("ConnectivityReady", "False", reason)
            node.object.wait_for_taints(DATAPATH)

    # Down the middle, nobody can tell.
    with fleet.tainting_only(), dropping(cut(nodes[:2], nodes[2:]) | cut(nodes[2:], nodes[:2])):
        for agent in fleet.agents:
            wait_for_probe(agent, "canary/peers", "warn", "NoPath")
        holds(lambda: not any(node.object.taints() for node in nodes), "no taint", 2)

    with fleet.tainting_only():
        nodes[4].set_carrier(False)
        for agent in fleet.agents[:4]:
            agent.wait_for_status(
                lambda s: f"reach {nodes[4].name};" in probes_of(s)["canary/peers"]["message"],
                "one lost peer",
            )
        with fleet.agents[4].paused():
            nodes[4].set_carrier(True)
            fleet.agents[4].process.stop()
        fleet.nodes, fleet.agents = nodes[:4], fleet.agents[:4]
        nodes[4].object.delete()


def test_nobody_is_blamed_where_all_fail_or_two_die(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3))
    with fleet.tainting_only(), dropping(dict.fromkeys(nodes, ("forward", ""))):
        for agent in fleet.agents:
            wait_for_probe(agent, "canary/peers", "warn", "NoPath")
        holds(lambda: not any(node.object.taints() for node in nodes), "no taint", 2)

    # Their Nodes still say that they reach each other.
    for one in fleet.agents[1:] + fleet.canaries[1:]:
        one.process.stop()
    wait_for_probe(fleet.agents[0], "canary/peers", "warn", "CanaryPortClosed")
    for node in nodes[1:]:
        node.set_carrier(False)
    wait_for_probe(fleet.agents[0], "canary/peers", "warn", "NoPath", saying="nobody can tell")
    holds(lambda: not nodes[0].object.taints(), "no taint", 2)


def test_with_ipv6_alone(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3, KIND, IPV6))
    for rule, reason in (("", "NoPath"), ("meta length > 1300", "LargePacketsLost")):
        with fleet.tainting_only(nodes[0]), dropping({nodes[0]: ("forward", rule)}):
            nodes[0].object.wait_for_condition("ConnectivityReady", "False", reason)
            nodes[0].object.wait_for_taints(DATAPATH)


def test_each_family_is_tried_and_blamed_apart(lab, fleet):
    fleet.start(nodes := lab.add_nodes(2, KIND, DUAL_STACK))
    with fleet.tainting_only(nodes[0]), dropping({nodes[0]: ("forward", "meta nfproto ipv6")}):
        wait_for_probe(fleet.agents[0], "canary/peers-ipv6", "fail", "NoPath")
        wait_for_probe(fleet.agents[1], "canary/peers-ipv6", "warn", "NoPath")
        fleet.wait_for_all("canary/peers", "pass")
        nodes[0].object.wait_for_taints(DATAPATH)


def test_a_missing_or_replaced_canary_never_taints_and_a_restart_keeps_a_verdict(lab, fleet):
    fleet.start(nodes := lab.add_nodes(3))
    with fleet.tainting_only():
        for old in fleet.canaries:
            old.close()
        fleet.canaries = [fleet.add_canary(node) for node in nodes]
        for agent, new in zip(fleet.agents, fleet.canaries[::-1], strict=True):
            wanted = str(new.pod.addresses[4])
            agent.wait_for_status(
                lambda s, w=wanted, n=new, a=agent: n.node is a.node or w in str(s["canary"]), "a new address"
            )

    node, agent = nodes[0], fleet.agents[0]
    with fleet.tainting_only(node), dropping({node: ("forward", "")}):
        before = node.object.wait_for_condition("ConnectivityReady", "False")
        agent.stop()
        agent.start().wait_for_status(
            lambda status: probes_of(status).get("canary/peers", {}).get("result") == "fail",
            "the same verdict",
        )
        assert (
            node.object.conditions()["netready/ConnectivityReady"]["lastTransitionTime"]
            == before["lastTransitionTime"]
        )


def test_the_first_node_becomes_ready_before_its_canary_and_without_dns(lab, fleet):
    node = lab.add_node(taints=[STARTUP_TAINT])
    agent = lab.start_agent(node, flags=canary.agent_flags(node))
    node.object.wait_for_taints()
    fleet.add_canary(node, nameserver=node.addresses[4], service=(str(node.addresses[4]), 443))
    wait_for_probe(agent, "canary/dns", "warn", "DNSFailing")
    wait_for_probe(agent, "canary/service", "warn", "ServiceUnreachable")
    assert agent.status()["ready"] is True


@contextlib.contextmanager
def nameserver(pod):
    """Answers every query for an IPv4 address, and accepts TCP connections."""

    def serve(receive):
        with contextlib.suppress(OSError, TypeError):  # a socket that is shut down gives no sender
            while True:
                receive()

    def answer():
        query, client = udp.recvfrom(512)
        wants_ipv4 = query[-4:-2] == b"\0\1"
        record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + pod.addresses[4].packed
        udp.sendto(
            query[:2] + b"\x85\x80\0\1\0" + bytes([wants_ipv4]) + bytes(4) + query[12:] + record * wants_ipv4,
            client,
        )

    with pod.namespace.socket(4) as udp, pod.namespace.socket(4, socket.SOCK_STREAM) as tcp:
        for server in (udp, tcp):
            server.bind(("", 53))
        tcp.listen()
        for receive in (answer, lambda: tcp.accept()[0].close()):
            threading.Thread(target=serve, args=(receive,), daemon=True).start()
        yield pod.addresses[4]
        for server in (udp, tcp):
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)


def test_service_and_dns_fail_a_node_only_when_its_peers_succeed(lab, fleet):
    nodes = lab.add_nodes(3)
    with nameserver(nodes[2].runtime.add_pod()) as address:
        fleet.start(nodes, nameserver=address, flags=[f"--service={address}:53"])
        for protocol, reason in (("tcp", "ServiceUnreachable"), ("udp", "DNSFailing")):
            with (
                fleet.tainting_only(nodes[0]),
                dropping({nodes[0]: ("forward", f"{protocol} dport 53 reject; {protocol} dport 53")}),
            ):
                nodes[0].object.wait_for_condition("ConnectivityReady", "False", reason)
        with fleet.tainting_only():
            with dropping({nodes[2]: ("forward", "th dport 53 reject; th dport 53")}):
                for agent in fleet.agents:
                    wait_for_probe(agent, "canary/dns", "warn", "DNSFailing")
            for agent in fleet.agents:
                wait_for_probe(agent, "canary/dns", "pass")


def test_a_canary_with_no_news_sends_few_reports_and_does_without_heartbeats_too(lab, fleet):
    fleet.start(nodes := lab.add_nodes(2))
    node, own = nodes[0], fleet.canaries[0].pod.addresses[4]
    to_agent = f"ip saddr {own} th dport {AGENT_PORT}"
    rules = f"{to_agent} tcp flags syn counter; {to_agent} meta l4proto udp counter"

    def counts():
        return [int(one) for one in re.findall(r"packets (\d+)", node.run("nft list ruleset"))]

    with canary.firewall(node, f"type filter hook input priority 0; {rules}"):
        reports, heartbeats = wait_for(lambda: (found := counts())[1] >= 26 and found, "heartbeats")
        assert 1 <= reports < heartbeats / 3
        with canary.dropping(node, "input", f"{to_agent} meta l4proto udp"):
            wait_for(lambda: counts()[0] >= reports + 8, "a report in each round")
            assert probes_of(fleet.agents[0].status())["canary/peers"]["result"] == "pass"


def test_no_other_pod_is_believed_and_the_echo_does_not_amplify(lab, fleet):
    fleet.start(lab.add_nodes(1, KIND, IPV4))
    (node,), (own,) = fleet.nodes, fleet.canaries
    other = node.runtime.add_pod()

    def status_of(pod, method, path, uid):
        def send():
            with contextlib.closing(
                http.client.HTTPConnection(str(node.addresses[4]), AGENT_PORT, timeout=30)
            ) as connection:
                connection.request(method, path, "{}", {"X-Pod-Uid": uid})
                return connection.getresponse().status

        return pod.namespace.call(send)

    assert status_of(other, "POST", "/canary", own.uid) == 403
    assert status_of(own.pod, "POST", "/canary", "another") == 403
    assert status_of(own.pod, "POST", "/canary", own.uid) == 400
    assert status_of(own.pod, "GET", "/status", own.uid) == 404

    for address in ((str(own.pod.addresses[4]), ECHO_PORT), (str(node.addresses[4]), AGENT_PORT)):
        with other.namespace.socket(4) as client:
            client.settimeout(30)
            client.connect(address)
            request = Packet(Flag(0), 0, b"12345678").encode("ab")
            for ignored in (b"", request[:-1], b"x" * 100, Packet(Flag.REPLY, 0, b"87654321").encode("ab")):
                client.send(ignored)
            for size in (len(request), len(request) + 1, 900):
                client.send(request.ljust(size, b"\0"))
                assert len(reply := client.recv(2000)) == size and b"12345678" in reply
    wait_for(lambda: fleet.agents[0].status()["ready"], "nothing to have changed")
