"""An endpoint that can be turned off fails a node only where it has answered before."""

from integration.faults import CNI_TAINT
from integration.scenarios.table import POLLING
from integration.vendoring import daemon, wait_for_probe
from lab.rebuilt.agents import AZURE_VNET
from lab.rebuilt.calico import CALICO_VXLAN, FELIX, NODENAME
from lab.waiting import wait_for


def test_felix_is_doubted_then_believed_and_still_expected_after_a_reboot(lab):
    node = lab.add_node(CALICO_VXLAN)
    agent = lab.start_agent(node, POLLING).wait_until_ready()
    wait_for_probe(agent, "calico/felix", "warn", "DaemonUnreachable")
    with daemon(node, ("127.0.0.1", FELIX), status=404):
        wait_for_probe(agent, "calico/felix", "warn", "DaemonNotReady")
    with daemon(node, ("127.0.0.1", FELIX), status=503) as felix:
        node.object.wait_for_condition("CNIPluginReady", "False", "DaemonNotReady")
        felix.status = 200
        node.object.wait_for_taints()
        memory = wait_for(lambda: node.object.get()["metadata"]["annotations"].get("netready/seen-working"))
        agent.stop()

    other_boot = memory.replace('"fingerprint":"', '"fingerprint":"0')
    node.object.patch(
        {"metadata": {"annotations": {"netready/boot-id": "earlier", "netready/seen-working": other_boot}}}
    )
    agent.start()
    node.object.wait_for_taints(CNI_TAINT)


def test_felix_counts_behind_another_plugin_only_once_it_has_answered(lab):
    node = lab.add_node(AZURE_VNET)
    node.write(NODENAME, node.name)
    agent = lab.start_agent(node, POLLING).wait_until_ready()
    wait_for_probe(agent, "calico-policy/felix", "skipped")
    with daemon(node, ("127.0.0.1", FELIX)):
        wait_for_probe(agent, "calico-policy/felix", "pass")
    node.object.wait_for_taints(CNI_TAINT)
    with daemon(node, ("127.0.0.1", FELIX)):
        node.object.wait_for_taints()
