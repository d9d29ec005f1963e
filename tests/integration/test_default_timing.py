"""The agent as it is shipped: steering at once, gating after ten seconds."""

import json

from integration.faults import CNI_TAINT, STARTUP_TAINT, SUSPECT_TAINT, break_cni, mend_cni
from integration.test_isolation import site_with
from integration.vendoring import ProbeDir, probes_of, profile, wait_for_probe
from lab import sandbox
from lab.agent import DEFAULTS
from lab.nodeobject import taint_keys
from lab.runtime import BIN_DIR
from lab.waiting import holds, wait_for


def changes(history):
    """Each different set of taints that the Node has had."""
    sets = [taint_keys(event["object"]) for event in history]
    return [taints for taints, last in zip(sets, [None, *sets], strict=False) if taints != last]


def test_no_pod_lands_on_three_broken_nodes_under_a_budget_of_two(lab):
    nodes = lab.add_nodes(4)
    *broken, healthy = nodes
    agents = [lab.start_agent(node, DEFAULTS) for node in broken]
    lab.control_plane.start_scheduler()
    for agent in agents:
        agent.wait_until_ready()
    with broken[0].object.watch() as first, broken[1].object.watch() as second:
        for node in broken:
            break_cni(node)
        for node in broken:
            wait_for(node.object.taints, "a taint")
        lab.wait_for_scheduler(healthy)
        assert set(lab.stream_pods("early", 10, per_second=20)) == {healthy.name}

        def settled():
            return sorted(key for node in broken for key in node.object.taints())

        wait_for(lambda: settled() == [CNI_TAINT, CNI_TAINT, SUSPECT_TAINT], "two hard taints and a soft one")
        assert set(lab.stream_pods("late", 10, per_second=20)) == {healthy.name}
    # At least one of the two got a slot, and its hard taint replaced the soft one in a single patch.
    assert [set(), {SUSPECT_TAINT}, {CNI_TAINT}] in (changes(first), changes(second))

    held_back = next(agent for agent in agents if SUSPECT_TAINT in agent.node.object.taints())
    manifest = held_back.node.object.get()
    assert manifest["spec"]["taints"] == [{"key": SUSPECT_TAINT, "effect": "PreferNoSchedule"}]
    assert json.loads(manifest["metadata"]["annotations"]["netready/faults"])[0]["reason"] == "BinaryMissing"
    assert f"taint {SUSPECT_TAINT} added (BinaryMissing): " in held_back.log()
    assert f'netready_taint{{key="{SUSPECT_TAINT}"}} 1.0' in held_back.get("/metrics")[1]
    for node in broken:
        mend_cni(node)
    wait_for(lambda: not settled() and not lab.slot_holders(), "every taint and slot to go")


def test_one_failed_run_of_a_slow_script_only_steers_and_a_second_gates(lab):
    scratch, agents = sandbox.scratch(), []
    # Each fails when its flag is there. The first then takes the flag away.
    for name, after in (("once", "rm $0"), ("always", "true")):
        command = ["sh", "-c", f"test -e $0 || exit 0; {after}; exit 1", str(scratch / name)]
        directory = ProbeDir(acme=profile({"exec": {"command": command}, "interval": "1h"}))
        agents.append(lab.start_agent(lab.add_node(), DEFAULTS, flags=directory.flags).wait_until_ready())
    once, always = (agent.node for agent in agents)
    with once.object.watch() as history:
        for agent, name in zip(agents, ("once", "always"), strict=True):
            agent.stop()
            (scratch / name).touch()
            agent.start()
        wait_for(lambda: len(changes(history)) > 2, "the soft taint to come and go")
        always.object.wait_for_taints(CNI_TAINT)
    assert changes(history) == [set(), {SUSPECT_TAINT}, set()]


SLOW_PLUGIN = """
import pathlib, time
from netready import Condition, failed, passed, probe

@probe(Condition.ROUTES, timeout=100, interval=0.2)
def slow(host):
    while not (verdict := pathlib.Path({path!r})).exists():
        time.sleep(0.05)
    return passed("fine") if verdict.read_text() == "pass" else failed("Broken", "broken")
"""


def test_the_start_up_taint_waits_for_a_slow_python_probe(lab):
    node, verdict = lab.add_node(taints=[STARTUP_TAINT]), sandbox.scratch() / "verdict"
    # An import that outlasts the wait for first answers, so that the probe appears after a first True.
    source = "import time; time.sleep(2)" + SLOW_PLUGIN.format(path=str(verdict))
    environment = {"PYTHONPATH": str(site_with("slow", source))}
    agent = lab.start_agent(node, DEFAULTS | {"probes": {"plugins": ["slow"]}}, environment=environment)
    wait_for_probe(agent, "slow/slow", "unknown", "Pending")
    holds(lambda: node.object.taints() == {STARTUP_TAINT}, "the start-up taint stays")
    verdict.write_text("fail")
    wait_for_probe(agent, "slow/slow", "fail")
    holds(lambda: node.object.taints() == {STARTUP_TAINT}, "the start-up taint stays")
    verdict.write_text("pass")
    node.object.wait_for_taints()


def test_the_start_up_taint_waits_for_a_plugin_whose_version_times_out(lab):
    node, stuck = lab.add_node(taints=[STARTUP_TAINT]), sandbox.scratch() / "stuck"
    stuck.touch()
    real = node.path(f"{BIN_DIR}/portmap").rename(node.path("/portmap"))
    node.write(f"{BIN_DIR}/portmap", f"#!/bin/sh\ntest -e {stuck} && sleep 100\nexec {real}\n", 0o755)
    agent = lab.start_agent(node, DEFAULTS)
    node.object.wait_for_condition("CNIConfigReady", "Unknown", "TimedOut")
    assert node.object.taints() == {STARTUP_TAINT}
    stuck.unlink()
    node.object.wait_for_taints()
    assert probes_of(agent.status())["node/versions"]["result"] == "pass"
