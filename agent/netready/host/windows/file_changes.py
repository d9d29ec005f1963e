"""Finds the files and directories that have changed, by comparing their status from time to time.

Windows can announce changes, but only to a process that keeps the directory open, and the CNI's installer
could then not replace that directory.
"""

from collections.abc import Hashable, Iterable

from netready.host.windows.files import status_of


class FileChanges:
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
        found = status_of(real)
    except OSError as error:
        return error.errno
    return found and (found.st_ino, found.st_size, found.st_mtime_ns)
