import os

import pytest

from netready.engine import memory
from netready.host.facts import Unreadable
from netready.host.linux.mounts import Mounts
from netready.host.memory import Memory, Subject
from netready.host.view import AgentHost
from netready.model import Verdict
from unit.support import config_faults, host_for, node_object, probe_all, put, put_plugins, result_of

PTP = {
    "cniVersion": "1.0.0",
    "name": "n",
    "type": "ptp",
    "ipam": {"type": "host-local", "subnet": "10.1.0.0/24"},
}
CONF, BIN = "/etc/cni/net.d", "/opt/cni/bin"


def test_absolute_and_climbing_links_stay_under_the_host_root(tmp_path):
    put(tmp_path, "/etc/hostname", "the host's")
    (tmp_path / "absolute").symlink_to("/etc/hostname")
    (tmp_path / "climbing").symlink_to("../../../../../../etc/hostname")
    host = host_for(tmp_path)
    assert [host.text(path) for path in ("/absolute", "/climbing", "/../etc/hostname")] == ["the host's"] * 3


def test_loops_and_pipes_are_no_files_and_block_nothing(tmp_path):
    (tmp_path / "loop").symlink_to("/loop")
    os.mkfifo(tmp_path / "pipe")
    host = host_for(tmp_path)
    assert (host.text("/loop"), host.text("/pipe"), host.stat("/pipe").kind) == (None, None, "other")


def test_a_huge_file_is_refused(tmp_path):
    os.truncate(put(tmp_path, "/huge", ""), 2**34)
    with pytest.raises(Unreadable, match="larger than the limit"):
        host_for(tmp_path).text("/huge")


def confined(root, *paths, **options):
    for path in paths:
        (root / path.lstrip("/")).mkdir(parents=True, exist_ok=True)
    return probe_all(root, "containerd://1.7.27", mounts=Mounts(str(root), paths), **options)


def test_a_path_that_is_not_mounted_is_said_to_be_so(tmp_path):
    put(tmp_path, f"{CONF}/10-n.conf", PTP)
    seen = confined(tmp_path, CONF)
    results = [result_of(seen, name) for name in ("node/binaries", "node/free-addresses")]
    assert [(result.grade, result.reason) for result in results] == [
        ("unknown", "CNINotMounted"),
        ("skipped", "NotMounted"),
    ]


def test_a_link_into_a_directory_that_is_not_mounted_is_not_a_missing_binary(tmp_path):
    put(tmp_path, f"{CONF}/10-n.conf", PTP)
    put_plugins(tmp_path, "host-local", "loopback")
    (tmp_path / "opt/cni/bin/ptp").symlink_to("/var/lib/elsewhere/ptp")
    assert result_of(confined(tmp_path, CONF, BIN), "node/binaries").reason == "CNINotMounted"


def test_var_run_is_found_under_the_mount_of_run(tmp_path):
    flannel = {
        "cniVersion": "1.0.0",
        "name": "n",
        "type": "flannel",
        "subnetFile": "/var/run/flannel/subnet.env",
    }
    put(tmp_path, f"{CONF}/10-n.conf", flannel)
    assert (
        result_of(confined(tmp_path, CONF, "/run/flannel"), "flannel/subnet-file").reason
        == "SubnetFileMissing"
    )


def test_empty_directories_that_the_mounts_made_mislead_nothing(tmp_path):
    assert result_of(confined(tmp_path, CONF, BIN), "node/config").reason == "CNINotMounted"
    put(tmp_path, f"{CONF}/10-n.conf", PTP)
    assert result_of(confined(tmp_path, CONF, BIN), "node/binaries").reason == "CNINotMounted"


def test_an_empty_directory_is_believed_when_the_kubelet_agrees_or_it_once_held_a_config(tmp_path):
    assert config_faults(confined(tmp_path, CONF, ready=False)) == ["ConfigMissing"]
    seen = {AgentHost.memory.key(): Memory().adding(Subject.CONFIG_DIR, CONF)}
    assert config_faults(confined(tmp_path, CONF, given=seen)) == ["ConfigRemoved"]
    published = {"netready/CNIConfigReady": Verdict("False", "ConfigRemoved", "")}
    before_restart = {AgentHost.memory.key(): memory.from_node(node_object(), published, "")}
    assert config_faults(confined(tmp_path, CONF, given=before_restart)) == ["ConfigRemoved"]


def test_one_missing_binary_among_mounted_ones_is_believed(tmp_path):
    put(tmp_path, f"{CONF}/10-n.conf", PTP)
    put_plugins(tmp_path, "ptp", "loopback")
    assert config_faults(confined(tmp_path, CONF, BIN)) == ["BinaryMissing"]
