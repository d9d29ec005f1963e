"""Where the thick daemon's clusterNetwork, a path in its own container, is on the host."""

import pytest

from unit.support import config_faults, probe_all, put, put_plugins

K3S, USUAL = "/var/lib/rancher/k3s/agent/etc/cni/net.d", "/etc/cni/net.d"
SHIM = {
    "cniVersion": "0.3.1",
    "name": "multus",
    "type": "multus-shim",
    "clusterNetwork": f"/host{USUAL}/10-a.conf",
}


@pytest.mark.parametrize(
    ("conf_dir", "primary_dirs", "plugins", "is_broken"),
    [
        (USUAL, {USUAL: "real"}, ("multus-shim", "real"), False),
        (USUAL, {}, ("multus-shim",), True),
        (K3S, {K3S: "real"}, ("multus-shim", "real"), False),
        (K3S, {K3S: "real", USUAL: "leftover"}, ("multus-shim", "real"), False),
        (K3S, {}, ("multus-shim",), False),
    ],
)
def test_the_primary_network_lies_beside_multuss_own_config(
    tmp_path, conf_dir, primary_dirs, plugins, is_broken
):
    put(tmp_path, f"{conf_dir}/00-multus.conf", SHIM)
    put_plugins(tmp_path, "multus-shim", "real", "loopback")
    for directory, plugin in primary_dirs.items():
        put(tmp_path, f"{directory}/10-a.conf", {"cniVersion": "0.3.1", "name": "a", "type": plugin})
    seen = probe_all(tmp_path, config={"cni": {"confDir": conf_dir, "binDirs": ["/opt/cni/bin"]}})
    assert (seen.cni.plugins, bool(config_faults(seen))) == (plugins, is_broken)
