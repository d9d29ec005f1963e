"""A file system that stops answering costs only the probes that need it."""

import os
import socket

import psutil
import pytest

from integration.faults import CNI_TAINT, break_cni, mend_cni
from lab.hung_mount import hung
from lab.runtime import BIN_DIR, CONF_DIR
from lab.waiting import holds, wait_for

# A new mount sends no event, so only a resync runs into it.
RESYNC = {"timing": {"resync": "1s"}}
CONFINED = {"NETREADY_HOST_MOUNTS": f"{CONF_DIR}:{BIN_DIR}:/etc/containerd"}
HUNG, PASSED = ("unknown", "ReadHung"), ("pass", "Passed")


def start(lab, node, config=RESYNC, **options):
    # With a kubeconfig the agent needs no mount namespace of its own, and so sees the test's mounts.
    return lab.start_agent(node, config, credentials="kubeconfig", **options)


def results(status, prefix=""):
    return {p["name"]: (p["result"], p["reason"]) for p in status["probes"] if p["name"].startswith(prefix)}


def wait_for_acme(agent, wanted):
    agent.wait_for_status(lambda status: results(status, "acme/") == wanted, wanted)


def install(node, probes, **more):
    listed = [{"name": name, "condition": "KernelReady"} | probe for name, probe in probes.items()]
    profile = {"apiVersion": "netready/v1", "kind": "Profile", "name": "acme", "probes": listed}
    node.write("/etc/netready/profiles.d/acme.yaml", profile | more)


def processes_of(node):
    """A command that is stuck before its exec still has the agent's arguments."""
    return [one for one in psutil.process_iter(["cmdline"]) if str(node.root) in (one.info["cmdline"] or ())]


def threads(agent):
    return len(os.listdir(f"/proc/{agent.process.pid}/task"))


@pytest.mark.parametrize("environment", [None, CONFINED], ids=["on the host", "in a container"])
@pytest.mark.parametrize("directory", [CONF_DIR, BIN_DIR, "/etc/containerd"])
def test_a_hung_cni_directory_leaves_the_other_probes_running(lab, node, directory, environment):
    node.path(directory).mkdir(exist_ok=True)
    agent = start(lab, node, environment=environment).wait_until_ready()
    with hung(node.path(directory)):
        node.object.wait_for_condition("CNIConfigReady", "Unknown", "ReadHung")
        assert directory in node.object.conditions()["netready/CNIConfigReady"]["message"]
        assert node.object.taints() == set()
        node.ip("link set lo down")
        node.object.wait_for_taints("netready/host")
        node.ip("link set lo up")
        node.object.wait_for_taints()
    agent.wait_until_ready()


def test_every_kind_of_read_turns_unknown_and_recovers_on_few_threads(lab, node):
    node.write("/nfs/state", "up")
    node.write("/nfs/tool", "#!/bin/sh\n", 0o755)
    node.write("/local/state", "up")
    needy = {f"file-{index}": {"file": {"path": f"/nfs/{index}/../state"}} for index in range(40)}
    for index in range(40):
        node.path(f"/nfs/{index}").mkdir()
    needy |= {
        "text": {"file": {"path": "/nfs/state", "contains": "up"}},
        "token": {"token": {"kubeconfig": "/nfs/state"}},
        "socket": {"socket": {"path": "/nfs/socket"}},
        "exec": {"exec": {"command": [str(node.path("/nfs/tool"))]}},
        "when": {"file": {"path": "/local/state"}, "when": {"fileExists": "/nfs/state"}},
        "unless": {"file": {"path": "/local/state"}, "unless": {"fileExists": "/nfs/absent"}},
    }
    free = {"local": {"file": {"path": "/local/state"}}, "true": {"exec": {"command": ["true"]}}}
    install(node, needy | free)
    healthy = {f"acme/{name}": PASSED for name in needy | free}
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind(str(node.path("/nfs/socket")))
        daemon.listen(1024)
        agent = start(lab, node, RESYNC | {"probes": {"allowHostExec": True}})
        wait_for_acme(agent, healthy)
        before = threads(agent)
        with hung(node.path("/nfs")):
            wait_for_acme(agent, healthy | {f"acme/{name}": HUNG for name in needy})
            break_cni(node)
            node.object.wait_for_taints(CNI_TAINT)
            mend_cni(node)
            node.object.wait_for_taints()
            holds(lambda: threads(agent) <= before + 5, "few threads", seconds=3)
        wait_for_acme(agent, healthy)
        wait_for(lambda: threads(agent) <= before, "the stuck threads to end")


def test_a_profile_whose_match_hangs_is_not_dropped(lab, node):
    node.write("/nfs/state", "up")
    install(node, {"lo": {"link": {"name": "lo"}}}, match={"fileExists": "/nfs/state"})
    with hung(node.path("/nfs")):
        # With no resync: the end of the hang is news enough.
        agent = start(lab, node, {})
        wait_for_acme(agent, {"acme/lo": HUNG})
    wait_for_acme(agent, {"acme/lo": PASSED})


def test_a_hung_directory_of_profiles_is_no_pass(lab, node):
    with hung(node.path("/etc/netready/profiles.d")):
        agent = start(lab, node, {})
        agent.wait_for_verdict("PodNetworkReady", "Unknown", "ProbeNotLoaded")
    agent.wait_until_ready()


@pytest.mark.unforked
def test_a_hang_holds_up_neither_sigterm_nor_check(lab, node):
    install(node, {"exec": {"exec": {"command": [str(node.path(BIN_DIR) / "tool")]}}})
    with hung(node.path(BIN_DIR)):
        agent = start(lab, node, {"probes": {"allowHostExec": True}})
        wait_for_acme(agent, {"acme/exec": HUNG})
        agent.wait_for_verdict("CNIConfigReady", "Unknown", "ReadHung")
        assert processes_of(node)
        assert agent.stop() == 0
        code, report = agent.check()
        wait_for(lambda: not processes_of(node), "the stuck commands to go")
    assert (code, results(report)["node/binaries"], results(report)["node/config"]) == (3, HUNG, PASSED)


@pytest.mark.unforked
def test_a_hung_host_root_is_one_clear_line(lab, node):
    agent = lab.agent(node, credentials="kubeconfig")
    with hung(node.root):
        outcome = agent.command("check")
    assert outcome.returncode == 2 and "does not answer" in outcome.stderr
