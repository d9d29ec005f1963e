"""Reads files as the host sees them: absolute symlinks resolve under the host root."""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from netready.host import hangs
from netready.host.cache import Topics
from netready.host.facts import FILE_TOO_LARGE, FileInfo, Unreadable
from netready.host.linux.file_events import ALL_FILES
from netready.host.linux.mounts import Mounts

MAX_FILE_BYTES = 1024 * 1024
_MAX_LINKS, _MAX_PATH = 40, 4096
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)

Watcher = Callable[[str, str | None], Hashable]


class Files:
    def __init__(self, root: str, mounts: Mounts | None = None, watch: Watcher | None = None) -> None:
        self.root = root.rstrip("/")
        self._mounts = mounts
        self._watch = watch

    @contextmanager
    def located(self, path: str, topics: Topics) -> Iterator[str | None]:
        """Gives the path that this process can open, or None if the host has no such file."""
        resolved, exists = self._resolve(path, topics)
        if self._mounts:
            self._mounts.require(resolved)
        if exists:
            hangs.touch(self.root, resolved)
        yield (self.root + resolved) if exists else None
        if self._mounts:
            # The mount is checked again, as the host may have emptied and deleted it during the read.
            self._mounts.require(resolved)

    @contextmanager
    def opened(self, path: str, topics: Topics) -> Iterator[BinaryIO | None]:
        """Opens a regular file. Anything else gives None, since a pipe or a device could block."""
        with self.located(path, topics) as real:
            if real is None or not os.path.isfile(real):
                yield None
                return
            try:
                descriptor = os.open(real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            except FileNotFoundError:
                yield None
                return
            with open(descriptor, "rb") as file:
                yield file

    def stat(self, path: str, topics: Topics) -> FileInfo | None:
        with self.located(path, topics) as real:
            try:
                found = os.stat(real) if real else None
            except FileNotFoundError:
                found = None
        if found is None:
            return None
        if stat.S_ISREG(found.st_mode):
            stamp = f"{found.st_ino}-{found.st_size}-{found.st_ctime_ns}"
            return FileInfo("file", found.st_size, bool(found.st_mode & 0o111), found.st_mtime, stamp)
        if stat.S_ISDIR(found.st_mode):
            return FileInfo("directory")
        return FileInfo("socket" if stat.S_ISSOCK(found.st_mode) else "other")

    def text(self, path: str, topics: Topics) -> str | None:
        with self.opened(path, topics) as file:
            if file and os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise Unreadable(FILE_TOO_LARGE, f"{path} is larger than the limit of 1 MiB")
            return file.read().decode(errors="surrogateescape") if file else None

    def listing(self, path: str, topics: Topics) -> tuple[str, ...] | None:
        with self.located(path, topics) as real:
            if real is None:
                return None
            if self._watch:
                topics.add(self._watch(real, None))
            try:
                with os.scandir(real) as entries:
                    names = [entry.name for entry in entries if not entry.is_dir(follow_symlinks=False)]
            except (FileNotFoundError, NotADirectoryError):
                return None
        return tuple(sorted(names, key=os.fsencode))

    def _resolve(self, path: str, topics: Topics) -> tuple[str, bool]:
        """Follows the symlinks in a path as the kernel would. Returns the result and whether it exists.

        Every directory on the way is watched, since any of them can be replaced.
        """
        topics.add(ALL_FILES)
        if "\0" in path or len(path) > _MAX_PATH:
            return "/", False
        reached, links = "/", 0
        remaining = path.split("/")[::-1]
        while remaining:
            name = remaining.pop()
            if name in ("", ".", ".."):
                reached = posixpath.dirname(reached) if name == ".." else reached
                continue
            step = posixpath.join(reached, name)
            whole = posixpath.normpath(posixpath.join(step, *remaining[::-1]))
            if self._mounts:
                step, whole = self._mounts.tidy(step), self._mounts.tidy(whole)
                if not self._mounts.overlaps(step) and step != "/var":
                    return (step if ".." in remaining else whole), False
            if self._watch:
                hangs.touch(self.root, reached)
                topics.add(self._watch(self.root + reached, name))
            target = self._link_target(step)
            if target is None:
                return whole, False
            if not target:
                reached = step
                continue
            if (links := links + 1) > _MAX_LINKS:
                return step, False
            reached = "/" if target.startswith("/") else reached
            remaining.extend(target.split("/")[::-1])
        return reached, True

    def _link_target(self, path: str) -> str | None:
        """Where a symlink points. The answer is empty for any other file, and None if nothing is there."""
        hangs.touch(self.root, path)
        try:
            return os.readlink(self.root + path)
        except OSError as error:
            # A container may have no /var under its host root, and must still reach /var/run as /run.
            if error.errno == errno.EINVAL or (self._mounts and path == "/var"):
                return ""
            if error.errno in _ABSENT:
                return None
            raise
