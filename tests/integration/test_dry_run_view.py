"""Agents in a dry run write nothing, so the commands ask them."""

from integration.faults import CNI_TAINT, break_cni, mend_cni
from integration.operating import DAEMON_SETS, agents_daemon_set, existing, netready, report


def test_the_commands_say_which_nodes_would_be_tainted_and_why(lab):
    healthy, broken = nodes = lab.add_nodes(2)
    break_cni(broken)
    agents = [lab.start_agent(node, {"taints": {"enabled": False}}, flags=["--dry-run"]) for node in nodes]
    for agent in agents:
        lab.give_pod(agent)
    agents[0].wait_for_verdict("PodNetworkReady", "True")
    agents[1].wait_for_verdict("PodNetworkReady", "False")

    with existing(lab, DAEMON_SETS, agents_daemon_set(args=["--dry-run"])):
        fleet, text = report(lab, "nodes", "--fail", code=1), netready(lab, "nodes").stdout
        assert fleet["dryRun"] == {"nodes": 2, "wouldBeTainted": [broken.name], "notAsked": []}
        assert [(one["state"], one["wouldTaint"]) for one in fleet["nodes"]] == [
            ("not ready", [CNI_TAINT]),
            ("ready", []),
        ]
        assert f"1 of 2 would be tainted: {broken.name}" in text and "portmap is not in" in text
        (finding,) = (
            one for one in report(lab, "preflight", code=1)["findings"] if one["severity"] == "problem"
        )
        assert finding["nodes"] == [broken.name] and "would be tainted (BinaryMissing)" in finding["message"]
        explained = netready(lab, "explain", broken.name).stdout
        assert "Probe:  node/binaries" in explained and "would be added" in explained

        mend_cni(broken)
        agents[1].wait_for_verdict("PodNetworkReady", "True")
        unjudged = netready(lab, "nodes", "--fail", code=1)
        assert "2 of 2 are in a dry run" in unjudged.stderr and "no real pod was tested" in unjudged.stdout
        for text in (
            unjudged.stdout,
            netready(lab, "preflight").stdout,
            netready(lab, "explain", broken.name).stdout,
        ):
            assert "a dry run cannot judge whether pods reach other nodes" in text
            assert "would get a working network" not in text

        agents[0].stop()
        assert report(lab, "nodes")["dryRun"]["notAsked"] == [healthy.name]
        assert "cannot be judged" in netready(lab, "preflight", code=1).stdout
    assert [agent.writes() for agent in agents] == [[], []]


def test_during_the_rollout_that_ends_a_dry_run_no_running_agent_is_said_to_be_missing(lab):
    old, new, bare = lab.add_nodes(3)
    agent = lab.start_agent(old, flags=["--dry-run"])
    lab.give_pod(agent)
    lab.kubelet(new).add_pod("netready-new", args=["run"])
    agent.wait_for_verdict("PodNetworkReady", "True")

    with existing(lab, DAEMON_SETS, agents_daemon_set()):
        rollout = {"observedGeneration": 1, "currentNumberScheduled": 2, "updatedNumberScheduled": 1}
        lab.api.patch(f"{DAEMON_SETS}/netready/status", {"status": rollout})
        fleet, explained = report(lab, "nodes"), report(lab, "explain", new.name)

    assert {one["name"]: (one["state"], one["reason"]) for one in fleet["nodes"]} == {
        old.name: ("ready", "PodNetworkReady"),
        new.name: ("unknown", "AgentStarting"),
        bare.name: ("no agent", "AgentMissing"),
    }
    assert [group["nodes"] for group in fleet["agents"]] == [[old.name]]
    assert [one["reason"] for one in explained["findings"]] == ["AgentStarting"]
