"""What a dry run removes from its Node, and what it must leave."""

import json

from integration.faults import CNI_TAINT, LABEL, STARTUP_TAINT, break_cni, wait_until_gated
from lab.accounts import LEASES
from lab.nodeobject import ago
from lab.waiting import holds, wait_for
from netready.kube.leases import held_by

CLEAN_UP = ["--dry-run", "--clean-up"]


def gate_and_stop(lab, node):
    break_cni(node)
    agent = lab.start_agent(node)
    wait_until_gated(node)
    agent.stop()


def leftovers(node):
    manifest = node.object.get()
    del manifest["metadata"]["managedFields"]
    return json.dumps(manifest).count("netready/")


def test_it_outlasts_refusals_and_spares_the_override_and_other_nodes(lab):
    node, other = lab.add_nodes(2)
    for one in (node, other):
        gate_and_stop(lab, one)
    override = {"netready/override-until": ago(-3600), "netready/override-reason": "by alice"}
    node.object.patch({"metadata": {"annotations": override}})
    node.object.add_taint(STARTUP_TAINT)
    uid = node.object.get()["metadata"]["uid"]
    lab.api.create(LEASES, held_by(node.name, uid, "netready/trial-holder", {"name": "netready-trial-0"}, 0))

    with lab.accounts.forbidding("patch", "nodes"):
        agent = lab.start_agent(node, flags=CLEAN_UP)
        agent.wait_for_status(lambda status: "forbidden" in str(status["publishing"]["error"]), "the error")
        assert node.name in lab.slot_holders()

    wait_for(lambda: [one["spec"]["holderIdentity"] for one in lab.api.items(LEASES)] == [other.name])
    assert leftovers(node) == len(override)
    assert override.items() <= node.object.get()["metadata"]["annotations"].items()
    assert other.object.taints() == {CNI_TAINT}


def test_a_first_install_writes_nothing(lab):
    node = lab.add_node(taints=[STARTUP_TAINT])
    before = node.object.patch({"metadata": {"labels": {LABEL: "ready"}}})
    agent = lab.start_agent(node, flags=CLEAN_UP)
    agent.wait_for_verdict("PodNetworkReady", "True")
    holds(lambda: agent.writes() == [], "no writes")
    assert node.object.get() == before


def test_a_dry_run_by_hand_and_a_check_leave_a_gated_node_alone(lab, node):
    gate_and_stop(lab, node)
    before = node.object.get()
    agent = lab.start_agent(node, flags=["--dry-run"])
    agent.wait_for_status(lambda status: status["probes"], "a verdict")
    agent.check()
    holds(lambda: node.object.get() == before and lab.slot_holders() == [node.name], "the same Node")


def test_it_does_not_fight_an_agent_that_writes_but_goes_on_lifting_start_up_taints(lab, node):
    gate_and_stop(lab, node)
    lab.start_agent(node, flags=[*CLEAN_UP, "--lift-startup-taints"])
    wait_for(lambda: not (leftovers(node) or lab.slot_holders()), "a clean Node")

    node.object.patch_conditions({"type": "netready/PodNetworkReady", "status": "False"})
    node.object.add_taint(CNI_TAINT)
    node.object.add_taint(STARTUP_TAINT)

    node.object.wait_for_taints(CNI_TAINT)
    assert "netready/PodNetworkReady" in node.object.conditions()


def test_cleaning_up_without_a_dry_run_is_refused(lab, node):
    outcome = lab.agent(node).command("run", "--clean-up")
    assert outcome.returncode and "--clean-up needs --dry-run" in outcome.stderr
