"""Settings that follow the Node's labels."""

import contextlib
import json

from integration.faults import CNI_TAINT, break_cni, wait_until_gated
from lab.proxy import Proxy
from lab.waiting import wait_for


def pooled(rest, **pool):
    return rest | {"pools": [{"name": "blue", "nodeSelector": {"pool": "blue"}} | pool]}


def move(node, pool):
    node.object.patch({"metadata": {"labels": {"pool": pool}}})


def test_taints_follow_a_node_into_its_pool_and_out_of_it(lab, node):
    agent = lab.start_agent(node, pooled({"taints": {"enabled": False}}, taints={"enabled": True}))
    break_cni(node)
    node.object.wait_for_condition("PodNetworkReady", "False")
    assert (node.object.taints(), agent.status()["pools"]) == (set(), [])

    move(node, "blue")
    wait_until_gated(node)
    assert (lab.slot_holders(), agent.status()["pools"]) == ([node.name], ["blue"])

    # The next agent must not lift the taint for want of having read the labels.
    agent.stop()
    agent.start().wait_for_publishing("ok")
    assert node.object.taints() == {CNI_TAINT}
    assert "lifted" not in agent.log()

    move(node, "green")
    node.object.wait_for_taints()
    wait_for(lambda: not lab.slot_holders(), "the slot to be freed")


def test_an_exempt_node_is_not_tainted_by_a_verdict_from_before_its_node_was_read(lab):
    node = lab.add_node()
    move(node, "blue")
    break_cni(node)
    with lab.accounts.forbidding("list", "nodes"):
        agent = lab.start_agent(node, pooled({}, taints={"enabled": False}))
        agent.wait_for_verdict("PodNetworkReady", "False")
    node.object.wait_for_condition("PodNetworkReady", "False")

    assert node.object.taints() == set()
    assert "added" not in agent.log()


def test_a_write_that_loses_the_race_with_a_new_label_is_not_repeated_under_the_old_settings(lab, node):
    with contextlib.closing(Proxy(lab.control_plane)) as proxy:
        # With no slot to claim, nothing comes between the fresh read of the Node and the next write.
        rest = {"cluster": {"apiServer": proxy.url}, "taints": {"budget": "100%"}}
        agent = lab.start_agent(node, pooled(rest, taints={"enabled": False}), port=proxy.port)
        agent.wait_until_ready()
        proxy.withhold_watch_events()
        race = proxy.precede(f"^PATCH .*{CNI_TAINT}", lambda: move(node, "blue"))
        break_cni(node)
        node.object.wait_for_condition("PodNetworkReady", "False")

        assert race.hits == proxy.times_of(f'^PATCH .*"key": ?"{CNI_TAINT}"')
        assert node.object.taints() == set()


def test_the_agent_check_and_a_snapshot_all_use_the_pools_probes(lab, node):
    agent = lab.start_agent(node, pooled({}, probes={"warnOnly": ["node/binaries"]}))
    break_cni(node)
    wait_until_gated(node)
    assert agent.check()[0] == 1

    move(node, "blue")
    node.object.wait_for_taints()
    assert agent.check()[0] == 0
    settings = json.loads(agent.command("snapshot").stdout)["settings"]
    assert (settings["probes"]["warnOnly"], settings["pools"]) == (["node/binaries"], [])
