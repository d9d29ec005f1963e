"""Works out from the mounts which host paths the agent's container sees, and which are writable."""

import fcntl
import os
import posixpath
import struct
from collections.abc import Iterable

from netready.host import hangs
from netready.host.facts import MOUNT_STALE, NOT_MOUNTED, Storage, Unreadable
from netready.host.linux import procfs
from netready.host.linux.procfs import Mount
from netready.util.paths import within

# After an error, newer kernels show the option emergency_ro on an ext4 file system, and still show rw.
_READ_ONLY = {"ro", "emergency_ro"}
# ext4 withholds a fiftieth of its blocks, up to this many, even from root (fs/ext4/super.c).
_MOST_KEPT_BLOCKS = 4096
# Some file systems refuse a new file while they still count a little space as free.
_FEW_BYTES, _FEW_INODES = 256 * 1024, 8
# This is FS_IOC_GETFLAGS, and two of the flags that it gives (include/uapi/linux/fs.h).
_GET_FLAGS = 0x80006601 | struct.calcsize("l") << 16
_IMMUTABLE, _APPEND_ONLY = 0x10, 0x20


class Mounts:
    """Tracks the host paths that are mounted into the agent's container, and notices when one goes stale."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        self._root = root
        self._paths = sorted((self.tidy(posixpath.normpath(path)) for path in paths), key=len, reverse=True)
        self._sources = self._read_sources()
        self._stale: set[str] = set()

    @staticmethod
    def tidy(path: str) -> str:
        """Turns /var/run into /run. Every host has that symlink, but a container cannot see it."""
        return path.removeprefix("/var") if within(path, "/var/run") else path

    def overlaps(self, path: str) -> bool:
        """Says whether the path is inside a mounted host directory, or is a parent of one."""
        return any(within(mount, path) or within(path, mount) for mount in self._paths)

    def require(self, path: str) -> None:
        """Raises Unreadable unless the container sees at this path what the host has there."""
        mount = next((mount for mount in self._paths if within(path, mount)), None)
        try:
            if mount is None:
                raise FileNotFoundError
            hangs.touch(self._root, mount)
            # inotify does not report that a directory was deleted while a mount holds it, but the directory's
            # link count drops to 0.
            deleted = os.stat(self._root + mount).st_nlink == 0
        except FileNotFoundError:
            raise Unreadable(NOT_MOUNTED, f"{path} is not mounted into the agent's container") from None
        if deleted or mount in self._stale:
            raise Unreadable(MOUNT_STALE, f"{mount} was deleted or moved on the host after it was mounted")

    def changed(self) -> bool:
        """Looks for mounts whose source was deleted or renamed, and returns whether that set has changed."""
        before = self._stale
        self._stale = {
            mount
            for mount, source in self._read_sources().items()
            if source != self._sources.get(mount, source) or source.endswith("//deleted")
        }
        return self._stale != before

    def _read_sources(self) -> dict[str, str]:
        table = procfs.mount_table()
        return {path: table[self._root + path].source for path in self._paths if self._root + path in table}


def storage(path: str, host_root: str) -> Storage:
    """Tells whether the node could make a file in a directory, or rewrite a file, without trying it."""
    if _is_read_only(path, host_root):
        return "read-only"
    return "immutable" if _is_immutable(path) else room(os.statvfs(path))


def _is_immutable(path: str) -> bool:
    """Says whether `chattr +i` or `+a` stops even root from writing. A directory with +a takes new files."""
    is_file = os.path.isfile(path)
    if not (is_file or os.path.isdir(path)):
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            (flags,) = struct.unpack_from("I", fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8)))
        finally:
            os.close(descriptor)
    except OSError:
        # The file system does not support chattr's flags, or the agent may not read them.
        return False
    return bool(flags & (_IMMUTABLE | _APPEND_ONLY if is_file else _IMMUTABLE))


def room(usage: os.statvfs_result) -> Storage:
    """Says whether root, who may use reserved blocks, has room for a file. A total of 0 means no limit.

    psutil.disk_usage() does not serve here, because it counts no inodes.
    """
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
    """Says whether the path is read-only for the node's own processes.

    The agent's own mounts are always read-only, so the flags of the file system itself decide.
    """
    own = procfs.mount_holding(path, procfs.mount_table())
    if own is None:
        return False
    return not _READ_ONLY.isdisjoint(own.shared_options) or _is_read_only_for_init(path, root, own)


def _is_read_only_for_init(path: str, root: str, own: Mount) -> bool:
    """Says whether process 1 has the path mounted read-only, provided that process 1 is the node's init."""
    try:
        table = procfs.mount_table("1")
    except OSError:
        return False
    mount, top = procfs.mount_holding(path, table), table.get("/")
    if not mount or not top or mount.device != own.device:
        return False
    in_a_container = mount.id == own.id and (bool(root) or top.kind == "overlay")
    return "ro" in mount.options and not in_a_container
