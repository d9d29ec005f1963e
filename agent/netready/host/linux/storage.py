"""Whether the node could make a file in a directory, found without writing one."""

import os
import posixpath

from netready.host.cache import Topics
from netready.host.facts import Storage
from netready.host.files import Files
from netready.host.linux import mountinfo
from netready.host.linux.mountinfo import Mount

# After an error, newer kernels show emergency_ro for ext4 and leave rw as it is.
_READ_ONLY = {"ro", "emergency_ro"}
# ext4 keeps a fiftieth of its blocks, up to this many, even from root (fs/ext4/super.c).
_MOST_KEPT_BLOCKS = 4096
# Some file systems refuse a file while they still count a little as free.
_FEW_BYTES, _FEW_INODES = 256 * 1024, 8


def state(files: Files, directory: str, topics: Topics) -> Storage:
    with files.located(directory, topics) as real:
        if real:
            return "read-only" if _is_read_only(real, files.root) else room(os.statvfs(real))
    return state(files, posixpath.dirname(posixpath.join("/", directory)), topics)


def room(usage: os.statvfs_result) -> Storage:
    """As root finds it, who may use the reserved blocks. A total of 0 means that there is no limit."""
    if (
        usage.f_blocks
        and not usage.f_bavail
        and usage.f_bfree <= min(usage.f_blocks // 50, _MOST_KEPT_BLOCKS)
    ):
        return "out of space"
    if usage.f_files and not usage.f_ffree:
        return "out of inodes"
    few_bytes = usage.f_blocks and usage.f_bavail * usage.f_frsize < _FEW_BYTES
    return "nearly full" if few_bytes or (usage.f_files and usage.f_ffree < _FEW_INODES) else "writable"


def _is_read_only(path: str, root: str) -> bool:
    """The agent's own mounts are always read-only, so their flag says nothing. The file system's does."""
    own = mountinfo.holding(path, mountinfo.by_target())
    if own is None:
        return False
    return not _READ_ONLY.isdisjoint(own.shared_options) or _is_read_only_for_init(path, root, own)


def _is_read_only_for_init(path: str, root: str, own: Mount) -> bool:
    """The flag of the node's own mount shows only where process 1 is the node's, and not a container's."""
    try:
        table = mountinfo.by_target("1")
    except OSError:
        return False
    mount, top = mountinfo.holding(path, table), table.get("/")
    if not mount or not top or mount.device != own.device:
        return False
    in_a_container = mount.number == own.number and (bool(root) or top.kind == "overlay")
    return "ro" in mount.options and not in_a_container
