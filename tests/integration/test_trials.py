"""The agent's side of trials, against a real API server, real plugins and real packets."""

import contextlib
import json
import secrets
import time

import pytest

from integration.faults import CNI_TAINT, STARTUP_TAINT, SUSPECT_TAINT, break_cni, mend_cni
from integration.operating import netready
from integration.test_large_cluster import register
from integration.test_snapshot import replayed
from integration.vendoring import ProbeDir, probes_of, profile
from lab import canary, trial
from lab.accounts import LEASES
from lab.agent import DEFAULTS
from lab.canary import Canary
from lab.nodeobject import taint_keys
from lab.proxy import Proxy
from lab.trial import TrialPod
from lab.waiting import holds, wait_for

# The agent looks for the plugins where the runtime does not.
FALSE_ALARM = {"cni": {"binDirs": ["/opt/elsewhere"]}}
# Only a real pod can then tell that the node is broken.
BLIND = {"probes": {"disable": ["node/binaries", "node/versions", "kindnet/peer-routes"]}}


@pytest.fixture(autouse=True)
def with_trials(lab):
    trial.prepare(lab)
    yield
    lab.api.delete(trial.PODS)


def start(lab, node, config, *flags):
    node.path("/var/lib/cni/results").mkdir(parents=True, exist_ok=True)
    return lab.start_agent(node, config, flags=[*trial.AGENT_FLAGS, *flags])


def fail_an_add(node):
    (loopback := node.path(f"/var/lib/cni/results/cni-loopback-{secrets.token_hex(32)}-lo")).touch()
    loopback.unlink()


def wait_for_trial(agent, phase):
    status = agent.wait_for_status(
        lambda status: (status["trial"] or {}).get("phase") == phase, f"trial {phase}"
    )
    return status["trial"]


def taints_in(history):
    return {key for event in history for key in taint_keys(event["object"])}


def convict(pod, agent):
    """Retries far more often than a kubelet does."""

    def failed():
        pod.attempt()
        time.sleep(0.5)
        return agent.status()["trial"]["phase"] == "failed"

    wait_for(failed, "the trial to fail")


def test_a_false_alarm_is_overruled_even_as_a_first_verdict_and_stays_so(lab, node):
    with node.object.watch() as history:
        agent = start(lab, node, FALSE_ALARM | DEFAULTS)
        node.object.wait_for_taints(SUSPECT_TAINT)
        TrialPod(lab, node).attempt().remove()
        agent.wait_until_ready()
        node.object.wait_for_taints()
    assert taints_in(history) == {SUSPECT_TAINT}
    status = agent.status()
    binaries = probes_of(status)["node/binaries"]
    assert (binaries["result"], binaries["reason"]) == ("warn", "BinaryMissing")
    assert status["overruled"] == [{"probe": "node/binaries", "time": binaries["evidence"]["overruledAt"]}]
    assert "overruled the probe node/binaries at 20" in agent.get("/")[1]
    assert lab.api.items(LEASES) == []

    live = agent.check()
    assert live[0] == 0
    assert replayed(agent.command("snapshot").stdout) == live

    with node.object.watch() as history:
        agent.stop()
        agent.start().wait_for_publishing("ok")
        holds(lambda: not trial.is_wanted(node), "no second trial")
    assert taints_in(history) == set()

    agent.configure({"cni": {"binDirs": ["/opt/another"]}} | DEFAULTS)
    node.object.wait_for_taints(SUSPECT_TAINT)
    assert agent.status()["overruled"] == []


def test_a_false_alarm_on_a_node_that_is_briefly_not_ready_waits_for_its_trial(lab, node):
    agent = start(lab, node, {})
    agent.wait_until_ready()
    node.object.patch_conditions({"type": "Ready", "status": "False"})
    with node.object.watch() as history:
        agent.configure(FALSE_ALARM)
        node.object.wait_for_taints(SUSPECT_TAINT)
        holds(lambda: agent.status()["ready"] and not trial.is_wanted(node), "no verdict and no trial", 3)
        node.object.patch_conditions({"type": "Ready", "status": "True"})
        TrialPod(lab, node).attempt().remove()
        node.object.wait_for_taints()
    assert taints_in(history) == {SUSPECT_TAINT}


def test_a_pod_that_the_last_agent_left_neither_overrules_a_false_alarm_nor_counts_as_its_trial(lab, node):
    with node.object.watch() as history:
        agent = start(lab, node, FALSE_ALARM)
        left = TrialPod(lab, node)
        agent.stop()
        left.attempt()
        agent.start().wait_for_publishing("ok")
        assert wait_for_trial(agent, "passed")["cause"] == "left by the last agent"
        left.remove()
        assert agent.status()["overruled"] == []
        TrialPod(lab, node).attempt().remove()
        node.object.wait_for_taints()
    assert taints_in(history) == {SUSPECT_TAINT}


def test_only_a_lasting_denial_gives_a_trial_up(lab, node):
    with contextlib.closing(Proxy(lab.control_plane)) as proxy:
        denial = proxy.refuse("^GET .*/leases.*trial-holder", 403, times=2)
        config = FALSE_ALARM | {"cluster": {"apiServer": proxy.url}}
        with node.object.watch() as history:
            agent = lab.start_agent(node, config, flags=trial.AGENT_FLAGS, port=proxy.port)
            pod = TrialPod(lab, node).attempt()
            wait_for_trial(agent, "passed")
            pod.remove()
        assert len(denial.hits) == 2
        assert CNI_TAINT not in taints_in(history)

        denial.times = float("inf")
        node.object.patch({"metadata": {"annotations": {"netready/trial-request": "again"}}})
        assert "(403)" in wait_for_trial(agent, "inconclusive")["message"]


def test_what_the_operator_or_a_vendor_insists_on_is_not_overruled(lab, node):
    absent = {"file": {"path": "/run/absent"}}
    directory = ProbeDir(
        acme=profile(absent | {"name": "firm"}, absent | {"name": "open", "overruledBy": "pod"})
    )
    agent = start(lab, node, {"cni": {"requirePlugins": ["istio-cni"]}}, *directory.flags)
    TrialPod(lab, node).attempt().remove()
    wait_for_trial(agent, "passed")
    status = agent.wait_for_status(
        lambda status: probes_of(status)["acme/open"]["result"] == "warn", "overruling"
    )
    failing = {name for name, probe in probes_of(status).items() if probe["result"] == "fail"}
    assert failing == {"acme/firm", "node/required-plugins"}
    node.object.wait_for_taints(CNI_TAINT)


def test_a_lost_route_is_overruled_only_by_packets_that_reach_that_peer(lab):
    nodes = detour, broken, peer = lab.add_nodes(3)
    config = {"taints": {"budget": "100%"}, "probes": {"disable": ["canary/*"]}}
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.enter_context(contextlib.closing(Canary(lab, node)))
        agents = [start(lab, node, config, *canary.agent_flags()) for node in nodes]
        for agent in agents:
            agent.wait_for_status(lambda status: len(status["canary"]) >= 2, "the peers' canaries")
        marking = "type filter hook prerouting priority -150; meta mark set 1"
        with detour.object.watch() as history, canary.firewall(detour, marking):
            # Pods' packets are routed by a mark, which the probe's lookup lacks.
            detour.ip("rule add fwmark 1 table 100")
            for other in (broken, peer):
                detour.ip(f"route add {other.pod_cidrs[4]} via {other.addresses[4]} table 100")
                detour.ip(f"route replace unreachable {other.pod_cidrs[4]}")
            TrialPod(lab, detour).attempt().remove()
            detour.object.wait_for_taints()
        assert taints_in(history) == {SUSPECT_TAINT}
        assert "kindnet/peer-routes" in [one["probe"] for one in agents[0].status()["overruled"]]

        taken = agents[0].command("snapshot").stdout
        assert replayed(taken) == agents[0].check()

        for other in (detour, peer):
            broken.ip(f"route replace unreachable {other.pod_cidrs[4]}")
        pod = TrialPod(lab, broken)
        assert broken.object.taints() == {SUSPECT_TAINT}
        pod.attempt().remove()
        broken.object.wait_for_taints("netready/datapath")


def test_with_no_trial_pod_inference_decides_and_a_failed_add_leaves_the_node_suspect(lab):
    nodes = broken, unlucky, new = lab.add_nodes(3)
    new.object.add_taint(STARTUP_TAINT)
    agents = [start(lab, node, {}) for node in nodes]
    new.object.wait_for_condition("PodNetworkReady", "Unknown", "NoPodYet")
    for agent in agents[:2]:
        agent.wait_until_ready()
    break_cni(broken)
    with unlucky.object.watch() as history:
        fail_an_add(unlucky)
        for node in (broken, unlucky):
            node.object.wait_for_taints(SUSPECT_TAINT)
        assert new.object.taints() == {STARTUP_TAINT}
        for agent in agents:
            found = wait_for_trial(agent, "inconclusive")
            assert (found["reason"], "no trial pod was placed" in found["message"]) == (
                "TrialUnavailable",
                True,
            )
        broken.object.wait_for_taints(CNI_TAINT)
        new.object.wait_for_taints()
        assert unlucky.object.taints() == {SUSPECT_TAINT}
        unlucky.runtime.keep_results()
        unlucky.runtime.add_pod()
        unlucky.object.wait_for_taints()
    assert taints_in(history) == {SUSPECT_TAINT}


def test_a_trial_that_convicts_keeps_its_pod_and_gives_its_turn_to_the_next_node(lab):
    nodes = lab.add_nodes(2)
    config = BLIND | {"taints": {"budget": "100%"}}
    agents = [start(lab, node, config, "--trial-turns=1").wait_until_ready() for node in nodes]
    first, second = nodes
    break_cni(first)
    fail_an_add(first)
    pod = TrialPod(lab, first)
    fail_an_add(second)
    second.object.wait_for_taints(SUSPECT_TAINT)
    holds(lambda: not trial.is_wanted(second), "the second node waits", seconds=2)

    convict(pod, agents[0])
    first.object.wait_for_condition("CNIPluginReady", "False", "PodSandboxFailing", "cannot run portmap")
    TrialPod(lab, second).attempt().remove()
    second.object.wait_for_taints()

    with first.object.watch() as history:
        agents[0].stop()
        agents[0].start()
        wait_for_trial(agents[0], "failed")
    assert all(taint_keys(event["object"]) == {CNI_TAINT} for event in history)
    assert trial.is_wanted(first)
    mend_cni(first)
    # A pod that has failed before shows only that an ADD can work, so a fresh one has to follow.
    pod.attempt().remove()
    assert first.object.taints() == {CNI_TAINT}
    TrialPod(lab, first).attempt().remove()
    first.object.wait_for_taints()


def test_in_a_large_fleet_a_held_back_node_gives_up_its_pod_and_is_not_gated_on_old_proof(lab, node):
    register(lab, [f"a{number}" for number in range(110)])
    agent = start(lab, node, BLIND | {"taints": {"budget": 0}}).wait_until_ready()
    break_cni(node)
    fail_an_add(node)
    pod = TrialPod(lab, node)
    convict(pod, agent)
    pod.remove()
    node.object.wait_for_condition("CNIPluginReady", "Unknown", "NoEvidence")
    agent.configure(BLIND)
    holds(lambda: node.object.taints() == {SUSPECT_TAINT}, "it stays suspect", seconds=2)


def test_a_sandbox_failure_that_left_no_trace_on_the_host_starts_a_trial_and_gates_nothing(lab, node):
    agent = start(lab, node, {}).wait_until_ready()
    lab.start_controller(node).wait_until_leading()
    event = {
        "metadata": {"generateName": "web-"},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": "web"},
        "source": {"component": "kubelet", "host": node.name},
        "reason": "FailedCreatePodSandBox",
        "message": "failed to get network status for pod sandbox k8s_web(ab): a tenant's words",
    }
    with node.object.watch() as history:
        lab.api.create("/api/v1/namespaces/default/events", event)
        node.object.wait_for_taints(SUSPECT_TAINT)
        TrialPod(lab, node).attempt().remove()
        node.object.wait_for_taints()
    assert taints_in(history) == {SUSPECT_TAINT}
    assert wait_for_trial(agent, "passed")["cause"] == "a pod got no network"
    assert "tenant" not in json.dumps(node.object.get())


def test_explain_names_the_probe_by_which_a_failed_add_makes_the_node_suspect(lab, node):
    start(lab, node, {"timing": {"failAfter": "1h"}}).wait_until_ready()
    fail_an_add(node)
    node.object.wait_for_taints(SUSPECT_TAINT)
    text = netready(lab, "explain", node.name).stdout
    assert text.startswith("SUSPECT") and "Probe:  trial/adds" in text
    assert not [event for event in node.object.events() if event["type"] == "Warning"]
