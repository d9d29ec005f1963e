"""Which file each runtime picks, from which directories, and with which binaries."""

import errno
import os
import posixpath
import re
from pathlib import Path

import pytest

from netready.cni import conflist, runtime
from netready.host import contents
from netready.host.facts import NOT_RECORDED, Failure
from netready.host.linux.mounts import Mounts
from netready.host.view import AgentHost
from unit.support import (
    cache_for,
    config_faults,
    host_for,
    probe_all,
    put,
    put_plugins,
    result_of,
    settings_of,
)

CONF, BIN = "/etc/cni/net.d", "/opt/cni/bin"
CONTAINERD_1, CONTAINERD, CRIO = "containerd://1.7.27", "containerd://2.1.4", "cri-o://1.33.2"
CONTAINERD_2_3 = "containerd://2.3.4"
K3S = "/var/lib/rancher/k3s"
V2, V3 = '[plugins."io.containerd.grpc.v1.cri".cni]', '[plugins."io.containerd.cri.v1.runtime".cni]'
MAIN = "/etc/containerd/config.toml"
SAMPLES = (Path(__file__).resolve().parents[4] / "shared/cni-configs").resolve()


def network(name="n", plugin="a", **more):
    return {"name": name, "cniVersion": "1.0.0", "plugins": [{"type": plugin}]} | more


def seen_by(root, reported=CONTAINERD, mounts=None, cni=None, **node):
    # A vendor's probes would call its daemon's port, and this is no sandbox.
    config = {"cni": cni or {}, "probes": {"disable": ["[!n]*"]}}
    return probe_all(root, reported, config, mounts=mounts and Mounts(str(root), mounts), **node)


def choice(root, reported=CONTAINERD, **options):
    """The file reported, those that it shadows, and why CNIConfigReady is False."""
    seen = seen_by(root, reported, **options)
    file = seen.cni.config_file and posixpath.basename(seen.cni.config_file)
    return file, [posixpath.basename(path) for path in seen.cni.shadowed], config_faults(seen)


def detect(root, reported=CONTAINERD, mounts=None, **cni):
    _, cache = cache_for(root, reported, mounts and Mounts(str(root), mounts))
    return runtime.detect(AgentHost(cache), settings_of({"cni": cni}).cni)


@pytest.fixture
def root(tmp_path):
    put_plugins(tmp_path, "a", "loopback")
    put(tmp_path, f"{CONF}/50.conflist", network())
    return tmp_path


def test_candidates_come_in_byte_order(tmp_path):
    wanted = [".conf", ".h.conf", "10-a.conf", "10-a.conflist", "100-a.json", "9-a.conf", "Z.conf", "a.conf"]
    for name in (*wanted, "0.CONF", "0.conf.bak", "0conf", "0.conf/inside.conf"):
        put(tmp_path, f"{CONF}/{name}", "")
    assert conflist.config_files(host_for(tmp_path), CONF) == [f"{CONF}/{name}" for name in wanted]


@pytest.mark.parametrize("reported", [CONTAINERD, CRIO])
def test_the_first_file_wins_and_later_ones_may_be_broken(root, reported):
    put(root, f"{CONF}/60.conf", "{")
    assert choice(root, reported) == ("50.conflist", ["60.conf"], [])


@pytest.mark.parametrize("reported", [CONTAINERD, CRIO])
def test_a_missing_directory_is_an_empty_one(tmp_path, reported):
    assert choice(tmp_path, reported) == (None, [], ["ConfigMissing"])


@pytest.mark.parametrize("target", ["/empty", "/nowhere", "/etc", "10.conf"])
def test_a_bad_first_file_stops_containerd_and_not_crio(root, target):
    put(root, "/empty", "")
    (root / f"{CONF[1:]}/10.conf").symlink_to(target)
    assert choice(root, CONTAINERD) == ("10.conf", ["50.conflist"], ["ConfigInvalid"])
    assert choice(root, CRIO) == ("50.conflist", [], [])
    assert result_of(seen_by(root, CRIO), "node/config").reason == "ConfigSkipped"


def foreign_program(root):
    content = Path("/bin/sh").read_bytes()
    put(root, f"{BIN}/b", content[:18] + (75).to_bytes(2, "little") + content[20:], 0o755)


@pytest.mark.parametrize(
    ("install", "reason"),
    [
        (lambda root: None, "BinaryMissing"),
        (lambda root: put(root, f"{BIN}/b/b", ""), "BinaryMissing"),
        (lambda root: put(root, f"{BIN}/b", "#!/bin/sh"), "BinaryNotRunnable"),
        (lambda root: put(root, f"{BIN}/b", "", 0o755), "BinaryNotRunnable"),
        (lambda root: put(root, f"{BIN}/b", "<html>404", 0o755), "BinaryNotRunnable"),
        (foreign_program, "BinaryNotRunnable"),
        (lambda root: put_plugins(root, "b", versions=["0.4.0", "1.0"]), "VersionUnsupported"),
    ],
)
def test_only_crio_passes_over_a_file_for_its_plugin(root, install, reason):
    install(root)
    put(root, f"{CONF}/10.conflist", network("first", "b"))
    assert choice(root, CONTAINERD) == ("10.conflist", ["50.conflist"], [reason])
    assert choice(root, CRIO) == ("50.conflist", [], [])


def test_crio_does_not_pass_over_a_file_for_its_ipam(root):
    put_plugins(root, "ptp")
    put(root, f"{CONF}/10.conf", {"name": "first", "type": "ptp", "ipam": {"type": "dhcp"}})
    assert choice(root, CRIO) == ("10.conf", ["50.conflist"], ["BinaryMissing"])


def test_a_plugin_that_cannot_run_hides_one_in_a_later_directory(root):
    put(root, MAIN, f'version = 3\n{V3}\nbin_dirs = ["/first", "{BIN}"]')
    assert choice(root)[2] == []
    put(root, "/first/a", "#!/bin/sh")
    assert choice(root)[2] == ["BinaryNotRunnable"]


def test_a_type_is_never_a_path(root):
    put(root, f"{CONF}/50.conflist", network(plugin="../bin/a"))
    assert choice(root)[2] == ["BinaryMissing"]


def test_only_crio_names_a_network_after_its_file(root):
    put(root, f"{CONF}/10.conf", {"type": "a"})
    assert choice(root, CONTAINERD)[2] == ["ConfigUnusable"]
    seen = seen_by(root, CRIO)
    assert (seen.cni.network, config_faults(seen)) == ("10.conf", [])


@pytest.mark.parametrize(
    ("count", "third", "expected"),
    [
        (2, "{", ("50.conflist", ["70.conflist"], [])),
        (3, "{", ("70.conflist", ["50.conflist", "60.conflist"], ["ConfigInvalid"])),
        (0, network(plugin="b"), ("50.conflist", [], ["BinaryMissing"])),
        (-1, network("a b"), ("50.conflist", [], ["ConfigUnusable"])),
    ],
)
def test_every_network_that_containerd_joins_must_work(root, count, third, expected):
    put(root, MAIN, f"version = 3\n{V3}\nmax_conf_num = {count}")
    put(root, f"{CONF}/60.conflist", network(plugin="loopback"))
    put(root, f"{CONF}/70.conflist", third)
    assert choice(root) == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("m", ("60.conflist", ["70.conflist"], [])), ("x", (None, [], ["ConfigMissing"]))]
)
def test_crio_takes_the_first_file_with_its_default_networks_name(root, name, expected):
    put(root, "/etc/crio/crio.conf", f'[crio.network]\ncni_default_network = "{name}"')
    put(root, f"{CONF}/60.conflist", network("m"))
    put(root, f"{CONF}/70.conflist", network("m"))
    assert choice(root, CRIO) == expected


@pytest.mark.parametrize(
    ("reported", "config", "mounts", "grade"),
    [
        (CONTAINERD, "", None, "fail"),
        (CONTAINERD, f"version = 3\n{V3}\nuse_internal_loopback = true", None, "pass"),
        (CONTAINERD_1, f"version = 2\n{V2}\nuse_internal_loopback = true", None, "fail"),
        (CONTAINERD, "", [CONF, BIN], "warn"),
        (CRIO, "", None, "pass"),
        ("docker://27.0.1", "", None, "fail"),
        ("other://1.0.0", "", None, "warn"),
    ],
)
def test_who_needs_the_loopback_binary(root, reported, config, mounts, grade):
    put(root, MAIN, config)
    (root / BIN[1:] / "loopback").unlink()
    assert result_of(seen_by(root, reported, mounts=mounts), "node/binaries").grade == grade


@pytest.mark.parametrize(
    ("reported", "minor"),
    [
        *((f"containerd://{version}", 1) for version in ("1.6.20~ds1", "1.7.27-k3s1", "v1.7.0+bottlerocket")),
        *((reported, 2) for reported in ("containerd://2.0.5", "cri-o://1.31.0", "cri-o://1.32.4-2.rhaos")),
        *((reported, 3) for reported in ("containerd://2.1.0", "containerd://2.10.1", "cri-o://1.33.0", "")),
        ("cri-o://1.30.9", 1),
    ],
)
def test_the_runtimes_version_gives_libcnis(tmp_path, reported, minor):
    assert detect(tmp_path, reported).libcni == (1, minor)


@pytest.mark.parametrize("with_cluster", [True, False])
@pytest.mark.parametrize(
    ("reported", "conf_dir", "bin_dir"),
    [
        (CONTAINERD, CONF, BIN),
        (f"{CONTAINERD}-k3s1", f"{K3S}/agent/etc/cni/net.d", f"{K3S}/data/cni"),
        (f"{CONTAINERD_1}-k3s1", f"{K3S}/agent/etc/cni/net.d", f"{K3S}/data/current/bin"),
        (f"{CONTAINERD}-k3s1", CONF, BIN),
        (CONTAINERD_1, "/var/snap/microk8s/current/args/cni-network", f"/var/snap/microk8s/current{BIN}"),
        (CONTAINERD_1, CONF, "/home/kubernetes/bin"),
        (CRIO, "/etc/kubernetes/cni/net.d", "/var/lib/cni/bin"),
    ],
    ids=["kubeadm", "k3s", "older k3s", "RKE2", "MicroK8s", "GKE", "OpenShift"],
)
def test_a_platforms_directories_are_found_unaided(tmp_path, reported, conf_dir, bin_dir, with_cluster):
    put(tmp_path, f"{conf_dir}/50.conflist", network())
    put_plugins(tmp_path, "multi-call", directory="/elsewhere")
    (tmp_path / bin_dir[1:]).mkdir(parents=True)
    for name in ("a", "loopback"):
        (tmp_path / bin_dir[1:] / name).symlink_to("/elsewhere/multi-call")
    seen = seen_by(tmp_path, reported if with_cluster else "")
    assert (seen.cni.config_file, config_faults(seen)) == (f"{conf_dir}/50.conflist", [])
    assert result_of(seen, "node/binaries").grade == "pass"


@pytest.mark.parametrize("distribution", ["k3s", "rke2"])
def test_an_embedded_containerds_config_counts_only_where_it_is_the_runtime(root, distribution):
    own = f"/var/lib/rancher/{distribution}/agent/etc/containerd/config.toml"
    put(root, own, f'version = 3\n{V3}\nconf_dir = "/own"')
    put(root, MAIN, f'version = 3\n{V3}\nconf_dir = "/system"')
    assert detect(root, f"{CONTAINERD}-k3s1").conf_dir == "/own"
    assert detect(root, CONTAINERD).conf_dir == "/system"


@pytest.mark.parametrize(
    ("text", "read_by"),
    [
        ("[plugins.cri.cni]", [CONTAINERD_1, CONTAINERD_2_3]),
        (V2, [CONTAINERD_2_3]),
        (V3, [CONTAINERD, CONTAINERD_2_3]),
        (f"version = 2\n{V2}", [CONTAINERD_1, CONTAINERD, CONTAINERD_2_3]),
        (f"version = 2\n{V3}", [CONTAINERD, CONTAINERD_2_3]),
        (f"version = 3\n{V2}", [CONTAINERD_2_3]),
        (f"version = 4\n{V2}", []),
        (f"version = 4\n{V3}", [CONTAINERD, CONTAINERD_2_3]),
    ],
)
def test_containerd_reads_the_table_for_its_files_version(root, text, read_by):
    put(root, MAIN, f'{text}\nbin_dir = "/moved/"')
    releases = (CONTAINERD_1, CONTAINERD, CONTAINERD_2_3)
    assert [release for release in releases if detect(root, release).bin_dirs == ("/moved",)] == read_by


@pytest.mark.parametrize(
    ("main", "drop_in", "before", "after"),
    [
        (f'version = 2\n{V2}\nconf_dir = "/main"', "version = 3", CONF, "/main"),
        (f'version = 2\n{V2}\nconf_dir = "/main"', "", "/main", "/main"),
        (f'version = 3\n{V2}\nconf_dir = "/main"', "version = 2", "/main", "/main"),
        (
            f'version = 3\n{V3}\nconf_dir = "/main"',
            f'version = 2\n{V2}\nconf_dir = "/late"',
            "/main",
            "/late",
        ),
        ("version = 3", f'{V2}\nconf_dir = "/late"', CONF, "/late"),
    ],
)
def test_containerd_2_3_migrates_each_file_before_it_merges_them(root, main, drop_in, before, after):
    put(root, MAIN, f'imports = ["late.toml"]\n{main}')
    put(root, "/etc/containerd/late.toml", drop_in)
    assert (detect(root, CONTAINERD).conf_dir, detect(root, CONTAINERD_2_3).conf_dir) == (before, after)


def test_a_snapshot_without_the_older_tables_keeps_its_directories(root):
    put(root, MAIN, f'version = 3\n{V3}\nconf_dir = "/moved"')
    _, cache = cache_for(root, CONTAINERD_2_3)
    tables = tuple(("plugins", name, "cni") for name in runtime._CRI_NAMES)
    cache.put(("toml", MAIN, tables, runtime._CONTAINERD_KEYS), Failure(NOT_RECORDED, ""))
    assert runtime.detect(AgentHost(cache), settings_of({}).cni).conf_dir == "/moved"


def test_containerds_imports_are_followed_to_any_depth(root):
    put(root, MAIN, f'version = 2\nimports = ["conf.d/*.toml"]\n{V2}\nconf_dir = "/main"\nbin_dir = "/main"')
    put(root, "/etc/containerd/conf.d/a.toml", f'version = 2\nimports = ["../deeper.toml", "{MAIN}"]')
    put(root, "/etc/containerd/deeper.toml", f'version = 2\n{V2}\nbin_dir = "/deeper"')
    merged, replaced = detect(root, CONTAINERD), detect(root, CONTAINERD_1)
    assert (merged.conf_dir, merged.bin_dirs) == ("/main", ("/deeper",))
    assert (replaced.conf_dir, replaced.bin_dirs) == (CONF, ("/deeper",))


@pytest.mark.parametrize("reported", [CONTAINERD, "containerd://2.2.0", CONTAINERD_2_3])
def test_a_drop_in_counts_only_if_it_is_imported(root, reported):
    put(root, MAIN, "version = 3")
    put(root, "/etc/containerd/conf.d/a.toml", f'version = 3\n{V3}\nconf_dir = "/moved"')
    assert detect(root, reported).conf_dir == CONF


@pytest.mark.parametrize("text", ['disabled_plugins = ["cri"]', 'imports = ["/unmounted/a.toml"]', "= 1"])
def test_a_config_that_may_not_be_the_whole_truth_is_not_relied_on(root, text):
    put(root, MAIN, f'{text}\n[plugins.cri.cni]\nconf_dir = "/moved"')
    found = detect(root, mounts=[CONF, BIN, "/etc/containerd"])
    assert (found.conf_dir, found.bin_dirs_guessed) == (CONF, True)


def test_crios_later_files_override_its_earlier_ones(root):
    put(root, "/etc/crio/crio.conf", '[crio.network]\nnetwork_dir = "/main/"\nplugin_dirs = ["/main"]')
    put(root, "/etc/crio/crio.conf.d/10-a", '[crio.network]\nplugin_dirs = ["/a"]')
    put(root, "/etc/crio/crio.conf.d/20-b", '[crio.network]\nplugin_dirs = ["/b", "/c"]')
    found = detect(root, CRIO)
    assert (found.conf_dir, found.bin_dirs, found.bin_dirs_guessed) == ("/main", ("/b", "/c"), False)


def test_settings_override_what_is_found(root):
    found = detect(root, runtime="crio://1.30", confDir="/mine/", binDirs=["/too"])
    assert (found.name, found.libcni, found.conf_dir, found.bin_dirs) == ("cri-o", (1, 1), "/mine", ("/too",))


# Every other sample must pass.
SAMPLE_FAULTS = {
    # Valid only inside a NetworkAttachmentDefinition, which gives it a name.
    "nad-macvlan-static": ["ConfigInvalid"],
    # These load, but one has no range until its daemon adds it, and the other makes no interface.
    "kube-router-initial": ["ConfigUnusable"],
    "odd-nameless-loopback": ["ConfigUnusable"],
}


@pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="the collection of real CNI configs is not beside the checkout"
)
@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("*/")), ids=lambda path: path.name)
def test_real_configs(tmp_path, sample):
    written = re.findall(r'"type":\s*"([\w-]+)"', "".join(path.read_text() for path in sample.rglob("*.*")))
    put_plugins(tmp_path, "loopback", "bridge", "host-local", *written, directory="")
    # The host root is this machine's, of which only the sample and the stand-in plugins can be seen.
    place = {
        "mounts": [str(sample), str(tmp_path)],
        "cni": {"confDir": str(sample), "binDirs": [str(tmp_path)]},
    }
    first, *later = sorted(path.name for path in sample.iterdir() if path.is_file())
    faults = ["ConfigInvalid"] if sample.name.startswith("bad-") else SAMPLE_FAULTS.get(sample.name, [])
    for reported in (CONTAINERD_1, CONTAINERD, CRIO):
        assert choice("", reported, **place) == (first, later, faults)
    # With a pod CIDR to compare, CRI-O's sample bridge shows as a stray.
    if sample.name in ("crio-samples", "dir-crio-shadows-flannel"):
        assert choice("", pod_cidrs=("10.244.1.0/24",), **place)[2] == ["ConfigStray"]
    if sample.name == "dir-plugin-subdir":
        assert "tuning" in seen_by("", CONTAINERD, **place).cni.plugins
        assert "tuning" not in seen_by("", CONTAINERD_1, **place).cni.plugins


def test_plugins_are_run_by_a_python_that_lacks_memfd_create(root, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    put_plugins(root, "a", versions=["0.4.0"])
    assert choice(root)[2] == ["VersionUnsupported"]


@pytest.mark.parametrize(("code", "grade"), [(errno.EIO, "unknown"), (errno.EACCES, "pass")])
def test_an_io_error_on_the_runtimes_config_is_no_reason_to_guess(root, monkeypatch, code, grade):
    def broken(*_):
        raise OSError(code, os.strerror(code))

    put(root, MAIN, "version = 3")
    monkeypatch.setattr(contents, "toml_tables", broken)
    assert result_of(seen_by(root), "node/binaries").grade == grade


def test_a_second_missing_plugin_is_a_new_finding(root):
    put(root, MAIN, "version = 3")
    put_plugins(root, "b")
    put(root, f"{CONF}/50.conflist", network(plugins=[{"type": "gone"}, {"type": "b"}]))
    first = result_of(seen_by(root), "node/binaries")
    (root / BIN.lstrip("/") / "b").unlink()
    second = result_of(seen_by(root), "node/binaries")
    assert (first.grade, first.message) == ("fail", second.message)
    assert first.digest != second.digest
