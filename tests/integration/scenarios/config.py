"""The config that containerd selects, and the binaries that it needs."""

import os

from integration.scenarios.printed import as_printed, restart_as_printed
from integration.scenarios.table import Fault, Healthy, StandingFault, StatedFault, nothing
from lab.networks import FLANNEL_VXLAN, KIND, KIND_BRIDGE
from lab.rebuilt.base import install_stub
from lab.runtime import BIN_DIR, CONF_DIR
from lab.truth import Outcome

EARLIER = f"{CONF_DIR}/05-earlier.conflist"
CACHED = "/var/lib/cni/results/kindnet-0123-eth0"


def leave_clutter(scene):
    for name in (
        "00-old.conflist.bak",
        "05-kindnet.conflist~",
        ".10-kindnet.conflist.swp",
        "99-later.conflist",
    ):
        scene.node.write(f"{CONF_DIR}/{name}", "{ not json")
    scene.node.path(f"{CONF_DIR}/00-directory.conf").mkdir()


def link_config_absolutely(scene):
    scene.node.write("/etc/kind/network.json", scene.network.config(scene.node))
    scene.node.remove(scene.network.config_file)
    scene.node.path(scene.network.config_file).symlink_to("/etc/kind/network.json")


def use_single_plugin_file(scene):
    config = scene.network.config(scene.node)
    (main, _portmap) = config.pop("plugins")
    scene.node.remove(scene.network.config_file)
    scene.node.write(f"{CONF_DIR}/10-kindnet.conf", config | main)


def leave_podman_config(path):
    ipam = {"type": "host-local", "subnet": "10.88.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]}
    bridge = {"type": "bridge", "bridge": "cni-podman0", "isGateway": True, "ipam": ipam}
    return lambda scene: scene.node.write(
        path, {"cniVersion": "0.4.0", "name": "podman", "plugins": [bridge]}
    )


def loop_multus(scene):
    scene.node.write(
        EARLIER, {"name": "multus", "plugins": [{"type": "multus", "delegates": [{"type": "multus"}]}]}
    )


def leave_empty_result(scene):
    scene.node.write(CACHED, "")
    os.utime(scene.node.path(CACHED), (0, 0))


def edit(change):
    def mutate(scene):
        config = scene.network.config(scene.node)
        change(config)
        scene.node.write(scene.network.config_file, config)

    return mutate


def chain_tuning(scene):
    scene.node.install_plugin("tuning")
    edit(lambda config: config["plugins"].append({"type": "tuning", "mtu": 1400}))(scene)


def pods_go_untuned(scene, _patience):
    return "mtu 1400" not in scene.node.runtime.add_pod().namespace.run("ip link show eth0")


def with_mesh_plugin(name, *others):
    """Puts a mesh's plugin first. Like the real ones, it answers with an empty result if none came before."""

    def mutate(scene):
        install_stub(scene.node, name)
        config = scene.network.config(scene.node)
        rest = [plugin for plugin in config["plugins"] if plugin["type"] in others]
        scene.node.write(EARLIER, config | {"plugins": [{"type": name}, *rest]})

    return mutate


def without_interface(name, mutation):
    return config_fault(
        name,
        KIND,
        mutation,
        "ConfigUnusable",
        kind=StandingFault,
        names="gives a pod no interface",
        repair=lambda scene: scene.node.remove(EARLIER),
        covers=("72",),
    )


def unusable(name, network, change):
    return config_fault(name, network, edit(change), "ConfigUnusable", covers=("72",))


def config_fault(name, network, mutation, reason, kind=Fault, truth=Outcome.NO_POD, **more):
    return kind(name, network, mutation, truth=truth, condition="CNIConfigReady", reason=reason, **more)


def missing_binary(network, plugin, role):
    def remove(scene):
        scene.node.remove(f"{BIN_DIR}/{plugin}")

    return config_fault(
        f"no {plugin} binary, {role}", network, remove, "BinaryMissing", names=plugin, covers=("4",)
    )


ROWS = [
    Healthy("backup files and a broken later file", KIND, leave_clutter, covers=("H17",)),
    Healthy("the config is an absolute symlink", KIND, link_config_absolutely),
    Healthy("a single plugin in a .conf file", KIND, use_single_plugin_file),
    config_fault(
        "no config",
        KIND,
        lambda scene: scene.node.remove(scene.network.config_file),
        "ConfigMissing",
        names=CONF_DIR,
        covers=("76",),
    ),
    config_fault(
        "the config is emptied in place",
        FLANNEL_VXLAN,
        lambda scene: scene.node.path(scene.network.config_file).write_text(""),
        "ConfigInvalid",
        names="10-flannel.conflist",
        repair=restart_as_printed,
        covers=("28",),
    ),
    config_fault(
        "a broken earlier file shadows a good one",
        KIND,
        lambda scene: scene.node.write(EARLIER, '{"name": "half", "plugins": ['),
        "ConfigInvalid",
        names=EARLIER,
        repair=as_printed,
    ),
    missing_binary(KIND, "portmap", "which is chained"),
    missing_binary(KIND, "loopback", "which no config names"),
    missing_binary(FLANNEL_VXLAN, "bridge", "flannel's implied delegate"),
    missing_binary(FLANNEL_VXLAN, "host-local", "flannel's implied IPAM"),
    config_fault(
        "a binary is not executable",
        KIND,
        lambda scene: scene.node.path(f"{BIN_DIR}/ptp").chmod(0o644),
        "BinaryNotRunnable",
        names="ptp",
        repair=as_printed,
        covers=("52",),
    ),
    config_fault(
        "podman's config comes first",
        FLANNEL_VXLAN,
        leave_podman_config(EARLIER),
        "ConfigStray",
        truth=Outcome.NO_TRAFFIC,
        names=EARLIER,
        repair=as_printed,
        covers=("7",),
    ),
    Healthy(
        "podman's config comes later",
        FLANNEL_VXLAN,
        leave_podman_config(f"{CONF_DIR}/87-podman.conflist"),
        silent=True,
        covers=("H17",),
    ),
    unusable(
        "the subnet has host bits",
        KIND,
        lambda config: config["plugins"][0]["ipam"].update(ranges=[[{"subnet": "10.244.2.1/24"}]]),
    ),
    unusable("the MTU is a string", KIND_BRIDGE, lambda config: config["plugins"][0].update(mtu="1500")),
    unusable("portmap comes first", KIND, lambda config: config["plugins"].reverse()),
    config_fault(
        "cniVersion is newer than the plugins",
        KIND,
        edit(lambda config: config.update(cniVersion="9.0.0")),
        "VersionUnsupported",
        covers=("27",),
    ),
    config_fault(
        "the primary CNI writes its file without a required plugin",
        KIND,
        edit(nothing),
        "PluginNotChained",
        given=chain_tuning,
        config={"cni": {"requirePlugins": ["tuning"]}},
        truth=Outcome.WORKS,
        harmed=pods_go_untuned,
        repair=chain_tuning,
        covers=("32",),
    ),
    Healthy(
        "Multus's config has been renamed",
        KIND,
        lambda scene: scene.node.write(f"{CONF_DIR}/00-multus.conf.cilium_bak", {"type": "multus"}),
        warning="MultusDisplaced",
        covers=("33",),
    ),
    Healthy(
        "a cached result is empty",
        KIND,
        leave_empty_result,
        warning="CacheFileEmpty",
        repair=as_printed,
        covers=("58",),
    ),
    config_fault(
        "Multus delegates to itself",
        KIND,
        loop_multus,
        "ConfigLoop",
        kind=StatedFault,
        repair=as_printed,
        covers=("59",),
    ),
    without_interface("linkerd-cni is alone in the first config", with_mesh_plugin("linkerd-cni")),
    without_interface("kuma-cni comes first, with only portmap", with_mesh_plugin("kuma-cni", "portmap")),
    Healthy(
        "linkerd-cni comes before the plugin that makes the link",
        KIND,
        with_mesh_plugin("linkerd-cni", "ptp"),
    ),
]
