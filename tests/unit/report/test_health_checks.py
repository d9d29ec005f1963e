import pytest

from netready.commands.preflight import health_checks
from netready.profiles.settings import Settings

MACHINES, NODES = "MachineHealthCheck", "NodeHealthCheck"


def on(condition="netready/PodNetworkReady", status="False", **wait):
    return {"unhealthyConditions": [{"type": condition, "status": status, **(wait or {"duration": "15m"})}]}


BY_LABEL = {"selector": {"matchExpressions": [{"key": "netready/pod-network", "operator": "DoesNotExist"}]}}


@pytest.mark.parametrize(
    ("kind", "spec", "expected"),
    [
        (NODES, on() | {"minHealthy": "51%"}, []),
        (NODES, on(duration="900000us"), []),
        (NODES, on(status="Unknown"), [("problem", "no fault of the node's")]),
        (NODES, on("netready/PodNetworkRedy"), [("warning", "no agent publishes")]),
        (NODES, on(duration="1m0s"), [("warning", "upgrade")]),
        (NODES, on() | {"maxUnhealthy": "100%"}, [("problem", "no limit")]),
        (NODES, on() | BY_LABEL, [("problem", "label")]),
        (NODES, {}, []),
        # As v1beta1 spells them.
        (MACHINES, on(timeout="15m0s"), [("problem", "no limit")]),
        (MACHINES, on(timeout="15m0s") | {"maxUnhealthy": 0}, []),
        (MACHINES, on(timeout="15m0s") | {"unhealthyRange": "[1-2]"}, []),
        (MACHINES, on("Ready", timeout="1s"), []),
        (
            MACHINES,
            {"checks": {"unhealthyNodeConditions": on(timeoutSeconds=0)["unhealthyConditions"]}},
            [("warning", "upgrade"), ("problem", "no limit")],
        ),
    ],
)
def test_what_is_said_of_a_health_check(kind, spec, expected):
    found = list(health_checks.findings(kind, {"metadata": {"name": "workers"}, "spec": spec}, Settings()))
    assert len(found) == len(expected), found
    for finding, (severity, words) in zip(found, expected, strict=True):
        assert (finding["severity"], words in finding["message"]) == (severity, True)
