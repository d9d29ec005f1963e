from integration.faults import CNI_TAINT, STARTUP_TAINT, break_cni, mend_cni, wait_until_gated
from lab import sandbox
from lab.waiting import holds, wait_for

BAD = "taints: {enabeld: false}\n"


def test_a_change_takes_effect_and_a_bad_one_is_reported_and_changes_nothing(node, agent):
    break_cni(node)
    wait_until_gated(node)
    agent.configure({"taints": {"keys": {"cni": "example.com/cni"}}})
    node.object.wait_for_taints("example.com/cni")

    agent.write_config(BAD)
    status = agent.wait_for_status(lambda status: status["problems"], "a problem")
    assert "did you mean enabled?" in status["problems"][0]["message"]
    wait_for(lambda: "InvalidConfig" in [event["reason"] for event in node.object.events()], "an Event")
    assert node.object.taints() == {"example.com/cni"}
    mend_cni(node)
    node.object.wait_for_taints()


def test_a_mistyped_api_server_does_not_cut_the_agent_off(node, agent):
    agent.configure({"cluster": {"apiServer": "https://192.0.2.256:6443"}})
    status = agent.wait_for_status(lambda status: status["problems"], "a problem")
    assert "'192.0.2.256' is neither an IP address nor a host name" in status["problems"][0]["message"]
    break_cni(node)
    wait_until_gated(node)


def test_a_restart_with_a_bad_config_uses_the_last_good_one(lab, node):
    flags = ["--survive-bad-config", "--state-dir", sandbox.scratch()]
    agent = lab.start_agent(
        node, {"taints": {"keys": {"cni": "example.com/cni"}}}, flags=flags
    ).wait_until_ready()
    agent.stop()
    agent.write_config(BAD)
    break_cni(node)
    agent.start()
    node.object.wait_for_taints("example.com/cni")


def test_with_no_good_config_only_start_up_taints_are_lifted(lab):
    node = lab.add_node(taints=[STARTUP_TAINT, CNI_TAINT])
    agent = lab.agent(node, flags=["--survive-bad-config"])
    agent.write_config(BAD)
    agent.start()
    node.object.wait_for_taints(CNI_TAINT)
    node.ip("route delete default")
    agent.wait_for_status(
        lambda status: "InvalidConfig" in [probe["reason"] for probe in status["probes"]], "doubt"
    )
    holds(lambda: node.object.taints() == {CNI_TAINT}, "no new taint")
