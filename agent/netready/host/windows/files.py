"""Finds and opens files on a Windows host. A HostProcess container sees them all at their own paths."""

import _winapi
import msvcrt
import ntpath
import os
from collections.abc import Iterator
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
        yield real if status_of(real) else None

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


def status_of(real: str) -> os.stat_result | None:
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
