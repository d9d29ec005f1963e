"""The Windows agent from its start to its removal, as an operator meets it."""

import contextlib
import json
import shutil
import signal

import pytest

from integration.faults import STARTUP_TAINT
from integration.operating import netready, report
from lab import wine
from lab.agent import DEFAULTS
from lab.waiting import wait_for
from lab.wine import BIN_DIR, CONTAINERD, on_drive_z


@pytest.fixture
def node(lab, prefix):
    with wine.windows_node(lab, prefix, taints=[STARTUP_TAINT]) as made:
        yield made


def test_by_default_it_publishes_conditions_adds_no_taint_and_is_handled_like_any_other(lab, prefix, node):
    # An address that the node lacks must not keep the agent from starting.
    agent = wine.add_agent(lab, node, prefix, DEFAULTS, flags=["--metrics-listen=192.0.2.9:20261"]).start()
    agent.wait_until_ready()
    node.object.wait_for_taints()
    lab.give_pod(agent)
    assert report(lab, "nodes")["counts"]["ready"] == 1

    with node.object.watch() as history:
        prefix.remove(f"{BIN_DIR}/win-bridge.exe")
        node.ip("address add 192.0.2.9/32 dev lo")
        node.object.wait_for_condition("PodNetworkReady", "False", "BinaryMissing")
        assert [cause["reason"] for cause in report(lab, "nodes")["causes"]] == ["BinaryMissing"]
        assert "win-bridge" in netready(lab, "explain", f"node/{node.name}").stdout
        assert report(lab, "status", f"node/{node.name}")["ready"] is False
        assert "no trials" in netready(lab, "trial", f"node/{node.name}", code=2).stderr
        prefix.install_cni()
        node.object.wait_for_condition("PodNetworkReady", "True")
    assert history and not any(seen["object"]["spec"].get("taints") for seen in history)
    wait_for(lambda: "192.0.2.9:20261" in node.run("ss -ltn"), "the listener for metrics")
    # It has no peers to choose, so it reads no other Node.
    lists = [
        one["requestURI"]
        for one in agent.requests()
        if one["verb"] == "list" and "/nodes" in one["requestURI"]
    ]
    assert [uri for uri in lists if "limit=1&" not in f"{uri}&" and "fieldSelector" not in uri] == []

    assert agent.stop(signal.SIGINT) == 0
    lab.kubelet(node).close()
    netready(lab, "cleanup")
    assert list(node.object.conditions()) == ["Ready"]
    assert report(lab, "nodes")["counts"]["not covered"] == 1


@contextlib.contextmanager
def containerd_running(prefix, node, *flags):
    """A process of that name and with those flags, which only waits in C:/k."""
    prefix.write(
        "k/wait.py", "import os, time; os.chdir('C:/k'); open('running', 'w').close(); time.sleep(600)"
    )
    shutil.copy(wine.tree() / "python.exe", prefix.drive / "k/containerd.exe")
    home = on_drive_z(wine.tree())
    command = ["wine", r"C:\k\containerd.exe", r"C:\k\wait.py", *flags]
    process = prefix.start(node.namespace, *command, WINEPATH=home, PYTHONHOME=home)
    try:
        process.wait_until((prefix.drive / "k/running").exists, "the process to run")
        yield
    finally:
        process.stop()
        prefix.remove("k/running")


def test_check_follows_the_running_containerd_and_its_snapshot_replays_on_linux(lab, prefix, node, tmp_path):
    for name in (CONTAINERD, "hns.json"):
        prefix.remove(name)
    prefix.install_cni("k/netconf", "k/bin")
    table = '[plugins."io.containerd.grpc.v1.cri".cni]\nconf_dir = "C:\\\\k\\\\netconf"\nbin_dir = "C:/k/bin"'
    prefix.write("k/containerd conf.toml", f"version = 2\n{table}\n")
    # These are meant for the Linux nodes.
    config = {"cni": {"confDir": "/var/lib/rancher/net.d", "requirePlugins": ["istio-cni"]}}
    agent = wine.add_agent(lab, node, prefix, config)

    with containerd_running(prefix, node, "--config", r"c:\k\containerd conf.toml"):
        code, found = agent.check()
    prefix.remove("k/bin/host-local.exe")
    with containerd_running(prefix, node, "-c=containerd conf.toml"):
        (tmp_path / "snapshot").write_text(agent.command("snapshot").stdout)

    assert (code, found["cni"]["configFile"]) == (0, "C:/k/netconf/10-flannel.conf")
    (warning,) = [probe["message"] for probe in found["probes"] if probe["result"] == "warn"]
    assert "computenetwork.dll is not installed" in warning
    replayed = netready(lab, "check", "--from", tmp_path / "snapshot", "-o", "json", code=1)
    failing = [
        probe["message"] for probe in json.loads(replayed.stdout)["probes"] if probe["result"] == "fail"
    ]
    assert (failing, replayed.stderr) == (
        ["the plugin host-local is not in C:/k/bin, and it is the IPAM of win-bridge"],
        "",
    )
    refused = agent.command("run", "--trials")
    assert refused.returncode == 2 and "work only on Linux" in refused.stderr
