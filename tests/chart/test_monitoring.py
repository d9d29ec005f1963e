import json
import os
import re

import pytest
import yaml

from fulllab import prepare
from fulllab.helm import CHART, only, render
from lab.process import run

RUNBOOK = "https://git.example.com/netready/docs/monitoring.md?ref=main"
RULES = {"enabled": True, "runbookUrl": RUNBOOK}
VALUES = {"metrics": {"enabled": True, "podMonitor": {"enabled": True}, "rules": RULES}}
MANUAL = (prepare.REPOSITORY / "docs/monitoring.md").read_text()
OVERALL = 'name="netready/PodNetworkReady"'
STORAGE = 'condition="netready/network.storage"'
UNAVAILABLE = 'kube_daemonset_status_number_unavailable{namespace="netready", daemonset="netready"}'
LEADER, STANDBY = (f'netready_controller_in_sync{{job="netready-controller", pod="{pod}"}}' for pod in "ab")
CONTROLLERS = {LEADER: "1x60", STANDBY: "0x60"}


def series(metric, *labels, node="a"):
    return metric + "{" + ", ".join(['job="netready"', f'node="{node}"', *labels]) + "}"


# A sample a minute, for an hour.
HEALTHY = {UNAVAILABLE: "0x60", **CONTROLLERS} | {
    series(*name, node=node): values
    for node in "ab"
    for name, values in {
        ("up",): "1x60",
        ("netready_ready",): "1x60",
        ("netready_condition", STORAGE, 'status="True"'): "1x60",
        ("netready_condition", STORAGE, 'status="False"'): "0x60",
        ("netready_budget_held_back",): "0x60",
        ("netready_publishing_failing",): "0x60",
        ("netready_config_problems",): "0x60",
        ("netready_transitions_total", OVERALL): "1x60",
        ("netready_override_until_timestamp_seconds",): "7200x60",
    }.items()
}
# For each alert: the series that goes wrong, its bad value, and the labels that tell where.
FAULTS = {
    "NodeNotReady": (series("netready_ready"), 0, ['node="a"']),
    "NetworkNotReady": (series("netready_condition", STORAGE, 'status="True"'), 0, ['node="a"', STORAGE]),
    "BudgetUsedUp": (series("netready_budget_held_back"), 1, []),
    "AgentSilent": (series("up"), 0, ['node="a"']),
    "AgentsUnavailable": (UNAVAILABLE, 1, []),
    "ControllerAbsent": (LEADER, 0, []),
    "CannotPublish": (series("netready_publishing_failing"), 1, ['node="a"']),
    "LongOverride": (series("netready_override_until_timestamp_seconds"), 200000, ['node="a"']),
    "BadConfig": (series("netready_config_problems"), 2, []),
}


@pytest.fixture(scope="module")
def rules():
    return only(render(VALUES), "PrometheusRule")["spec"]


@pytest.fixture
def promtool(rules, tmp_path):
    if not (program := prepare.promtool()):
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("promtool is not on the PATH. On Debian, a run of the whole suite fetches it.")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))

    def call(*arguments):
        outcome = run(program, *arguments, check=False)
        return outcome.returncode, outcome.stdout + outcome.stderr

    return call


def scenario(name, inputs, alert=None, labels=()):
    """After 45 minutes of these inputs, that alert fires and no other."""
    firing = ", ".join([f'alertname="Netready{alert}"', *labels])
    check = {
        "expr": 'sum without (alertstate, severity) (ALERTS{alertstate="firing"})',
        "eval_time": "45m",
        "exp_samples": [{"labels": f"{{{firing}}}", "value": 1}] if alert else [],
    }
    given = [{"series": key, "values": values} for key, values in inputs.items()]
    return {"name": name, "interval": "1m", "input_series": given, "promql_expr_test": [check]}


def test_promtool_accepts_the_rules(promtool, tmp_path):
    code, output = promtool("check", "rules", tmp_path / "rules.yaml")

    assert code == 0, output
    assert f"{len(FAULTS) + 2} rules found" in output


def test_each_lasting_fault_fires_its_own_alert_and_a_brief_one_fires_none(promtool, tmp_path):
    changes = series("netready_transitions_total", OVERALL)
    replaced = {series("netready_ready", 'pod="old"'): "0x43 stale", series("netready_ready"): "_x44 0x10"}
    tests = [
        scenario("healthy", HEALTHY),
        scenario("no agent is scraped", CONTROLLERS, "AgentsAbsent", ['job="netready"']),
        scenario("no controller is scraped", HEALTHY | dict.fromkeys(CONTROLLERS, "_"), "ControllerAbsent"),
        scenario("the other replica takes over", HEALTHY | {LEADER: "1x20 stale", STANDBY: "0x22 1x40"}),
        scenario("a broken node's agent is replaced", HEALTHY | replaced, "NodeNotReady", ['node="a"']),
        scenario("two outages", HEALTHY | {changes: "1x10 2 3x10 4 5x30"}),
        scenario("flapping", HEALTHY | {changes: "1+1x60"}, "NodeFlapping", ['node="a"']),
    ]
    for alert, (name, bad, labels) in FAULTS.items():
        tests.append(scenario(f"{alert}, lasting", HEALTHY | {name: f"{bad}x60"}, alert, labels))
        tests.append(
            scenario(f"{alert}, brief", HEALTHY | {name: f"{HEALTHY[name].partition('x')[0]}x43 {bad}x10"})
        )
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": tests}))

    code, output = promtool("test", "rules", tmp_path / "tests.yaml")

    assert code == 0, output


def test_the_rules_use_only_metrics_that_the_agent_defines(rules):
    source = (prepare.REPOSITORY / "agent/netready/report/metrics.py").read_text()

    used = set(re.findall(r"netready_(\w+?)(?:_total)?\b", yaml.safe_dump(rules)))

    assert used
    assert {name for name in used if f'"{name}"' not in source} == set()


def test_each_alert_links_to_its_own_section_of_the_manual(rules):
    (group,) = rules["groups"]
    sections = re.findall(r"^### (Netready\w+)$", MANUAL, re.MULTILINE)

    links = {rule["alert"]: rule["annotations"]["runbook_url"] for rule in group["rules"]}

    assert links == {name: f"{RUNBOOK}#{name.lower()}" for name in sections}


def test_the_dashboard_is_the_charts_file_where_the_sidecar_looks():
    def config_map(**values):
        manifests = render({"metrics": {"enabled": True, "dashboard": {"enabled": True, **values}}})
        return only(manifests, "ConfigMap", "netready-dashboard")

    usual, moved = config_map(), config_map(namespace="grafana", labels={"boards": "yes"})

    assert json.loads(usual["data"]["netready.json"]) == json.loads((CHART / "dashboard.json").read_text())
    assert usual["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert (moved["metadata"]["namespace"], moved["metadata"]["labels"]["boards"]) == ("grafana", "yes")


def test_the_pod_monitor_finds_the_listener_and_sets_the_labels_that_the_rules_use():
    manifests = render(VALUES)
    pod, monitor = only(manifests, "DaemonSet")["spec"]["template"], only(manifests, "PodMonitor")["spec"]
    (container,), (endpoint,) = pod["spec"]["containers"], monitor["podMetricsEndpoints"]

    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert {"name": endpoint["port"], "containerPort": 20261} in container["ports"]
    assert "--metrics-listen=$(HOST_IP):20261" in container["args"]
    assert {one["targetLabel"]: one.get("replacement") for one in endpoint["relabelings"]} == {
        "job": "netready",
        "node": None,
    }


def scraped_address(endpoint, pod_ip):
    """Applies the rules that set the address. Prometheus matches each expression against the whole value."""
    address = pod_ip
    for rule in endpoint["relabelings"]:
        if rule["targetLabel"] == "__address__" and (found := re.fullmatch(rule["regex"], pod_ip)):
            assert rule["sourceLabels"] == ["__meta_kubernetes_pod_ip"]
            address = rule["replacement"].replace("$1", found[1])
    return address


def test_the_controllers_pod_monitor_finds_its_listener_and_sets_the_job_that_its_alert_uses(rules):
    manifests = render(VALUES)
    pod = only(manifests, "Deployment", "netready-controller")["spec"]["template"]
    monitor = only(manifests, "PodMonitor", "netready-controller")["spec"]
    (container,), (endpoint,) = pod["spec"]["containers"], monitor["podMetricsEndpoints"]
    (alert,) = (rule for rule in rules["groups"][0]["rules"] if rule["alert"] == "NetreadyControllerAbsent")
    agent_labels = only(manifests, "DaemonSet")["spec"]["template"]["metadata"]["labels"]

    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert not monitor["selector"]["matchLabels"].items() <= agent_labels.items()
    assert scraped_address(endpoint, "10.0.0.1") == "10.0.0.1:20264"
    assert scraped_address(endpoint, "fd00::1") == "[fd00::1]:20264"
    assert "--listen=$(HOST_IP):20264" in container["args"]
    (job,) = (one["replacement"] for one in endpoint["relabelings"] if one["targetLabel"] == "job")
    assert f'job="{job}"' in alert["expr"]


def test_a_chart_without_the_controller_neither_scrapes_nor_misses_it():
    manifests = render(VALUES | {"controller": {"enabled": False}})

    assert [one["metadata"]["name"] for one in manifests if one["kind"] == "PodMonitor"] == ["netready"]
    assert "controller" not in yaml.safe_dump(only(manifests, "PrometheusRule")["spec"]).lower()
