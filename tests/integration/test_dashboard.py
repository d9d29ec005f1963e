"""Every query of the dashboard and the alerts, on a real Prometheus that scrapes real agents."""

import contextlib
import json
import os
import re
import time
from string import Template

import pytest

from fulllab import helm, prepare
from integration.faults import CNI_TAINT, STARTUP_TAINT, break_cni, wait_until_gated
from integration.vendoring import ProbeDir, profile
from lab import canary, prometheus, trial
from lab.nodeobject import ago
from lab.prometheus import JOB, Prometheus
from lab.waiting import wait_for
from netready.model import ZONE_LABEL
from netready.version import __version__

VALUES = {"metrics": {"enabled": True, "rules": {"enabled": True}, "dashboard": {"enabled": True}}}
CONFIG = {
    "taints": {"budget": 1},
    "pools": [{"name": "blue", "nodeSelector": {"pool": "blue"}, "taints": {"enabled": False}}],
}
OVERALL = "netready/PodNetworkReady"


class Between:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def __eq__(self, value):
        return self.low <= value <= self.high

    def __repr__(self):
        return f"{self.low}..{self.high}"


@pytest.fixture
def program():
    if not (found := prepare.prometheus()):
        refuse = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        refuse("prometheus is not on the PATH. On Debian, a run of the whole suite fetches it.")
    return found


def filled(query, node):
    variables = {"job": JOB, "node": node.name, "__range": "1h", "__rate_interval": "1m"}
    return Template(query).safe_substitute(variables)


def shown(server, panel, node):
    """What Grafana would get: the latest value, by the legend or by the cells of a table's row."""
    values = {}
    for target in panel["targets"]:
        query = filled(target["expr"], node)
        if not target["instant"]:
            server.get("query_range", query=query, start=time.time() - 60, end=time.time(), step=5)
        for series in server.query(query):
            labels = series["metric"]
            name = re.sub(r"{{(\w+)}}", r"{\1}", target.get("legendFormat", "")).format_map(labels)
            if panel["type"] == "table":
                *columns, _ = panel["transformations"][0]["options"]["indexByName"]
                assert set(labels) == set(columns)
                name = " ".join(labels[column] for column in columns)
            assert name not in values
            values[name] = float(series["value"][1])
    return values


def start(lab, node, *flags):
    return lab.start_agent(node, CONFIG, flags=[*prometheus.agent_flags(node), *flags])


def test_each_panel_shows_what_happened_in_the_fleet(lab, program, request):
    manifests = helm.render(VALUES)
    dashboard = json.loads(helm.only(manifests, "ConfigMap", "netready-dashboard")["data"]["netready.json"])
    panels = {panel["title"]: panel for panel in dashboard["panels"] if panel["type"] != "row"}
    tainted, held, overridden, pooled, silent = lab.add_nodes(5)
    starting = lab.add_node(taints=[STARTUP_TAINT])
    pooled.object.patch({"metadata": {"labels": {"pool": "blue"}}})
    break_cni(starting)
    trial.prepare(lab)
    warns = ProbeDir(acme=profile({"severity": "warn", "reason": "Worn", "file": {"path": "/absent"}}))
    # The warning is not on the node with trials, where it would call for one more of them.
    flags = {
        tainted: [],
        held: [*warns.flags, *canary.agent_flags()],
        overridden: canary.agent_flags(),
        pooled: trial.AGENT_FLAGS,
    }
    for node, zone in ((held, "a"), (overridden, "b")):
        node.object.patch({"metadata": {"labels": {ZONE_LABEL: zone}}})
        request.addfinalizer(canary.Canary(lab, node).close)
    agents = [start(lab, node, *own) for node, own in flags.items()]
    start(lab, starting)
    # A first verdict counts as a change, so no scrape may come before it.
    for agent in agents:
        agent.wait_until_ready()
    starting.object.wait_for_condition("PodNetworkReady", "False")
    with contextlib.closing(
        Prometheus(program, lab.nodes, helm.only(manifests, "PrometheusRule")["spec"])
    ) as server:
        # A counter's rise shows only after a sample from before it.
        wait_for(lambda: len(server.query("netready_ready == 1")) == 4, "a scrape of the healthy nodes")

        overridden.object.patch({"metadata": {"annotations": {"netready/override-until": ago(-2 * 86400)}}})
        agents[2].wait_for_status(lambda status: status["overrideUntil"], "the override")
        break_cni(tainted)
        wait_until_gated(tainted)
        break_cni(held)
        break_cni(overridden)
        pooled.object.patch({"metadata": {"annotations": {"netready/trial-request": "1"}}})
        trial.TrialPod(lab, pooled).attempt().remove()

        broken, seconds = (tainted, held, overridden, starting), Between(0.01, 300)
        conditions = [one["type"].removeprefix("netready/") for one in agents[0].status()["conditions"]]
        of_fleet = {
            "Ready": {"": 1},
            "Not ready": {"": 4},
            "Unknown": {"": 0},
            "Silent": {"": 1},
            "Tainted": {"": 1},
            "Suspect": {"": 1},
            "Starting": {"": 1},
            "Overridden": {"": 1},
            "Nodes by verdict": {"True": 1, "False": 4, "Unknown": 0},
            "Nodes by taint": {"fault": 1, "suspect": 1, "startup": 1, "network": 0},
            "Rollout": {
                "dry-run": 0,
                "conditions": 1,
                "taints": 4,
                "pool blue": 1,
                f"version {__version__}": 5,
            },
            "Nodes by reason": {"BinaryMissing": 4},
            "Nodes that are not ready": {f"{node.name} {OVERALL} False BinaryMissing": 1 for node in broken},
            "Warnings": {"acme/probe Worn": 1},
            "Changes of verdict": {node.name: Between(1, 3) for node in broken[:3]},
            "Overrides": {overridden.name: Between(86400, 2 * 86400)},
            "Time to ready": {"median": seconds, "95th percentile": seconds, "slowest": seconds},
            "Slowest to get ready": {agent.node.name: seconds for agent in agents},
            "Budget": {"slots": 1, "in use": 1, "held back": 1},
            "Trials in the last hour": {"passed": Between(1, 2), "failed": 0, "inconclusive": 0},
            "Agents in trouble": {"cannot publish": 0, "bad config": 0, "a probe is overruled": 0},
        }
        off = [
            "netready/host",
            "netready/datapath",
            "netready/suspect",
            STARTUP_TAINT,
            "override",
            "held back",
        ]
        of_tainted = {
            "Taints": dict.fromkeys(off, 0) | {CNI_TAINT: 1},
            "Probes that warn or fail": {"node/binaries fail BinaryMissing": 1},
        }
        of_pooled = {"Latest trial": {"passed": Between(0, 300)}}

        def wait_for_panels(expected, node):
            def wrong():
                found = {title: shown(server, panels[title], node) for title in expected}
                return {title: found[title] for title in expected if found[title] != expected[title]}

            wait_for(lambda: not wrong(), "the panels", explain=lambda: json.dumps(wrong(), indent=1))

        wait_for_panels(of_fleet | of_tainted, tainted)
        wait_for_panels(of_pooled, pooled)
        # One slow scrape empties a node's panels until the next.
        verdicts = dict.fromkeys(conditions, 2) | {"PodNetworkReady": 0, "CNIConfigReady": 0}
        wait_for_panels({"Conditions": verdicts}, tainted)
        wait_for(lambda: len(shown(server, panels["Slowest probes"], tainted)) == 5, "five probes")
        wait_for(lambda: shown(server, panels["Failed API requests"], tainted).get("0") == 0, "no failure")
        tested = {*of_fleet, *of_tainted, *of_pooled, "Conditions", "Slowest probes", "Failed API requests"}
        of_paths = {
            "Packet loss": {"a to b": 0, "b to a": 0},
            "Round-trip time": dict.fromkeys(("a to b", "b to a"), Between(1e-6, 1)),
        }
        wait_for_panels(of_paths, tainted)
        assert {*tested, *of_paths} == set(panels)

        choices = {}
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            choices[variable["name"]] = set(
                server.get(f"label/{label}/values", **{"match[]": filled(series, tainted)})
            )
        assert choices == {"job": {JOB}, "node": {node.name for node in lab.nodes}}

        def alerts():
            found = server.get("alerts")["alerts"]
            return {
                (one["labels"]["alertname"], one["labels"].get("node")): one["annotations"] for one in found
            }

        pending = {("NetreadyNodeNotReady", node.name) for node in broken} | {
            ("NetreadyBudgetUsedUp", None),
            ("NetreadyLongOverride", overridden.name),
            ("NetreadyAgentSilent", silent.name),
            ("NetreadyControllerAbsent", None),
        }
        wait_for(lambda: set(alerts()) == pending, "the alerts", explain=alerts)
        summary = alerts()["NetreadyNodeNotReady", held.name]["summary"]
        assert summary == f"The pod network of {held.name} is not ready (BinaryMissing)."

        # 50% of six nodes.
        for agent in lab.agents:
            agent.configure(CONFIG | {"taints": {"budget": "50%"}})
        wait_for(
            lambda: shown(server, panels["Budget"], tainted).get("slots") == 3, "a budget that is a share"
        )
