"""Finds files as a Linux host sees them: absolute symlinks resolve under the host root."""

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from netready.host import hangs
from netready.host.cache import Topics
from netready.host.files import Files, Watcher
from netready.host.linux.file_events import ALL_FILES
from netready.host.linux.mounts import Mounts

_MAX_LINKS, _MAX_PATH = 40, 4096
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


class LinuxFiles(Files):
    def __init__(self, root: str, mounts: Mounts | None = None, watch: Watcher | None = None) -> None:
        super().__init__(root, watch)
        self._mounts = mounts

    @contextmanager
    def located(self, path: str, topics: Topics) -> Iterator[str | None]:
        resolved, exists = self._resolve(path, topics)
        if self._mounts:
            self._mounts.require(resolved)
        if exists:
            hangs.touch(self.root, resolved)
        yield (self.root + resolved) if exists else None
        if self._mounts:
            # The mount is checked again, as the host may have emptied and deleted it during the read.
            self._mounts.require(resolved)

    def _open(self, real: str) -> int:
        return os.open(real, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)

    def _is_executable(self, real: str, found: os.stat_result) -> bool:
        return bool(found.st_mode & 0o111)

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
        """Returns a symlink's target. Any other file gives "", and a missing one gives None."""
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
