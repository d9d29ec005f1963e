from lab.cluster import DUAL_STACK, IPV6
from lab.networks import FLANNEL_VXLAN
from lab.truth import round_trip


def statuses(node):
    conditions = node.object.conditions()
    return [
        conditions.get(f"netready/{name}Ready", {}).get("status") for name in ("IPv4", "IPv6", "PodNetwork")
    ]


def test_each_family_has_a_condition_and_only_required_ones_taint(lab):
    node, peer = lab.add_nodes(2, FLANNEL_VXLAN, DUAL_STACK)
    agent = lab.start_agent(node).wait_until_ready()
    assert statuses(node) == ["True", "True", "True"]

    node.ip(f"route delete {peer.pod_cidrs[6]}")
    node.object.wait_for_condition("PodNetworkReady", "False")
    assert (statuses(node), node.object.taints()) == (["True", "False", "False"], {"netready/datapath"})
    pods = node.runtime.add_pod(), peer.runtime.add_pod()
    assert [round_trip(*pods, 4, 30), round_trip(*pods, 6, 0.5)] == [True, False]

    agent.configure({"cluster": {"requiredFamilies": ["IPv4"]}})
    node.object.wait_for_taints()
    assert statuses(node) == ["True", "False", "True"]

    # A fault that stops every ADD is both families'.
    node.remove("/opt/cni/bin/portmap")
    node.object.wait_for_condition("IPv4Ready", "False")
    node.object.wait_for_taints("netready/cni")


def test_an_ipv6_only_node_is_judged_even_where_ipv4_is_said_to_be_required(lab):
    node, peer = lab.add_nodes(2, families=IPV6)
    lab.start_agent(node, {"cluster": {"requiredFamilies": ["IPv4"]}}).wait_until_ready()
    assert statuses(node) == [None, None, "True"]
    node.ip(f"route delete {peer.pod_cidrs[6]}")
    node.object.wait_for_taints("netready/datapath")
