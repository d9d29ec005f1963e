"""Host faults that a packet between two pods does not show, so the scenario table cannot hold them."""

import pytest

from lab.controlplane import SERVICE_IP


def test_loopback_down(node, agent):
    node.ip("link set lo down")
    node.object.wait_for_condition("HostNetworkReady", "False", "LoopbackDown")
    assert node.object.taints() == {"netready/host"}
    node.ip("link set lo up")
    node.object.wait_for_taints()


def test_no_route_for_the_service_range(node, agent):
    node.ip("route delete default")
    with node.namespace.socket(4) as client, pytest.raises(OSError, match="unreachable"):
        client.connect((SERVICE_IP, 443))  # on a datagram socket, only a route lookup
    node.object.wait_for_condition("HostNetworkReady", "False", "ServiceRangeUnroutable")
    assert node.object.taints() == {"netready/host"}
    node.configure_uplink()
    node.object.wait_for_taints()


def test_no_route_to_the_api_server(node, agent):
    node.ip(f"route add unreachable {node.gateways[4]}")
    agent.wait_for_verdict("HostNetworkReady", "False", "APIServerUnroutable")
    node.ip(f"route delete unreachable {node.gateways[4]}")
    agent.wait_until_ready()
    node.object.wait_for_taints()
