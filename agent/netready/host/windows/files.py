"""Finds, opens and polls files on a Windows host. A HostProcess container sees them at their own paths."""

import _winapi
import msvcrt
import ntpath
import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from netready.host import hangs
from netready.host.cache import Topics
from netready.host.conventions import Conventions
from netready.host.files import Files, Watcher

_SHARE_READ_WRITE_DELETE = 0x7
# Windows gives ERROR_INVALID_NAME for a name that no file can have, such as one with a question mark.
_ERROR_INVALID_NAME = 123


class WindowsFiles(Files):
    """Reads files on Windows. If --host-root is given, that directory stands for the system drive."""

    def __init__(self, root: str, system: Conventions, watch: Watcher | None = None) -> None:
        super().__init__(root.replace("\\", "/"), watch)
        self._system = system

    @contextmanager
    def located(self, path: str, topics: Topics) -> Iterator[str | None]:
        real = self._system.resolved(path, self._system.drive + "/")
        drive, rest = ntpath.splitdrive(real)
        if drive == self._system.drive:
            real = (self.root or drive) + (rest or "/")
        hangs.touch("", real)
        if self._watch:
            topics.add(self._watch(real, None))
        yield real if _status_of(real) else None

    def listing(self, path: str, topics: Topics) -> tuple[str, ...] | None:
        # Listing a regular file does not always raise NotADirectoryError on Windows, so its kind is checked
        # first.
        found = self.stat(path, topics)
        return super().listing(path, topics) if found and found.kind == "directory" else None

    def _open(self, real: str) -> int:
        # Python's own open() would keep the CNI's installer from deleting or renaming the file meanwhile.
        handle = _winapi.CreateFile(
            real, _winapi.GENERIC_READ, _SHARE_READ_WRITE_DELETE, 0, _winapi.OPEN_EXISTING, 0, 0
        )
        return msvcrt.open_osfhandle(handle, os.O_RDONLY)

    def _is_executable(self, real: str, found: os.stat_result) -> bool:
        # Go starts a file only if its name has an extension (os/exec/lp_windows.go).
        return "." in ntpath.basename(real)


class FileChanges:
    """Finds the files and directories that have changed, by comparing their status from time to time.

    Windows can announce changes, but only to a process that keeps the directory open, and the CNI's installer
    could then not replace that directory.
    """

    def __init__(self) -> None:
        self._stamps: dict[str, Hashable] = {}

    def topic(self, real: str, _: str | None) -> Hashable:
        """Watches a path, and returns its topic. Call this before reading, so that no change is missed."""
        if real not in self._stamps:
            self._stamps[real] = _stamp(real)
        return real

    def changed(self) -> list[Hashable]:
        """Returns the topics of the paths that have changed since the last call."""
        now = {real: _stamp(real) for real in list(self._stamps)}
        changed: list[Hashable] = [real for real, stamp in now.items() if self._stamps.get(real) != stamp]
        self._stamps.update(now)
        return changed

    def prune(self, topics: Iterable[Hashable]) -> None:
        for real in set(self._stamps).difference(topics):
            del self._stamps[real]


def _stamp(real: str) -> Hashable:
    try:
        found = _status_of(real)
    except OSError as error:
        return error.errno
    return found and (found.st_ino, found.st_size, found.st_mtime_ns)


def _status_of(real: str) -> os.stat_result | None:
    """Returns os.stat() of a path, or None if nothing is there.

    Other errors, such as denied access, are raised, because they do not show that the file is gone.
    """
    try:
        return os.stat(real)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    except OSError as error:
        if error.winerror != _ERROR_INVALID_NAME:
            raise
        return None
