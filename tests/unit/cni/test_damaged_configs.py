"""The runtime still has its old settings, so a config that cannot be parsed never fails a node."""

import pytest

from unit.cni.test_selection import CONF, CONTAINERD, CRIO, MAIN, V3, network, seen_by
from unit.support import config_faults, put, put_plugins, result_of

CRIO_CONFIG = "/etc/crio/crio.conf"
MOVED = f'version = 3\n{V3}\nbin_dir = "/srv/cni"\n'


@pytest.fixture
def root(tmp_path):
    put(tmp_path, f"{CONF}/50.conflist", network())
    put_plugins(tmp_path, "a", "loopback", directory="/srv/cni")
    return tmp_path


@pytest.mark.parametrize(
    ("reported", "path", "text"),
    [
        pytest.param(CONTAINERD, MAIN, f"{MOVED}[debug]\nlevel = info\n", id="another table"),
        pytest.param(CONTAINERD, MAIN, f"{MOVED}{V3}\n", id="a table twice"),
        pytest.param(CRIO, CRIO_CONFIG, '[crio.network]\nplugin_dirs = ["/srv/cni"]\n[crio', id="CRI-O"),
    ],
)
def test_the_tables_that_are_whole_still_count(root, reported, path, text):
    put(root, path, text)
    seen = seen_by(root, reported)
    warning = result_of(seen, "node/runtime-config")
    assert (result_of(seen, "node/binaries").grade, warning.grade) == ("pass", "warn")
    assert warning.message.startswith(f"{path} is not valid TOML (at ")


@pytest.mark.parametrize("text", [MOVED.replace('cni"', "cni"), f"= 1\n{MOVED}"], ids=["the key", "the top"])
def test_plugins_that_are_not_found_by_a_guess_are_unknown(root, text):
    put(root, MAIN, text)
    seen = seen_by(root)
    result = result_of(seen, "node/binaries")
    assert (result.grade, result.reason, config_faults(seen)) == ("unknown", "RuntimeConfigInvalid", [])
    assert MAIN in result.message


def test_a_config_that_is_not_found_by_a_guess_is_unknown(tmp_path):
    put(tmp_path, MAIN, f'version = 3\n{V3}\nconf_dir = "/moved\n')
    assert result_of(seen_by(tmp_path), "node/config").grade == "unknown"


def test_a_directory_that_the_operator_names_is_no_guess(root):
    put(root, MAIN, "= 1")
    assert config_faults(seen_by(root, cni={"binDirs": ["/opt/cni/bin"]})) == ["BinaryMissing"]
