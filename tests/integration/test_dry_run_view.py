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
        (finding,) = report(lab, "preflight", code=1)["findings"]
        assert finding["nodes"] == [broken.name] and "would be tainted (BinaryMissing)" in finding["message"]
        explained = netready(lab, "explain", broken.name).stdout
        assert "Probe:  node/binaries" in explained and "would be added" in explained

        mend_cni(broken)
        agents[1].wait_for_verdict("PodNetworkReady", "True")
        assert "Found nothing" in netready(lab, "preflight").stdout

        agents[0].stop()
        assert report(lab, "nodes")["dryRun"]["notAsked"] == [healthy.name]
        assert "cannot be judged" in netready(lab, "preflight", code=1).stdout
    assert [agent.writes() for agent in agents] == [[], []]
