"""The config that containerd selects, and the binaries that it needs."""

from integration.scenarios.table import Fault, Healthy
from lab.networks import FLANNEL_VXLAN, KIND
from lab.runtime import BIN_DIR, CONF_DIR
from lab.truth import Outcome

EARLIER = f"{CONF_DIR}/05-earlier.conflist"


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


def config_fault(name, network, mutation, reason, **more):
    return Fault(
        name, network, mutation, truth=Outcome.NO_POD, condition="CNIConfigReady", reason=reason, **more
    )


def missing_binary(network, plugin, role):
    def remove(scene):
        scene.node.remove(f"{BIN_DIR}/{plugin}")

    return config_fault(f"no {plugin} binary, {role}", network, remove, "BinaryMissing", names=plugin)


ROWS = [
    Healthy("backup files and a broken later file", KIND, leave_clutter),
    Healthy("the config is an absolute symlink", KIND, link_config_absolutely),
    Healthy("a single plugin in a .conf file", KIND, use_single_plugin_file),
    config_fault(
        "no config",
        KIND,
        lambda scene: scene.node.remove(scene.network.config_file),
        "ConfigMissing",
        names=CONF_DIR,
    ),
    config_fault(
        "the config is emptied in place",
        FLANNEL_VXLAN,
        lambda scene: scene.node.path(scene.network.config_file).write_text(""),
        "ConfigInvalid",
        names="10-flannel.conflist",
    ),
    config_fault(
        "a broken earlier file shadows a good one",
        KIND,
        lambda scene: scene.node.write(EARLIER, '{"name": "half", "plugins": ['),
        "ConfigInvalid",
        names=EARLIER,
        repair=lambda scene: scene.node.remove(EARLIER),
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
    ),
]
