"""As root, `check` names what drops pod traffic. scenarios/filters.py has the states that draw no hint."""

import json

import pytest

from integration.scenarios.filters import (
    DOCKER,
    MASQUERADE,
    PODS,
    filter_tunnel,
    filters,
    flannel_accepts,
    iptables,
    nft,
    require_esp,
)
from integration.scenarios.printed import as_printed
from integration.scenarios.table import Scene
from integration.vendoring import daemon
from lab import pasting, sandbox
from lab.networks import FLANNEL_VXLAN, KIND, KIND_BRIDGE
from lab.runtime import BIN_DIR, CONF_DIR
from lab.truth import Outcome, measure

TCP_ONLY = filters(":INPUT DROP", "-A INPUT -p tcp -j ACCEPT", "-A INPUT -p icmp -j ACCEPT")
NO_NEW_PODS = f"-A FORWARD -d {PODS} -j REJECT --reject-with icmp-host-prohibited"

BLOCKED = {
    "Docker's policy": (FLANNEL_VXLAN, iptables(DOCKER), "iptables-nft -t filter: -P FORWARD DROP"),
    "flannel accepts another network": (
        FLANNEL_VXLAN,
        iptables(DOCKER, flannel_accepts("10.245.0.0/16")),
        "iptables-nft -t filter: -P FORWARD DROP",
    ),
    "only TCP is let in": (FLANNEL_VXLAN, iptables(TCP_ONLY), "iptables-nft -t filter: -P INPUT DROP"),
    "a legacy rule": (
        KIND,
        iptables(filters(NO_NEW_PODS), backend="legacy"),
        f"iptables-legacy -t filter: {NO_NEW_PODS}",
    ),
    "a table of the host's": (
        KIND,
        nft("forward", "ct state vmap { established : accept }", "ip saddr 172.17.0.0/16 accept", "reject"),
        "nft table inet host: chain guard, handle ",
    ),
    "a tc filter": (FLANNEL_VXLAN, filter_tunnel(2), "dev flannel.1 egress pref 7 bpf"),
    "an IPsec policy": (FLANNEL_VXLAN, require_esp(PODS), f"src {PODS} dst {PODS} dir out"),
}


def scene_of(lab, network):
    node, *peers = lab.add_nodes(2, network)
    return Scene(lab, node, peers)


@pytest.mark.parametrize(("network", "block", "rule"), BLOCKED.values(), ids=BLOCKED)
def test_the_culprit_is_named_and_the_verdict_stays(lab, network, block, rule):
    scene = scene_of(lab, network)
    block(scene)
    # As on a node, where there is seldom a kubeconfig.
    code, report = lab.agent(scene.node, credentials=None).check()
    (hint,) = report["hints"]
    assert hint["rule"].startswith(rule)
    assert (code, report["ready"]) == (0, True)
    assert measure(scene.node, scene.peers, patience=0.5).outcome is Outcome.NO_TRAFFIC

    as_printed(Scene(lab, scene.node, scene.peers, remedy=hint["remedy"]))
    # For a firewall's rule, as opposed to its policy, the command only shows the table.
    if hint["kind"] != "firewall" or "-P" in rule:
        assert measure(scene.node, scene.peers).outcome is Outcome.WORKS


def test_only_the_filter_that_drops_is_deleted(lab):
    scene = scene_of(lab, FLANNEL_VXLAN)
    filter_tunnel(0)(scene)
    before = scene.node.run("tc filter show dev flannel.1 egress")
    scene.node.run("tc filter add dev flannel.1 egress pref 7 bpf da bytecode '1,6 0 0 2'")
    (hint,) = lab.agent(scene.node).check()[1]["hints"]
    as_printed(Scene(lab, scene.node, scene.peers, remedy=hint["remedy"]))
    assert scene.node.run("tc filter show dev flannel.1 egress") == before


def test_an_ipsec_policy_is_kept_while_a_key_daemon_runs(lab):
    scene = scene_of(lab, FLANNEL_VXLAN)
    require_esp(PODS)(scene)
    (hint,) = lab.agent(scene.node).check()[1]["hints"]
    with scene.node.namespace.socket(4) as daemon:
        daemon.bind(("", 500))
        as_printed(Scene(lab, scene.node, scene.peers, remedy=hint["remedy"]))
    assert "proto esp" in scene.node.ip("xfrm policy")


def test_a_lost_jump_to_the_masquerade_chain_shows_in_the_text(lab):
    scene = scene_of(lab, FLANNEL_VXLAN)
    iptables(MASQUERADE)(scene)
    scene.node.run("iptables-nft -t nat -F POSTROUTING")
    outcome = lab.agent(scene.node).command("check")
    assert outcome.returncode == 0
    assert "Hint     nothing jumps to" in outcome.stdout and "-N FLANNEL-POSTRTG" in outcome.stdout
    command = outcome.stdout.partition(f"{pasting.ON_NODE}:\n")[2].splitlines()[0]
    pasting.on_node(scene.node, command)
    assert "-A POSTROUTING -j FLANNEL-POSTRTG" in scene.node.run("iptables-nft -t nat -S")


def test_a_tool_that_hangs_or_talks_nonsense_costs_only_its_own_hints(lab):
    scene, tools = scene_of(lab, FLANNEL_VXLAN), sandbox.scratch()
    require_esp(PODS)(scene)
    for name, script in (("nft", "exec /bin/sleep 600"), ("tc", "echo '[1]'")):
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    agent = lab.agent(scene.node, environment={"PATH": f"{tools}:/usr/bin"})
    outcome = agent.command("check", "-o", "json")
    assert (outcome.returncode, [hint["kind"] for hint in json.loads(outcome.stdout)["hints"]]) == (
        0,
        ["ipsec"],
    )
    assert outcome.stderr.count("some hints may be missing") == 1


@pytest.mark.parametrize("known", [KIND, KIND_BRIDGE], ids=["routed", "bridged"])
def test_a_cni_with_no_profile_gets_hints_once_it_has_a_pod(lab, known):
    scene = scene_of(lab, known)
    node, config = scene.node, known.config(scene.node)
    plugin = node.path(f"{BIN_DIR}/{config['plugins'][0]['type']}")
    node.write(f"{BIN_DIR}/acme", f'#!/bin/sh\nexec {plugin} "$@"\n', mode=0o755)
    config["plugins"][0]["type"] = "acme"
    node.path(known.config_file).unlink()
    node.write(f"{CONF_DIR}/10-acme.conflist", config | {"name": "acme"})
    iptables(DOCKER)(scene)
    agent = lab.agent(node, credentials=None)
    assert "No hints the firewall was not read" in agent.command("check").stdout

    node.runtime.add_pod()
    report = agent.check()[1]
    assert report["cni"]["profiles"] == []
    assert [hint["rule"] for hint in report["hints"]] == ["iptables-nft -t filter: -P FORWARD DROP"]


def test_where_no_route_names_a_peers_pods_the_agents_canary_does(lab):
    scene = scene_of(lab, KIND)
    node, (peer,) = scene.node, scene.peers
    node.ip(f"route delete {peer.pod_cidrs[4]}", f"route replace default via {peer.addresses[4]}")
    iptables(DOCKER)(scene)
    agent = lab.agent(node, credentials=None)
    report = agent.check()[1]
    assert report["hints"] == []

    target = {"name": peer.name, "address": str(peer.pod_cidrs[4][2]), "isPeer": True}
    with daemon(node, ("127.0.0.1", agent.port), body=json.dumps(report | {"canary": [target]}).encode()):
        assert [hint["rule"] for hint in agent.check()[1]["hints"]] == [
            "iptables-nft -t filter: -P FORWARD DROP"
        ]
