"""A vendor's probe can do what it likes: other verdicts go on, and nothing is left behind."""

import contextlib
from pathlib import Path

import psutil
import pytest

from integration.vendoring import ProbeDir, probes_of, profile, wait_for_probe, wait_until_childless
from lab import sandbox
from lab.waiting import wait_for

UNRULY = {
    "hangs": "sleep 1000",
    "ignores-signals": "trap '' TERM INT; sleep 1000",
    "floods": "yes",
    "forks": "sleep 1000 & setsid sleep 1000 & (setsid sleep 1000 &); echo done",
}


def site_with(name, source):
    """A directory in which a module is installed as the plugin `name`."""
    site = sandbox.scratch()
    (site / f"{name}.py").write_text(source)
    (site / f"{name}-1.dist-info").mkdir()
    (site / f"{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (site / f"{name}-1.dist-info/entry_points.txt").write_text(f"[netready.probes]\n{name} = {name}\n")
    return site


def test_unruly_commands_delay_nothing_and_leave_nothing(lab, node):
    probes = [
        {
            "name": name,
            "condition": "KernelReady",
            "exec": {"command": ["sh", "-c", script]},
            "interval": "100ms",
            "timeout": "1s",
        }
        for name, script in UNRULY.items()
    ]
    stuck = {
        "name": "stuck",
        "condition": "CNIConfigReady",
        "exec": {"command": ["sleep", "1000"]},
        "timeout": "5m",
    }
    directory = ProbeDir(acme=profile(*probes, stuck))
    agent = lab.start_agent(node, flags=directory.flags)
    for name in ("hangs", "ignores-signals", "floods"):
        wait_for_probe(agent, f"acme/{name}", "unknown", "TimedOut")
    assert wait_for_probe(agent, "acme/forks", "pass")["message"] == "done"

    node.remove("/opt/cni/bin/portmap")
    node.object.wait_for_taints("netready/cni")
    assert probes_of(agent.status())["acme/stuck"]["reason"] == "Pending"

    directory.set()
    wait_until_childless(agent)


@pytest.mark.unforked
def test_stopping_the_agent_stops_its_commands(lab, node):
    script = "setsid sleep 1000 & sleep 1000"
    directory = ProbeDir(acme=profile({"exec": {"command": ["sh", "-c", script]}, "timeout": "5m"}))
    agent = lab.start_agent(node, flags=directory.flags)
    process = psutil.Process(agent.process.pid)

    def sleeping():
        with contextlib.suppress(psutil.NoSuchProcess):
            found = [one for one in process.children(recursive=True) if one.name() == "sleep"]
            return found if len(found) == 2 else None

    started = wait_for(sleeping, "both commands")
    assert agent.stop() == 0
    assert not [one for one in started if one.is_running()]


def test_unruly_python_probes_delay_nothing_and_leave_nothing(lab, node):
    site = site_with("unruly", Path(__file__).with_name("plugins").joinpath("unruly.py").read_text())
    agent = lab.start_agent(node, {"probes": {"plugins": ["unruly"]}}, environment={"PYTHONPATH": str(site)})
    for name in ("sleeps", "spins"):
        wait_for_probe(agent, f"unruly/{name}", "unknown", "TimedOut")
    for name in ("segfaults", "exits", "returns-true"):
        wait_for_probe(agent, f"unruly/{name}", "unknown", "ProbeError")
    assert (
        wait_for_probe(agent, "unruly/raises", "unknown", "ProbeError")["message"]
        == "RuntimeError: \\x1b[31mboom"
    )
    flood = wait_for_probe(agent, "unruly/forks-and-floods", "pass")
    assert len(str(flood)) < 2000 and "xxx" not in agent.log()

    # Its interval is an hour, so only the link's event can explain a new result.
    assert wait_for_probe(agent, "unruly/link", "pass")["message"] == node.name
    node.ip("link set eth0 mtu 1400")
    node.object.wait_for_taints("netready/datapath")

    agent.configure({})
    agent.wait_until_ready()
    wait_until_childless(agent)


def test_a_plugin_that_does_not_load_never_passes(lab, node):
    site = site_with("broken", "import no_such_module\n")
    config = {"probes": {"plugins": ["broken", "absent"]}}
    code, report = lab.agent(node, config, environment={"PYTHONPATH": str(site)}).check()
    probes = probes_of(report)
    assert (code, probes["broken/load"]["reason"]) == (3, "ProbeNotLoaded")
    assert "no_such_module" in probes["broken/load"]["message"]
    assert "no installed package" in probes["absent/load"]["message"]


def test_a_plugin_that_is_not_enabled_is_not_imported(lab, node):
    site = site_with("eager", f"open({str(node.path('/imported'))!r}, 'w')\n")
    assert lab.agent(node, environment={"PYTHONPATH": str(site)}).check()[0] == 0
    assert not node.path("/imported").exists()
