"""Under the chart's mounts, the right preset passes, and a wrong one is Unknown and names the right one."""

from pathlib import Path

import pytest
import yaml

from netready.cni.runtime import PRESET_BY_NODE_KEY
from netready.host.linux.mounts import Mounts
from unit.support import config_faults, probe_all, put, put_plugins, result_of

CHART = yaml.safe_load((Path(__file__).parents[3] / "daemonset/chart/platforms.yaml").read_text())
CONF, BIN, K3S, SNAP = "/etc/cni/net.d", "/opt/cni/bin", "/var/lib/rancher/k3s", "/var/snap/microk8s/current"
CONTAINERD, EMBEDDED, CRIO = "containerd://2.1.4", "containerd://2.1.4-k3s1", "cri-o://1.33.2"

# The runtime, a label, and the directories of the config and of the plugins.
PLATFORMS = {
    "kubeadm": (CONTAINERD, "", CONF, BIN),
    "kind": (CONTAINERD, "", CONF, BIN),
    "k3s": (EMBEDDED, "", f"{K3S}/agent/etc/cni/net.d", f"{K3S}/data/cni"),
    "rke2": (EMBEDDED, "rke2.io/node-config-hash", CONF, BIN),
    "microk8s": (CONTAINERD, "microk8s.io/cluster", f"{SNAP}/args/cni-network", SNAP + BIN),
    "gke": (CONTAINERD, "cloud.google.com/gke-nodepool", CONF, "/home/kubernetes/bin"),
    "eks": (CONTAINERD, "eks.amazonaws.com/nodegroup", CONF, BIN),
    "aks": (CONTAINERD, "kubernetes.azure.com/cluster", CONF, BIN),
    "openshift": (CRIO, "node.openshift.io/os_id", "/etc/kubernetes/cni/net.d", "/var/lib/cni/bin"),
    "talos": (CONTAINERD, "talos.dev/owned-labels", CONF, BIN),
}


def look(root, preset, runtime, label, conf_dir, bin_dir):
    put(root, f"{conf_dir}/50.conf", {"name": "n", "cniVersion": "1.0.0", "type": "a"})
    put_plugins(root, "a", "loopback", directory=bin_dir)
    return under_preset(root, preset, runtime, labels={label: "x"})


def blind(seen):
    return [outcome.result for outcome in seen.outcomes if outcome.result.reason == "CNINotMounted"]


@pytest.mark.parametrize("name", CHART["presets"])
def test_the_right_preset_sees_all_that_it_must(tmp_path, name):
    seen = look(tmp_path, name, *PLATFORMS[name])
    assert (blind(seen), result_of(seen, "node/binaries").grade) == ([], "pass")


@pytest.mark.parametrize("chosen", CHART["presets"])
@pytest.mark.parametrize("name", ["kubeadm", "k3s", "rke2", "microk8s", "gke", "openshift"])
def test_another_preset_either_sees_too_or_names_the_right_one(tmp_path, name, chosen):
    seen = look(tmp_path, chosen, *PLATFORMS[name])
    assert config_faults(seen) == []
    if (result := result_of(seen, "node/binaries")).grade != "pass":
        assert (result.grade, result.reason) == ("unknown", "CNINotMounted")
        assert f"preset={name}," in result.message


def test_crio_with_its_plugins_out_of_sight_has_no_fault_until_one_is_seen(tmp_path):
    seen = look(tmp_path, "kubeadm", CRIO, "", CONF, "/usr/libexec/cni")
    assert blind(seen) and config_faults(seen) == []
    put_plugins(tmp_path, "another")
    assert config_faults(look(tmp_path, "kubeadm", CRIO, "", CONF, "/usr/libexec/cni")) == ["BinaryMissing"]


def test_a_plugin_that_may_never_run_need_not_be_seen(tmp_path):
    (tmp_path / BIN[1:]).mkdir(parents=True)
    (tmp_path / "elsewhere").touch()
    (tmp_path / BIN[1:] / "loopback").symlink_to(tmp_path / "elsewhere")
    seen = look(tmp_path, "talos", CONTAINERD, "", CONF, BIN)
    assert (blind(seen), result_of(seen, "node/binaries").grade) == ([], "pass")


def test_every_preset_that_is_named_exists():
    assert set(PRESET_BY_NODE_KEY.values()) <= set(CHART["presets"])


def under_preset(root, preset, runtime, **node):
    chosen = CHART["presets"][preset]
    paths = [*CHART["common"], *chosen["paths"], *chosen["runtimeConfig"]]
    for path in paths:
        (root / path[1:]).mkdir(parents=True, exist_ok=True)
    return probe_all(root, runtime, mounts=Mounts(str(root), paths), **node)


def test_microk8s_links_its_plugins_to_the_snap(tmp_path):
    packaged = f"/snap/microk8s/current{BIN}"
    put(tmp_path, f"{SNAP}/args/cni-network/50.conf", {"name": "n", "cniVersion": "1.0.0", "type": "a"})
    put_plugins(tmp_path, "a", "loopback", directory=packaged)
    (tmp_path / SNAP[1:] / BIN[1:]).mkdir(parents=True)
    for name in ("a", "loopback"):
        (tmp_path / SNAP[1:] / BIN[1:] / name).symlink_to(f"{packaged}/{name}")

    seen = under_preset(tmp_path, "microk8s", CONTAINERD)
    assert [result_of(seen, f"node/{name}").grade for name in ("binaries", "versions")] == ["pass", "pass"]

    (tmp_path / packaged[1:] / "a").unlink()
    assert config_faults(under_preset(tmp_path, "microk8s", CONTAINERD)) == ["BinaryMissing"]


@pytest.mark.parametrize(
    ("installed_in", "faults"),
    [("/var/lib/cni/bin", []), ("/usr/libexec/cni", []), ("/gone", ["BinaryMissing"])],
)
def test_openshift_before_4_20_has_a_second_directory_of_plugins(tmp_path, installed_in, faults):
    network = (
        'network_dir = "/etc/kubernetes/cni/net.d/"\nplugin_dirs = ["/var/lib/cni/bin", "/usr/libexec/cni"]'
    )
    put(tmp_path, "/etc/crio/crio.conf.d/00-default", f"[crio.network]\n{network}")
    put(tmp_path, "/etc/kubernetes/cni/net.d/50.conf", {"name": "n", "cniVersion": "1.0.0", "type": "a"})
    put_plugins(tmp_path, "a", directory=installed_in)

    seen = under_preset(tmp_path, "openshift", CRIO)

    assert (blind(seen), config_faults(seen)) == ([], faults)
