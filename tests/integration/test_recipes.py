"""Our side of the recipes in docs/examples/remediation. The controllers that they are for do not run here."""

import yaml

from fulllab.prepare import REPOSITORY
from integration.faults import CNI_TAINT, STARTUP_TAINT, SUSPECT_TAINT, break_cni, mend_cni
from integration.operating import custom_kind, existing, netready, report
from lab.nodeobject import conditions_by_type
from lab.waiting import wait_for

MACHINE_CHECKS = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machinehealthchecks"
NODE_CHECKS = "/apis/remediation.medik8s.io/v1alpha1/nodehealthchecks"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"


def recipe(name):
    return yaml.safe_load((REPOSITORY / f"docs/examples/remediation/{name}.yaml").read_text())


MACHINE_CHECK, NODE_CHECK = recipe("machine-health-check"), recipe("node-health-check")
POLICY = recipe("descheduler-policy")
TRIGGERS = (
    MACHINE_CHECK["spec"]["checks"]["unhealthyNodeConditions"],
    NODE_CHECK["spec"]["unhealthyConditions"],
)


def arguments_for_taints(policy):
    configs = {one["name"]: one["args"] for one in policy["profiles"][0]["pluginConfig"]}
    return configs["RemovePodsViolatingNodeTaints"]


def matched_since(node):
    """For each recipe, the times from which its clocks would run. Both compare the type and the status."""
    found = conditions_by_type(node.object.get()["status"])
    return [
        [
            found[one["type"]]["lastTransitionTime"]
            for one in triggers
            if found.get(one["type"], {}).get("status") == one["status"]
        ]
        for triggers in TRIGGERS
    ]


def test_the_health_checks_match_a_fault_whatever_the_budget_or_an_override_says(lab):
    tainted, held_back = nodes = lab.add_nodes(2)
    agents = [lab.start_agent(node, {"taints": {"budget": 1}}) for node in nodes]
    for agent in agents:
        agent.wait_until_ready()
    assert [matched_since(node) for node in nodes] == [[[], []]] * 2

    for node, taint in ((tainted, CNI_TAINT), (held_back, SUSPECT_TAINT)):
        break_cni(node)
        node.object.wait_for_condition("PodNetworkReady", "False")
        node.object.wait_for_taints(taint)
        assert all(matched_since(node))

    # Neither a new agent nor an override may start the clock again.
    since = "2020-01-01T00:00:00Z"
    agents[0].stop()
    tainted.object.patch_conditions({"type": "netready/PodNetworkReady", "lastTransitionTime": since})
    netready(lab, "override", tainted.name, "--for", "1h")
    agents[0].start().wait_for_publishing("ok")
    tainted.object.wait_for_taints()
    assert matched_since(tainted) == [[since], [since]]

    mend_cni(tainted)
    wait_for(lambda: matched_since(tainted) == [[], []], "the recipes to let go")


def test_the_health_checks_leave_a_node_that_the_agent_cannot_judge(lab, node):
    lab.start_agent(node, environment={"NETREADY_HOST_MOUNTS": "/run"})
    node.object.wait_for_condition("PodNetworkReady", "Unknown")
    assert matched_since(node) == [[], []]


def test_the_descheduler_excludes_each_taint_that_a_broken_node_gets(lab):
    node = lab.add_node(taints=[STARTUP_TAINT])
    seen = node.object.taints()
    agent = lab.start_agent(node, {"timing": {"failAfter": "1h"}}).wait_until_ready()
    node.object.wait_for_taints()
    break_cni(node)
    seen |= wait_for(node.object.taints, "the soft taint")

    agent.configure({})
    node.ip("route delete default")
    node.sysctl("net.ipv4.ip_forward", 1)
    node.sysctl("net.ipv4.conf.default.forwarding", 0)
    wait_for(lambda: len(node.object.taints()) == 3, "a taint for each scope")

    assert seen | node.object.taints() == set(arguments_for_taints(POLICY)["excludedTaints"])


def test_preflight_accepts_the_recipes_and_not_what_is_left_without_their_guards(lab):
    def as_config_map(policy):
        return {"metadata": {"name": "descheduler"}, "data": {"policy.yaml": yaml.safe_dump(policy)}}

    strict = recipe("descheduler-policy")
    arguments_for_taints(strict)["includePreferNoSchedule"] = True
    with (
        custom_kind(
            lab, "cluster.x-k8s.io", "machinehealthchecks", "MachineHealthCheck", "Namespaced", "v1beta2"
        ),
        custom_kind(
            lab, "remediation.medik8s.io", "nodehealthchecks", "NodeHealthCheck", "Cluster", "v1alpha1"
        ),
        existing(lab, MACHINE_CHECKS, MACHINE_CHECK),
        existing(lab, NODE_CHECKS, NODE_CHECK),
        existing(lab, CONFIG_MAPS, as_config_map(strict)),
    ):
        assert report(lab, "preflight")["findings"] == []

        del arguments_for_taints(strict)["excludedTaints"]
        lab.api.patch(f"{CONFIG_MAPS}/descheduler", as_config_map(strict))
        lab.api.patch(f"{MACHINE_CHECKS}/workers", {"spec": {"remediation": None}})
        lab.api.patch(f"{NODE_CHECKS}/workers", {"spec": {"minHealthy": 0}})
        subjects = {one["subject"].split()[0] for one in report(lab, "preflight", code=1)["findings"]}
        assert subjects == {"ConfigMap", "MachineHealthCheck", "NodeHealthCheck"}
