"""A remedy fits the case, and its commands do as they say. The rows of scenarios/ paste many more."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess

import pytest

from integration.scenarios.addresses import an_hour_passes, leak_leases, use_node_network_for_pods
from integration.scenarios.binaries import become_k3s, mount_noexec, move_bin_dir
from integration.scenarios.config import leave_podman_config
from integration.scenarios.false_alarms import dead_link_with, turn_ready
from integration.scenarios.field import docker0
from integration.scenarios.printed import PODS, as_printed, placed_pod
from integration.scenarios.table import Scene
from integration.vendoring import ProbeDir, probes_of, profile
from lab import linux, pasting, sandbox
from lab.networks import FLANNEL_VXLAN, KIND, KIND_BRIDGE
from lab.nodeobject import NODES, kubelet_manifest
from lab.runtime import BIN_DIR, CONF_DIR
from lab.truth import Outcome, measure
from netready.policy.sampling import Candidate, assign_peers


def remedy(lab, node, probe):
    return probes_of(lab.agent(node).check()[1])[probe]["remedy"]


def check_with(directory, agent):
    return json.loads(agent.command("check", "-o", "json", *directory.flags).stdout)


def follow(lab, node, probe):
    as_printed(Scene(lab, node, [], remedy=remedy(lab, node, probe)))


def test_k3s_has_no_flannel_pod_to_restart(lab):
    node = lab.add_node(FLANNEL_VXLAN)
    node.ip("link delete flannel.1")
    assert remedy(lab, node, "flannel/overlay").startswith("Restart the CNI's pod")
    become_k3s(Scene(lab, node, []))
    said = remedy(lab, node, "flannel/overlay")
    assert said.startswith("Restart the k3s or k3s-agent service")
    assert pasting.commands_of(said) == [(pasting.ON_NODE, "systemctl try-restart 'k3s*.service'")]


def test_a_route_on_a_dead_link_is_not_said_to_be_missing(lab):
    node, peer = lab.add_nodes(2)
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    dead_link_with(f"{peer.pod_cidrs[4][1]}/24")(Scene(lab, node, [peer]))
    assert "docker0, has no carrier" in remedy(lab, node, "kindnet/peer-routes")
    # The leftover goes first, and then the peer's own route is asked for.
    for _ in range(2):
        follow(lab, node, "kindnet/peer-routes")
    assert measure(node, [peer]).outcome is Outcome.WORKS


def test_with_one_peer_lost_of_three_the_peer_comes_first(lab):
    node, peer, *_ = lab.add_nodes(4)
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    assert f"look at {peer.name} first" in remedy(lab, node, "kindnet/peer-routes")


def test_no_route_is_offered_where_the_sample_is_not_the_whole_cluster(lab):
    node, peer = lab.add_nodes(2)
    node.ip(f"route delete {peer.pod_cidrs[4]}")
    # The sample follows the names, and those of the lab's nodes depend on how many tests came before.
    fleets = ([f"other-{attempt}-{number}" for number in range(12)] for attempt in itertools.count())
    others = next(
        names
        for names in fleets
        if peer.name in assign_peers(tuple(map(Candidate, [node.name, peer.name, *names])))[node.name].peers
    )
    for number, name in enumerate(others, 100):
        address, cidr = lab.switch.subnets[4][number], f"10.244.{number}.0/24"
        lab.api.create(NODES, kubelet_manifest(name, [address], [cidr], {}, ()))
        node.ip(f"route add {cidr} via {address}")
    said = remedy(lab, node, "kindnet/peer-routes")
    assert [place for place, _ in pasting.commands_of(said)] == [pasting.WITH_KUBECTL]
    assert peer.name in pasting.paste(lab, node, *pasting.commands_of(said)[0]).stdout


def test_only_leases_that_no_pod_can_hold_are_deleted(lab):
    node = lab.add_node(first_port=60)
    scene, directory = Scene(lab, node, []), node.path(KIND.lease_dir)
    pods = [node.runtime.add_pod() for _ in range(2)]
    held = {path.name: path.read_bytes() for path in directory.iterdir()}
    leak_leases(scene, spare=len(pods))
    an_hour_passes(scene)
    ((_, command),) = pasting.commands_of(remedy(lab, node, "node/free-addresses"))
    # Since the remedy was printed, a pod has started, and another's ADD is under way.
    late, under_way = (str(node.pod_cidrs[4][number]) for number in (100, 101))
    node.remove(f"{KIND.lease_dir}/{late}")
    assert str(node.runtime.add_pod().addresses[4]) == late
    an_hour_passes(scene)
    node.write(f"{KIND.lease_dir}/{under_way}", "not-listed-yet\r\neth0")
    everything = set(os.listdir(directory))

    # The runtime is away, fails half way, or is an old one that runs none of the node's pods.
    for crictl in ("exit 1", "true", "echo 0123abcd; [ $# != 2 ]", "[ $# != 2 ] || echo 0123abcd"):
        assert pasting.on_node(node, command, crictl, check=False).returncode != 0
        assert set(os.listdir(directory)) == everything

    pasting.on_node(node, command)
    assert set(os.listdir(directory)) == {*held, late, under_way}


def test_a_container_that_ends_meanwhile_does_not_stop_the_release_of_leases(lab):
    node = lab.add_node(first_port=61)
    scene, directory = Scene(lab, node, []), node.path(KIND.lease_dir)
    node.runtime.add_pod()
    held = set(os.listdir(directory))
    leak_leases(scene, spare=3)
    an_hour_passes(scene)
    ((_, command),) = pasting.commands_of(remedy(lab, node, "node/free-addresses"))
    container = ["unshare", "--net", "sh", "-c", "echo started; read -r _"]

    with subprocess.Popen(container, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        namespace = f"/proc/{process.pid}/ns/net"
        # The container ends after the command has found its namespace, and before it enters there.
        nsenter = (
            f'if [ "$1" = --net={namespace} ]; then kill {process.pid}; '
            f'while [ -e {namespace} ]; do :; done; fi; exec {shutil.which("nsenter")} "$@"'
        )
        pasting.on_node(node, command, nsenter=nsenter)

    assert process.returncode == -signal.SIGTERM
    assert set(os.listdir(directory)) == held


def test_the_leases_of_other_runtimes_are_kept(lab):
    node = lab.add_node(first_port=62)
    scene, directory = Scene(lab, node, []), node.path(KIND.lease_dir)
    own, of_podman, sandboxed = (node.runtime.add_pod() for _ in range(3))
    held = set(os.listdir(directory))
    leak_leases(scene, spare=3)
    an_hour_passes(scene)
    ((_, command),) = pasting.commands_of(remedy(lab, node, "node/free-addresses"))
    everything, crictl = set(os.listdir(directory)), f"echo {own.id}"

    # A namespace that cannot be read may hold any address.
    assert pasting.on_node(node, command, crictl, check=False, nsenter="exit 1").returncode != 0
    assert set(os.listdir(directory)) == everything

    # gVisor takes the address away from the kernel. nerdctl puts its namespace before the id.
    sandboxed.namespace.ip("address flush dev eth0")
    node.write(f"{KIND.lease_dir}/{sandboxed.addresses[4]}", f"default-{sandboxed.id}\r\neth0")
    # Only a mount keeps this container's namespace alive.
    mounted, file = str(node.pod_cidrs[4][50]), sandbox.scratch() / "netns"
    file.touch()
    node.run(["unshare", f"--net={file}", "ip", "address", "add", f"{mounted}/24", "dev", "lo"])
    an_hour_passes(scene)
    try:
        with subprocess.Popen(["sh", "-c", "read -r _", sandboxed.id], stdin=subprocess.PIPE):
            pasting.on_node(node, command, crictl)
    finally:
        linux.unmount(file)
    assert set(os.listdir(directory)) == {*held, mounted}
    assert node.runtime.add_pod().addresses[4] not in (of_podman.addresses[4], sandboxed.addresses[4])


def test_a_restart_deletes_only_a_pod_that_will_come_back(lab):
    node = lab.add_node(FLANNEL_VXLAN)
    node.ip("link delete flannel.1")
    agent = lab.agent(node, {"taints": {"keys": {"cni": "acme.io/cni"}}})
    ((_, command),) = pasting.commands_of(probes_of(agent.check()[1])["flannel/overlay"]["remedy"])
    keys = ["netready/starting", "netready/host", "netready/datapath", "acme.io/cni"]
    each = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys]
    replaced = {"any": [{"operator": "Exists", "effect": "NoSchedule"}], "each": each}
    kept = {
        "bare": None,
        "intolerant": [],
        "not-at-start": each[1:],
        "not-renamed": each[:-1],
        "other-effect": [{"operator": "Exists", "effect": "NoExecute"}],
    }
    with contextlib.ExitStack() as stack:
        for name, tolerations in (replaced | kept).items():
            stack.enter_context(placed_pod(lab, node, name, {"app": "flannel"}, tolerations))
        said = pasting.with_kubectl(lab, command).stdout
    assert {pod["metadata"]["name"] for pod in lab.api.items(PODS)} == set(kept)
    assert "Kept not-renamed: it has no DaemonSet that tolerates acme.io/cni." in said


def test_a_restart_says_so_if_it_finds_no_pod(lab):
    node = lab.add_node(FLANNEL_VXLAN)
    node.ip("link delete flannel.1")
    ((_, command),) = pasting.commands_of(remedy(lab, node, "flannel/overlay"))
    assert "Found no such pod on this node" in pasting.with_kubectl(lab, command).stderr
    with placed_pod(lab, node, "flannel", {"app": "flannel"}, [{"operator": "Exists"}]):
        ended = pasting.with_kubectl(lab, command)
    assert "deleted" in ended.stdout and "Found no" not in ended.stderr


def test_the_mtu_remedy_gives_the_real_figures(lab):
    node, _ = lab.add_nodes(2, FLANNEL_VXLAN)
    node.ip("link set eth0 mtu 1460")
    found = probes_of(lab.agent(node).check()[1])["node/mtu"]
    assert found["message"] == (
        "eth0's MTU is 1460; pods need 1500, which is their MTU of 1450 plus 50 for the tunnel"
    )
    assert "config to 1410, or raise the MTU of eth0 to 1500" in found["remedy"]
    assert pasting.commands_of(found["remedy"]) == [(pasting.ON_NODE, "ip link set dev eth0 mtu 1500")]


def test_the_routes_of_peers_that_are_new_or_down_are_put_back_too(lab):
    node, old, new, down = lab.add_nodes(4, FLANNEL_VXLAN)
    turn_ready(new)
    down.object.patch_conditions({"type": "Ready", "status": "False"})
    # This takes the routes and the neighbour entries along.
    node.ip("link set flannel.1 down", "link set flannel.1 up")
    follow(lab, node, "flannel/peer-routes")
    for peer in (old, new, down):
        assert measure(node, [peer]).outcome is Outcome.WORKS


def test_the_taint_stays_until_the_routes_beyond_the_sample_are_back(lab, node):
    routes = {}
    for number in range(100, 120):
        address, cidr = lab.switch.subnets[4][number], f"10.244.{number}.0/24"
        lab.api.create(NODES, kubelet_manifest(f"other-{number}", [address], [cidr], {}, ()))
        routes[f"other-{number}"] = f"route replace {cidr} via {address}"

    def still_lost(agent, *names):
        def says_so(status):
            found = probes_of(status).get("kindnet/peer-routes", {})
            return found.get("result") == "fail" and set(found["evidence"]["lost"]) == set(names)

        agent.wait_for_status(says_so, f"the loss of {names}")
        node.object.wait_for_taints("netready/datapath")
        # The condition is written just after the taint, and is what makes the agent judge the spares too.
        node.object.wait_for_condition("RoutesReady", "False")

    chosen = assign_peers(tuple(map(Candidate, [node.name, *routes])))[node.name]
    agent, names = lab.start_agent(node), [*chosen.peers, *chosen.spares]
    still_lost(agent, *names)
    node.ip(*(routes[name] for name in names[:8]))
    still_lost(agent, *names[8:])
    agent.stop()
    agent = lab.start_agent(node)
    still_lost(agent, *names[8:])

    # One peer in the sample and one beyond it are never routed. They leave a warning, but no taint.
    node.ip(routes[names[0]].replace("replace", "delete"), *(routes[name] for name in names[8:-1]))
    node.object.wait_for_taints()
    node.object.wait_for_condition("RoutesReady", "True")
    agent.wait_for_status(lambda status: probes_of(status)["kindnet/peer-routes"]["result"] == "warn", "it")


@pytest.mark.parametrize(
    "use",
    [
        ["address add 192.0.2.1/24 dev cni0"],
        ["link add upper link cni0 type macvlan"],
        ["link add br0 type bridge", "link set cni0 master br0"],
        # Since the remedy was printed, the link has gone and a pod has made the bridge.
        ["link delete cni0", "link add cni0 type bridge", "link add pod master cni0 type veth"],
    ],
    ids=["address", "parent", "port", "bridge"],
)
def test_a_link_of_the_wrong_kind_is_kept_while_it_is_in_use(lab, use):
    node = lab.add_node(KIND_BRIDGE)
    node.ip("link add cni0 type veth peer name other")
    ((_, command),) = pasting.commands_of(remedy(lab, node, "node/bridge"))
    node.ip(*use)
    assert "Kept it" in pasting.on_node(node, command).stdout
    assert "cni0" in node.ip("link show dev cni0")


def test_the_route_of_a_bridge_with_containers_or_of_the_node_network_is_kept(lab):
    node, peer = lab.add_nodes(2, FLANNEL_VXLAN)
    docker0()(Scene(lab, node, [peer]))
    ((_, command),) = pasting.commands_of(remedy(lab, node, "node/own-range-route"))
    node.ip("link add container master docker0 type veth")
    assert "Kept it" in pasting.on_node(node, command).stdout
    assert str(node.pod_cidrs[4]) in node.ip("route show dev docker0")

    node = lab.add_node(KIND_BRIDGE)
    use_node_network_for_pods(Scene(lab, node, []))
    found = probes_of(lab.agent(node).check()[1])["node/own-range-route"]
    assert found["reason"] == "RangeOverlapsLink" and not pasting.commands_of(found["remedy"])


def test_the_nodes_own_address_is_not_taken_off_a_bridge(lab):
    node = lab.add_node(KIND_BRIDGE)
    node.ip("link add cni0 up type bridge", f"address add {node.addresses[4]}/32 dev cni0")
    said = remedy(lab, node, "node/bridge")
    assert "a bridge of their own" in said and not pasting.commands_of(said)


def test_the_remedy_for_leases_stays_the_same_as_they_come_and_go(lab, node):
    said = set()
    for spare in (9, 3):
        leak_leases(Scene(lab, node, []), spare)
        said.add(remedy(lab, node, "node/free-addresses"))
    assert len(said) == 1


@pytest.mark.parametrize("name", ["-a;$(b)`c`'\".x", "up=*[1]é\\"])
def test_a_bridge_with_an_odd_name(lab, name):
    node = lab.add_node(KIND_BRIDGE)
    config = KIND_BRIDGE.config(node)
    config["plugins"][0]["bridge"] = name
    node.write(KIND_BRIDGE.config_file, config)
    node.sysctl("net.ipv4.ip_forward", 1)
    node.run(["ip", "link", "add", "name", name, "up", "type", "bridge"])
    node.run(["ip", "address", "add", "10.244.250.1/24", "dev", name])
    for setting, value in (("forwarding", 0), ("arp_ignore", 8)):
        node.sysctl(f"net.ipv4.conf.{name.replace('.', '/')}.{setting}", value)

    _, report = lab.agent(node).check()
    failing = [probe for probe in report["probes"] if probe["result"] == "fail"]
    assert {probe["reason"] for probe in failing} == {
        "BridgeSubnetMismatch",
        "ForwardingDisabled",
        "GatewaySilent",
    }
    for probe in failing:
        as_printed(Scene(lab, node, [], remedy=probe["remedy"]))
    assert lab.agent(node).check()[0] == 0


def test_a_config_with_an_odd_name_is_set_aside_as_the_text_shows_it(lab, node):
    name = "00 it's $(touch x)\n\udcff On the node, as root: `rm 10-*` .conflist"
    leave_podman_config(f"{CONF_DIR}/{name}")(Scene(lab, node, []))
    lines = [line.strip() for line in lab.agent(node).command("check").stdout.splitlines()]
    pasting.on_node(node, lines[lines.index(f"{pasting.ON_NODE}:") + 1])
    assert set(os.listdir(node.path(CONF_DIR))) == {f"{name}.off", "10-kindnet.conflist"}


def test_a_plugin_that_stayed_behind_is_copied(lab, node):
    move_bin_dir(Scene(lab, node, []))
    follow(lab, node, "node/binaries")
    assert node.runtime.add_pod().addresses


def test_noexec_is_taken_off_the_plugins_own_mount(lab, node):
    mount_noexec(Scene(lab, node, []))
    try:
        ((_, command),) = pasting.commands_of(remedy(lab, node, "node/binaries"))
        # The shell has mounts of its own, so the effect shows only there.
        pasting.on_node(node, f"! {BIN_DIR}/ptp && {command} && {BIN_DIR}/ptp")
    finally:
        linux.unmount(node.path(BIN_DIR))


def test_a_bridge_under_running_pods_is_repaired_with_no_new_pod(lab):
    node = lab.add_node(KIND_BRIDGE)
    node.runtime.add_pod()
    node.ip("address flush dev cni0", "link set cni0 down")
    follow(lab, node, "node/bridge")
    assert probes_of(lab.agent(node).check()[1])["node/bridge"]["result"] == "pass"


def test_a_vendors_probes_are_mended_by_their_commands(lab, node):
    node.ip("link add acme0 mtu 1300 up type bridge", "link add acme1 up type bridge")
    node.ip("link add acme2 address 02:00:00:00:00:01 up type bridge")
    kinds = {
        "mtu": {"link": {"name": "acme0", "carrier": False, "minMtu": 1400}},
        "mac": {"link": {"name": "acme2", "carrier": False, "mac": "02:00:00:00:00:02"}},
        "route": {"route": {"to": "10.77.0.0/16", "via": str(node.addresses[4] + 50), "link": "eth0"}},
        "neighbour": {"neighbour": {"ip": "10.77.0.1", "link": "eth0", "mac": "02:00:00:00:00:03"}},
        "pattern": {"sysctl": {"name": "net.ipv4.conf.acme*.rp_filter", "value": 2}},
        "words": {"sysctl": {"name": "net.ipv4.ip_local_port_range", "value": "20000 50000"}},
        "bound": {"sysctl": {"name": "net.ipv4.ip_default_ttl", "min": 1, "max": 32}},
    }
    own = "Make it ${HOME}. On the node, as root: `install -m 644 ${network.file} /run/acme`"
    kinds["own"] = {"file": {"path": "/run/acme"}, "remedy": own}
    directory = ProbeDir(acme=profile(*({"name": name} | kind for name, kind in kinds.items())))
    agent = lab.agent(node)

    found = probes_of(check_with(directory, agent))
    assert found["acme/own"]["remedy"].startswith("Make it ${HOME}.")
    for name in kinds:
        as_printed(Scene(lab, node, [], remedy=found[f"acme/{name}"]["remedy"]))
    assert check_with(directory, agent)["ready"] is True


def test_the_pod_is_the_one_of_the_probes_own_profile_or_else_of_the_primary_cni(lab):
    node = lab.add_node(FLANNEL_VXLAN)
    missing = {"link": {"name": "acme0"}}
    directory = ProbeDir(
        acme=profile(missing, podSelector="app in (a,b)"), other=profile(missing, name="other")
    )
    node.write(f"{BIN_DIR}/bridge", "", 0o755)

    def commands(**options):
        found = probes_of(check_with(directory, lab.agent(node, **options)))
        probes = ("acme/probe", "other/probe", "node/binaries")
        texts = (text for name in probes for _, text in pasting.commands_of(found[name]["remedy"]))
        return [text.partition(" --no-headers")[0] for text in texts]

    here = f"--field-selector spec.nodeName={node.name}"
    assert commands() == [
        f"kubectl get pod -A -l 'app in (a,b)' {here}",
        f"kubectl get pod -A {here} -o wide",
        f"kubectl get pod -A -l app=flannel {here}",
    ]
    # With no name for the node, a command would take the pods of every node.
    assert commands(credentials=None) == []


def test_the_log_is_asked_of_the_cnis_pod_in_whichever_namespace(lab):
    node = lab.add_node(FLANNEL_VXLAN)
    node.remove(FLANNEL_VXLAN.subnet_file)
    ((_, command),) = pasting.commands_of(remedy(lab, node, "flannel/subnet-file"))
    assert pasting.with_kubectl(lab, command).stdout == ""

    spec = {"containers": [{"name": "main", "image": "main"}], "terminationGracePeriodSeconds": 0}
    pod = {
        "metadata": {"name": "flannel-x", "labels": {"app": "flannel"}},
        "spec": spec | {"nodeName": node.name},
    }
    lab.api.create("/api/v1/namespaces/default/pods", pod)
    # No kubelet runs here, so the API server's own error shows how far the request got.
    outcome = pasting.with_kubectl(lab, command, check=False)
    assert "/containerLogs/default/flannel-x/main" in outcome.stdout + outcome.stderr


def test_a_plugin_that_is_not_chained_names_the_pod_that_installs_it(lab, node):
    _, report = lab.agent(node, {"cni": {"requirePlugins": ["istio-cni"]}}).check()
    assert "pod -A -l k8s-app=istio-cni-node" in probes_of(report)["node/required-plugins"]["remedy"]
