"""Profiles that come and go while the agent runs."""

import pytest

from integration.vendoring import ProbeDir, probes_of, profile, wait_for_probe

NEEDS_FLAG = {"file": {"path": "/run/acme/flag"}}
HOST_FILE = "/etc/netready/profiles.d/acme.yaml"


def test_a_configmap_profile_is_picked_up_changed_and_dropped(lab, node):
    directory = ProbeDir()
    agent = lab.start_agent(node, flags=directory.flags).wait_until_ready()
    directory.set(acme=profile(NEEDS_FLAG))
    node.object.wait_for_taints("netready/cni")
    directory.set(acme=profile(NEEDS_FLAG | {"condition": "KernelReady"}))
    node.object.wait_for_taints("netready/datapath")
    directory.set()
    node.object.wait_for_taints()
    assert "acme/probe" not in probes_of(agent.status())


def test_a_host_profile_is_picked_up_from_a_directory_that_did_not_exist(node, agent):
    node.write(HOST_FILE, "\ufeff" + profile(NEEDS_FLAG).replace("\n", "\r\n"))
    node.object.wait_for_taints("netready/cni")
    assert agent.status()["cni"]["profiles"] == ["kindnet", "acme"]
    node.remove("/etc/netready")
    node.object.wait_for_taints()


def test_a_broken_profile_is_named_and_its_last_good_version_stays(node, agent):
    node.write(HOST_FILE, profile(NEEDS_FLAG))
    node.object.wait_for_taints("netready/cni")
    node.write(HOST_FILE, profile({"fiel": {"path": "/"}}))
    status = agent.wait_for_status(lambda status: status["problems"], "a problem")
    assert status["problems"][0]["source"] == HOST_FILE
    assert "probes[0].fiel: unknown key; did you mean file?" in status["problems"][0]["message"]
    assert probes_of(status)["acme/probe"]["result"] == "fail"

    # A new process has no good version, and must not take that for a recovery.
    agent.stop()
    agent.start()
    node.object.wait_for_condition("CNIPluginReady", "Unknown", "ProbeNotLoaded")
    assert node.object.taints() == {"netready/cni"}

    node.write(HOST_FILE, profile({"file": {"path": "/run"}}))
    node.object.wait_for_taints()
    assert agent.status()["problems"] == []


def test_a_broken_profile_for_another_cni_changes_no_verdict(node, agent):
    node.write(HOST_FILE, profile({"fiel": {}}, match={"pluginType": "acme-cni"}))
    assert agent.wait_for_status(lambda status: status["problems"], "a problem")["ready"] is True


def test_a_profile_can_extend_or_replace_a_built_in_one(node, agent):
    node.write(HOST_FILE, profile(NEEDS_FLAG, extends="kindnet"))
    wait_for_probe(agent, "kindnet/probe", "fail")
    assert "kindnet/peer-routes" in probes_of(agent.status())
    node.write(HOST_FILE, profile({"file": {"path": "/run"}}, name="kindnet"))
    wait_for_probe(agent, "kindnet/probe", "pass")
    assert "kindnet/peer-routes" not in probes_of(agent.status())


def test_the_operator_can_soften_or_disable_a_probe_without_a_restart(node, agent):
    node.write(HOST_FILE, profile(NEEDS_FLAG))
    node.object.wait_for_taints("netready/cni")
    agent.configure({"probes": {"warnOnly": ["acme/probe"]}})
    wait_for_probe(agent, "acme/probe", "warn", "FileMissing")
    node.object.wait_for_taints()
    agent.configure({"probes": {"disable": ["acme/*"]}})
    assert agent.wait_for_status(lambda status: "acme/probe" not in probes_of(status), "no probe")["ready"]


def test_exec_from_the_host_runs_only_if_allowed(node, agent):
    trace = node.path("/ran")
    node.write(HOST_FILE, profile({"exec": {"command": ["touch", str(trace)]}}))
    wait_for_probe(agent, "acme/probe", "unknown", "ExecNotAllowed")
    node.write(HOST_FILE, profile({"exec": {"command": ["touch", str(trace)]}}, extends="kindnet"))
    wait_for_probe(agent, "kindnet/probe", "unknown", "ExecNotAllowed")
    assert not trace.exists()
    agent.configure({"probes": {"allowHostExec": True}})
    wait_for_probe(agent, "kindnet/probe", "pass")
    assert trace.exists()


@pytest.mark.parametrize(
    ("match", "applies"),
    [
        ({"pluginType": ["bridge", "ptp"]}, True),
        ({"pluginType": "portmap", "primary": True}, False),
        ({"networkName": "kind*", "fileName": "10-*.conflist"}, True),
        ({"fileName": "20-*"}, False),
        ({"config": {"ipam.type": "host-local", "mtu": 1500, "ipMasq": False}}, True),
        ({"pluginType": "portmap", "config": {"mtu": 1500}}, False),
        ({"nodeAnnotation": "acme.example/mode"}, True),
        ({"nodeAnnotation": {"acme.example/mode": "direct"}}, False),
    ],
)
def test_what_a_profile_matches(lab, node, match, applies):
    node.object.patch({"metadata": {"annotations": {"acme.example/mode": "tunnel"}}})
    node.write(HOST_FILE, profile(NEEDS_FLAG, match=match))
    assert lab.agent(node).check()[0] == (1 if applies else 0)


def test_a_new_profile_whose_only_condition_is_misspelt_does_not_pass(lab, node):
    node.write(HOST_FILE, profile(NEEDS_FLAG | {"condition": "InterfaceReady"}))
    code, report = lab.agent(node).check()
    assert (code, report["ready"], len(report["problems"])) == (3, None, 1)
