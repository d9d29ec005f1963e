"""Netlink and inotify wake the probes. The lab's agents resync hourly, so only events explain these."""

import shutil
from pathlib import Path

from lab import linux
from lab.networks import FLANNEL_VXLAN
from lab.process import run
from lab.runtime import BIN_DIR, CONF_DIR
from lab.waiting import holds


def route_storm(verb, count):
    return [f"route {verb} blackhole 10.200.{index // 256}.{index % 256}/32" for index in range(count)]


def dropped_netlink_messages(agent):
    _header, *sockets = Path(f"/proc/{agent.process.pid}/net/netlink").read_text().splitlines()
    return sum(int(line.split()[8]) for line in sockets)


def test_a_fault_lost_in_a_netlink_overflow_is_still_noticed(lab):
    node, peer = lab.add_nodes(2)
    agent = lab.start_agent(node).wait_until_ready()
    with agent.paused():
        node.ip(*route_storm("add", 20_000))
        assert dropped_netlink_messages(agent) > 0
        node.ip(f"route delete {peer.pod_cidrs[4]}")
    node.object.wait_for_taints("netready/datapath")

    lab.restore(node)
    node.object.wait_for_taints()


def test_churn_that_interrupts_dumps_causes_no_false_verdict(lab):
    node, _peer = lab.add_nodes(2, FLANNEL_VXLAN)
    # A dump is interrupted only if it spans several messages.
    spare = [f"10.201.{index // 250}.{index % 250 + 1}/32 dev spare" for index in range(500)]
    node.ip("link add spare type bridge", *(f"address add {address}" for address in spare))
    agent = lab.start_agent(node).wait_until_ready()

    with node.object.watch() as history:
        node.ip(*(f"address {verb} {address}" for address in spare * 8 for verb in ("delete", "add")))
        agent.wait_until_ready()
        holds(lambda: not any(event["object"]["spec"].get("taints") for event in history), "no taint")
    node.ip("link set flannel.1 down")
    node.object.wait_for_condition("InterfacesReady", "False", "LinkDown")


def test_directories_that_appear_later_are_watched(lab):
    node = lab.add_node(FLANNEL_VXLAN)
    for directory in ("/etc", "/opt", "/run/flannel"):
        node.remove(directory)
    agent = lab.start_agent(node)
    agent.wait_for_verdict("CNIConfigReady", "False", "ConfigMissing")

    node.network.write_config(node)
    agent.wait_for_verdict("CNIConfigReady", "False", "BinaryMissing")
    lab.restore(node)
    agent.wait_until_ready()
    node.remove(node.network.subnet_file)
    agent.wait_for_verdict("CNIPluginReady", "False", "SubnetFileMissing")


def test_directories_that_vanish_and_return_are_watched_again(lab, node, agent):
    for directory, reason in [
        (CONF_DIR, "ConfigMissing"),
        ("/etc", "ConfigMissing"),
        (BIN_DIR, "BinaryMissing"),
    ] * 2:
        node.remove(directory)
        agent.wait_for_verdict("CNIConfigReady", "False", reason)
        lab.restore(node)
        agent.wait_for_verdict("PodNetworkReady", "True")


def test_a_directory_replaced_unseen_is_watched_in_its_new_form(node, agent):
    shutil.copytree(node.path("/etc/cni"), node.path("/etc/cni.new"))
    node.write("/etc/cni.new/net.d/00-broken.conf", "{")
    with agent.paused():
        node.path("/etc/cni").rename(node.path("/etc/cni.old"))
        node.path("/etc/cni.new").rename(node.path("/etc/cni"))
    agent.wait_for_verdict("CNIConfigReady", "False", "ConfigInvalid")

    node.remove(f"{CONF_DIR}/00-broken.conf")
    agent.wait_for_verdict("PodNetworkReady", "True")


def test_the_target_of_a_symlinked_config_is_watched(lab, node):
    node.write("/srv/network.json", node.network.config(node))
    node.remove(node.network.config_file)
    node.path(node.network.config_file).symlink_to("/srv/network.json")
    agent = lab.start_agent(node).wait_until_ready()

    node.write("/srv/network.json", "{")
    agent.wait_for_verdict("CNIConfigReady", "False", "ConfigInvalid")


def test_the_resync_finds_a_change_that_raises_no_event(lab, node):
    agent = lab.start_agent(node, {"timing": {"resync": "500ms"}}).wait_until_ready()
    # inotify tells a directory's watcher nothing of writes through a hard link elsewhere.
    node.path("/var/lib/elsewhere").mkdir()
    alias = node.path("/var/lib/elsewhere/alias")
    alias.hardlink_to(node.path(node.network.config_file))
    alias.write_text("{")
    agent.wait_for_verdict("CNIConfigReady", "False", "ConfigInvalid")


def test_the_resync_finds_a_remount(lab, node):
    directory = node.path(BIN_DIR)
    linux.bind(directory, directory)
    try:
        agent = lab.start_agent(node, {"timing": {"resync": "500ms"}}, credentials="kubeconfig")
        agent.wait_until_ready()
        run("mount", "-o", "remount,bind,noexec", directory)
        agent.wait_for_status(lambda status: "noexec" in str(status["conditions"]), "the remount")
        run("mount", "-o", "remount,bind,exec", directory)
        agent.wait_until_ready()
    finally:
        linux.unmount(directory)


def test_a_deleted_peer_is_not_blamed_on_this_node(lab):
    node, peer = lab.add_nodes(2)
    agent = lab.start_agent(node).wait_until_ready()
    with node.object.watch() as history:
        peer.object.delete()
        node.ip(f"route delete {peer.pod_cidrs[4]}")
        holds(
            lambda: not any(event["object"]["spec"].get("taints") for event in history), "no taint", seconds=2
        )
    agent.wait_until_ready()
