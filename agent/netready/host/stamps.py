"""Tells from one lstat that a file is as it was, so that a resync need not read it again."""

import os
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
    except OSError as error:
        return Stamp(root, path, ABSENT if isinstance(error, FileNotFoundError) else None)
    # The files of /proc and /sys take no blocks, and their times say nothing.
    is_stored = found.st_blocks or os.path.islink(root + path)
    state = (found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns)
    return Stamp(root, path, state if is_stored else None)


def among(topics: Iterable[Hashable]) -> set[Stamp]:
    return {topic for topic in topics if isinstance(topic, Stamp)}


def holding(stamps: Iterable[Stamp]) -> set[Stamp]:
    return {one for one in stamps if one.state is not None and take(one.root, one.path) == one}
