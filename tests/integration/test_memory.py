"""What an agent in a container has seen working outlasts its restart."""

import pytest

from lab.runtime import BIN_DIR, CONF_DIR
from lab.waiting import holds, wait_for

ANNOTATION = "netready/seen-working"
MOUNTS = {"NETREADY_HOST_MOUNTS": f"{CONF_DIR}:{BIN_DIR}"}


def annotations(node):
    return node.object.get()["metadata"].get("annotations", {})


@pytest.fixture
def stopped_agent(lab, node):
    """It has seen the CNI config, which has been removed since it stopped."""
    agent = lab.start_agent(node, environment=MOUNTS).wait_until_ready()
    wait_for(lambda: CONF_DIR in annotations(node).get(ANNOTATION, ""), "the annotation")
    agent.stop()
    for file in node.path(CONF_DIR).iterdir():
        file.unlink()
    return agent


@pytest.mark.unforked
def test_a_config_that_went_during_a_restart_is_missed(node, stopped_agent):
    stopped_agent.start()
    node.object.wait_for_condition("CNIConfigReady", "False", "ConfigRemoved")


def test_with_other_mounts_an_empty_directory_is_no_fault(node, stopped_agent):
    stopped_agent.environment = {"NETREADY_HOST_MOUNTS": CONF_DIR}
    stopped_agent.start().wait_for_publishing("ok")
    wait_for(lambda: ANNOTATION not in annotations(node), "the annotation to go")
    holds(lambda: node.object.taints() == set(), "no taint")


def test_the_failure_that_an_agent_without_the_annotation_left_is_taken_up(node, stopped_agent):
    node.object.patch({"metadata": {"annotations": {ANNOTATION: None}}})
    node.object.patch_conditions(
        {"type": "netready/CNIConfigReady", "status": "False", "reason": "ConfigRemoved"}
    )
    node.object.add_taint("netready/cni")
    stopped_agent.start()
    stopped_agent.wait_for_publishing("ok")
    holds(lambda: node.object.taints() == {"netready/cni"}, "the taint stays")


def test_removing_the_annotation_makes_a_running_agent_forget(node, stopped_agent):
    stopped_agent.start()
    node.object.wait_for_taints("netready/cni")
    stopped_agent.wait_for_publishing("ok")
    node.object.patch({"metadata": {"annotations": {ANNOTATION: None}}})
    stopped_agent.wait_for_status(lambda status: "ConfigRemoved" not in str(status["probes"]), "no failure")
