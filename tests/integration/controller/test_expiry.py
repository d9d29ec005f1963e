"""Dead agents' verdicts expire. The controller's waits are fixed, so all cases share one wait."""

import signal

from integration.faults import (
    CNI_TAINT,
    LABEL,
    STARTUP_TAINT,
    SUSPECT_TAINT,
    break_cni,
    mend_cni,
    wait_until_gated,
)
from integration.operating import DAEMON_SETS, agents_daemon_set, existing, netready, report
from lab.nodeobject import conditions_by_type, taint_keys
from lab.waiting import wait_for

CONFIG = {"taints": {"budget": 5}, "mirrorNetworkUnavailable": True}
COVERED = {"pool": "covered"}


def reasons(node):
    return [event["reason"] for event in node.object.events()]


def says_silent(manifest):
    return any(found.get("reason") == "AgentSilent" for found in manifest["status"]["conditions"])


def test_only_dead_agents_verdicts_expire_and_each_agent_resumes_rightly(lab):
    broken, healed, hung, alive, orphan = gated = lab.add_nodes(5)
    new = lab.add_node(taints=[STARTUP_TAINT])
    for node in (broken, healed, hung, alive, new):
        node.object.patch({"metadata": {"labels": COVERED}})
    agents = {node: lab.start_agent(node, CONFIG) for node in gated}
    for node in gated:
        agents[node].wait_until_ready()
        break_cni(node)
        wait_until_gated(node)
    for node in (broken, healed, orphan):
        agents[node].stop(signal.SIGKILL)
    mend_cni(healed)

    # The DaemonSet gets no pods here, so the controller doubts the live agent too.
    with existing(lab, DAEMON_SETS, agents_daemon_set(nodeSelector=COVERED)):
        with agents[hung].paused(), alive.object.watch() as history:
            controller = lab.start_controller(new, CONFIG | {"timing": {"startupTimeout": "80s"}})
            controller.wait_until_leading()
            wait_for(lambda: lab.slot_holders() == [alive.name], "the expiry", 120, controller.log, every=1)
            for node in (broken, healed, hung):
                assert (node.object.taints(), LABEL in node.object.labels()) == ({SUSPECT_TAINT}, True)
                found = node.object.conditions()
                del found["Ready"]
                assert {(one["status"], one["reason"]) for one in found.values()} == {
                    ("Unknown", "AgentSilent")
                }
            assert (new.object.taints(), orphan.object.taints()) == (set(), set())
            assert list(orphan.object.conditions()) == ["Ready"]
            assert "netready/" not in str(orphan.object.get()["metadata"].get("annotations"))
            for node, reason in {
                broken: "AgentSilent",
                orphan: "OrphanCleared",
                new: "StartupTimeout",
            }.items():
                wait_for(lambda node=node, reason=reason: reason in reasons(node), f"the Event {reason}")

            (cause,) = [one for one in report(lab, "nodes")["causes"] if one["reason"] == "AgentSilent"]
            assert cause["nodes"] == sorted(node.name for node in (broken, healed, hung))
            explained = report(lab, "explain", f"node/{healed.name}")
            assert (explained["node"]["state"], explained["node"]["faults"]) == ("stale", [])
            subjects = [finding["subject"] for finding in explained["findings"]]
            assert subjects == ["AgentSilent", f"taint {SUSPECT_TAINT}"]
            assert "it last said False (BinaryMissing)" in netready(lab, "nodes").stdout

        seen = [event["object"] for event in history]
        assert all(taint_keys(one) == {CNI_TAINT} and not says_silent(one) for one in seen)
        assert len({one["metadata"]["annotations"].get("netready/roll-call") for one in seen} - {None}) == 1

        # These two return with the default damping, which a recorded fault does not go through again.
        with broken.object.watch() as resumed, healed.object.watch() as opened:
            for node in (broken, healed):
                agents[node].configure(CONFIG | {"timing": None})
                agents[node].start()
            for node in (broken, hung):
                wait_until_gated(node)
                wait_for(lambda node=node: "NetworkUnavailable" in node.object.conditions(), "the mirror")
            healed.object.wait_for_taints()
            healed.object.wait_for_condition("PodNetworkReady", "True")
        assert lab.slot_holders() == sorted(node.name for node in (broken, hung, alive))
        assert not any(CNI_TAINT in taint_keys(event["object"]) for event in opened)
        for event in resumed:
            assert taint_keys(event["object"])
            assert (
                conditions_by_type(event["object"]["status"])["netready/PodNetworkReady"]["status"] != "True"
            )
        assert not any(says_silent(node.object.get()) for node in (broken, healed, hung))
