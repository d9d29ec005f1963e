"""The moment at which a new node turns Ready, with a real agent and API server."""

from integration.faults import CNI_TAINT, SUSPECT_TAINT, break_cni, mend_cni
from integration.vendoring import ProbeDir, profile
from lab.nodeobject import ago, taint_keys
from lab.waiting import holds, wait_for


def kubelet_says(node, status):
    node.object.patch_conditions({"type": "Ready", "status": status, "lastTransitionTime": ago(0)})


def warnings_on(node):
    return {event["reason"] for event in node.object.events() if event["type"] == "Warning"}


def test_a_slow_probes_old_failure_is_checked_again_before_it_counts(lab, node):
    kubelet_says(node, "False")
    flag = node.path("/daemon-is-up")
    probe = {
        "name": "daemon",
        "condition": "CNIPluginReady",
        "exec": {"command": ["sh", "-c", f"test -e {flag}"]},
        "interval": "1h",
    }
    profiles = ProbeDir(acme=profile(probe))
    with node.object.watch() as history:
        agent = lab.start_agent(node, {"timing": {"recoverAfter": "1h"}}, flags=profiles.flags)
        node.object.wait_for_condition("CNIPluginReady", "False")
        flag.touch()
        kubelet_says(node, "True")
        node.object.wait_for_condition("PodNetworkReady", "True")
        wait_for(node.object.events, "the recovery's Event", explain=agent.log)
    assert not any(taint_keys(event["object"]) for event in history)
    assert warnings_on(node) == set()


def test_a_node_that_turns_ready_while_broken_is_steered_then_gated_and_freed_at_once(lab, node):
    kubelet_says(node, "False")
    break_cni(node)
    agent = lab.start_agent(node, {"timing": {"failAfter": "1h", "recoverAfter": "1h"}})
    node.object.wait_for_condition("PodNetworkReady", "False")
    holds(lambda: not (node.object.taints() or lab.slot_holders() or warnings_on(node)), "no fuss")

    kubelet_says(node, "True")
    node.object.wait_for_taints(SUSPECT_TAINT)
    node.object.wait_for_condition("CNIConfigReady", "Unknown", "BinaryMissing", "just turned Ready")
    assert (lab.slot_holders(), warnings_on(node)) == ([], set())

    agent.configure({"timing": {"recoverAfter": "1h"}})
    node.object.wait_for_taints(CNI_TAINT)
    wait_for(lambda: warnings_on(node) == {"BinaryMissing", "TaintAdded"}, "the Warning Events")

    mend_cni(node)
    node.object.wait_for_taints()
