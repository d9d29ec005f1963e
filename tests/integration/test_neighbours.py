"""Our side of the settings in docs/scheduling.md. The programs that they are meant for do not run here."""

import re

import pytest
import yaml

from fulllab.helm import only, render
from fulllab.prepare import REPOSITORY
from integration.faults import CNI_TAINT, LABEL, break_cni, mend_cni
from integration.operating import custom_kind, existing, report, workload
from lab.waiting import holds, wait_for

DEPLOYMENTS = "/apis/apps/v1/namespaces/kube-system/deployments"


def documented(title):
    page = (REPOSITORY / "docs/scheduling.md").read_text()
    return yaml.safe_load(re.search(f"```yaml\n# {title}.*?\n(.*?)```", page, re.DOTALL)[1])


def agent_config(title):
    """As the chart passes it on, with the policies switched on."""
    values = documented(f"Chart values: {title}")
    values.setdefault("implicitTolerations", {}).update(enabled=True, apiVersion="v1")
    return yaml.safe_load(only(render(values), "ConfigMap")["data"]["config.yaml"])


@pytest.mark.parametrize(
    ("title", "flags"),
    [("policies", documented("cluster-autoscaler")), ("a managed cluster-autoscaler", [])],
    ids=["by flags", "by prefixes"],
)
def test_preflight_accepts_the_settings_for_cluster_autoscaler(lab, tmp_path, title, flags):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(agent_config(title)))

    with existing(lab, DEPLOYMENTS, workload("cluster-autoscaler", args=flags)):
        assert report(lab, "preflight", "--config", tmp_path / "config.yaml")["findings"] == []


def test_the_agent_uses_only_the_prefixes_that_a_managed_autoscaler_knows(lab):
    config = agent_config("a managed cluster-autoscaler")
    node = lab.add_node(taints=config["taints"]["startupKeys"])
    lab.start_agent(node, config).wait_until_ready()
    node.object.wait_for_taints()

    break_cni(node)

    (key,) = wait_for(node.object.taints, "a taint")
    assert key.startswith("status-taint.cluster-autoscaler.kubernetes.io/")


def test_the_agent_corrects_what_karpenter_copies_to_a_node_late(lab, node, agent):
    pool = documented("Karpenter") | {"apiVersion": "karpenter.sh/v1", "kind": "NodePool"}
    template = pool["spec"]["template"]
    with (
        custom_kind(lab, "karpenter.sh", "nodepools", "NodePool", "Cluster"),
        existing(lab, "/apis/karpenter.sh/v1/nodepools", pool | {"metadata": {"name": "default"}}),
    ):
        assert [one for one in report(lab, "preflight")["findings"] if "NodePool" in one["subject"]] == []
    break_cni(node)
    node.object.wait_for_taints(CNI_TAINT)

    # Its registration merges the pool's labels and start-up taints into the Node, whatever came before.
    (startup,) = template["spec"]["startupTaints"]
    node.object.add_taint(startup["key"], startup["effect"])
    node.object.patch({"metadata": template["metadata"]})

    wait_for(lambda: not template["metadata"]["labels"].keys() & node.object.labels(), "the labels to go")
    assert startup["key"] in node.object.taints()
    mend_cni(node)
    node.object.wait_for_taints()
    wait_for(lambda: LABEL in node.object.labels(), "the label")


def test_a_readiness_rule_gets_its_conditions_and_keeps_its_taint(lab):
    rule = documented("node-readiness-controller")["spec"]
    node = lab.add_node(taints=[rule["taint"]["key"]])

    def satisfied():
        found = node.object.conditions()
        return all(found[one["type"]]["status"] == one["requiredStatus"] for one in rule["conditions"])

    lab.start_agent(node, agent_config("conditions only")).wait_until_ready()
    assert rule["nodeSelector"]["matchLabels"].items() <= node.object.labels().items()
    assert satisfied()

    break_cni(node)

    wait_for(lambda: not satisfied(), "the rule to fail")
    holds(lambda: node.object.taints() == {rule["taint"]["key"]}, "the controller's taint, and no other")
