import json

import pytest

from integration.faults import LABEL
from integration.operating import custom_kind, existing
from integration.vendoring import daemon, probes_of, wait_for_probe
from lab.runtime import PodNotCreated
from lab.waiting import holds

KEY = "netready/network.storage"
GROUP, PLURAL = "k8s.cni.cncf.io", "network-attachment-definitions"
ATTACHMENTS = f"/apis/{GROUP}/v1/namespaces/default/{PLURAL}"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
HOST_LOCAL = {"type": "host-local", "subnet": "192.168.50.0/24"}
CABLE = ("link add stor0 type veth peer name far0", "link set stor0 up", "link set far0 up")


def test_a_network_has_its_own_condition_label_and_taint_and_touches_nothing_else(lab):
    node, plain = lab.add_nodes(2)
    node.object.patch({"metadata": {"labels": {"storage": "yes"}}})
    node.ip(*CABLE)
    network = {
        "name": "storage",
        "nodeSelector": {"storage": "yes"},
        "probes": [{"name": "master", "link": {"name": "stor0"}}],
    }
    config = {"networks": [network], "taints": {"budget": 0}}
    agent, _ = (lab.start_agent(one, config).wait_until_ready() for one in (node, plain))
    assert KEY in node.object.labels()
    assert KEY not in plain.object.labels() | plain.object.conditions()

    node.ip("link set far0 down")
    node.object.wait_for_condition("network.storage", "False", "NoCarrier")
    holds(
        lambda: KEY not in node.object.labels() and not node.object.taints(), "no label, and no taint unasked"
    )
    agent.configure(config | {"networks": [network | {"taint": True}]})
    node.object.wait_for_taints(KEY)
    assert LABEL in node.object.labels() and agent.status()["ready"] is True
    assert lab.slot_holders() == []

    node.ip("link set far0 up")
    node.object.wait_for_taints()
    assert KEY in node.object.labels()
    node.ip("link set far0 down")
    node.object.wait_for_taints(KEY)
    node.object.patch({"metadata": {"labels": {"storage": None}}})
    node.object.wait_for_taints()
    assert KEY not in node.object.conditions()


@pytest.fixture(scope="module")
def attachments(shared_lab):
    role = {
        "metadata": {"name": "attachments"},
        "rules": [{"apiGroups": [GROUP], "resources": [PLURAL], "verbs": ["get"]}],
    }
    binding = {
        "metadata": {"name": "attachments"},
        "roleRef": {"kind": "ClusterRole", "name": "attachments"},
        "subjects": [{"kind": "Group", "name": "system:serviceaccounts"}],
    }
    with (
        existing(shared_lab, f"{RBAC}/clusterroles", role),
        existing(shared_lab, f"{RBAC}/clusterrolebindings", binding),
        custom_kind(shared_lab, GROUP, PLURAL, "NetworkAttachmentDefinition", "Namespaced"),
    ):
        yield


@pytest.fixture
def attach(lab, node, attachments):
    """Starts an agent whose network `storage` follows from this CNI config."""

    def start(config, annotations=None):
        metadata = {"name": "san", "annotations": annotations}
        spec = {"config": json.dumps({"cniVersion": "0.3.1"} | config)}
        lab.api.create(
            ATTACHMENTS,
            {
                "apiVersion": f"{GROUP}/v1",
                "kind": "NetworkAttachmentDefinition",
                "metadata": metadata,
                "spec": spec,
            },
        )
        networks = [{"name": "storage", "attachment": "default/san"}]
        return lab.start_agent(node, {"networks": networks, "timing": {"resync": "300ms"}})

    yield start
    lab.api.delete(ATTACHMENTS)


def expect(node, status, reason=None):
    node.object.wait_for_condition("network.storage", status, reason)


def pod_can_attach(node, config):
    """What the real plugin says, with this config as the node's only one."""
    node.write("/etc/other/net.conf", {"cniVersion": "0.3.1", "name": "san"} | config)
    node.runtime.conf_dir = "/etc/other"
    try:
        node.runtime.remove_pod(node.runtime.add_pod())
    except PodNotCreated:
        return False
    return True


def test_macvlan_needs_its_binary_its_master_and_room_for_its_mtu(node, attach):
    config = {"type": "macvlan", "master": "stor0", "mtu": 9000, "ipam": HOST_LOCAL}
    attach(config)
    for reason, repair in {
        "BinaryMissing": lambda: node.install_plugin("macvlan"),
        "LinkMissing": lambda: node.ip(*CABLE),
        "MTUTooLarge": lambda: node.ip("link set stor0 mtu 9000"),
    }.items():
        expect(node, "False", reason)
        assert not pod_can_attach(node, config)
        repair()
    expect(node, "True")
    assert pod_can_attach(node, config)
    node.ip("link set far0 down")
    expect(node, "False", "NoCarrier")


def test_dhcp_needs_its_daemon_and_the_master_defaults_to_the_uplink(node, attach):
    for plugin in ("macvlan", "dhcp"):
        node.install_plugin(plugin)
    agent = attach({"plugins": [{"type": "macvlan", "ipam": {"type": "dhcp"}}]})
    expect(node, "False", "DaemonUnreachable")
    with daemon(node, "/run/cni/dhcp.sock"):
        expect(node, "True")
    assert probes_of(agent.status())["network.storage/master"]["message"] == "eth0 is up"


def test_a_bridge_is_judged_by_its_uplink_and_not_for_what_add_would_make(node, attach):
    node.install_plugin("bridge")
    config = {"type": "bridge", "bridge": "br-san", "ipam": HOST_LOCAL}
    agent = attach(config)
    wait_for_probe(agent, "network.storage/master", "warn", "BridgeIsolated")
    assert pod_can_attach(node, config)
    node.ip(*CABLE, "link set stor0 master br-san")
    wait_for_probe(agent, "network.storage/master", "pass")
    node.ip("link set far0 down")
    expect(node, "False", "NoCarrier")
    node.ip("link set far0 up")
    expect(node, "True")


def test_sriov_needs_the_resource_and_functions_with_a_driver(lab, node, attach):
    """No SR-IOV card is at hand, so sysfs is made up."""
    node.path("/opt/cni/bin/sriov").symlink_to("ptp")
    node.write("/sys/class/net/ens1/device/sriov_numvfs", "1")
    agent = attach({"type": "sriov"}, {"k8s.v1.cni.cncf.io/resourceName": "example.com/vf"})
    node.object.wait_for_condition("network.storage", "False", saying="offers no example.com/vf")
    offered = {"example.com/vf": "1"}
    lab.api.patch(f"{node.object.path}/status", {"status": {"capacity": offered, "allocatable": offered}})
    wait_for_probe(agent, "network.storage/functions", "fail", saying="driver")
    node.write("/sys/class/net/ens1/device/virtfn0/driver", "")
    expect(node, "True")


def test_a_missing_attachment_is_not_the_nodes_fault(lab, node, attachments):
    lab.start_agent(
        node, {"networks": [{"name": "storage", "attachment": "default/none", "taint": True}]}
    ).wait_until_ready()
    expect(node, "Unknown", "AttachmentUnavailable")
    assert node.object.taints() == set()
