"""The canary's and the trial's parts of the chart, as rendered."""

import pytest

from fulllab.helm import only, render
from netready.commands.parser import parser
from netready.commands.preflight import taints
from netready.profiles.settings import Settings

BOTH = ["netready-canary", "netready-trial"]
OFF = {"enabled": False}


def pod_of(manifests, name):
    return only(manifests, "DaemonSet", name)["spec"]["template"]["spec"]


def parsed(container):
    """Its arguments, as the program itself reads them."""
    words = [word.replace("$(HOST_IP)", "192.0.2.1") for word in container["args"]]
    return parser("netready").parse_args([word for word in words if "-dir=" not in word])


def ports(rules):
    return {(port["protocol"], port.get("port")) for rule in rules for port in rule["ports"]}


def verbs(role, resource):
    return [verb for rule in role["rules"] if resource in rule["resources"] for verb in rule["verbs"]]


@pytest.mark.parametrize(
    ("name", "selects"), [("netready-canary", {}), ("netready-trial", {"netready/trial": "true"})]
)
def test_each_is_an_unprivileged_pod_on_the_agents_nodes(name, selects):
    term = {"matchExpressions": [{"key": "virtual", "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    manifests = render({"nodeSelector": {"a": "b"}, "affinity": {"nodeAffinity": required}})

    agent, pod = pod_of(manifests, "netready"), pod_of(manifests, name)

    assert (pod["nodeSelector"], pod["affinity"]) == (agent["nodeSelector"] | selects, agent["affinity"])
    assert "netready/trial" not in agent["nodeSelector"]
    assert pod["tolerations"] == [{"operator": "Exists"}]
    assert pod["automountServiceAccountToken"] is False
    assert not {"hostNetwork", "volumes", "serviceAccountName"} & pod.keys()
    assert pod["containers"][0]["securityContext"]["runAsNonRoot"] is True


@pytest.mark.parametrize("name", BOTH)
def test_neither_the_scheduler_nor_the_kubelet_preempts_for_them(name):
    manifests = render()

    chosen = only(manifests, "PriorityClass", pod_of(manifests, name)["priorityClassName"])

    assert chosen["preemptionPolicy"] == "Never"
    assert chosen["value"] < 2_000_000_000  # from where a kubelet evicts to admit a pod


@pytest.mark.parametrize("name", BOTH)
def test_openshift_chooses_their_user(name):
    assert "runAsUser" not in str(pod_of(render({"preset": "openshift"}), name))


@pytest.mark.parametrize("name", BOTH)
def test_preflight_has_nothing_against_them(name):
    daemon_set = only(render(), "DaemonSet", name)

    assert list(taints.workload("DaemonSet", daemon_set, Settings(), False, {})) == []


def test_the_values_reach_each_program_and_the_network_policies_open_those_ports():
    canary = {"port": 3000, "agentPort": 4000, "service": "10.0.0.1:80", "external": "192.0.2.9:443"}
    manifests = render({"canary": canary, "trial": {"turns": 3, "interval": "1h30m"}})

    agent = parsed(pod_of(manifests, "netready")["containers"][0])
    (canary,), (trial,) = (pod_of(manifests, name)["containers"] for name in BOTH)
    policies = [only(manifests, "NetworkPolicy", name)["spec"] for name in BOTH]
    service = only(manifests, "Service", agent.trial_service)["spec"]

    assert (agent.trial_turns, agent.trial_interval) == (3, 5400)
    assert (agent.canary_service, agent.canary_external) == (("10.0.0.1", 80), ("192.0.2.9", 443))
    assert canary | {"name": "trial"} == trial
    assert (parsed(canary).port, parsed(canary).agent_port) == (3000, 4000)
    assert {port["name"]: port["containerPort"] for port in canary["ports"]} == {"peers": 3000, "agent": 4000}
    selectors = [only(manifests, "DaemonSet", name)["spec"]["selector"] for name in BOTH]
    assert [one["podSelector"] for one in policies] == selectors
    assert (service["selector"], service["internalTrafficPolicy"]) == (selectors[1]["matchLabels"], "Local")
    for policy in policies:
        assert ports(policy["ingress"]) == {("TCP", 3000), ("UDP", 3000)}
        assert ports(policy["egress"]) == {("UDP", 3000), ("UDP", 53), ("TCP", None)}


@pytest.mark.parametrize(
    ("values", "running", "reads"),
    [
        ({}, BOTH, ["pods", "events"]),
        ({"canary": OFF}, ["netready-trial"], ["pods", "events"]),
        ({"trial": OFF}, ["netready-canary"], ["pods"]),
        ({"dryRun": True}, ["netready-canary"], ["pods"]),
        ({"canary": OFF, "trial": OFF}, [], []),
    ],
    ids=str,
)
def test_what_is_off_has_no_pods_no_listener_and_no_permissions(values, running, reads):
    manifests = render(values)

    def named(kind):
        return [one["metadata"]["name"] for one in manifests if one["kind"] == kind]

    (container,) = pod_of(manifests, "netready")["containers"]
    agent, role = parsed(container), only(manifests, "Role")
    assert sorted(named("DaemonSet")) == ["netready", *running]
    assert named("NetworkPolicy") == running
    assert [agent.canary, agent.trials] == [name in running for name in BOTH]
    assert bool(named("PriorityClass")) == bool(running)
    assert bool(named("Service")) == bool(verbs(role, "services")) == (running == BOTH)
    assert [port["name"] for port in container["ports"]] == ["status"]
    assert [one for one in ("pods", "events") if verbs(role, one) == ["list", "watch"]] == reads
    assert verbs(only(manifests, "ClusterRole"), "pods") == []


@pytest.mark.parametrize(("off", "left"), [("canary", "netready-trial"), ("trial", "netready-canary")])
def test_each_network_policy_has_a_switch_of_its_own(off, left):
    manifests = render({off: {"networkPolicy": OFF}})

    assert [one["metadata"]["name"] for one in manifests if one["kind"] == "NetworkPolicy"] == [left]
