"""Binaries that are there but cannot run, or are not where the runtime looks."""

from integration.scenarios.config import config_fault
from integration.scenarios.table import Healthy, StandingFault
from lab import linux
from lab.networks import KIND
from lab.process import run
from lab.runtime import BIN_DIR, CONF_DIR

GKE_BIN_DIR = "/home/kubernetes/bin"
K3S_CONF_DIR = "/var/lib/rancher/k3s/agent/etc/cni/net.d"
K3S_BIN_DIR = "/var/lib/rancher/k3s/data/cni"
# An architecture that no emulator on the machine will claim.
VAX = (75).to_bytes(2, "little")


def rewrite_ptp(change):
    def mutate(scene):
        path = scene.node.path(f"{BIN_DIR}/ptp")
        staged = scene.node.path("/damaged")
        staged.write_bytes(change(path.read_bytes()))
        staged.chmod(0o755)
        staged.replace(path)

    return mutate


def mount_noexec(scene):
    directory = scene.node.path(BIN_DIR)
    linux.bind(directory, directory)
    run("mount", "-o", "remount,bind,noexec", directory)


def install_in(directory, *plugins):
    def install(scene):
        for plugin in plugins:
            scene.node.install_plugin(plugin, directory)

    return install


def move_bin_dir(scene):
    install_in(GKE_BIN_DIR, "loopback", "ptp", "host-local")(scene)
    table = 'plugins."io.containerd.grpc.v1.cri".cni'
    scene.node.write("/etc/containerd/config.toml", f'version = 2\n[{table}]\nbin_dir = "{GKE_BIN_DIR}"\n')
    scene.node.runtime.bin_dir = GKE_BIN_DIR


def become_k3s(scene):
    node = scene.node
    for standard, own in ((CONF_DIR, K3S_CONF_DIR), (BIN_DIR, K3S_BIN_DIR)):
        node.path(own).parent.mkdir(parents=True)
        node.path(standard).rename(node.path(own))
        node.path(standard).mkdir()
    node.runtime.conf_dir, node.runtime.bin_dir = K3S_CONF_DIR, K3S_BIN_DIR


def cannot_run(name, mutation, names, **more):
    return config_fault(name, KIND, mutation, "BinaryNotRunnable", names=names, covers=("52",), **more)


ROWS = [
    cannot_run("a copy stopped early", rewrite_ptp(lambda content: content[:100_000]), "truncated"),
    cannot_run(
        "built for another machine",
        rewrite_ptp(lambda content: content[:18] + VAX + content[20:]),
        "architecture",
    ),
    cannot_run(
        "the directory is mounted noexec",
        mount_noexec,
        "noexec",
        kind=StandingFault,
        repair=lambda scene: linux.unmount(scene.node.path(BIN_DIR)),
    ),
    config_fault(
        "the runtime's directory moves, and one plugin stays behind",
        KIND,
        move_bin_dir,
        "BinaryMissing",
        names=f"portmap is not in {GKE_BIN_DIR}",
        repair=install_in(GKE_BIN_DIR, "portmap"),
        covers=("51",),
    ),
    Healthy("the standard directories are empty on k3s", KIND, become_k3s, silent=True, covers=("H18",)),
]
