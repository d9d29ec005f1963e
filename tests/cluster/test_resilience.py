"""What the agent in its pod makes of changes around it: its mounts, its config, its way to the API server."""

from fulllab.release import PATIENCE
from lab.nodeobject import taint_keys
from lab.waiting import wait_for

NEEDS_AN_ABSENT_PLUGIN = {"cniVersion": "0.3.1", "name": "broken", "plugins": [{"type": "absent"}]}
TUNNEL_PROFILE = {"probes": [{"name": "tunnel", "condition": "InterfacesReady", "link": {"name": "acme0"}}]}


def our_taints_seen(events):
    return {key for event in events for key in taint_keys(event["object"]) if key.startswith("netready/")}


def test_a_config_directory_that_is_deleted_and_made_again_is_mounted_afresh(cluster):
    node = cluster.nodes[1]
    agent = cluster.release.agent(node)
    _, restarts = agent.incarnation()

    with node.object.watch() as events:
        # The file goes before its directory, and for that moment the node really is suspect.
        with agent.paused():
            node.remove("/etc/cni/net.d")
            node.network.write_config(node)
            # containerd watches the dead directory too. Left alone, it would exit when the agent lets go
            # of that directory, and so miss the agent's exit code.
            node.restart_runtime()
            cluster.create_workload("afterwards", node).wait_until_running()

        wait_for(lambda: agent.incarnation()[1] > restarts, "a restart", PATIENCE, explain=agent.log)
        agent.wait_for_status(lambda status: status["ready"], "recovery")
        node.object.wait_for_condition("PodNetworkReady", "True")

    assert agent.container()["lastState"]["terminated"]["exitCode"] == 75
    assert our_taints_seen(events) == set()

    # Only an agent that sees the new directory can notice this.
    node.write("/etc/cni/net.d/00-broken.conflist", NEEDS_AN_ABSENT_PLUGIN)
    try:
        node.object.wait_for_taints("netready/cni")
    finally:
        node.remove("/etc/cni/net.d/00-broken.conflist")


def test_neither_unmounted_paths_nor_empty_ones_that_a_mount_made_mislead_the_agent(cluster):
    node = cluster.nodes[0]
    other_platforms = ["/var/lib/rancher/k3s/agent/etc/cni/net.d", "/etc/kubernetes/cni/net.d", "/etc/crio"]
    leases = "/run/cni-ipam-state"
    mounts = {"add": other_platforms, "drop": [leases], "runtimeConfig": False}

    with node.object.watch() as events:
        cluster.release.deploy({"hostMounts": mounts})
        status = cluster.release.agent(node).wait_for_status(lambda status: status["ready"], "a verdict")

    assert node.path(other_platforms[0]).is_dir()
    assert (status["cni"]["configFile"], status["cni"]["runtime"]) == (node.network.config_file, "containerd")
    assert any(
        probe["result"] == "skipped" and leases in probe["message"] and "mount" in probe["message"]
        for probe in status["probes"]
    )
    assert our_taints_seen(events) == set()


def test_the_agent_keeps_publishing_while_the_service_ip_is_dead_even_across_a_restart(cluster):
    node = cluster.nodes[0]
    agent = cluster.release.agent(node)

    with node.service_ip_dead():
        node.remove("/opt/cni/bin/ptp")
        wait_for(lambda: node.object.taints() == {"netready/cni"}, "the taint", PATIENCE, explain=agent.log)

        agent.restart()
        cluster.restore(node)
        wait_for(lambda: not node.object.taints(), "the taint to go", PATIENCE, explain=agent.log)

    assert node.object.wait_for_condition("PodNetworkReady", "True")


def test_changed_config_and_new_profiles_take_effect_without_a_restart(cluster):
    agents = [cluster.release.agent(node) for node in cluster.nodes]
    incarnations = [agent.incarnation() for agent in agents]
    renamed = {"taints": {"keys": {"datapath": "status.example.com/datapath"}}}

    for values, taints in [
        ({"profiles": {"acme": TUNNEL_PROFILE}}, ["netready/datapath"]),
        ({"profiles": {"acme": TUNNEL_PROFILE}, "config": renamed}, ["status.example.com/datapath"]),
        ({"config": renamed}, []),
    ]:
        cluster.release.deploy(values)
        for node in cluster.nodes:
            node.object.wait_for_taints(*taints)

    assert [agent.incarnation() for agent in agents] == incarnations
    # No later test should meet an agent that has yet to hear of the usual keys.
    cluster.release.deploy()
    cluster.release.replace_agents()


def test_a_bad_config_is_reported_and_leaves_no_node_worse_off(cluster):
    veteran, newcomer = cluster.nodes
    agents = [cluster.release.agent(node) for node in cluster.nodes]

    def names_the_key(status):
        return any("failAftr" in problem["message"] for problem in status["problems"])

    with newcomer.object.watch() as events:
        cluster.release.overwrite_config("timing: {failAftr: 1s}\n")
        for agent in agents:
            agent.wait_for_status(names_the_key, "the error")
        wait_for(
            lambda: "InvalidConfig" in {event["reason"] for event in veteran.object.events()}, "the Event"
        )
        assert "failAftr" in agents[0].log()

        # A restarted container has the last good config, and goes on judging by it.
        agents[0].restart()
        veteran.remove("/opt/cni/bin/ptp")
        veteran.object.wait_for_taints("netready/cni")

        # A new pod has none. It still runs, and still lets a healthy node in.
        cluster.release.replace_agents(newcomer)
        agents[1].wait_for_status(names_the_key, "the error")
        newcomer.object.add_taint("netready/starting")
        newcomer.object.wait_for_taints()
        wait_for(lambda: our_taints_seen(events), "the watch to catch up")

    assert our_taints_seen(events) == {"netready/starting"}

    cluster.release.deploy()
    for agent in agents:
        agent.wait_for_status(lambda status: not status["problems"], "the repaired config")
