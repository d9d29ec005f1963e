import contextlib

import pytest
import yaml

from fulllab.tokens import turn
from integration.faults import CNI_TAINT, LABEL, STARTUP_TAINT, break_cni, wait_until_gated
from integration.operating import AGENT_LABELS, DAEMON_SETS, agents_daemon_set, existing, netready, report
from lab.accounts import LEASES
from lab.proxy import Proxy
from lab.waiting import holds

RENAMED = {"taints": {"keys": {"cni": "example.com/cni"}}}


def test_an_override_holds_until_it_is_cleared_or_ends(lab, node, agent):
    break_cni(node)
    wait_until_gated(node)
    netready(lab, "override", node.name, "--for", "1h")
    agent.wait_for_status(lambda status: status["overrideUntil"], "the override")
    holds(lambda: not node.object.taints() and LABEL in node.object.labels(), "no taint")
    assert (lab.slot_holders(), node.object.conditions()["netready/PodNetworkReady"]["status"]) == (
        [],
        "False",
    )
    assert "cleared the override" in netready(lab, "override", node.name, "--clear").stdout
    assert "none to clear" in netready(lab, "override", node.name, "--clear").stdout
    wait_until_gated(node)

    assert CNI_TAINT in netready(lab, "override", f"node/{node.name}", "--for", "2s").stdout
    wait_until_gated(node)
    assert lab.slot_holders() == [node.name]


def test_an_override_works_where_the_agent_is_dead_and_finds_renamed_keys(lab, node):
    break_cni(node)
    agent = lab.start_agent(node, RENAMED)
    node.object.wait_for_taints("example.com/cni")
    agent.stop()
    for key in (STARTUP_TAINT, "dedicated"):
        node.object.add_taint(key)
    config_map = {
        "metadata": {"name": "netready", "labels": AGENT_LABELS},
        "data": {"config.yaml": yaml.safe_dump(RENAMED)},
    }
    with existing(lab, "/api/v1/namespaces/netready/configmaps", config_map):
        netready(lab, "override", node.name, "--for", "1h")
    assert (node.object.taints(), lab.slot_holders()) == ({"dedicated"}, [])


def test_a_config_map_in_some_other_namespace_does_not_decide_what_is_lifted(lab, node):
    node.object.add_taint("example.com/cni")
    stray = {
        "metadata": {"name": "stray", "labels": AGENT_LABELS},
        "data": {"config.yaml": yaml.safe_dump(RENAMED)},
    }
    with existing(lab, "/api/v1/namespaces/kube-public/configmaps", stray):
        assert "-n kube-public" in netready(lab, "override", node.name, "--for", "1h").stderr
        assert "-n kube-public" in netready(lab, "release", "--all", "--dry-run").stderr
        netready(lab, "cleanup")
        assert node.object.taints() == {"example.com/cni"}
        netready(lab, "cleanup", "-n", "kube-public")
    assert node.object.taints() == set()


def test_cleanup_waits_for_the_agents_and_then_leaves_nothing_of_ours(lab, node):
    before = node.object.get()
    break_cni(node)
    agent = lab.start_agent(node, RENAMED | {"mirrorNetworkUnavailable": True})
    node.object.wait_for_condition("PodNetworkReady", "False")
    agent.stop()
    for key in (STARTUP_TAINT, "dedicated"):
        node.object.add_taint(key)
    dirty, flags = node.object.get(), ("cleanup", "--taint-key", "example.com/cni")

    with existing(lab, DAEMON_SETS, agents_daemon_set()):
        assert "DaemonSet netready/netready" in netready(lab, *flags, code=1).stderr
    assert f"{node.name}: would remove" in netready(lab, *flags, "--dry-run").stdout
    assert (node.object.get(), lab.slot_holders()) == (dirty, [node.name])

    assert "If your node pools register" in netready(lab, *flags).stdout
    after = node.object.get()
    assert (after["status"], after["metadata"]["labels"]) == (before["status"], before["metadata"]["labels"])
    assert (after["metadata"].get("annotations"), node.object.taints(), lab.slot_holders()) == (
        None,
        {"dedicated"},
        [],
    )


def test_a_node_that_cannot_be_cleaned_keeps_its_slot(lab, node, agent, tmp_path):
    break_cni(node)
    wait_until_gated(node)
    agent.stop()
    with contextlib.closing(Proxy(lab.control_plane)) as proxy:
        proxy.refuse("^PATCH", 422, times=float("inf"))
        kubeconfig = tmp_path / "kubeconfig"
        kubeconfig.write_text(
            lab.control_plane.kubeconfig.read_text().replace(lab.control_plane.url, proxy.url)
        )
        assert "(422)" in netready(lab, "cleanup", node.name, "--kubeconfig", kubeconfig, code=1).stderr
    assert (node.object.taints(), lab.slot_holders()) == ({CNI_TAINT}, [node.name])


def test_cleanup_removes_turns_which_count_as_no_slots(lab):
    first, second = lab.add_nodes(2)
    for index, node in enumerate((first, second)):
        lab.api.create(LEASES, turn(node.name, f"netready-trial-{index}"))
    assert report(lab, "nodes")["slotHolders"] == []

    netready(lab, "cleanup", f"node/{first.name}")
    assert [lease["spec"]["holderIdentity"] for lease in lab.api.items(LEASES)] == [second.name]

    netready(lab, "cleanup")
    assert lab.api.items(LEASES) == []


def test_cleanup_lifts_the_start_up_keys_that_the_config_names(lab, node, tmp_path):
    for key in ("example.com/starting", "dedicated"):
        node.object.add_taint(key)
    (config := tmp_path / "config.yaml").write_text("taints: {startupKeys: [example.com/starting]}")
    netready(lab, "cleanup", "--config", config)
    assert node.object.taints() == {"dedicated"}


@pytest.mark.parametrize("command", [("override", "--for", "1h"), ("cleanup",)], ids=lambda words: words[0])
def test_a_soft_taint_goes_with_its_records_even_under_a_key_that_no_config_names(lab, node, command):
    config = {"taints": {"keys": {"suspect": "example.com/suspect"}}, "timing": {"failAfter": "1h"}}
    agent = lab.start_agent(node, config).wait_until_ready()
    break_cni(node)
    node.object.wait_for_taints("example.com/suspect")
    agent.stop()
    node.object.add_taint("dedicated", "PreferNoSchedule")
    records = {"netready/faults", "netready/renamed-taints"}
    assert records <= node.object.get()["metadata"]["annotations"].keys()

    netready(lab, *command, f"node/{node.name}")

    assert node.object.taints() == {"dedicated"}
    assert records.isdisjoint(node.object.get()["metadata"].get("annotations", ()))
