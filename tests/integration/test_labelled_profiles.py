"""Profiles that a vendor's chart delivers in labelled ConfigMaps."""

import contextlib
import json
import math

import pytest

from integration.faults import CNI_TAINT, STARTUP_TAINT, break_cni
from integration.vendoring import ProbeDir, probes_of, profile, wait_for_probe
from lab import sandbox
from lab.accounts import NAMESPACE
from lab.nodeobject import taint_keys
from lab.proxy import Proxy
from lab.waiting import holds, wait_for

CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
FLAGS = ["--labelled-profiles"]
READS = r"^GET .*/configmaps"
FAILS = {"file": {"path": "/run/acme/flag"}}
PASSES = {"file": {"path": "/run"}}


@pytest.fixture
def deliver(lab):
    def deliver(text, name="acme", label="true", key="profile.yaml"):
        body = {"metadata": {"name": name, "labels": {"netready/profile": label}}, "data": {key: text}}
        if name in [one["metadata"]["name"] for one in lab.api.items(CONFIG_MAPS)]:
            return lab.api.patch(f"{CONFIG_MAPS}/{name}", body)
        return lab.api.create(CONFIG_MAPS, body)

    yield deliver
    lab.api.delete(f"{CONFIG_MAPS}?labelSelector=netready/profile")


@pytest.fixture
def proxy(lab):
    with contextlib.closing(Proxy(lab.control_plane)) as proxy:
        yield proxy


def behind(proxy, lab, node, **timing):
    config = {"cluster": {"apiServer": proxy.url}, "timing": timing}
    return lab.start_agent(node, config, port=proxy.port, flags=FLAGS)


def problem(agent, text):
    return agent.wait_for_status(lambda status: text in json.dumps(status["problems"]), text)


def test_one_is_picked_up_changed_and_dropped_over_one_watch(lab, node, deliver):
    deliver(profile(FAILS, name="unlabelled"), name="unlabelled", label="false")
    agent = lab.start_agent(node, flags=FLAGS).wait_until_ready()
    deliver(profile(FAILS))
    node.object.wait_for_taints(CNI_TAINT)

    checked = agent.command("check", *FLAGS, "-o", "json")
    assert probes_of(json.loads(checked.stdout))["acme/probe"]["result"] == "fail"
    (snapshot := sandbox.scratch() / "snapshot.json").write_text(agent.command("snapshot", *FLAGS).stdout)
    assert json.loads(snapshot.read_text())["dropIns"][0]["source"] == "ConfigMap acme/profile.yaml"

    deliver("\ufeff" + profile(FAILS | {"condition": "KernelReady"}).replace("\n", "\r\n"))
    node.object.wait_for_taints("netready/datapath")
    lab.api.delete(f"{CONFIG_MAPS}/acme")
    node.object.wait_for_taints()
    asked = {one["auditID"]: one["verb"] for one in agent.requests() if "configmaps" in one["requestURI"]}
    # The later lists are those of check and snapshot.
    assert list(asked.values()) == ["list", "watch", "list", "list"]


def test_a_bad_one_moves_no_taint_even_across_a_restart(lab, node, deliver):
    break_cni(node)
    good = profile(FAILS | {"condition": "KernelReady"}, disable=["node/*"])
    deliver(good)
    agent = lab.start_agent(node, flags=FLAGS)
    node.object.wait_for_taints("netready/datapath")

    deliver(good + "}")
    assert probes_of(problem(agent, "ConfigMap acme/profile.yaml"))["acme/probe"]["result"] == "fail"
    agent.stop()
    agent.start()
    node.object.wait_for_condition("CNIConfigReady", "Unknown", "ProbeNotLoaded")
    assert node.object.taints() == {"netready/datapath"}

    deliver(profile(PASSES))
    node.object.wait_for_taints(CNI_TAINT)


def test_no_taint_moves_until_they_have_been_read(lab, deliver, proxy):
    node = lab.add_node(taints=[STARTUP_TAINT])
    deliver(profile(FAILS))
    proxy.refuse(READS, 500, times=math.inf)
    agent = behind(proxy, lab, node)
    node.object.wait_for_condition("CNIPluginReady", "Unknown", "ProbeNotLoaded")
    problem(agent, "cannot list configmaps (500)")
    assert node.object.taints() == {STARTUP_TAINT}
    proxy.disarm()
    node.object.wait_for_condition("CNIPluginReady", "False", "FileMissing")
    assert node.object.taints() == {STARTUP_TAINT}

    deliver(profile(PASSES, FAILS | {"name": "flag", "condition": "KernelReady"}, disable=["node/*"]))
    wait_for_probe(agent, "acme/flag", "fail")
    node.object.remove_taint(STARTUP_TAINT)
    node.object.wait_for_taints("netready/datapath")
    break_cni(node)

    # An outage, and then a restart in it. Without the profile, one taint would go and another come.
    refusing = proxy.refuse(READS, 503, times=math.inf)
    proxy.end_watches()
    wait_for(lambda: refusing.hits, "the next request")
    assert probes_of(agent.status())["acme/flag"]["result"] == "fail"
    agent.stop()
    agent.start()
    node.object.wait_for_condition("CNIConfigReady", "Unknown", "ProbeNotLoaded")
    holds(lambda: taint_keys(node.object.get()) == {"netready/datapath"}, "the taints to stay", 0.5)


def test_a_lasting_refusal_is_reported_and_all_else_works(lab, proxy):
    node = lab.add_node(taints=[STARTUP_TAINT])
    proxy.refuse(READS, 403, times=math.inf)
    agent = behind(proxy, lab, node, failAfter="100ms")
    node.object.wait_for_taints()
    problem(agent, "cannot list configmaps (403)")
    break_cni(node)
    node.object.wait_for_taints(CNI_TAINT)


def test_one_that_is_deleted_and_made_again_leaves_no_gap(lab, deliver):
    node = lab.add_node(taints=[STARTUP_TAINT])
    deliver(profile(FAILS))
    agent = lab.start_agent(node, {"timing": {"failAfter": "1h"}}, flags=FLAGS)
    wait_for_probe(agent, "acme/probe", "fail")
    lab.api.delete(f"{CONFIG_MAPS}/acme")
    # Events come in order, so the agent has seen the deletion once it has this one.
    deliver(profile(PASSES, name="later"), name="later")
    wait_for_probe(agent, "later/probe", "pass")
    assert probes_of(agent.status())["acme/probe"]["result"] == "fail"
    assert node.object.taints() == {STARTUP_TAINT}
    deliver(profile(PASSES))
    node.object.wait_for_taints()


def test_exec_runs_only_once_the_operator_has_mounted_it(lab, node, deliver):
    trace, mounted = node.path("/ran"), ProbeDir()
    touches = {"exec": {"command": ["touch", str(trace)]}}
    deliver(profile(touches))
    deliver(profile({"anyOf": [touches]}, name="more", extends="kindnet"), name="more")
    deliver(profile(name="copy", include=["acme/*"]), name="copy")
    agent = lab.start_agent(node, {"probes": {"allowHostExec": True}}, flags=[*FLAGS, *mounted.flags])
    for name in ("acme", "kindnet", "copy"):
        wait_for_probe(agent, f"{name}/probe", "unknown", "ExecNotAllowed")
    assert not trace.exists()
    mounted.set(acme=profile(touches))
    wait_for_probe(agent, "acme/probe", "pass")


def test_what_is_over_a_limit_is_named_and_pushes_nothing_out(lab, node, deliver):
    deliver(profile(FAILS), name="vendor")
    agent = lab.start_agent(node, flags=FLAGS)
    node.object.wait_for_taints(CNI_TAINT)
    deliver("#" * 300_000, name="vendor")
    problem(agent, "over the limit of 256 KiB")
    deliver("a script", name="early-00", key="profile")
    problem(agent, "ConfigMap early-00: holds no profile")

    for number in range(1, 20):
        deliver(profile(PASSES, name=f"p{number}"), name=f"early-{number:02}")
    status = problem(agent, "more than 16 ConfigMaps")
    assert probes_of(status)["acme/probe"]["result"] == "fail"
    assert "p19/probe" not in probes_of(status)

    for number in range(5):
        lab.api.delete(f"{CONFIG_MAPS}/early-{number:02}")
    wait_for_probe(agent, "p19/probe", "pass")
    agent.wait_for_status(lambda status: len(status["problems"]) == 1, "all to be read")
    assert node.object.taints() == {CNI_TAINT}
