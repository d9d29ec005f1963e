"""States from public bug reports in which a new pod does not work, and the healthy states most like them."""

import contextlib
import itertools
import json
import os
from dataclasses import dataclass, replace

import pytest

from integration.scenarios.addresses import PLAIN
from integration.scenarios.printed import as_printed, in_turn
from integration.scenarios.table import POLLING, Fault, Healthy, Row, StandingFault, add_pod, nothing, restore
from lab import linux
from lab.networks import FLANNEL_HOST_GW, FLANNEL_VXLAN, KIND, KIND_BRIDGE
from lab.node import CLUSTER_CIDRS
from lab.process import run
from lab.runtime import BIN_DIR, CONF_DIR
from lab.truth import Outcome

STATE_DIR = "/var/lib/cni"
LEASES = FLANNEL_HOST_GW.lease_dir
STRAY = f"{CONF_DIR}/10-containerd-net.conflist"
FLANNEL = "flannel.alpha.coreos.com"


def ip(*commands):
    """A step that runs these, with `node` and `peer` to format them."""
    return lambda scene: scene.node.ip(*(text.format(node=scene.node, peer=scene.peer) for text in commands))


def annotate(node, values):
    node.object.patch({"metadata": {"annotations": {f"{FLANNEL}/{key}": values[key] for key in values}}})


class OnOwnDisk:
    """The node's /var/lib/cni is a small file system, which the agent sees as the chart mounts it."""

    def run(self, lab):
        try:
            super().run(lab)
        finally:
            linux.unmount(lab.nodes[0].path(STATE_DIR))

    def set_up(self, lab):
        # The disk comes first, as it would hide the files that `given` leaves.
        scene = Row.set_up(replace(self, given=nothing), lab)
        disk = scene.node.path(STATE_DIR)
        disk.mkdir()
        linux.mount("tmpfs", disk, "size=1m,nr_inodes=64")
        self.given(scene)
        return scene

    def launch(self, scene, start):
        def with_a_read_only_mount():
            linux.unshare_mounts()
            # A worker of pytest's has mounts of its own, so it stands in for the node's process 1.
            linux.bind(f"/proc/{os.getpid()}/mountinfo", "/proc/1/mountinfo")
            run("mount", "-o", "remount,bind,ro", scene.node.path(STATE_DIR))
            return start()

        return linux.in_own_thread(with_a_read_only_mount)


@dataclass(frozen=True, kw_only=True)
class DiskFault(OnOwnDisk, Fault):
    pass


@dataclass(frozen=True, kw_only=True)
class StandingDiskFault(OnOwnDisk, StandingFault):
    pass


@dataclass(frozen=True, kw_only=True)
class HealthyDisk(OnOwnDisk, Healthy):
    pass


def remount(options):
    return lambda scene: run("mount", "-o", f"remount,{options}", scene.node.path(STATE_DIR))


def fill(spare=0):
    return lambda scene: scene.node.path(f"{STATE_DIR}/junk").write_bytes(bytes(2**20 - spare))


def use_up_inodes(scene):
    with contextlib.suppress(OSError):
        for number in itertools.count():
            scene.node.path(f"{STATE_DIR}/junk{number}").touch()


def clear_disk(scene):
    for path in scene.node.path(STATE_DIR).glob("junk*"):
        path.unlink()


def unwritable(name, mutation, state, repair, kind=DiskFault):
    return kind(
        name,
        FLANNEL_HOST_GW,
        mutation,
        config=POLLING,
        truth=Outcome.NO_POD,
        condition="IPAMReady",
        reason="LeasesUnwritable",
        names=f"{STATE_DIR}/networks/cbr0 is {state}",
        repair=repair,
        covers=("100",),
    )


def chattr(change, path):
    def step(scene):
        # This takes the machine's own root, and Linux 6.0 for a tmpfs.
        if run("chattr", change, scene.node.path(path), check=False).returncode:
            pytest.skip("file attributes cannot be set here")

    return step


def immutable(name, path, flag="+i", given=add_pod, kind=StandingDiskFault):
    return kind(
        name,
        FLANNEL_HOST_GW,
        chattr(flag, path),
        given=given,
        config=POLLING,
        truth=Outcome.NO_POD,
        condition="IPAMReady",
        reason="LeasesUnwritable",
        names=f"{path} is immutable",
        repair=as_printed,
        covers=("100",),
    )


def leave_containerds_sample(scene):
    ipam = {"type": "host-local", "subnet": str(CLUSTER_CIDRS[4]), "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "ipam": ipam}
    scene.node.write(STRAY, {"cniVersion": "1.0.0", "name": "containerd-net", "plugins": [bridge]})


def remove_sample(scene):
    as_printed(scene)
    scene.node.ip("link delete cni0")


def widen_subnet(scene):
    """Addresses still come from the node's own part of it."""
    config, own = scene.network.config(scene.node), scene.node.pod_cidrs[4]
    bounds = {"gateway": str(own[1]), "rangeStart": str(own[2]), "rangeEnd": str(own[254])}
    config["plugins"][0]["ipam"]["ranges"] = [[{"subnet": str(CLUSTER_CIDRS[4]), **bounds}]]
    scene.node.write(scene.network.config_file, config)


def widen_subnet_and_answer_for_it(scene):
    widen_subnet(scene)
    scene.node.sysctl("net.ipv4.conf.default.proxy_arp", 1)


def narrow_subnet(scene):
    scene.node.ip("link delete cni0")
    restore(scene)


def too_wide(name, network, mutation, **more):
    more |= {"condition": "IPAMReady", "reason": "RangeCoversPeers", "covers": ("101",)}
    return Fault(name, network, mutation, truth=Outcome.NO_TRAFFIC, **more)


def docker0(address_options=""):
    return ip(
        "link add docker0 up type bridge",
        f"address add {{node.pod_cidrs[4][1]}}/24 dev docker0 {address_options}",
    )


def claimed(name, mutation, **more):
    more |= {"condition": "RoutesReady", "reason": "RangeOverlapsLink", "covers": ("102",)}
    return Fault(name, FLANNEL_VXLAN, mutation, truth=Outcome.NO_TRAFFIC, **more)


def compose_network(host, length):
    """A bridge with a container on it, whose subnet lies inside the node's pod range."""
    return ip(
        "link add br-compose up type bridge",
        "link add web up master br-compose type veth peer name web-inside",
        "link set web-inside up",
        f"address add {{node.pod_cidrs[4][{host}]}}/{length} dev br-compose",
    )


def arp_ignore(link, value):
    return lambda scene: scene.node.sysctl(f"net.ipv4.conf.{link}.arp_ignore", value)


def silenced(name, network, mutation, **more):
    more |= {"condition": "KernelReady", "reason": "GatewaySilent", "covers": ("103",)}
    return Fault(name, network, mutation, truth=Outcome.NO_TRAFFIC, config=POLLING, **more)


def move_to_vni(vni, node):
    """As flanneld does when it restarts with a new VNI."""
    mac = FLANNEL_VXLAN.vtep_mac(node, 4)
    node.ip(
        "link delete flannel.1",
        f"link add flannel.{vni} address {mac} up type vxlan id {vni} dev eth0 dstport 8472 nolearning",
    )
    annotate(node, {"backend-data": json.dumps({"VNI": vni, "VtepMAC": mac})})


def move_peer_to_host_gw(scene):
    scene.peer.ip("link delete flannel.1")
    annotate(scene.peer, {"backend-type": "host-gw", "backend-data": "null"})
    FLANNEL_HOST_GW.connect(scene.peer, [scene.node])


def move_peer_back(scene):
    scene.peer.run("ip link delete flannel.2", check=False)
    scene.lab.restore(scene.peer)
    scene.peer.object.patch({"metadata": {"annotations": scene.network.annotations(scene.peer)}})


def disagreeing(name, mutation, names):
    return StandingFault(
        name,
        FLANNEL_VXLAN,
        mutation,
        truth=Outcome.NO_TRAFFIC,
        condition="RoutesReady",
        reason="TunnelMismatch",
        names=names,
        repair=move_peer_back,
        covers=("104",),
    )


def publish(host):
    return lambda scene: annotate(scene.node, {"public-ip": str(scene.lab.switch.subnets[4][host])})


@dataclass(frozen=True, kw_only=True)
class ReadOnlyPlugins(Healthy):
    def run(self, lab):
        try:
            super().run(lab)
        finally:
            linux.unmount(lab.nodes[0].path(BIN_DIR))


def mount_plugins_read_only(scene):
    directory = scene.node.path(BIN_DIR)
    linux.bind(directory, directory)
    run("mount", "-o", "remount,bind,ro", directory)


ROWS = [
    # The command runs among mounts of its own, so the flag of the node's mount is left to clear.
    unwritable(
        "the lease disk is read-only", remount("ro"), "read-only", in_turn(as_printed, remount("bind,rw"))
    ),
    unwritable(
        "the node's mount of the lease disk is read-only",
        remount("bind,ro"),
        "read-only",
        remount("bind,rw"),
        kind=StandingDiskFault,
    ),
    unwritable("the lease disk is full", fill(), "out of space", clear_disk),
    unwritable("the lease disk has no inode left", use_up_inodes, "out of inodes", clear_disk),
    immutable("the lease directory is immutable", LEASES, kind=DiskFault),
    immutable("the lease directory cannot be made in an immutable one", STATE_DIR, given=nothing),
    immutable("the record of the last lease is append-only", f"{LEASES}/last_reserved_ip.0", "+a"),
    HealthyDisk(
        "only the directory above the leases is immutable",
        FLANNEL_HOST_GW,
        chattr("+i", f"{STATE_DIR}/networks"),
        given=add_pod,
        silent=True,
    ),
    HealthyDisk("the lease directory is append-only", FLANNEL_HOST_GW, chattr("+a", LEASES), given=add_pod),
    HealthyDisk("only the agent's mount is read-only", FLANNEL_HOST_GW, silent=True, covers=("H40",)),
    HealthyDisk(
        "the lease disk is nearly full",
        FLANNEL_HOST_GW,
        fill(spare=65536),
        warning="LeasesUnwritable",
        repair=clear_disk,
        covers=("100",),
    ),
    HealthyDisk("the full disk is not the one with the leases", KIND, fill(), silent=True),
    ReadOnlyPlugins(
        "the plugins are on a read-only mount", KIND, mount_plugins_read_only, silent=True, covers=("H40",)
    ),
    too_wide(
        "a stray config has the cluster's whole range",
        FLANNEL_VXLAN,
        leave_containerds_sample,
        names=STRAY,
        repair=remove_sample,
    ),
    too_wide("the bridge's subnet is the cluster's", PLAIN, widen_subnet, repair=narrow_subnet),
    Healthy("ptp's subnet is the cluster's", KIND, widen_subnet, silent=True, covers=("H41",)),
    Healthy(
        "the bridge answers for the cluster's subnet",
        PLAIN,
        widen_subnet_and_answer_for_it,
        silent=True,
        covers=("H41",),
    ),
    claimed("docker0 has the pod subnet", docker0(), names="docker0", repair=as_printed),
    claimed(
        "an old route sends the pod subnet to the peer",
        ip("route add {node.pod_cidrs[4]} via {peer.addresses[4]}"),
        repair=as_printed,
    ),
    Healthy(
        "docker0 has the pod subnet, with a higher metric",
        FLANNEL_VXLAN,
        docker0("metric 425"),
        warning="RangeOverlapsLink",
        covers=("102",),
    ),
    claimed(
        "a Compose bridge has the lower half of the pod subnet",
        compose_network(126, 25),
        names="br-compose",
        repair=ip("link delete br-compose"),
    ),
    claimed(
        "a Compose bridge takes half of the subnet from running pods",
        compose_network(126, 25),
        given=add_pod,
        names="br-compose",
        repair=ip("link delete br-compose"),
    ),
    claimed(
        "a VPN's table has half of the pod subnet",
        ip(
            "route add {node.pod_cidrs[4][0]}/25 via {node.gateways[4]} table 52",
            "rule add priority 5270 lookup 52",
        ),
        repair=as_printed,
    ),
    Healthy(
        "a Compose bridge has an eighth of the pod subnet",
        FLANNEL_VXLAN,
        compose_network(190, 27),
        warning="RangeOverlapsLink",
        repair=ip("link delete br-compose"),
        covers=("102",),
    ),
    Healthy("a Compose bridge has half of ptp's subnet", KIND, compose_network(126, 25), silent=True),
    Healthy("docker0 has the subnet of ptp's pods", KIND, docker0(), silent=True),
    silenced(
        "arp_ignore is 2 with ptp",
        KIND,
        arp_ignore("all", 2),
        names="net.ipv4.conf.all.arp_ignore is 2",
        repair=as_printed,
    ),
    silenced(
        "new links answer no ARP",
        KIND,
        arp_ignore("default", 8),
        names="net.ipv4.conf.default.arp_ignore is 8",
        repair=as_printed,
    ),
    silenced(
        "ARP is off on the bridge",
        KIND_BRIDGE,
        ip("link set cni0 arp off"),
        given=add_pod,
        repair=as_printed,
    ),
    Healthy("arp_ignore is 1 with ptp", KIND, arp_ignore("all", 1), silent=True, covers=("H42",)),
    Healthy("arp_ignore is 2 with a bridge", KIND_BRIDGE, arp_ignore("all", 2), silent=True, covers=("H42",)),
    disagreeing("the peer has another VNI", lambda scene: move_to_vni(2, scene.peer), "listens for 2"),
    disagreeing("the peer has another backend", move_peer_to_host_gw, "host-gw"),
    Healthy(
        "one peer of three has another VNI",
        FLANNEL_VXLAN,
        lambda scene: move_to_vni(2, scene.peer),
        peers=3,
        lost_peers=1,
        warning="TunnelMismatch",
        covers=("104",),
    ),
    Healthy(
        "the peer has another backend, and direct routes are left",
        FLANNEL_HOST_GW,
        lambda scene: annotate(scene.peer, {"backend-type": "vxlan"}),
        silent=True,
    ),
    Healthy(
        "the node publishes an old address, which no peer has taken up yet",
        FLANNEL_VXLAN,
        publish(77),
        warning="PublishedAddressStale",
        repair=publish(2),
        covers=("105",),
    ),
]
