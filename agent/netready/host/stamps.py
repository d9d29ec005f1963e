"""Tells from its inode and its mount that a file is as it was, so that a resync need not read it again."""

import os
import stat
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from netready.host import hangs

ABSENT = ()


@dataclass(frozen=True, slots=True)
class Stamp:
    """A file read has one among its topics for each symlink on its way, and for where it ends."""

    root: str
    path: str
    # None if the content can change and leave this as it is.
    state: tuple[int, ...] | None


def take(root: str, path: str) -> Stamp:
    """Call it before reading, so that no change falls between the two."""
    hangs.touch(root, path)
    try:
        found = os.lstat(root + path)
        is_link = stat.S_ISLNK(found.st_mode)
        # A remount, as with noexec, leaves the file's own times alone.
        mount_flags = 0 if is_link else os.statvfs(root + path).f_flag
    except OSError as error:
        return Stamp(root, path, ABSENT if isinstance(error, FileNotFoundError) else None)
    # The files of /proc and /sys take no blocks, and their times say nothing.
    is_stored = found.st_blocks or is_link
    state = (found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns, mount_flags)
    return Stamp(root, path, state if is_stored else None)


def among(topics: Iterable[Hashable]) -> set[Stamp]:
    return {topic for topic in topics if isinstance(topic, Stamp)}


def holding(stamps: Iterable[Stamp]) -> set[Stamp]:
    return {one for one in stamps if one.state is not None and take(one.root, one.path) == one}
