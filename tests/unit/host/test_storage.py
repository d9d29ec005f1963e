"""Counts of file systems that the lab cannot mount. scenarios/field.py fills a real one."""

import os

import pytest

from netready.host.facts import Unreadable
from netready.host.linux.files import LinuxFiles
from netready.host.linux.mounts import Mounts, room
from netready.host.linux.source import LinuxSource


@pytest.mark.parametrize(
    ("blocks", "free", "for_users", "inodes", "expected"),
    [
        pytest.param(10**7, 4096, 0, 1000, "out of space", id="ext4, full for root too"),
        pytest.param(10**7, 500_000, 0, 1000, "nearly full", id="ext4, with root's share left"),
        pytest.param(10**7, 5, 5, 1000, "nearly full", id="XFS, full"),
        pytest.param(10**7, 10**6, 10**6, 0, "writable", id="btrfs counts no inodes"),
        pytest.param(0, 0, 0, 0, "writable", id="ramfs counts nothing"),
    ],
)
def test_room_is_judged_as_root_finds_it(blocks, free, for_users, inodes, expected):
    usage = os.statvfs_result((4096, 4096, blocks, free, for_users, inodes, inodes, inodes, 0, 255))
    assert room(usage) == expected


def test_a_container_looks_no_further_up_than_its_mount(tmp_path):
    (tmp_path / "var/lib/cni").mkdir(parents=True)
    source = LinuxSource(LinuxFiles(str(tmp_path), Mounts(str(tmp_path), ["/var/lib/cni"])), LinuxFiles(""))
    assert source.storage(set(), "/var/lib/cni/networks/cbr0") == "writable"
    with pytest.raises(Unreadable, match="not mounted"):
        source.storage(set(), "/var/lib/leases/cbr0")
