"""Profiles that a vendor's chart delivers in labelled ConfigMaps."""

import contextlib
import json
import math
from functools import partial
from pathlib import Path

import pytest

from integration import vendoring
from integration.faults import CNI_TAINT, STARTUP_TAINT, SUSPECT_TAINT, break_cni
from integration.vendoring import ProbeDir, daemon, probes_of, wait_for_probe
from lab import sandbox, trial
from lab.accounts import NAMESPACE
from lab.agent import DEFAULTS
from lab.nodeobject import taint_keys
from lab.proxy import Proxy
from lab.trial import TrialPod
from lab.waiting import holds, wait_for

CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
FLAGS = ["--labelled-profiles"]
READS = r"^GET .*/configmaps"
FAILS = {"file": {"path": "/run/acme/flag"}}
PASSES = {"file": {"path": "/run"}}
profile = partial(vendoring.profile, match={"networkName": "kindnet"})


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


def test_a_broken_one_lifts_no_taint_and_hides_no_fault_even_across_a_restart(lab, node, deliver):
    good = profile(FAILS | {"condition": "KernelReady"})
    deliver(good)
    agent = lab.start_agent(node, flags=FLAGS)
    node.object.wait_for_taints("netready/datapath")

    deliver(good + 'disable: ["*"]\n}')
    assert probes_of(problem(agent, "ConfigMap acme/profile.yaml"))["acme/probe"]["result"] == "fail"
    agent.stop()
    agent.start()
    node.object.wait_for_condition("KernelReady", "Unknown", "NoEvidence")
    break_cni(node)
    node.object.wait_for_taints("netready/datapath", CNI_TAINT)

    deliver(profile(PASSES))
    node.object.wait_for_taints(CNI_TAINT)


def test_no_taint_is_lifted_until_they_have_been_read(lab, deliver, proxy):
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

    deliver(profile(PASSES, FAILS | {"name": "flag", "condition": "KernelReady"}))
    wait_for_probe(agent, "acme/flag", "fail")
    node.object.remove_taint(STARTUP_TAINT)
    node.object.wait_for_taints("netready/datapath")

    # An outage, and then a restart in it. Without the profile, the taint would go.
    refusing = proxy.refuse(READS, 503, times=math.inf)
    proxy.end_watches()
    wait_for(lambda: refusing.hits, "the next request")
    assert probes_of(agent.status())["acme/flag"]["result"] == "fail"
    agent.stop()
    agent.start()
    node.object.wait_for_condition("KernelReady", "Unknown", "NoEvidence")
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


def test_a_refused_one_does_nothing_until_the_operator_has_mounted_it(lab, deliver):
    node, mounted = lab.add_node(taints=[STARTUP_TAINT]), ProbeDir()
    trace = node.path("/ran")
    runs = profile({"exec": {"command": ["touch", str(trace)]}})
    deliver(runs, key="acme.yaml")
    deliver(vendoring.profile(FAILS, name="everywhere"), name="everywhere")
    deliver(profile(name="blind", disable=["*"]), name="blind")
    agent = lab.start_agent(node, {"probes": {"allowHostExec": True}}, flags=[*FLAGS, *mounted.flags])
    node.object.wait_for_taints()
    for cause in ("may not run a command", "must name its own CNI", "may not switch probes off"):
        problem(agent, cause)
    assert not trace.exists()

    mounted.set(acme=runs)
    wait_for_probe(agent, "acme/probe", "pass")
    assert "acme.yaml" not in json.dumps(agent.status()["problems"])
    break_cni(node)
    node.object.wait_for_taints(CNI_TAINT)


def test_a_trial_pod_that_works_frees_the_node_of_all_that_one_says(lab, deliver):
    trial.prepare(lab)
    node = lab.add_node()
    firm = FAILS | {"condition": "HostNetworkReady", "overruledBy": "nothing", "failAfter": "0s"}
    deliver(profile({"builtin": "not-loaded"}, *(firm | {"name": f"p{number}"} for number in range(20))))
    with node.object.watch() as history:
        agent = lab.start_agent(node, DEFAULTS, flags=[*FLAGS, *trial.AGENT_FLAGS])
        wait_for_probe(agent, "acme/p0", "fail")
        TrialPod(lab, node).attempt().remove()
        agent.wait_until_ready()
        node.object.wait_for_taints()
    assert {key for event in history for key in taint_keys(event["object"])} <= {SUSPECT_TAINT}


@pytest.mark.usefixtures("deliver")
@pytest.mark.unforked
def test_the_most_that_they_can_ask_for_fits_well_within_the_agents_memory(lab, node):
    def patterns(number):
        return {"pluginType": [f"*{number}-{one}*" + "?a" * 8 for one in range(16)]}

    # One character outside the basic plane makes Python take four bytes for each of a text's others.
    wide = "\N{ROCKET}"
    for number in range(17):
        asks = [{"name": f"h{n}", "http": {"url": f"http://127.0.0.1:9000/{number}/{n}"}} for n in range(16)]
        reads = [FAILS | {"name": f"f{n}", "unless": patterns(f"{number}-{n}")} for n in range(48)]
        data = {"a.yaml": profile(*asks, *reads, name=f"v{number}"), "ballast": wide + "<" * 950_000}
        metadata = {"name": f"v{number:02}", "labels": {"netready/profile": "true"}}
        lab.api.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
    with daemon(node, ("127.0.0.1", 9000), body=wide.encode() + b"a" * 300_000):
        agent = lab.start_agent(node, flags=FLAGS)
        for number in range(16):
            wait_for_probe(agent, f"v1/h{number}", "pass")
        problem(agent, "together would have more than")
        status = Path(f"/proc/{agent.process.pid}/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    # The chart allows 256 MiB.
    assert peak < 160


def test_what_is_over_a_limit_is_named_and_pushes_nothing_out(lab, node, deliver):
    deliver(profile(FAILS), name="vendor")
    agent = lab.start_agent(node, flags=FLAGS)
    node.object.wait_for_taints(CNI_TAINT)
    deliver("#" * 300_000, name="vendor")
    problem(agent, "over the limit of 64 KiB")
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
