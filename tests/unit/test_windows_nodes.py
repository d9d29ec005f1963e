"""How settings, the controller and the commands treat a Windows Node. No Wine is needed."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from netready import names
from netready.commands import main
from netready.controller import duties, rescue
from netready.controller.fleet import Fleet
from netready.kube.fleet_size import desired_agents
from netready.model import WINDOWS_LABELS
from netready.util.errors import UserError
from unit.controller.support import agent_daemon_set, node
from unit.support import at, settings_of

IN_ZONE = {"zone": "a"}
TAINTING = {"name": "windows", "nodeSelector": WINDOWS_LABELS, "taints": {"enabled": True}}
FOR_LINUX = {
    "cni": {"confDir": "/etc/acme", "requirePlugins": ["istio-cni"]},
    "probes": {"plugins": ["acme"], "warnOnly": ["node/address"]},
    "mirrorNetworkUnavailable": True,
    "networks": [{"name": "fast", "attachment": "default/fast", "taint": True}],
    "pools": [{"name": "zone", "nodeSelector": IN_ZONE, "taints": {"enabled": True}}],
}


def test_a_config_for_linux_nodes_keeps_no_pod_off_a_windows_node():
    settings = settings_of(FOR_LINUX)

    assert settings.pools_of(IN_ZONE | WINDOWS_LABELS) == ()
    assert settings.for_labels(IN_ZONE | WINDOWS_LABELS) == settings_of(
        {"taints": {"enabled": False}, "probes": {"warnOnly": ["node/address"]}}
    )
    assert settings.for_labels(IN_ZONE) == settings_of(FOR_LINUX | {"pools": []})


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"cni": {"confDir": "C:\\k"}}, "a drive belongs in a pool that selects kubernetes.io/os: windows"),
        ({"pools": [TAINTING | {"nodeSelector": IN_ZONE, "cni": {"binDirs": ["c:/k"]}}]}, "a drive belongs"),
        ({"pools": [TAINTING | {"cni": {"confDir": "k\\netconf"}}]}, "neither auto nor an absolute path"),
        ({"pools": [TAINTING | {"probes": {"plugins": ["acme"]}}]}, "Python plugins do not run on Windows"),
    ],
)
def test_a_setting_for_the_wrong_system_is_refused(config, cause):
    with pytest.raises(UserError, match=cause):
        settings_of(config)


def test_validate_knows_the_probes_of_a_windows_pool(tmp_path, capsys):
    (tmp_path / "c.yaml").write_text(
        "probes: {disable: [node/mtu]}\n"
        "pools: [{name: w, nodeSelector: {kubernetes.io/os: windows},\n"
        "  probes: {warnOnly: [node/hns, node/bridge]}}]"
    )

    assert main(["validate", str(tmp_path / "c.yaml")]) == 0

    (warning,) = capsys.readouterr().err.splitlines()
    assert "pools[0].probes.warnOnly: nothing built in is named node/bridge" in warning


@pytest.mark.parametrize(("pools", "gated"), [([], {"linux"}), ([TAINTING], {"linux", "windows"})])
def test_the_controller_gates_a_windows_node_only_if_a_pool_says_so_and_makes_it_no_peer(pools, gated):
    nodes = {
        name: node(name, ready, labels=labels, annotations={names.WAS_READY_ANNOTATION: "true"})
        for name, ready, labels in [
            ("linux", "False", {}),
            ("windows", "False", WINDOWS_LABELS),
            ("linux-up", "True", {}),
            ("windows-up", "True", WINDOWS_LABELS),
        ]
    }
    fleet = Fleet(at(0), settings_of({"pools": pools}), nodes=nodes, agent_daemon_sets=[agent_daemon_set()])

    edits = duties.decide(fleet).edits

    assert {name for name, edit in edits.items() if edit.taints} == gated
    peers = {
        name: found for name, edit in edits.items() if (found := edit.annotations.get(names.PEERS_ANNOTATION))
    }
    assert set(peers) == {"linux", "linux-up"}
    assert "linux-up" in peers["linux"] and "windows" not in str(peers)


def test_the_controller_passes_a_sandbox_failure_on_and_promises_no_trial():
    nodes = {"windows": node("windows", labels=WINDOWS_LABELS)}

    edit = duties.decide(Fleet(at(0), nodes=nodes, sandbox_failures={"windows": at(0).wall})).edits["windows"]

    assert names.SANDBOX_FAILED_ANNOTATION in edit.annotations
    assert [decision.message.rpartition(", ")[2] for decision in edit.decisions] == ["so the agent warns"]


def test_windows_nodes_widen_neither_the_budget_nor_the_share_that_may_be_rescued():
    def daemon_set(labels, count):
        return {"metadata": {"labels": labels}, "status": {"desiredNumberScheduled": count}}

    def judged(count, status, labels):
        conditions = {names.POD_NETWORK_READY: (status, "Probed")}
        return [node(str(serial), conditions=conditions, labels=labels) for serial in range(count)]

    windows = judged(20, "True", WINDOWS_LABELS)

    assert desired_agents([daemon_set({}, 3), daemon_set(WINDOWS_LABELS, 20)]) == 3
    assert (
        rescue.too_many_are_broken(judged(3, "False", {}) + windows, settings_of({}))
        == "3 of 3 nodes are broken"
    )
    assert rescue.too_many_are_broken(judged(1, "False", {}) + windows, settings_of({})) == ""


def test_pip_installs_the_packages_for_linux_only_there():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]

    def installed(platform):
        wanted = map(Requirement, project["dependencies"])
        return {
            one.name for one in wanted if not one.marker or one.marker.evaluate({"sys_platform": platform})
        }

    assert installed("linux") - installed("win32") == {"asyncinotify", "pyroute2"}
